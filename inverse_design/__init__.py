"""From a short recipe to a verified GDS file of a photonic crystal or a free-form metasurface."""

import importlib
from typing import TYPE_CHECKING, Any

from inverse_design.runtime.errors import ConvergenceWarning, InputError, SolverError

if TYPE_CHECKING:
    from inverse_design.api.datasets import dataset
    from inverse_design.api.design import run, simulate
    from inverse_design.api.exporting import export
    from inverse_design.api.scoring import evaluate
    from inverse_design.api.solving import scattering, solve
    from inverse_design.api.sweeping import sweep
    from inverse_design.api.training import train
    from inverse_design.recipe.reading import load_recipe
    from inverse_design.recipe.schema import Recipe
    from inverse_design.report.result import Result, UnverifiedResult
    from inverse_design.report.sweep_table import Sweep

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
    "solve",
    "sweep",
    "train",
]
_HOMES = {
    "Recipe": "recipe.schema",
    "Result": "report.result",
    "Sweep": "report.sweep_table",
    "dataset": "api.datasets",
    "evaluate": "api.scoring",
    "UnverifiedResult": "report.result",
    "export": "api.exporting",
    "load_recipe": "recipe.reading",
    "run": "api.design",
    "simulate": "api.design",
    "scattering": "api.solving",
    "solve": "api.solving",
    "sweep": "api.sweeping",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    """Loads pydantic, NumPy and torch only for the calls that use them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
