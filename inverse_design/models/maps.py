"""Free-form patterns to learn from: like those that a search visits, and those that users draw."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from inverse_design.fabrication.morphology import Brushes, cleaned
from inverse_design.geometry.lattice import SQUARE, SYMMETRIES, Lattice, Symmetry
from inverse_design.geometry.pattern import Coverage, Pattern
from inverse_design.geometry.pixels import filtered, grid_of, projected, random_levels, resampled
from inverse_design.runtime.devices import seeded

FAMILY = "freeform"
MAP_PIXELS, _PIXELS = 36, 96
_SYMMETRIES = ["none"] * 12 + ["mirror-x"] * 3 + ["mirror-xy"] * 4 + ["c4v"]
_CLEANED, _GREY = 0.6, 0.12  # shares of the patterns; the rest are binary, but keep no rule


def random_pattern(seed: int, lattice: Lattice = SQUARE) -> tuple[Coverage, Symmetry]:
    """And the mirrors that it has."""
    generator = seeded(seed)
    choice, kind, width, gap, sharp = torch.rand(5, generator=generator).tolist()
    symmetry = SYMMETRIES[_SYMMETRIES[int(choice * len(_SYMMETRIES))]]
    symmetry = symmetry if lattice == SQUARE else replace(symmetry, diagonal=False)
    level = random_levels(1, _PIXELS, symmetry, generator, lattice)[0].double()
    if kind < _CLEANED:
        solid = cleaned(
            level.numpy(force=True) > 0, Brushes(0.05 + 0.05 * width, 0.05 + 0.05 * gap)
        )
        level = filtered(torch.tensor(solid).double(), 0.012) - 0.5
    level = (
        resampled(level, grid_of(3 * _PIXELS, lattice)) if sharp < 0.6 else level
    )  # nearly a polygon
    steepness = 0.7 * 4**width if kind > 1 - _GREY else math.inf
    return Coverage(projected(level, steepness)), symmetry


def network_map(pattern: Pattern, centred: bool = False) -> Tensor:
    """What the network sees of a pattern."""
    return network_maps(coarse_map(pattern, centred), centred)


def coarse_map(pattern: Pattern, centred: bool) -> Tensor:
    """The pattern's lower orders, at the centres of a few pixels across the whole cell."""
    pixels = MAP_PIXELS * (1 + centred)
    orders = torch.arange(1 - pixels // 2, pixels // 2, dtype=torch.float64)
    waves = torch.exp(2j * math.pi * ((torch.arange(pixels) + 0.5) / pixels)[:, None] * orders)
    return (waves @ pattern.series(pixels // 2 - 1) @ waves.T).real.float()


def network_maps(shares: Tensor, centred: bool) -> Tensor:
    """What the network sees of pixel maps. Of a hexagonal lattice, that is one motif's rhombus."""
    pixels = MAP_PIXELS * (1 + centred)
    maps = shares if shares.shape[-2:] == (pixels, pixels) else resampled(shares, (pixels, pixels))
    u, v = torch.arange(MAP_PIXELS)[:, None], torch.arange(MAP_PIXELS)
    return maps[..., u - v, u + v] if centred else maps
