"""One cell as a mask holds it: polygons of material, in whole nanometres."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
import torch
from shapely import MultiPolygon, affinity
from torch import Tensor

from inverse_design.geometry.lattice import Symmetry
from inverse_design.geometry.pattern import Polygons


@dataclass(frozen=True)
class Layout:
    """Layouts of the same shape compare equal, however their polygons were cut."""

    period: int
    material: MultiPolygon

    @staticmethod
    def wrapped(period: int, shape: shapely.Geometry) -> "Layout":
        """The cell from (0, 0) to (period, period) of the shape repeated on the lattice."""
        shape = canonical(shape)
        if not shape.is_empty:
            left, bottom, right, top = (int(edge // period) for edge in shape.bounds)
            shifts = itertools.product(range(left, right + 1), range(bottom, top + 1))
            copies = [affinity.translate(shape, -i * period, -j * period) for i, j in shifts]
            shape = canonical(shapely.union_all(copies, grid_size=1))
        return Layout(period, canonical(shape.intersection(_cell(period), grid_size=1)))

    @staticmethod
    def clipped(period: int, shape: shapely.Geometry) -> "Layout":
        """The part of a shape that lies in the cell."""
        return Layout.wrapped(period, shape.intersection(_cell(period), grid_size=1))

    @staticmethod
    def perforated(period: int, hole: np.ndarray) -> "Layout":
        """A slab with one hole, whose vertices are measured from the cell's centre."""
        empty = shapely.make_valid(shapely.Polygon(hole + period / 2))
        return Layout.wrapped(period, _cell(period).difference(empty))

    @property
    def cell(self) -> shapely.Polygon:
        return _cell(self.period)

    @property
    def empty(self) -> MultiPolygon:
        return canonical(self.cell.difference(self.material))

    def tiled(self, shape: MultiPolygon) -> MultiPolygon:
        """The material or the empty space over 3 x 3 cells, with this cell in the middle."""
        shifts = itertools.product((-self.period, 0, self.period), repeat=2)
        return canonical(shapely.union_all([affinity.translate(shape, *by) for by in shifts]))

    @cached_property
    def symmetry(self) -> Symmetry:
        """The mirrors that the polygons have exactly."""
        mirrors = (-1, 0, 0, 1, self.period, 0), (1, 0, 0, -1, 0, self.period), (0, 1, 1, 0, 0, 0)
        x, y, diagonal = (
            canonical(affinity.affine_transform(self.material, mirror)) == self.material
            for mirror in mirrors
        )
        return Symmetry(x, y, x and y and diagonal)

    def coverage(self, pixels: int) -> np.ndarray:
        """The share of material in each pixel (x, y), from at least 2048 samples along a side."""
        each = -(-2048 // pixels)
        centres = (np.arange(pixels * each) + 0.5) * self.period / (pixels * each)
        shapely.prepare(self.material)
        inside = shapely.contains_xy(self.material, centres[:, None], centres)
        return inside.reshape(pixels, each, pixels, each).mean((1, 3))

    @property
    def pattern(self) -> Polygons:
        return Polygons(
            tuple(torch.tensor(ring[:-1]) / self.period for ring in rings(self.material))
        )


def rings(shape: MultiPolygon) -> list[np.ndarray]:
    """Every closed outline as (vertices + 1, 2), with the inside on its left."""
    parts = shapely.get_parts(shapely.orient_polygons(shape))
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(parts)]


def enclosed(contours: Iterable[np.ndarray]) -> shapely.Geometry:
    """What lies inside an odd number of closed contours."""
    shape = shapely.Polygon()
    for contour in contours:
        if len(contour) >= 4:
            ring = shapely.Polygon(contour)
            valid = shapely.make_valid(ring, method="structure", keep_collapsed=False)
            shape = shape.symmetric_difference(valid)
    return shape


def nearest_on_grid(points: Tensor, normals: Tensor, centre: Tensor | float) -> Tensor:
    """Points (..., 2) of a curve, measured from the cell's centre, moved to the 1 nm grid. `centre`
    is ½ if the period is odd, or else 0.

    Each takes whichever of its four grid points is nearest the curve: that keeps the edge smoother
    than plain rounding does. Mirror images are rounded alike.
    """
    sign, size = points.sign(), points.abs().round(decimals=7)
    normals = (normals * sign).round(decimals=7)
    corners = torch.tensor([[0, 0], [1, 1], [0, 1], [1, 0]]).view(4, *[1] * (points.dim() - 1), 2)
    options = (size - centre).floor() + centre + corners
    cost = ((options - size) * normals).sum(-1) ** 2 + 0.05 * (options - size).square().sum(-1)
    cost[2:] += size[..., 0] == size[..., 1]  # a point on the diagonal stays on it
    return sign * options.take_along_dim(cost.argmin(0)[None, ..., None], 0)[0]


def _cell(period: int) -> shapely.Polygon:
    return shapely.box(0, 0, period, period)


def canonical(shape: shapely.Geometry) -> MultiPolygon:
    """Only the areas, in a fixed order and without vertices on a straight line."""
    areas = [part for part in shapely.get_parts(shape) if part.area > 0]
    return MultiPolygon([area.normalize().simplify(0) for area in areas]).normalize()
