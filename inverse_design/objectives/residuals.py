"""The smooth side of a recipe's targets."""

from typing import Any

from inverse_design.objectives.misses import Residuals
from inverse_design.physics.response import Response


def residuals(recipe: Any, response: Response, blur: float = 0.0) -> Residuals:
    return getattr(recipe, "problem", recipe).objective.residuals(response, blur)


def allowance(recipe: Any, each_spectrum: float, rest: float) -> float:
    return getattr(recipe, "problem", recipe).objective.allowance(each_spectrum, rest)
