"""Edges that wander at random, alike in every cell."""

import numpy as np
import shapely
import torch

from inverse_design.geometry.layout import Layout, enclosed, outline_normals, rings
from inverse_design.geometry.pattern import Polygons

_WAVES = 200


def roughened(
    layout: Layout, offset: float, sigma: float, correlation: float, random: np.random.Generator
) -> Polygons:
    """Each edge moves outwards by `offset`, and by noise with the spread `sigma` whose correlation
    falls as exp(−(r / `correlation`)²). All are in nanometres."""
    size = np.array(layout.cell.size)
    orders = (random.normal(size=(_WAVES, 2)) * size / (np.sqrt(2) * np.pi * correlation)).round()
    if layout.cell.centred:
        orders[:, 1] += orders.sum(1) % 2 * random.choice([-1, 1], _WAVES)
    phases = random.uniform(0, 2 * np.pi, _WAVES)
    contours = []
    for ring in rings(shapely.segmentize(layout.tiled(layout.material), correlation / 4)):
        waves = np.cos(2 * np.pi * (ring[:-1] / size) @ orders.T + phases)
        moves = offset + sigma * np.sqrt(2 / _WAVES) * waves.sum(1, keepdims=True)
        points = ring[:-1] + moves * outline_normals(torch.tensor(ring[:-1])).numpy(force=True)
        contours.append(np.vstack([points, points[:1]]))
    return layout.pattern_of(enclosed(contours))
