"""Several CMA-ES populations from nevergrad, scored together in one batch for each generation."""

from collections.abc import Callable, Sequence

import numpy as np


def evolve(
    starts: Sequence[np.ndarray],
    score: Callable[[list[np.ndarray]], np.ndarray],
    spread: float,
    size: int,
    generations: int,
    random: np.random.Generator,
) -> None:
    """`score` is given `size` points for each start in turn, and should keep those that it likes.

    The points have no bounds: under bounds, CMA would learn no covariance.
    """
    callers = np.random.get_state()
    import nevergrad  # takes seconds, which other methods need not wait

    np.random.set_state(callers)  # the import draws from NumPy's global generator

    populations = []
    for start in starts:
        # CMA needs two parameters.
        array = nevergrad.p.Array(init=np.resize(start, max(len(start), 2))).set_mutation(spread)
        array.random_state = np.random.RandomState(random.integers(2**32))
        cma = nevergrad.families.ParametrizedCMA(popsize=size)
        populations.append((cma(array, budget=generations * size, num_workers=size), len(start)))
    for _ in range(generations):
        asked = [(each, each.ask(), length) for each, length in populations for _ in range(size)]
        losses = score([candidate.value[:length] for _, candidate, length in asked])
        for (population, candidate, _), loss in zip(asked, losses, strict=True):
            population.tell(candidate, loss)
