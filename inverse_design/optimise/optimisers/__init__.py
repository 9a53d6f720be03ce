"""One module for each name that `[search] method` takes. Its function `optimise` is an `Optimiser`,
and serves every parametrisation."""

import importlib
from typing import Protocol

import numpy as np

from inverse_design.optimise.landscape import Candidates, Landscape


class Optimiser(Protocol):
    def __call__(
        self, landscape: Landscape, starts: Candidates, random: np.random.Generator
    ) -> Candidates:
        """Improves on the starts. All randomness comes from `random`, so that a seed repeats."""


def optimiser_named(method: str) -> Optimiser:
    optimiser: Optimiser = importlib.import_module(f"{__name__}.{method}").optimise
    return optimiser
