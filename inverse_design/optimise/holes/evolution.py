"""Evolution over the unit cube."""

import numpy as np

from inverse_design.optimise.cma import evolve
from inverse_design.optimise.holes.candidates import Candidates, screen
from inverse_design.optimise.holes.objective import Objective

_POPULATIONS, _SIZE = 6, 16
_SPREAD = 0.1  # of the first generation, in sides of the cube


def evolution_search(
    objective: Objective, random: np.random.Generator, generations: int = 24
) -> Candidates:
    """Every point that was scored."""
    scored = [screen(objective, 512, random)]

    def score(asked: list[np.ndarray]) -> np.ndarray:
        points = 1 - np.abs(np.array(asked) % 2 - 1)  # mirrored at the cube's walls
        scored.append(Candidates(points, objective(points)))
        return scored[-1].losses

    starts = list(scored[0].best(_POPULATIONS, apart=0.15))
    evolve(starts, score, _SPREAD, _SIZE, generations, random)
    return Candidates.joined(scored)
