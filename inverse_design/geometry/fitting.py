"""Recovers a hole's parameters from its polygon."""

import math

import numpy as np
import scipy.optimize
import shapely
import torch
from torch import Tensor

from inverse_design.geometry.holes import Hole
from inverse_design.geometry.layout import Layout

_TOLERANCE = 0.003  # in periods, but never finer than the grid


def fit_hole(hole: Hole, layout: Layout) -> Tensor | None:
    """The values (1, parameters) in nanometres, or None if the layout is no such single hole."""
    holes = [
        piece
        for piece in layout.tiled(layout.empty).geoms
        if all(-0.01 <= at < layout.period - 0.01 for at in piece.centroid.coords[0])
    ]
    if len(holes) != 1 or not math.isclose(holes[0].area, layout.empty.area):
        return None
    polygon = holes[0]

    def outline(guess: np.ndarray) -> shapely.LinearRing:
        vertices = hole.outline(torch.tensor(guess[None, 2:]), 256)[0]
        return shapely.LinearRing(vertices.numpy() + guess[:2])

    def distances(guess: np.ndarray) -> np.ndarray:
        points = outline(guess).interpolate(np.arange(200) / 200, normalized=True)
        return shapely.distance(points, polygon.boundary) * (1 - 2 * polygon.contains(points))

    radius = math.sqrt(polygon.area / math.pi)
    sizes = [radius / 2 if name == "corner" else radius for name in hole.lengths]
    start = [*polygon.centroid.coords[0], *sizes, *(0.0 for _ in hole.ratios)]
    best = scipy.optimize.least_squares(distances, start, x_scale="jac").x
    apart = outline(best).hausdorff_distance(polygon.boundary)
    return torch.tensor(best[None, 2:]) if apart <= max(1.5, _TOLERANCE * layout.period) else None
