"""From a short recipe to a verified GDS file of a photonic crystal or a free-form metasurface."""

import importlib
from typing import TYPE_CHECKING, Any

from inverse_design.errors import InputError
from inverse_design.recipe.reading import load_recipe
from inverse_design.recipe.schema import Recipe

if TYPE_CHECKING:
    from inverse_design.exporting import export
    from inverse_design.output.result import Result
    from inverse_design.pipeline import run, simulate
    from inverse_design.s_matrix import scattering

__all__ = [
    "InputError",
    "Recipe",
    "Result",
    "export",
    "load_recipe",
    "run",
    "scattering",
    "simulate",
]
_NEED_TORCH = {
    "Result": "output.result",
    "export": "exporting",
    "run": "pipeline",
    "simulate": "pipeline",
    "scattering": "s_matrix",
}


def __getattr__(name: str) -> Any:
    """Loads torch only for the calls that use it."""
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
