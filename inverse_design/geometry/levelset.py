"""A free-form pattern as the positive part of a short Fourier series, and its edges.

The series is held as a small map of odd sizes, which `resampled` takes to any grid. Near an edge it
is about the distance from the edge. Lengths are in periods along x.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.ndimage
import torch
from skimage import measure
from torch import Tensor

from inverse_design.geometry.lattice import SQUARE, Cell, Lattice, Symmetry
from inverse_design.geometry.layout import Layout, nearest_on_grid
from inverse_design.geometry.pattern import Coverage
from inverse_design.geometry.pixels import (
    eroded,
    filtered,
    grid_of,
    projected,
    resampled,
    symmetrised,
    wavenumbers,
    weighted,
)
from inverse_design.geometry.polygons import enclosed

_MOST_DIRECTIONS = 240
_POINTS_PER_DIRECTION = 3.5


@dataclass(frozen=True)
class Edge:
    """Points along every edge, about a pixel apart and in no order."""

    points: Tensor  # (points, 2)
    gradients: Tensor  # (points, 2), of the level
    lengths: Tensor  # (points,): how much of the edge each stands for
    size: Tensor  # (2,), of the cell

    @property
    def rise(self) -> Tensor:
        return self.gradients.norm(dim=1).clamp(min=0.05)

    @property
    def normals(self) -> Tensor:
        """The unit vectors that point out of the material."""
        return -torch.nn.functional.normalize(self.gradients)

    def shifts(self, directions: Tensor) -> Tensor:
        """How far each point moves outwards as each map is added to the level: (maps, points)."""
        return self.sampled(directions) / self.rise

    def sampled(self, maps: Tensor, by_x: int = 0, by_y: int = 0) -> Tensor:
        return _sampled(maps, self.points, self.size, by_x, by_y)


@dataclass(frozen=True)
class LevelSet:
    values: Tensor
    symmetry: Symmetry
    lattice: Lattice = SQUARE

    @staticmethod
    def of(
        solid: np.ndarray, reach: int, symmetry: Symmetry, lattice: Lattice = SQUARE
    ) -> "LevelSet":
        """Follows a boolean map, as far as the orders up to `reach` along x can."""
        pixels, depth = len(solid), 1.2 / reach
        tiled = np.pad(solid, pad := min(math.ceil(3 * depth * pixels), *solid.shape), "wrap")
        distance = np.where(solid, np.inf, -np.inf)
        if solid.any() and not solid.all():
            inside, outside = (
                scipy.ndimage.distance_transform_edt(each) for each in (tiled, ~tiled)
            )
            distance = (np.where(tiled, inside - 0.5, 0.5 - outside) / pixels)[pad:-pad, pad:-pad]
        smooth = filtered(depth * torch.tensor(distance / depth).tanh(), 0.16 / reach, lattice)
        shape = 2 * reach + 1, 2 * round(reach * lattice.aspect) + 1
        return LevelSet(symmetrised(resampled(smooth, shape), symmetry), symmetry, lattice)

    def __add__(self, change: Tensor | float) -> "LevelSet":
        return replace(self, values=self.values + change)

    @property
    def size(self) -> Tensor:
        return torch.tensor([1, self.lattice.aspect], dtype=torch.float64)

    def on_pixels(self, pixels: int) -> Tensor:
        """The level on a grid with this many pixels along x."""
        return symmetrised(resampled(self.values, grid_of(pixels, self.lattice)), self.symmetry)

    def pattern(self, erosion: float = 0) -> Coverage:
        level = self.on_pixels(max(256, 8 * len(self.values) - 8))
        return Coverage(projected(eroded(level, erosion) if erosion else level))

    def edge(self, pixels: int) -> Edge:
        grid = self.on_pixels(pixels)
        crossings = []
        for axis in (0, 1):
            crossed, nearer = (
                (grid > 0) != (grid.roll(-1, axis) > 0),
                grid.abs() <= grid.roll(-1, axis).abs(),
            )
            crossings.append((crossed & nearer).double() + (crossed & ~nearer).roll(1, axis))
        counts = torch.stack(crossings, -1)
        nodes = counts.sum(-1).nonzero()
        points, gradients = self._nearest_zero(nodes, grid)
        across = torch.nn.functional.normalize(gradients).abs() * self._pitch(grid).flip(0)
        return Edge(points, gradients, (counts[*nodes.T] * across).sum(1), self.size)

    def directions(self, edge: Edge) -> Tensor:
        """Maps to add to the level, which keep its symmetry and move its edge: the smoothest first.

        They are scaled so that a step of least norm is a smooth one, and the first moves it by 1.
        """
        shape, (kx, ky) = self.values.shape, wavenumbers(self.values)
        weights = 1 / (1 + (kx**2 + ky**2) * (7 / shape[0] / (2 * math.pi)) ** 2)

        def smoothed(maps: Tensor) -> Tensor:
            return weighted(maps, weights, self.lattice)

        # One of each set of mirror images stands for them all.
        places, mirrors = edge.points / self.size, self.symmetry
        x, y = (places - 0.5).T
        own = (x > 0) | (not mirrors.mirror_x)
        own &= ((y > 0) | (not mirrors.mirror_y)) & ((x > y - 1e-9) | (not mirrors.diagonal))
        if self.lattice.centred:
            own &= (y > 0) & (y < (0.25 if mirrors.mirror_y else 0.5))
        if not own.any():
            return self.values.new_zeros(0, *shape)
        along_x, along_y = map(_interpolation, shape, places[own].T)
        bumps = symmetrised(smoothed(along_x[:, :, None] * along_y[:, None]), mirrors).flatten(1)
        strengths, mixtures = torch.linalg.eigh(bumps @ bumps.T)
        count = min(math.ceil(len(bumps) / _POINTS_PER_DIRECTION) + 2, _MOST_DIRECTIONS)
        keep = (strengths > 1e-7 * strengths[-1]).nonzero()[-count:, 0].flip(0)
        maps = smoothed(((mixtures[:, keep] / strengths[keep].sqrt()).T @ bumps).view(-1, *shape))
        return maps / edge.shifts(maps[:1]).square().mean().sqrt()

    def layout(self, cell: Cell, pixels: int) -> Layout:
        """Polygons through the points of `edge`, rounded to whole nanometres."""
        pad, grid = 4, self.on_pixels(pixels)
        shape, size = torch.tensor(grid.shape), torch.tensor(cell.size, dtype=torch.float64)
        framed = np.pad(np.pad(grid.numpy(force=True), pad, "wrap"), 1, constant_values=-1)
        contours = []
        for path in measure.find_contours(framed, 0):
            nodes = torch.tensor(path).round().long().unique_consecutive(dim=0) - pad - 1
            points, gradients = self._nearest_zero(nodes % shape, grid)
            # The frame that closes the paths is no edge, and its points stay where they are.
            framing = ((nodes <= -pad) | (nodes >= shape + pad - 1)).any(1, keepdim=True)
            places = torch.where(framing, (nodes % shape + 0.5) / shape, points / self.size)
            normals = torch.nn.functional.normalize(gradients)
            centred = nearest_on_grid((places - 0.5) * size, normals, size % 2 / 2)
            contours.append((centred + size * (0.5 + nodes // shape).double()).numpy(force=True))
        return Layout.clipped(cell, enclosed(contours))

    def _pitch(self, grid: Tensor) -> Tensor:
        return self.size / torch.tensor(grid.shape)

    def _nearest_zero(self, nodes: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        """Goes from pixel centres beside an edge to points on it, and gives the gradients there."""
        points, pixels = (nodes.double() + 0.5) * self._pitch(grid), len(grid)
        for _ in range(4):
            gradients = torch.stack(
                [_sampled(self.values, points, self.size, *by) for by in ((1, 0), (0, 1))], 1
            )
            rise = gradients.norm(dim=1).clamp(min=1e-9)
            step = (_sampled(self.values, points, self.size) / rise).clamp(
                -0.6 / pixels, 0.6 / pixels
            )
            points = points - (step / rise)[:, None] * gradients
        return points, gradients


def _sampled(maps: Tensor, points: Tensor, size: Tensor, by_x: int = 0, by_y: int = 0) -> Tensor:
    """Maps of odd sizes, or their derivatives, between the pixels: (..., points)."""
    along_x, along_y = map(_interpolation, maps.shape[-2:], (points / size).T, (by_x, by_y))
    return ((along_x @ maps) * along_y).sum(-1) / size[1] ** by_y


def _interpolation(size: int, positions: Tensor, derivative: int = 0) -> Tensor:
    """The weights (positions, pixels) that give a Fourier series between its pixels."""
    k = 2 * math.pi * torch.arange(size // 2 + 1, dtype=torch.float64)
    here = positions[:, None] * k + derivative * math.pi / 2
    centres = k[:, None] * (torch.arange(size, dtype=torch.float64) + 0.5) / size
    weights = (2 - (k == 0).double()) * k**derivative / size
    return (weights * here.cos()) @ centres.cos() + (weights * here.sin()) @ centres.sin()
