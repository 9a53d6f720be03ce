"""The optimisers that a recipe can name, on pixel maps. Each improves the best of its starts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from inverse_design.geometry.lattice import SYMMETRIES
from inverse_design.geometry.pixels import resampled, symmetrised
from inverse_design.optimise.cma import evolve
from inverse_design.optimise.freeform.objective import SYMMETRY_NAMES, MapObjective, Maps
from inverse_design.optimise.linearisation import BLUR

_STEPS, _THINNED_AT = 120, (30, 70)  # a third of the designs drop out at each
# From the first step to the last.
_RATE, _STEEPNESS, _BLUR, _STRICTNESS = (0.08, 0.01), (10, 300), (0.012, 0.7 * BLUR), (0.03, 1)
_GUIDED = 0.7  # the share of the steps over which a wanted spectrum's poles cease to count
_GENES = 8  # along a side of the coarse map that evolution adds to a start
_POPULATIONS, _SIZE, _SPREAD = 4, 12, 0.12


def topology_search(objective: MapObjective, starts: Maps, random: np.random.Generator) -> Maps:
    """Adam on the densities and the sizes. As it goes the projection steepens, the
    blur narrows, the rules tighten, and the worse designs drop out."""
    maps = starts
    moments = [_Moments(torch.zeros_like(each)) for each in (maps.density, maps.sizes)]
    for step in range(_STEPS):
        done = step / (_STEPS - 1)
        rate, steepness, blur, strictness = (
            first * (last / first) ** done
            for first, last in (_RATE, _STEEPNESS, _BLUR, _STRICTNESS)
        )
        variables = [each.detach().requires_grad_() for each in (maps.density, maps.sizes)]
        with torch.enable_grad():
            current = Maps(variables[0], variables[1], maps.symmetry)
            losses = objective.loss(
                current, steepness, blur, strictness, max(1 - done / _GUIDED, 0)
            )
            gradients = torch.autograd.grad(losses.sum(), variables, materialize_grads=True)
        density, sizes = (
            (variable.detach() - rate * moment.direction(gradient, step)).clamp(0, 1)
            for variable, moment, gradient in zip(variables, moments, gradients, strict=True)
        )
        maps = Maps(density, sizes, maps.symmetry)
        if step in _THINNED_AT:
            keep = losses.detach().argsort(stable=True)[: max(2 * len(maps) // 3, 1)]
            maps, moments = (
                maps[keep],
                [_Moments(each.mean[keep], each.square[keep]) for each in moments],
            )
    return maps


class _Moments:
    """Adam's, but with one scale for each design: pixel by pixel, it would magnify those far from
    any edge."""

    def __init__(self, mean: Tensor, square: Tensor | None = None) -> None:
        self.mean, self.square = mean, mean.new_zeros(len(mean)) if square is None else square

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        self.mean.lerp_(gradient, 0.2)
        self.square.lerp_(gradient.square().flatten(1).mean(1), max(0.1, 1 / (step + 1)))
        return self.mean / (self.square.sqrt() + 1e-12).view(-1, *[1] * (gradient.dim() - 1))


def evolution_search(
    objective: MapObjective, starts: Maps, random: np.random.Generator, generations: int = 36
) -> Maps:
    """CMA-ES on a coarse map that is added to each start, and on its sizes."""
    starts = starts[:_POPULATIONS]
    best, least = starts, torch.full((len(starts),), torch.inf, dtype=torch.float64)
    layouts = [_gene_layout(index) for index in starts.symmetry.tolist()]
    parents = starts[torch.arange(len(starts)).repeat_interleave(_SIZE)]

    def score(asked: list[np.ndarray]) -> np.ndarray:
        nonlocal best, least
        coarse = torch.stack(
            [torch.tensor(genes[3:])[layouts[n // _SIZE]] for n, genes in enumerate(asked)]
        )
        density = parents.density + resampled(coarse.float(), parents.density.shape[1:])
        sizes = parents.sizes + torch.tensor(np.array([genes[:3] for genes in asked]))
        maps = replace(parents, density=density.clamp(0, 1), sizes=sizes.clamp(0, 1))
        losses = objective(maps, strictness=0.5, guidance=0.5)
        lowest, child = losses.view(-1, _SIZE).min(1)
        own = torch.arange(len(best))
        best = Maps.joined([best, maps])[
            torch.where(lowest < least, len(best) + _SIZE * own + child, own)
        ]
        least = least.minimum(lowest)
        return losses.numpy(force=True)

    origins = [np.zeros(int(layout.max()) + 4) for layout in layouts]
    evolve(origins, score, _SPREAD, _SIZE, generations, random)
    return best


def hybrid_search(objective: MapObjective, starts: Maps, random: np.random.Generator) -> Maps:
    """Evolution finds the valleys near the best starts, and gradients go down from all of them."""
    evolved = evolution_search(objective, starts, random, generations=5)
    return topology_search(objective, Maps.joined([evolved, starts[len(evolved) :]]), random)


def _gene_layout(symmetry: int) -> Tensor:
    """Which gene each coarse pixel takes. Mirror images share one."""
    single = torch.eye(_GENES**2).view(-1, _GENES, _GENES)
    first = symmetrised(single, SYMMETRIES[SYMMETRY_NAMES[symmetry]]).argmax(0)
    return first.unique(return_inverse=True)[1]


METHODS: dict[str, Callable[[MapObjective, Maps, np.random.Generator], Maps]] = {
    "gradient": topology_search,
    "evolution": evolution_search,
    "hybrid": hybrid_search,
}
