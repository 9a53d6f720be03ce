"""The parametrisation: points of a unit cube to designs that obey the recipe's rules."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.geometry.holes import Hole, Limits, hole_family
from inverse_design.geometry.layout import nearest_on_grid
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
        self._convex = rules.least_hole_nm / 2 + ROUNDING_NM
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

    def numbers(self, points: np.ndarray, vertices: int) -> np.ndarray:
        """Period, thickness and vertices, in a row for each point."""
        designs = self.designs(torch.tensor(points))
        outlines = self.hole.outline(designs.hole, vertices).flatten(1)
        return torch.column_stack([designs.period, designs.thickness, outlines]).numpy()

    def tangents(self, point: np.ndarray, vertices: int) -> np.ndarray:
        """How the numbers change along each axis of the cube, as (numbers, axes)."""
        steps = np.where(point < 0.5, 1e-5, -1e-5)
        numbers = self.numbers(np.vstack([point, point + np.diag(steps)]), vertices)
        return (numbers[1:] - numbers[0]).T / steps

    def vertices(self, designs: Designs) -> int:
        """How many a polygon needs to follow these holes."""
        bend = float(self.hole.bend(designs.hole.detach()).max())
        return min(8 * math.ceil(math.pi * math.sqrt(bend / (2 * _SAGITTA_NM)) / 8), _MAX_VERTICES)


def outline_normals(outline: Tensor) -> Tensor:
    """For vertices (..., vertices, 2): square to the chord between each one's neighbours."""
    tangent = torch.nn.functional.normalize(outline.roll(-1, -2) - outline.roll(1, -2), dim=-1)
    return tangent.flip(-1) * torch.tensor([1, -1])


def on_grid(outline: Tensor, period: Tensor) -> Tensor:
    """Outlines (designs, vertices, 2) about the cell's centre, moved to the 1 nm grid."""
    return nearest_on_grid(
        outline, outline_normals(outline), (period.round() % 2 / 2)[:, None, None]
    )
