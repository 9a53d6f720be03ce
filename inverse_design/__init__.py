"""From a short recipe to a verified GDS file of a photonic crystal or a free-form metasurface."""

import importlib
from typing import TYPE_CHECKING, Any

from inverse_design.errors import ConvergenceWarning, InputError, SolverError

if TYPE_CHECKING:
    from inverse_design.exporting import export
    from inverse_design.learning.datasets import dataset
    from inverse_design.learning.scoring import evaluate
    from inverse_design.learning.training import train
    from inverse_design.output.result import Result
    from inverse_design.output.sweep_table import Sweep
    from inverse_design.output.unverified import UnverifiedResult
    from inverse_design.pipeline import run, simulate
    from inverse_design.recipe.reading import load_recipe
    from inverse_design.recipe.schema import Recipe
    from inverse_design.s_matrix import scattering
    from inverse_design.sweeping import sweep

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "Recipe",
    "Result",
    "SolverError",
    "Sweep",
    "UnverifiedResult",
    "dataset",
    "evaluate",
    "export",
    "load_recipe",
    "run",
    "scattering",
    "simulate",
    "sweep",
    "train",
]
_HOMES = {
    "Recipe": "recipe.schema",
    "Result": "output.result",
    "Sweep": "output.sweep_table",
    "dataset": "learning.datasets",
    "evaluate": "learning.scoring",
    "UnverifiedResult": "output.unverified",
    "export": "exporting",
    "load_recipe": "recipe.reading",
    "run": "pipeline",
    "simulate": "pipeline",
    "scattering": "s_matrix",
    "sweep": "sweeping",
    "train": "learning.training",
}


def __getattr__(name: str) -> Any:
    """Loads pydantic, NumPy and torch only for the calls that use them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
