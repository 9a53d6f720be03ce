"""A free-form pattern as the positive part of a short Fourier series, and its edges.

The series is held as a small map of odd size, which `resampled` takes to any grid. Near an edge it
is about the distance from the edge. Lengths are in periods.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
import torch
from skimage import measure
from torch import Tensor

from inverse_design.geometry.lattice import Symmetry
from inverse_design.geometry.layout import Layout, enclosed, nearest_on_grid
from inverse_design.geometry.pattern import Coverage
from inverse_design.geometry.pixels import filtered, projected, resampled, symmetrised

_MOST_DIRECTIONS = 240
_POINTS_PER_DIRECTION = 3.5


@dataclass(frozen=True)
class Edge:
    """Points along every edge, about a pixel apart and in no order."""

    points: Tensor  # (points, 2)
    gradients: Tensor  # (points, 2), of the level
    lengths: Tensor  # (points,): how much of the edge each stands for

    @property
    def rise(self) -> Tensor:
        return self.gradients.norm(dim=1).clamp(min=0.05)

    @property
    def normals(self) -> Tensor:
        """Out of the material."""
        return -torch.nn.functional.normalize(self.gradients)

    def shifts(self, directions: Tensor) -> Tensor:
        """How far each point moves outwards as each map is added to the level: (maps, points)."""
        return sampled(directions, self.points) / self.rise


@dataclass(frozen=True)
class Level:
    values: Tensor
    symmetry: Symmetry

    @staticmethod
    def of(solid: np.ndarray, reach: int, symmetry: Symmetry) -> "Level":
        """Follows a boolean map, as far as the orders up to `reach` can."""
        pixels, depth = len(solid), 1.2 / reach
        tiled = np.pad(solid, pad := min(math.ceil(3 * depth * pixels), pixels), "wrap")
        distance = np.where(solid, np.inf, -np.inf)
        if solid.any() and not solid.all():
            inside, outside = (
                scipy.ndimage.distance_transform_edt(each) for each in (tiled, ~tiled)
            )
            distance = (np.where(tiled, inside - 0.5, 0.5 - outside) / pixels)[pad:-pad, pad:-pad]
        smooth = filtered(depth * torch.tensor(distance / depth).tanh(), 0.16 / reach)
        return Level(symmetrised(resampled(smooth, 2 * reach + 1), symmetry), symmetry)

    def __add__(self, change: Tensor | float) -> "Level":
        return Level(self.values + change, self.symmetry)

    def on_pixels(self, pixels: int) -> Tensor:
        return symmetrised(resampled(self.values, pixels), self.symmetry)

    @property
    def pattern(self) -> Coverage:
        return Coverage(projected(self.on_pixels(max(256, 8 * len(self.values) - 8))))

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
        points, gradients = self._nearest_zero(nodes, pixels)
        lengths = (counts[*nodes.T] * torch.nn.functional.normalize(gradients).abs()).sum(
            1
        ) / pixels
        return Edge(points, gradients, lengths)

    def directions(self, edge: Edge) -> Tensor:
        """Maps to add to the level, which keep its symmetry and move its edge: the smoothest first.

        They are scaled so that a step of least norm is a smooth one, and the first moves it by 1.
        """
        size = len(self.values)
        orders = torch.fft.fftfreq(size, 1 / size, dtype=torch.float64)
        weights = 1 / (1 + (orders[:, None] ** 2 + orders**2) * (7 / size) ** 2)

        def smoothed(maps: Tensor) -> Tensor:
            return torch.fft.irfft2(
                torch.fft.rfft2(maps) * weights[:, : size // 2 + 1], s=(size, size)
            )

        # One of each set of mirror images stands for them all.
        (x, y), mirrors = (edge.points - 0.5).T, self.symmetry
        own = (x > 0) | (not mirrors.mirror_x)
        own &= ((y > 0) | (not mirrors.mirror_y)) & ((x > y - 1e-9) | (not mirrors.diagonal))
        if not own.any():
            return self.values.new_zeros(0, size, size)
        along_x, along_y = (_interpolation(size, each[own], 0) for each in edge.points.T)
        bumps = symmetrised(smoothed(along_x[:, :, None] * along_y[:, None]), mirrors).flatten(1)
        strengths, mixtures = torch.linalg.eigh(bumps @ bumps.T)
        count = min(math.ceil(len(bumps) / _POINTS_PER_DIRECTION) + 2, _MOST_DIRECTIONS)
        keep = (strengths > 1e-7 * strengths[-1]).nonzero()[-count:, 0].flip(0)
        maps = smoothed(
            ((mixtures[:, keep] / strengths[keep].sqrt()).T @ bumps).view(-1, size, size)
        )
        return maps / edge.shifts(maps[:1]).square().mean().sqrt()

    def layout(self, period: int, pixels: int) -> Layout:
        """Polygons through the points of `edge`, rounded to whole nanometres."""
        pad = 4
        grid = np.pad(np.pad(self.on_pixels(pixels).numpy(), pad, "wrap"), 1, constant_values=-1)
        contours = []
        for path in measure.find_contours(grid, 0):
            nodes = torch.tensor(path).round().long().unique_consecutive(dim=0) - pad - 1
            points, gradients = self._nearest_zero(nodes % pixels, pixels)
            # The frame that closes the paths is no edge, and its points stay where they are.
            framing = ((nodes <= -pad) | (nodes >= pixels + pad - 1)).any(1, keepdim=True)
            points = torch.where(framing, (nodes % pixels + 0.5) / pixels, points)
            normals = torch.nn.functional.normalize(gradients)
            centred = nearest_on_grid((points - 0.5) * period, normals, period % 2 / 2)
            contours.append((centred + period * (0.5 + nodes // pixels).double()).numpy())
        return Layout.clipped(period, enclosed(contours))

    def _nearest_zero(self, nodes: Tensor, pixels: int) -> tuple[Tensor, Tensor]:
        """From pixel centres next to an edge: the points on it, and the gradients there."""
        points = (nodes.double() + 0.5) / pixels
        for _ in range(4):
            gradients = torch.stack(
                [sampled(self.values, points, *by) for by in ((1, 0), (0, 1))], 1
            )
            rise = gradients.norm(dim=1).clamp(min=1e-9)
            step = (sampled(self.values, points) / rise).clamp(-0.6 / pixels, 0.6 / pixels)
            points = points - (step / rise)[:, None] * gradients
        return points, gradients


def sampled(maps: Tensor, points: Tensor, by_x: int = 0, by_y: int = 0) -> Tensor:
    """Maps of odd size, or their derivatives, between the pixels: (..., points)."""
    size = maps.shape[-1]
    along_x, along_y = (
        _interpolation(size, points[:, 0], by_x),
        _interpolation(size, points[:, 1], by_y),
    )
    return ((along_x @ maps) * along_y).sum(-1)


def _interpolation(size: int, positions: Tensor, derivative: int) -> Tensor:
    """As (positions, pixels)."""
    k = 2 * math.pi * torch.arange(size // 2 + 1, dtype=torch.float64)
    here = positions[:, None] * k + derivative * math.pi / 2
    centres = k[:, None] * (torch.arange(size, dtype=torch.float64) + 0.5) / size
    weights = (2 - (k == 0).double()) * k**derivative / size
    return (weights * here.cos()) @ centres.cos() + (weights * here.sin()) @ centres.sin()
