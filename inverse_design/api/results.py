"""Builds the result of a search or a simulation, and writes its files.

`loss` is the value of a user's own figure of merit, on the same solve as every other figure.
"""

import threading
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from inverse_design.analysis.tolerances import tolerances
from inverse_design.analysis.verification import Verification
from inverse_design.analysis.yields import monte_carlo
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif, shape_sizes
from inverse_design.io.folder import replace_outputs
from inverse_design.models.forecast import Forecast
from inverse_design.models.simulators import Surrogate
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.report.files import file_contents
from inverse_design.report.result import Drawn, Effort, PatternedLayer, Result, UnverifiedResult
from inverse_design.runtime.executor import Executor

SomeResult = TypeVar("SomeResult", bound=Result | UnverifiedResult)
_DRAWING = threading.Lock()  # Matplotlib's settings are global, and a Dask worker may have threads


def verified_result(
    recipe: Recipe,
    drawing: tuple[Layout, float],
    verification: Verification,
    model: Surrogate | None,
    effort: Effort,
    folder: Path,
    loss: float | None = None,
) -> Result:
    """The result for a layout and its thickness. Any `model` adds its own curve to the report."""
    predicted = model.spectrum(*drawing) if model else None
    if model and recipe.model:
        recipe = recipe.noting(*model.disagreement(predicted, verification.spectrum))
    return Result(
        recipe=recipe,
        search=effort,
        folder=folder,
        drawn=_drawn(recipe, *drawing),
        loss=loss,
        verification=verification,
        tolerances=tolerances(recipe.problem, *drawing, verification),
        predicted=predicted,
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
    if drawn := _drawn(recipe, *drawing) if drawing else None:
        (x, y), first = drawn.layout.cell.size, drawn.layers[0]
        sizes = {"period_nm": x, "period_y_nm": y, "thickness_nm": first.thickness_nm}
        parameters = (parameters or sizes) | first.sizes
    return UnverifiedResult(
        recipe=recipe,
        search=effort,
        folder=folder,
        drawn=drawn,
        loss=loss,
        parameters=parameters,
        forecast=Forecast.of(recipe.problem, response, of_powers),
    )


def add_yield(result: Result, executor: Executor) -> Result:
    """Runs the Monte Carlo, if the recipe asks for one."""
    recipe, drawing = result.recipe, (result.layout, result.thickness_nm)
    if not (spread := recipe.monte_carlo):
        return result
    rough = monte_carlo(
        recipe.problem, spread, recipe.search.seed, *drawing, result.verification, executor
    )
    return replace(result, monte_carlo=rough)


def write_result(result: SomeResult, interrupted: bool = False) -> SomeResult:
    """Writes every file into the result's folder. `interrupted` marks the best design so far."""
    with _DRAWING:
        contents = file_contents(result := replace(result, interrupted=interrupted))
    replace_outputs(result.folder, contents)
    return replace(result, picture=contents["summary.png"])


def _drawn(recipe: Recipe, layout: Layout, thickness: float) -> Drawn:
    device = recipe.device
    sizes = shape_sizes(Motif.of(device), layout) if device.shapes else {}
    broken = violations(layout, recipe.fabrication, device)
    return Drawn(layout, [PatternedLayer(thickness, sizes)], broken)
