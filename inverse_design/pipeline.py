"""The whole job: search, verify, export, report."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from inverse_design import progress
from inverse_design.errors import InputError
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.gds import as_exported
from inverse_design.geometry.layout import Layout
from inverse_design.inputs import Geometry, Given, as_recipe
from inverse_design.models.forecast import Forecast
from inverse_design.models.library import model_for, shipped_model
from inverse_design.models.own import disagreement, fitted, own_model
from inverse_design.models.prediction import Predictor
from inverse_design.output.files import write_files
from inverse_design.output.folder import RunFolder, claim
from inverse_design.output.result import Drawn, Effort, Result
from inverse_design.output.unverified import UnverifiedResult
from inverse_design.parallel import Executor, executing
from inverse_design.recipe.band import focus
from inverse_design.recipe.limits import require_device, require_searchable, require_verified
from inverse_design.recipe.reading import revised
from inverse_design.recipe.schema import Recipe
from inverse_design.search.alone import LoneSearch
from inverse_design.search.freeform.search import FreeformSearch
from inverse_design.search.holes.search import HoleSearch
from inverse_design.search.journal import Journal
from inverse_design.verify.ladder import TOP_WITHOUT_MIRRORS
from inverse_design.verify.tolerances import tolerances
from inverse_design.verify.verification import Verification, verify
from inverse_design.verify.yields import monte_carlo
from surrogate.model import Model

_DRAWING = threading.Lock()  # Matplotlib's settings are global, and a Dask worker may have threads


def run(
    recipe: Recipe | str | Path,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    force: bool = False,
    start: Geometry | None = None,
    period_nm: float | None = None,
    period_y_nm: float | None = None,
    rows: str | None = None,
    tone: str = "material",
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Result | UnverifiedResult:
    """Designs what the recipe asks for, and writes it to `out`. Raises InputError.

    A free-form search can begin from `start`, which the periods, `rows` and `tone` describe.
    """
    recipe = revised(as_recipe(recipe), search={"seed": seed})
    if not start and (period_nm or period_y_nm or rows or tone != "material"):
        raise InputError(
            "period_nm, period_y_nm, rows and tone describe a start, but none is given"
        )
    job = Design.of(recipe, Given(start, rows, tone) if start else None, period_nm, period_y_nm)
    with executing(workers, device, scheduler) as executor:
        if recipe.is_verified and recipe.device.kind == "freeform":
            executor.warm_up()
        with _claimed(job, out, force) as folder, executor.here():
            return (
                job.result(None, folder, executor) if recipe.is_verified else job.forecast(folder)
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
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Result:
    """Solves a geometry in the recipe's stack, and writes it to `out`. Raises InputError."""
    given = Given(geometry, rows, tone)
    job = Simulation.of(as_recipe(recipe), given, period_nm, thickness_nm, period_y_nm)
    with (
        executing(workers, device, scheduler) as executor,
        _claimed(job, out, force) as folder,
        executor.here(),
    ):
        return job.result(None, folder, executor)


