"""The optimisers that a recipe can name."""

from collections.abc import Callable

import numpy as np

from inverse_design.optimise.holes.candidates import Candidates
from inverse_design.optimise.holes.evolution import evolution_search
from inverse_design.optimise.holes.gradient import descend, gradient_search
from inverse_design.optimise.holes.objective import Objective


def hybrid_search(objective: Objective, random: np.random.Generator) -> Candidates:
    """Evolution finds the valleys, and gradients go down them."""
    evolved = evolution_search(objective, random, generations=8)
    return descend(objective, evolved.best(24, apart=0.05), steps=40)


METHODS: dict[str, Callable[[Objective, np.random.Generator], Candidates]] = {
    "gradient": gradient_search,
    "evolution": evolution_search,
    "hybrid": hybrid_search,
}
