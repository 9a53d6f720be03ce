"""Densities on a pixel map, as a parametrisation for topology optimisation."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.problem import Problem
from inverse_design.fabrication.morphology import pieces
from inverse_design.fabrication.repair import DesignRules
from inverse_design.fabrication.space import sizes_at
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.lattice import NO_SYMMETRY, SYMMETRIES, Cell, Symmetry
from inverse_design.geometry.pixels import (
    eroded,
    filtered,
    grid_of,
    projected,
    random_levels,
    resampled,
    slope,
    symmetrised,
)
from inverse_design.optimise.landscape import BLUR, Decoded, Parametrisation, Relaxation, Tuning
from inverse_design.optimise.state import Draft, Drawing
from inverse_design.runtime.devices import seeded

_FILTER = 0.55  # the Gaussian's width, in units of the finest rule
_MOST_FEATURES = 15  # along the cell: the surrogate has seen none finer, so polishing adds them
_GENES = 8  # along a side of the coarse map that evolution adds to a parent
_SIZES = 3  # period, thickness and period along y


class PixelMaps(Parametrisation):
    """The axes are the densities, then the three sizes, and last a choice among `symmetries`.

    A density is filtered to a level, which is positive in the material. As a descent goes on, the
    projection of that level steepens, the blur narrows and the rules tighten.
    """

    tuning = Tuning(
        batch=32,
        relaxation=Relaxation(strictness=0.5, guidance=0.5),
        steps=120,
        hybrid_steps=120,
        rates=(0.08, 0.01),
        agility=0.2,
        annealing=(Relaxation(0.012, 0.03, 10), Relaxation(0.7 * BLUR, 1, 300)),
        thinned_at=(30, 70),
        populations=4,
        population=12,
        generations=36,
        hybrid_generations=5,
        parents_apart=0,
        spread=0.12,
        survivors=1,
    )

    def __init__(self, problem: Problem) -> None:
        self.device = device = problem.device
        self.rules = DesignRules(problem.fabrication, device)
        self.grid = grid_of(self.rules.pixels, self.rules.lattice)
        self.dimension = math.prod(self.grid) + _SIZES + 1
        self.symmetries = [  # a pattern may have more mirrors than the device asks for
            each
            for each in SYMMETRIES.values()
            if each.includes(SYMMETRIES[device.symmetry])
            and (device.lattice == "square" or not each.diagonal)
        ]

    def split(self, points: Tensor) -> Sequence[Tensor]:
        density, sizes, symmetry = points.split([math.prod(self.grid), _SIZES, 1], 1)
        return density.float(), sizes, symmetry

    def encode(self, density: Tensor, sizes: Tensor, symmetry: Symmetry) -> Tensor:
        """From maps (count, x, y), and sizes (count, 3) that run from 0 to 1."""
        choice = (self.symmetries.index(symmetry) + 0.5) / len(self.symmetries)
        return torch.cat([density.flatten(1), sizes, torch.full_like(sizes[:, :1], choice)], 1)

    def decode(self, points: Tensor, steepness: float = math.inf) -> Decoded:
        level, sizes = self.levels(points), self.sizes(points)
        period = sizes[:, 0].detach()
        levels = [level] + [
            eroded(level, (depth / period).float()[:, None, None])
            for depth in self.rules.fabrication.erosions[1:]
        ]
        versions = [Designs(sizes, sizes[:, :0], projected(each, steepness)) for each in levels]
        return Decoded(versions, functools.partial(self._fineness, level, period))

    def densities(self, points: Tensor) -> Tensor:
        return self.split(points)[0].unflatten(1, self.grid)

    def sizes(self, points: Tensor) -> Tensor:
        """In nanometres."""
        return sizes_at(self.device, points[:, -1 - _SIZES : -1])

    def symmetry(self, point: Tensor) -> Symmetry:
        return self.symmetries[int(self._choices(point))]

    @property
    def finest(self) -> float:
        """The width of the filter, in periods."""
        return _FILTER / min(self.rules.features, _MOST_FEATURES)

    def levels(self, points: Tensor) -> Tensor:
        level = filtered(self.densities(points), self.finest, self.rules.lattice) - 0.5
        choices = self._choices(points)
        for choice in choices.unique().tolist():
            if (symmetry := self.symmetries[choice]) != NO_SYMMETRY:
                mirrored = symmetrised(level, symmetry)
                level = torch.where((choices == choice)[:, None, None], mirrored, level)
        return level

    def sample(self, count: int, random: np.random.Generator) -> Tensor:
        return self.draw_random(count, self.symmetries[0], generator_from(random))

    def draw_random(self, count: int, symmetry: Symmetry, generator: torch.Generator) -> Tensor:
        pixels, lattice = self.rules.pixels, self.rules.lattice
        level = random_levels(max(count, 1), pixels, symmetry, generator, lattice)[:count]
        sizes = torch.rand(count, _SIZES, generator=generator, dtype=torch.float64)
        return self.encode((0.5 + 0.7 * level).clamp(0, 1), sizes, symmetry)

    def locate(self, share: Tensor, lengths: Sequence[float], symmetry: Symmetry) -> Tensor:
        """The point of one map of the material's share, and its sizes in nanometres."""
        places = [
            (length - low) / (high - low) if low < high else 0
            for length, (low, high) in zip(lengths, self.device.sizes, strict=True)
        ]
        sizes = torch.tensor([places], dtype=torch.float64)
        return self.encode(symmetrised(share.float(), symmetry)[None], sizes, symmetry)[0]

    def disturb(self, point: Tensor, count: int, random: np.random.Generator) -> Tensor:
        """Returns the point itself, and then ever more disturbed copies of it."""
        others = self.draw_random(count, self.symmetry(point), generator_from(random))
        strength = torch.linspace(0, 0.5, count)[:, None]
        pairs = zip(self.split(point[None]), self.split(others), strict=True)
        return torch.cat([own.lerp(other, strength.to(own)) for own, other in pairs], 1)

    def gene_count(self, parent: Tensor) -> int:
        return _SIZES + int(_gene_layout(self.symmetry(parent)).max()) + 1

    def mutate(self, parent: Tensor, genes: Tensor) -> Tensor:
        """The genes change the sizes, and add a coarse map."""
        symmetry, sizes = self.symmetry(parent), self.split(parent[None])[1] + genes[:, :_SIZES]
        coarse = genes[:, _SIZES:][:, _gene_layout(symmetry)].float()
        density = self.densities(parent[None]) + resampled(coarse, self.grid)
        return self.encode(density, sizes, symmetry).clamp(0, 1)

    def clean(self, point: Tensor, level: Tensor) -> Draft:
        """Makes a level set of the point's level, without what is finer than the rules."""
        period, thickness, period_y = self.sizes(point[None])[0].tolist()
        cell, symmetry = Cell.of(self.device, period, period_y), self.symmetry(point)
        if (grid := grid_of(len(level), cell.lattice)) != level.shape:
            level = symmetrised(resampled(level, grid), symmetry)
        solid = level.numpy(force=True) > 0
        return Draft.of(self.rules.level(solid, cell, symmetry), period, thickness)

    def repair(self, draft: Draft) -> tuple[Draft, Drawing]:
        """Moves the edges as little as it takes for the polygons to keep the rules."""
        level, layout = self.rules.repair(draft.level, draft.cell.on_grid())
        return draft.with_level(level), (layout, self.device.nearest_thickness(draft.thickness))

    def loose_shares(self, points: Tensor) -> Tensor:
        """The share of each cell that would float in a membrane."""
        shares = []
        for solid in self.levels(points)[:, ::3, ::3].numpy(force=True) > 0:
            labels, endless = pieces(solid)
            shares.append(float(np.mean(solid & ~endless[labels])))
        return torch.tensor(shares)

    def _choices(self, points: Tensor) -> Tensor:
        count = len(self.symmetries)
        return (points[..., -1].detach() * count).long().clamp(max=count - 1)

    def _fineness(self, level: Tensor, period: Tensor) -> Tensor:
        """How much of the map is finer than the rules allow.

        An edge bends, or meets another, within a radius of about |∇φ| / |φ″|. Away from the edges φ
        itself joins the slope, so that a feature is felt before it is born.
        """
        level, rules = torch.nn.functional.avg_pool2d(level, 2), self.rules.rules
        dx, dy, side = slope(level, -2), slope(level, -1), level.shape[-2]
        xx, yy = (
            (level.roll(1, axis) + level.roll(-1, axis) - 2 * level) * side**2 for axis in (-2, -1)
        )
        mean, split = (xx + yy) / 2, ((xx - yy) ** 2 / 4 + slope(dx, -1) ** 2 + 1e-6).sqrt()
        total, steep = torch.zeros(len(level)), dx**2 + dy**2 + 1e-6
        for bend, rule in ((split - mean, rules.min_width_nm), (split + mean, rules.min_gap_nm)):
            radius = (rule / 2 / period).float()[:, None, None]
            ratio = (radius * bend).relu() ** 2 / (steep + (2.5 * level / radius) ** 2)
            total = total + ((ratio.clamp(min=1).log() / side / radius) ** 2).sum((1, 2))
        return total


