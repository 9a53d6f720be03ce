"""Removes from a periodic pixel map what can't be made.

Pixels settle the topology and come near the rules. Only the contours can keep them exactly.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse.csgraph
from skimage import measure, morphology

_ALTERNATIONS = 2
_NEIGHBOURS = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Brushes:
    """The rules, in periods along x."""

    width: float
    gap: float
    area: float = 0.0
    connected: bool = False  # no piece of material may be loose

    def widened(self, factor: float) -> "Brushes":
        return replace(self, width=factor * self.width, gap=factor * self.gap)


def disc(diameter: float) -> np.ndarray:
    """A footprint of odd size, which moves nothing. `diameter` is in pixels."""
    span = np.arange(-(reach := math.floor(diameter / 2)), reach + 1)
    return np.hypot(span, span[:, None]) <= diameter / 2


def clean_map(solid: np.ndarray, brushes: Brushes) -> np.ndarray:
    """A boolean map without thin walls, narrow gaps, specks, pinholes or loose islands."""
    wall, gap = disc(brushes.width * len(solid)), disc(brushes.gap * len(solid))
    for _ in range(_ALTERNATIONS):
        solid = morphology.closing(morphology.opening(solid, wall, mode="wrap"), gap, mode="wrap")
    # Closing can undo an opening. From here walls only grow, so the loop ends.
    while True:
        solid = morphology.closing(solid, gap, mode="wrap")
        sound = morphology.opening(solid, wall, mode="wrap")
        thin = solid & ~morphology.dilation(sound, _NEIGHBOURS, mode="wrap")
        if not thin.any():
            break
        solid = solid | morphology.dilation(thin, wall, mode="wrap")
    solid = ~_without_specks(~_without_specks(solid, brushes.area), brushes.area)
    if brushes.connected:
        labels, endless = pieces(solid)
        solid = endless[labels]
    return solid


def pieces(solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels that hold across the cell's edges, 0 being empty, and for each label whether that
    piece runs on from cell to cell."""
    tiled = measure.label(np.tile(solid, (3, 3)), connectivity=1)
    copies = np.stack([row for block in np.split(tiled, 3) for row in np.split(block, 3, 1)])
    middle = copies[4]
    ends = np.broadcast_to(middle, copies.shape).ravel(), copies.ravel()
    same = scipy.sparse.coo_array((np.ones(copies.size, bool), ends), 2 * (tiled.max() + 1,))
    count, merged = scipy.sparse.csgraph.connected_components(same, directed=False)
    endless = np.zeros(count, bool)
    for one, other in itertools.combinations(copies, 2):
        endless[merged[one[(one == other) & solid]]] = True
    return merged[middle], endless


def _without_specks(solid: np.ndarray, area: float) -> np.ndarray:
    if not area:
        return solid
    labels, endless = pieces(solid)
    large = np.bincount(labels.ravel(), minlength=len(endless)) >= area * len(solid) ** 2
    return solid & (large | endless)[labels]