@dataclass(frozen=True)
class Design:
    """A search whose input has been checked."""

    recipe: Recipe
    first: Layout | None
    inputs: list[Path]

    @staticmethod
    def of(
        recipe: Recipe,
        start: Given | None = None,
        period_nm: float | None = None,
        period_y_nm: float | None = None,
    ) -> "Design":
        require_searchable(recipe)
        if recipe.model:
            recipe = fitted(recipe, own_model(recipe))
        if not start:
            return Design(recipe, None, recipe.files)
        require_device(recipe, "a start")
        recipe, first = start.as_start(recipe, period_nm, period_y_nm)
        return Design(recipe, first, _inputs(recipe, start.geometry))

    @property
    def identity(self) -> list[object]:
        return ["run", self.recipe.identity, self.first and self.first.material.wkb_hex]

    def model(self, executor: Executor) -> Model:
        if self.recipe.model:
            return own_model(self.recipe)
        return model_for(self.recipe, focus(self.recipe), executor)

    def result(self, model: Model | None, folder: RunFolder, executor: Executor) -> Result:
        """Finds or trains the model, unless it is given."""
        recipe, started = self.recipe, time.monotonic()
        if folder.steps:
            progress.say(f"Resuming the unfinished run in {folder.path}")
        model = model or self.model(executor)
        verified = functools.lru_cache(maxsize=1)(_verifier(recipe, executor))
        journal = Journal(recipe.search.seed, folder.steps, folder.save_state)
        search = (
            HoleSearch(recipe, model, verified, journal, executor)
            if recipe.device.kind == "phc"
            else FreeformSearch(recipe, model, verified, journal, executor, self.first)
        )
        design = search.best_design()
        layout = as_exported(design.layout(recipe.device))
        verification = verified(layout, design.thickness)
        counts = search.counts.surrogate, search.counts.solver
        effort = Effort(*counts, seconds=time.monotonic() - started)
        return _report(
            recipe, layout, design.thickness, verification, effort, folder, model, executor
        )

    def forecast(self, folder: RunFolder) -> UnverifiedResult:
        """In place of a result, from the recipe's model alone."""
        recipe, model, started = self.recipe, own_model(self.recipe), time.monotonic()
        journal = Journal(recipe.search.seed, folder.steps, folder.save_state)
        search = LoneSearch(recipe, model, journal, self.first)
        parameters, response, layout, thickness = search.best_design()
        result = UnverifiedResult(
            recipe,
            parameters,
            Drawn(recipe, layout, thickness, violations(layout, recipe)) if layout else None,
            Forecast.of(recipe, response),
            model.card.errors.of_powers,
            Effort(search.counts.surrogate, 0, time.monotonic() - started),
            folder.path,
        )
        with _DRAWING:
            write_files(result, folder)
        return result


@dataclass(frozen=True)
class Simulation:
    """A solve of a given geometry, whose input has been checked."""

    recipe: Recipe
    layout: Layout
    thickness: int
    inputs: list[Path]

    @staticmethod
    def of(
        recipe: Recipe,
        given: Given,
        period_nm: float | None,
        thickness_nm: float | None,
        period_y_nm: float | None,
    ) -> "Simulation":
        require_verified(recipe, "a simulation")
        if recipe.model:
            own_model(recipe)  # a damaged one is refused before any work
        recipe, layout, thickness = given.settled(recipe, period_nm, thickness_nm, period_y_nm)
        return Simulation(recipe, as_exported(layout), thickness, _inputs(recipe, given.geometry))

    @property
    def identity(self) -> list[object]:
        return ["simulate", self.recipe.identity, self.layout.material.wkb_hex]

    def model(self, executor: Executor) -> Model | None:
        """Only for a curve in the report, so none is trained."""
        if not self.recipe.model:
            return shipped_model(self.recipe, focus(self.recipe))
        with contextlib.suppress(InputError):  # the solver needs no model that fits
            fitted(self.recipe, model := own_model(self.recipe))
            return model
        return None

    def result(self, model: Model | None, folder: RunFolder, executor: Executor) -> Result:
        recipe, layout, thickness = self.recipe, self.layout, self.thickness
        started = time.monotonic()
        verification = _verifier(recipe, executor)(layout, thickness)
        effort = Effort(0, verification.solves, time.monotonic() - started)
        model = model or self.model(executor)
        return _report(recipe, layout, thickness, verification, effort, folder, model, executor)


def _claimed(
    job: Design | Simulation, out: str | Path | None, force: bool
) -> contextlib.AbstractContextManager[RunFolder]:
    return claim(out, job.recipe.source.stem, job.identity, force, job.inputs)


def _inputs(recipe: Recipe, geometry: Geometry) -> list[Path]:
    """The files that no output may replace."""
    return recipe.files + ([Path(geometry)] if isinstance(geometry, str | Path) else [])


def _verifier(recipe: Recipe, executor: Executor) -> Callable[[Layout, int], Verification]:
    def climbing(orders: int) -> None:
        progress.say(f"  verifying the polygons with {orders} plane waves")
        if orders >= TOP_WITHOUT_MIRRORS:
            executor.rest()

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
    predicted = Predictor(model, recipe).spectrum(layout, thickness) if model else None
    if model and recipe.model:
        recipe = recipe.noting(*disagreement(recipe, model, predicted, verification.spectrum))
    result = Result(
        recipe,
        layout,
        thickness,
        violations(layout, recipe),
        verification,
        tolerances(recipe, layout, thickness, verification),
        monte_carlo(recipe, layout, thickness, verification, executor),
        predicted,
        effort,
        folder.path,
    )
    with _DRAWING:
        write_files(result, folder)
    return result