class CoarseMaps(Parametrisation):
    """Pixel maps with few enough axes for a black-box optimiser: a grid that just holds what passes
    the filter, and then the sizes that are searched. They have the device's own symmetry."""

    tuning = Tuning(batch=PixelMaps.tuning.batch)

    def __init__(self, problem: Problem) -> None:
        self.fine = PixelMaps(problem)
        self._grid = grid_of(2 * math.ceil(0.33 / self.fine.finest) + 2, self.fine.rules.lattice)
        self._searched = torch.tensor([low < high for low, high in problem.device.sizes])
        self._pixels = math.prod(self._grid)
        self.dimension = self._pixels + int(self._searched.sum())

    def refine(self, points: Tensor) -> Tensor:
        """Returns the same designs as points of the fine maps."""
        density = resampled(points[:, : self._pixels].unflatten(1, self._grid), self.fine.grid)
        sizes = points[:, self._pixels :] @ torch.eye(_SIZES).to(points)[self._searched]
        return self.fine.encode(density, sizes, self.fine.symmetries[0])

    def decode(self, points: Tensor, steepness: float = math.inf) -> Decoded:
        return self.fine.decode(self.refine(points), steepness)

    def draw(self, point: Tensor) -> Drawing:
        points = self.refine(point[None])
        return self.fine.repair(self.fine.clean(points[0], self.fine.levels(points)[0]))[1]

    def sample(self, count: int, random: np.random.Generator) -> Tensor:
        points = self.fine.sample(count, random)
        density = resampled(self.fine.densities(points), self._grid).flatten(1).clamp(0, 1)
        return torch.cat([density, self.fine.split(points)[1][:, self._searched]], 1)


def generator_from(random: np.random.Generator) -> torch.Generator:
    return seeded(int(random.integers(2**62)))


def _gene_layout(symmetry: Symmetry) -> Tensor:
    """Which gene each coarse pixel takes. Mirror images share one."""
    single = torch.eye(_GENES**2).view(-1, _GENES, _GENES)
    layout: Tensor = symmetrised(single, symmetry).argmax(0).unique(return_inverse=True)[1]
    return layout
