"""The parametrisation: points of a unit cube to designs that obey the recipe's rules."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.geometry.holes import Hole, Limits, hole_family
from inverse_design.recipe.limits import ROUNDING_NM
from inverse_design.recipe.schema import Recipe

_SAGITTA_NM = 0.15  # between a hole's curve and its polygon
_MAX_VERTICES = 1024
# In periods. A smaller hole hardly scatters, and a thinner wall is beyond the solver's waves.
SMALLEST_RADIUS, LARGEST_REACH = 0.025, 0.485


@dataclass(frozen=True)
class Designs:
    """A batch, in nanometres."""

    period: Tensor
    thickness: Tensor
    hole: Tensor  # (designs, the hole's parameters)


class HoleSpace:
    """The cube's axes are the hole's, then the period and the thickness where they are searched."""

    def __init__(self, recipe: Recipe) -> None:
        device, rules = recipe.device, recipe.fabrication
        self.hole: Hole = hole_family(device.hole or "circle", device.symmetry)
        self.periods, self.thicknesses = device.periods, device.thicknesses
        self._searched = [span for span in (self.periods, self.thicknesses) if span[0] < span[1]]
        self._convex = rules.min_gap_nm / 2 + ROUNDING_NM
        self._concave = rules.min_width_nm / 2 + ROUNDING_NM
        self.dimension = self.hole.dimension + len(self._searched)

    def designs(self, cube: Tensor) -> Designs:
        axes = iter(cube.T[self.hole.dimension :])
        period, thickness = (
            low + (high - low) * (next(axes) if low < high else cube.new_zeros(len(cube)))
            for low, high in (self.periods, self.thicknesses)
        )
        hole = self.hole.sized(cube[:, : self.hole.dimension], self.limits(period))
        return Designs(period, thickness, hole)

    def describe(self, point: np.ndarray) -> str:
        designs = self.designs(torch.tensor(point[None]))
        sizes = dict(zip(self.hole.lengths, designs.hole[0], strict=False))
        sizes = {"period": designs.period, "thickness": designs.thickness} | sizes
        return (
            ", ".join(f"{name.replace('_', ' ')} {float(nm):.0f}" for name, nm in sizes.items())
            + " nm"
        )

    def limits(self, period: Tensor) -> Limits:
        convex = (SMALLEST_RADIUS * period).clamp(min=self._convex)
        reach = (LARGEST_REACH * period).minimum(period / 2 - self._concave)
        return Limits(reach.maximum(convex)[:, None], convex[:, None], self._concave)

    def whole_nanometres(self, point: np.ndarray) -> list[np.ndarray]:
        """The nearest points, on both sides, whose period and thickness lie on the grid."""
        points = [point]
        for axis, (low, high) in enumerate(self._searched, self.hole.dimension):
            steps = {min(math.floor(point[axis] * (high - low)) + up, high - low) for up in (0, 1)}
            points = [
                np.where(np.arange(len(point)) == axis, step / (high - low), each)
                for each in points
                for step in sorted(steps)
            ]
        return points

    def vertices(self, designs: Designs) -> int:
        """How many a polygon needs to follow these holes."""
        bend = float(self.hole.bend(designs.hole.detach()).max())
        return min(8 * math.ceil(math.pi * math.sqrt(bend / (2 * _SAGITTA_NM)) / 8), _MAX_VERTICES)


def on_grid(outline: Tensor, period: Tensor) -> Tensor:
    """Outlines (designs, vertices, 2) about the cell's centre, moved to the 1 nm grid.

    Each vertex takes whichever of its four grid points is nearest the curve: that keeps the edge
    smoother than plain rounding does. Mirror images are rounded alike.
    """
    centre = (period.round() % 2 / 2)[:, None, None]
    sign, size = outline.sign(), outline.abs().round(decimals=7)
    tangent = torch.nn.functional.normalize(outline.roll(-1, 1) - outline.roll(1, 1), dim=-1)
    normal = (tangent.flip(-1) * torch.tensor([1, -1]) * sign).round(decimals=7)
    corners = torch.tensor([[0, 0], [1, 1], [0, 1], [1, 0]])[:, None, None]
    options = (size - centre).floor() + centre + corners
    cost = ((options - size) * normal).sum(-1) ** 2 + 0.05 * (options - size).square().sum(-1)
    return sign * options.take_along_dim(cost.argmin(0)[None, ..., None], 0)[0]
