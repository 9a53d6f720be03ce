"""The holes and pillars that obey the rules, as the points of a unit cube."""

import math

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.process import ROUNDING_NM, Fabrication
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout, nearest_on_grid, outline_normals
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.shapes import Limits

_SAGITTA_NM = 0.15  # between a hole's curve and its polygon
_MAX_VERTICES = 1024
# In periods. A smaller hole hardly scatters, and a thinner wall is beyond the solver's waves.
SMALLEST_RADIUS, LEAST_CLEARANCE = 0.025, 0.015


def sizes_at(device: Device, places: Tensor) -> Tensor:
    """Period, thickness and period along y, for places (designs, 3) from 0 to 1 in their ranges."""
    low, high = torch.tensor(device.sizes, dtype=torch.float64).T
    sizes = low + (high - low) * places
    return sizes + sizes[:, :1] * torch.tensor([0, 0, device.tied_aspect], dtype=torch.float64)


class HoleSpace:
    """The cube's axes are the motif's, then those of the sizes that are searched."""

    def __init__(self, device: Device, fabrication: Fabrication) -> None:
        self.device, self.motif = device, Motif.of(device)
        self._searched = [span for span in self.device.sizes if span[0] < span[1]]
        self._convex, self._concave = (
            each / 2 + ROUNDING_NM for each in fabrication.room(self.motif.pillars)
        )
        self._corner = fabrication.room(self.motif.pillars, widening=1)[0] / 2 + ROUNDING_NM
        self.dimension = self.motif.dimension + len(self._searched)

    def designs(self, cube: Tensor) -> Designs:
        axes, fixed = iter(cube.T[self.motif.dimension :]), cube.new_zeros(len(cube))
        places = [next(axes) if low < high else fixed for low, high in self.device.sizes]
        sizes = sizes_at(self.device, torch.stack(places, 1))
        limits = self.limits(sizes[:, ::2])
        return Designs(sizes, self.motif.sized(cube[:, : self.motif.dimension], limits))

    def describe(self, point: np.ndarray) -> str:
        designs, motif = self.designs(torch.tensor(point[None])), self.motif
        names = ["period", "thickness", "period y"][: 2 if self.device.tied_aspect else 3]
        lengths = zip(motif.parameters, designs.values[0], motif.is_length, strict=True)
        sizes = dict(zip(names, designs.sizes[0], strict=False))
        sizes |= {name.replace("_", " "): nm for name, nm, is_length in lengths if is_length}
        return ", ".join(f"{name} {float(nm):.0f}" for name, nm in sizes.items()) + " nm"

    def limits(self, cell: Tensor) -> Limits:
        convex = (SMALLEST_RADIUS * cell[:, :1]).clamp(min=self._convex)
        corner = (SMALLEST_RADIUS * cell[:, :1]).clamp(min=self._corner)
        clear = (LEAST_CLEARANCE * cell[:, :1]).clamp(min=self._concave)
        return self.motif.limits(cell, clear, convex, corner, self._concave)

    def whole_nanometres(self, point: np.ndarray) -> list[np.ndarray]:
        """The nearest points, on both sides, whose sizes lie on the grid."""
        points = [point]
        for axis, (low, high) in enumerate(self._searched, self.motif.dimension):
            below = math.floor(point[axis] * (high - low) + low % 1) - low % 1
            steps = {min(max(below + up, 0), high - low) for up in (0, 1)}
            points = [
                np.where(np.arange(len(point)) == axis, step / (high - low), each)
                for each in points
                for step in sorted(steps)
            ]
        return points

    def numbers(self, points: np.ndarray, vertices: int, whole: bool = False) -> np.ndarray:
        """The three sizes and all vertices, in a row for each point. `whole` rounds the sizes."""
        designs = self.designs(torch.tensor(points))
        sizes = designs.sizes
        if whole:
            sizes = sizes.round()
            sizes[:, 1].clamp_(*self.device.thicknesses)
        outlines = self.motif.outlines(designs.values, sizes[:, ::2], vertices)
        return torch.cat([sizes, outlines.flatten(1)], 1).numpy(force=True)

    def unpacked(self, numbers: np.ndarray) -> tuple[Tensor, Tensor]:
        """The sizes (..., 3) and the outlines (..., rings, vertices, 2)."""
        values, rings = torch.tensor(numbers), self.motif.count * (1 + self.motif.is_centred)
        return values[..., :3], values[..., 3:].unflatten(-1, (rings, -1, 2))

    def rounded(self, points: np.ndarray, vertices: int) -> np.ndarray:
        """The numbers, on the 1 nm grid."""
        sizes, outlines = self.unpacked(self.numbers(points, vertices, whole=True))
        centre = (sizes[:, ::2] % 2 / 2)[:, None, None]
        outlines = nearest_on_grid(outlines, outline_normals(outlines), centre)
        return torch.cat([sizes, outlines.flatten(1)], 1).numpy(force=True)

    def layout(self, rounded: np.ndarray) -> Layout:
        sizes, outlines = self.unpacked(rounded)
        cell = Cell(round(float(sizes[0])), round(float(sizes[2])), self.motif.is_centred)
        return Layout.of_shapes(cell, outlines.numpy(force=True), self.motif.pillars)

    def eroded(self, outlines: Tensor, depth: float) -> Tensor:
        """Once the material has lost `depth` at every edge."""
        return outlines + (-depth if self.motif.pillars else depth) * outline_normals(outlines)

    def tangents(self, point: np.ndarray, vertices: int) -> np.ndarray:
        """How the numbers change along each axis of the cube, as (numbers, axes)."""
        steps = np.where(point < 0.5, 1e-5, -1e-5)
        numbers = self.numbers(np.vstack([point, point + np.diag(steps)]), vertices)
        return (numbers[1:] - numbers[0]).T / steps

    def vertices(self, designs: Designs) -> int:
        """How many a polygon needs to follow these holes."""
        bend = self.motif.bend(designs.values.detach())
        return min(8 * math.ceil(math.pi * math.sqrt(bend / (2 * _SAGITTA_NM)) / 8), _MAX_VERTICES)
