"""Several CMA-ES populations from nevergrad, scored together in one batch for each generation."""

import numpy as np

from inverse_design.search.candidates import Candidates, screen
from inverse_design.search.objective import Objective

_POPULATIONS, _SIZE = 6, 16
_SPREAD = 0.1  # of the first generation, in sides of the cube


def evolution_search(
    objective: Objective, random: np.random.Generator, generations: int = 24
) -> Candidates:
    """Every point that was scored."""
    import nevergrad  # takes seconds, which other methods need not wait

    dimension = objective.space.dimension
    scored = [screen(objective, 512, random)]
    populations = []
    for start in scored[0].best(_POPULATIONS, apart=0.15):
        # CMA needs two parameters, and learns no covariance under bounds: points are folded in.
        array = nevergrad.p.Array(init=np.resize(start, max(dimension, 2))).set_mutation(_SPREAD)
        array.random_state = np.random.RandomState(random.integers(2**32))
        cma = nevergrad.families.ParametrizedCMA(popsize=_SIZE)
        populations.append(cma(array, budget=generations * _SIZE, num_workers=_SIZE))
    for _ in range(generations):
        asked = [(each, each.ask()) for each in populations for _ in range(_SIZE)]
        points = _folded(np.array([candidate.value[:dimension] for _, candidate in asked]))
        scored.append(Candidates(points, objective(points)))
        for (population, candidate), loss in zip(asked, scored[-1].losses, strict=True):
            population.tell(candidate, loss)
    return Candidates.joined(scored)


def _folded(points: np.ndarray) -> np.ndarray:
    """Mirrored at the cube's walls."""
    return 1 - np.abs(points % 2 - 1)
