"""Recovers the parameters of holes or pillars from their polygons."""

import math

import numpy as np
import scipy.optimize
import shapely
import torch
from torch import Tensor

from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif

_TOLERANCE = 0.003  # in periods, but never finer than the grid


def shape_sizes(motif: Motif, layout: Layout) -> dict[str, float]:
    """By name, and as finely as the grid tells them. Empty if the layout is no such motif."""
    if (values := fit_motif(motif, layout)) is None:
        return {}
    sizes = zip(motif.size_names, values[0].tolist(), strict=True)
    return {name: round(size, 1 if name.endswith("_nm") else 3) + 0.0 for name, size in sizes}


def fit_motif(motif: Motif, layout: Layout) -> Tensor | None:
    """The values (1, parameters) in nanometres, or None if the layout is no such motif."""
    drawn, size = layout.material if motif.pillars else layout.empty, np.array(layout.cell.size)
    tiled = layout.tiled(drawn)
    pieces = [
        piece
        for piece in tiled.geoms
        if (np.floor((np.array(piece.centroid.coords[0]) + 0.01) / size) == 0).all()
    ]
    whole = math.isclose(sum(piece.area for piece in pieces), drawn.area)
    if len(pieces) != motif.count * (1 + motif.is_centred) or not whole:
        return None
    cell, boundary = torch.tensor(size[None], dtype=torch.float64), tiled.boundary

    def outlines(guess: np.ndarray) -> np.ndarray:
        """The first shape's centre, then the values."""
        rings = motif.outlines(torch.tensor(guess[None, 2:]), cell, 128)[0, : motif.count].numpy(
            force=True
        )
        return shapely.linearrings(rings + guess[:2] + (size[0] * (1 - 1 / motif.count) / 2, 0))

    def distances(guess: np.ndarray) -> np.ndarray:
        rings, places = outlines(guess), np.arange(60) / 60
        along = shapely.line_interpolate_point(rings[:, None], places, normalized=True)
        # The vertices crowd into the corners, which evenly spaced points may miss.
        points = np.append(along, shapely.get_point(rings[:, None], np.arange(2, 128, 4)))
        apart = shapely.distance(points, boundary) * (1 - 2 * tiled.contains(points))
        return np.append(apart, 1e-3 * guess[2:])  # a corner is no larger than it need be

    free, length = (-np.inf, np.inf), (0, np.inf)
    spans = [shape.ratios.get(name, length) for shape in motif.shapes for name in shape.parameters]

    # A row can be read from any of its shapes, so the one in the motif's first place comes first.
    place = shapely.Point(size / (2 * motif.count, 2))
    for first in sorted(pieces, key=lambda piece: place.distance(piece.centroid)):
        start = [*first.centroid.coords[0]]
        for count, shape in enumerate(motif.shapes):
            centre = shapely.Point(start[0] + count * size[0] / motif.count, start[1])
            nearest = min(tiled.geoms, key=centre.distance)
            start += shape.guess(torch.tensor(shapely.get_coordinates(nearest)))
        best = scipy.optimize.least_squares(
            distances, start, bounds=np.transpose([free, free, *spans]), x_scale="jac", max_nfev=60
        )
        fitted = shapely.area(shapely.polygons(outlines(best.x))).sum() * (1 + motif.is_centred)
        apart = max(abs(best.fun).max(), abs(fitted - drawn.area) / drawn.length)
        if apart <= max(1.5, _TOLERANCE * size[0]):
            return torch.tensor(best.x[None, 2:])
    return None
