"""The whole job: search, verify, export, report."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

from inverse_design import progress
from inverse_design.errors import InputError
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.gds import as_exported
from inverse_design.geometry.layout import Layout
from inverse_design.inputs import Geometry, Given, as_recipe
from inverse_design.models.library import model_for, shipped_model
from inverse_design.models.prediction import Predictor
from inverse_design.output.files import write_files
from inverse_design.output.folder import RunFolder, claim
from inverse_design.output.result import Effort, Result
from inverse_design.parallel import Executor
from inverse_design.recipe.band import focus
from inverse_design.recipe.limits import require_searchable
from inverse_design.recipe.reading import revised
from inverse_design.recipe.schema import Recipe
from inverse_design.search.freeform.search import FreeformSearch
from inverse_design.search.holes.search import HoleSearch
from inverse_design.search.journal import Journal
from inverse_design.verify.tolerances import tolerances
from inverse_design.verify.verification import Verification, verify
from inverse_design.verify.yields import monte_carlo
from surrogate.model import Model


def run(
    recipe: Recipe | str | Path,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    force: bool = False,
    workers: int | None = None,
    start: Geometry | None = None,
    period_nm: float | None = None,
    period_y_nm: float | None = None,
    rows: str | None = None,
    tone: str = "material",
) -> Result:
    """Designs what the recipe asks for, and writes it to `out`. Raises InputError.

    A free-form search can begin from `start`, which the periods, `rows` and `tone` describe.
    """
    started = time.monotonic()
    recipe = revised(as_recipe(recipe), search={"seed": seed})
    require_searchable(recipe)
    first, executor = None, Executor(workers)
    if start:
        recipe, first = Given(start, rows, tone).as_start(recipe, period_nm, period_y_nm)
    elif period_nm or period_y_nm or rows or tone != "material":
        raise InputError(
            "period_nm, period_y_nm, rows and tone describe a start, but none is given"
        )
    job = ["run", recipe.identity, first and first.material.wkb_hex]
    with (
        claim(out, recipe.source.stem, job, force, _inputs(recipe, start)) as folder,
        executor.here(),
    ):
        if folder.steps:
            progress.say(f"Resuming the unfinished run in {folder.path}")
        model = model_for(recipe, focus(recipe), executor)
        verified = functools.cache(_verifier(recipe))
        journal = Journal(recipe.search.seed, folder.steps, folder.save_state)
        search = (
            HoleSearch(recipe, model, verified, journal, executor)
            if recipe.device.kind == "phc"
            else FreeformSearch(recipe, model, verified, journal, executor, first)
        )
        design = search.best_design()
        layout = as_exported(design.layout(recipe.device))
        verification = verified(layout, design.thickness)
        counts = search.counts.surrogate, search.counts.solver
        effort = Effort(*counts, seconds=time.monotonic() - started)
        return _report(
            recipe, layout, design.thickness, verification, effort, folder, model, executor
        )


def simulate(
    recipe: Recipe | str | Path,
    geometry: Geometry,
    out: str | Path | None = None,
    *,
    period_nm: float | None = None,
    period_y_nm: float | None = None,
    thickness_nm: float | None = None,
    rows: str | None = None,
    tone: str = "material",
    force: bool = False,
) -> Result:
    """Solves a geometry in the recipe's stack, and writes it to `out`. Raises InputError."""
    started = time.monotonic()
    recipe, layout, thickness = Given(geometry, rows, tone).settled(
        recipe, period_nm, thickness_nm, period_y_nm
    )
    layout = as_exported(layout)
    job = ["simulate", recipe.identity, layout.material.wkb_hex]
    with claim(out, recipe.source.stem, job, force, _inputs(recipe, geometry)) as folder:
        verification = _verifier(recipe)(layout, thickness)
        effort = Effort(0, verification.solves, time.monotonic() - started)
        model = shipped_model(recipe, focus(recipe))
        return _report(recipe, layout, thickness, verification, effort, folder, model, Executor())


def _inputs(recipe: Recipe, geometry: Geometry | None) -> list[Path]:
    """The files that no output may replace."""
    return recipe.files + ([Path(geometry)] if isinstance(geometry, str | Path) else [])


def _verifier(recipe: Recipe) -> Callable[[Layout, int], Verification]:
    def climbing(orders: int) -> None:
        progress.say(f"  verifying the polygons with {orders} plane waves")

    return functools.partial(verify, recipe, climbing=climbing)


def _report(
    recipe: Recipe,
    layout: Layout,
    thickness: int,
    verification: Verification,
    effort: Effort,
    folder: RunFolder,
    model: Model | None,
    executor: Executor,
) -> Result:
    result = Result(
        recipe,
        layout,
        thickness,
        verification,
        violations(layout, recipe),
        tolerances(recipe, layout, thickness, verification),
        monte_carlo(recipe, layout, thickness, verification, executor),
        Predictor(model, recipe).spectrum(layout, thickness) if model else None,
        effort,
        folder.path,
    )
    write_files(result, folder)
    return result
