"""Scored points of the unit cube: what every optimiser returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.stats

from inverse_design.optimise.holes.objective import Objective


@dataclass(frozen=True)
class Candidates:
    points: np.ndarray  # (count, dimension)
    losses: np.ndarray

    @staticmethod
    def joined(parts: Sequence["Candidates"]) -> "Candidates":
        return Candidates(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.losses for part in parts]),
        )

    def best(self, count: int, apart: float, taken: Sequence[Sequence[float]] = ()) -> np.ndarray:
        """The best points that are `apart`, on some axis, from each other and from `taken`."""
        points = self.points[np.argsort(self.losses, kind="stable")]
        for point in taken:
            points = points[np.abs(points - point).max(1) > apart]
        chosen: list[np.ndarray] = []
        while len(points) and len(chosen) < count:
            chosen.append(points[0])
            points = points[np.abs(points - points[0]).max(1) > apart]
        return np.array(chosen).reshape(-1, self.points.shape[1])


def spread(dimension: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Points that cover the cube evenly."""
    return scipy.stats.qmc.Halton(dimension, seed=random).random(count)


def screen(objective: Objective, count: int, random: np.random.Generator) -> Candidates:
    points = spread(objective.space.dimension, count, random)
    batches = np.array_split(points, -(-count // 128))
    return Candidates(points, np.concatenate([objective(batch) for batch in batches]))
