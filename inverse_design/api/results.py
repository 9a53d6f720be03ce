"""Builds the result of a search or a simulation, and writes its files.

`loss` is the value of a user's own figure of merit, on the same solve as every other figure.
"""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from inverse_design.analysis.tolerances import tolerances
from inverse_design.analysis.verification import Verification
from inverse_design.analysis.yields import monte_carlo
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.layout import Layout
from inverse_design.models.forecast import Forecast
from inverse_design.models.own import disagreement
from inverse_design.models.prediction import Predictor
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.report.files import write_files
from inverse_design.report.result import Drawn, Effort, Result
from inverse_design.report.unverified import UnverifiedResult
from inverse_design.runtime.executor import Executor
from surrogate.model import Model

AnyResult = TypeVar("AnyResult", bound=Result | UnverifiedResult)


def verified_result(
    recipe: Recipe,
    drawing: tuple[Layout, float],
    verification: Verification,
    model: Model | None,
    effort: Effort,
    folder: Path,
    loss: float | None = None,
) -> Result:
    """The result for a layout and its thickness. Any `model` adds its own curve to the report."""
    predicted = Predictor(model, recipe).spectrum(*drawing) if model else None
    if model and recipe.model:
        recipe = recipe.noting(*disagreement(recipe, model, predicted, verification.spectrum))
    broken, slopes = violations(drawing[0], recipe), tolerances(recipe, *drawing, verification)
    return Result(
        recipe, *drawing, broken, verification, slopes, None, predicted, effort, folder, loss=loss
    )


def predicted_result(
    recipe: Recipe,
    drawing: tuple[Layout, float] | None,
    response: Response,
    parameters: dict[str, float],
    effort: Effort,
    folder: Path,
    loss: float | None = None,
    of_powers: bool = False,
) -> UnverifiedResult:
    """The result for a model's prediction or a quick solve of one design.

    `parameters` name the design; if they are empty, the drawing's cell and thickness do.
    `of_powers` says that the model learnt |S|² alone.
    """
    drawn = None
    if drawing:
        layout, thickness = drawing
        drawn = Drawn(recipe, layout, thickness, violations(layout, recipe))
        sizes = {"period_nm": layout.cell.x, "period_y_nm": layout.cell.y}
        parameters = (parameters or sizes | {"thickness_nm": thickness}) | drawn.layers[0].sizes
    forecast = Forecast.of(recipe, response)
    return UnverifiedResult(
        recipe, parameters, drawn, forecast, of_powers, effort, folder, loss=loss
    )


def add_yield(result: Result, executor: Executor) -> Result:
    """Runs the Monte Carlo, if the recipe asks for one."""
    rough = monte_carlo(
        result.recipe, result.layout, result.thickness_nm, result.verification, executor
    )
    return replace(result, monte_carlo=rough)


def write_result(result: AnyResult, interrupted: bool = False) -> AnyResult:
    """Writes every file into the result's folder. `interrupted` marks the best design so far."""
    write_files(result := replace(result, interrupted=interrupted))
    return result
