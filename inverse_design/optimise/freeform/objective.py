"""Densities on a pixel map, and what the surrogate and the rules make of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.morphology import pieces
from inverse_design.fabrication.repair import DesignRules
from inverse_design.fabrication.space import sizes_at
from inverse_design.geometry.lattice import SYMMETRIES, Symmetry
from inverse_design.geometry.pixels import (
    eroded,
    filtered,
    projected,
    random_levels,
    slope,
    symmetrised,
)
from inverse_design.objectives.lines import Lines
from inverse_design.optimise import scoring
from inverse_design.optimise.linearisation import BLUR
from inverse_design.physics.response import Response
from inverse_design.runtime.devices import seeded

SYMMETRY_NAMES = list(SYMMETRIES)
_FILTER = 0.55  # the Gaussian's width, in units of the finest rule
_MOST_FEATURES = 15  # along the cell: the surrogate has seen none finer, so polishing adds them
_BATCH = 32


@dataclass(frozen=True)
class Maps:
    density: Tensor  # (designs, x, y), from 0 to 1
    sizes: Tensor  # (designs, 3): period, thickness and period along y, each from 0 to 1
    symmetry: Tensor  # (designs,): an index into SYMMETRY_NAMES

    def __len__(self) -> int:
        return len(self.density)

    def __getitem__(self, index: Tensor | slice) -> "Maps":
        return Maps(*(part[index] for part in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence["Maps"]) -> "Maps":
        return Maps(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class MapObjective:
    """A differentiable `loss`, and a batched black box. `respond` takes sizes in nanometres and the
    share of material in each pixel."""

    workshop: DesignRules
    respond: Callable[[Tensor, Tensor], Response]

    @cached_property
    def lines(self) -> Lines | None:
        return Lines.of(self.workshop.recipe)

    def lengths(self, maps: Maps) -> Tensor:
        """The sizes in nanometres."""
        return sizes_at(self.workshop.recipe.device, maps.sizes)

    def levels(self, maps: Maps) -> Tensor:
        sigma = _FILTER / min(self.workshop.features, _MOST_FEATURES)
        level = filtered(maps.density, sigma, self.workshop.lattice) - 0.5
        for index in maps.symmetry.unique().tolist():
            if index:
                mirrored = symmetrised(level, SYMMETRIES[SYMMETRY_NAMES[index]])
                level = torch.where((maps.symmetry == index)[:, None, None], mirrored, level)
        return level

    def loss(
        self,
        maps: Maps,
        steepness: float = math.inf,
        blur: float = BLUR,
        strictness: float = 1,
        guidance: float | None = None,
    ) -> Tensor:
        """`strictness` weighs the rules, and `guidance` a wanted spectrum's poles, if given."""
        level, sizes = self.levels(maps), self.lengths(maps)
        response = self._response(level, sizes, steepness)
        loss = scoring.loss_of(self.workshop.recipe, response, blur)
        if guidance is not None and self.lines:
            apart, stray = self.lines.distances(response)
            loss = loss + guidance * apart + stray
        return loss + strictness * self._fineness(level, sizes[:, 0].detach())

    @torch.no_grad()
    def expected(self, maps: Maps, losses: Tensor) -> Tensor:
        """The losses that the solver is likely to find."""
        response = self.respond(self.lengths(maps), projected(self.levels(maps)))
        return scoring.expected_loss(self.workshop.recipe, response, losses)

    def _response(self, level: Tensor, sizes: Tensor, steepness: float) -> Response:
        versions = [level] + [
            eroded(level, (depth / sizes[:, 0].detach()).float()[:, None, None])
            for depth in self.workshop.recipe.fabrication.erosions[1:]
        ]
        return Response.with_outer([self.respond(sizes, projected(v, steepness)) for v in versions])

    @torch.no_grad()
    def __call__(
        self, maps: Maps, blur: float = BLUR, strictness: float = 1, guidance: float | None = None
    ) -> Tensor:
        parts = (maps[start : start + _BATCH] for start in range(0, len(maps), _BATCH))
        return torch.cat([self.loss(part, math.inf, blur, strictness, guidance) for part in parts])

    def _fineness(self, level: Tensor, period: Tensor) -> Tensor:
        """How much of the map is finer than the rules allow.

        An edge bends, or meets another, within a radius of about |∇φ| / |φ″|. Away from the edges φ
        itself joins the slope, so that a feature is felt before it is born.
        """
        level, rules = torch.nn.functional.avg_pool2d(level, 2), self.workshop.rules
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

    def screened(
        self,
        count: int,
        keep: int,
        symmetries: Sequence[str],
        blur: float,
        random: np.random.Generator,
    ) -> Maps:
        """The best of many random maps. In a membrane they have no large loose piece."""
        generator = seeded(int(random.integers(2**62)))
        best, losses = self.random(0, "none", generator), torch.zeros(0, dtype=torch.float64)
        for batch in range(math.ceil(count / _BATCH)):
            maps = self.random(_BATCH, symmetries[batch % len(symmetries)], generator)
            found = self(maps, blur, 0.1)
            if self.workshop.recipe.device.is_membrane:
                found = found + 10 * torch.tensor([_loose(each) for each in self.levels(maps)])
            losses, rank = torch.cat([losses, found]).sort(stable=True)
            best, losses = Maps.joined([best, maps])[rank[:keep]], losses[:keep]
        return best

    def single(self, share: Tensor, lengths: Sequence[float], symmetry: Symmetry) -> Maps:
        device, index = self.workshop.recipe.device, list(SYMMETRIES.values()).index(symmetry)
        sizes = [
            (length - low) / (high - low) if low < high else 0
            for length, (low, high) in zip(lengths, device.sizes, strict=True)
        ]
        density = symmetrised(share.float(), symmetry)[None]
        return Maps(density, torch.tensor([sizes], dtype=torch.float64), torch.tensor([index]))

    def around(self, one: Maps, count: int, random: np.random.Generator) -> Maps:
        """The map itself, then ever more disturbed copies of it."""
        generator = seeded(int(random.integers(2**62)))
        maps = self.random(count, SYMMETRY_NAMES[int(one.symmetry)], generator)
        strength = torch.linspace(0, 0.5, count)[:, None]
        density = one.density.lerp(maps.density, strength[..., None])
        return Maps(density, one.sizes.lerp(maps.sizes, strength.double()), maps.symmetry)

    def random(self, count: int, symmetry: str, generator: torch.Generator) -> Maps:
        pixels, lattice = self.workshop.pixels, self.workshop.lattice
        level = random_levels(max(count, 1), pixels, SYMMETRIES[symmetry], generator, lattice)
        sizes = torch.rand(count, 3, generator=generator, dtype=torch.float64)
        return Maps(
            (0.5 + 0.7 * level[:count]).clamp(0, 1),
            sizes,
            torch.full((count,), SYMMETRY_NAMES.index(symmetry)),
        )


def _loose(level: Tensor) -> float:
    """The share of the cell that floats."""
    solid = level[::3, ::3].numpy(force=True) > 0
    labels, endless = pieces(solid)
    return float(np.mean(solid & ~endless[labels]))
