"""Free-form patterns to learn from: like those that a search visits, and those that users draw."""

import math

import torch
from torch import Tensor

from inverse_design.fabrication.morphology import Brushes, cleaned
from inverse_design.geometry.lattice import SYMMETRIES, Symmetry
from inverse_design.geometry.pattern import Coverage, Pattern
from inverse_design.geometry.pixels import filtered, projected, random_levels, resampled

FAMILY = "freeform"
MAP_PIXELS, _PIXELS = 36, 96
_SYMMETRIES = ["none"] * 12 + ["mirror-x"] * 3 + ["mirror-xy"] * 4 + ["c4v"]
_CLEANED, _GREY = 0.6, 0.12  # shares of the patterns; the rest are binary, but keep no rule


def random_pattern(seed: int) -> tuple[Coverage, Symmetry]:
    """And the mirrors that it has."""
    generator = torch.Generator().manual_seed(seed)
    choice, kind, width, gap, sharp = torch.rand(5, generator=generator).tolist()
    symmetry = SYMMETRIES[_SYMMETRIES[int(choice * len(_SYMMETRIES))]]
    level = random_levels(1, _PIXELS, symmetry, generator)[0].double()
    if kind < _CLEANED:
        solid = cleaned(level.numpy() > 0, Brushes(0.05 + 0.05 * width, 0.05 + 0.05 * gap))
        level = filtered(torch.tensor(solid).double(), 0.012) - 0.5
    level = resampled(level, 3 * _PIXELS) if sharp < 0.6 else level  # nearly a polygon
    steepness = 0.7 * 4**width if kind > 1 - _GREY else math.inf
    return Coverage(projected(level, steepness)), symmetry


def network_map(pattern: Pattern) -> Tensor:
    """What the network sees: the pattern's lower orders, at the centres of a few pixels."""
    reach = MAP_PIXELS // 2 - 1
    orders = torch.arange(-reach, reach + 1, dtype=torch.float64)
    centres = (torch.arange(MAP_PIXELS) + 0.5) / MAP_PIXELS
    waves = torch.exp(2j * math.pi * centres[:, None] * orders)
    return (waves @ pattern.series(reach, 1.0, 1.0)[0] @ waves.T).real.float()
