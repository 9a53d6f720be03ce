"""A search and a simulation, from their checked input to their files."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from inverse_design.analysis.problem import focus
from inverse_design.analysis.verification import (
    TOP_WITHOUT_MIRRORS,
    Verification,
    quick_response,
    verify,
)
from inverse_design.api.inputs import Geometry, Given
from inverse_design.api.results import add_yield, predicted_result, verified_result, write_result
from inverse_design.geometry.layout import Layout
from inverse_design.io.folder import DESIGN, RunFolder, replace_outputs
from inverse_design.io.gds import as_exported, gds_bytes
from inverse_design.models.choice import ready_surrogate
from inverse_design.models.library import model_for, shipped_model
from inverse_design.models.own import fitted, own_model
from inverse_design.optimise.alone import Found, LoneSearch
from inverse_design.optimise.freeform.search import FreeformSearch
from inverse_design.optimise.holes.search import HoleSearch
from inverse_design.optimise.journal import Journal
from inverse_design.optimise.leader import Drawing, Incumbent
from inverse_design.recipe.limits import require_device, require_searchable, require_verified
from inverse_design.recipe.schema import Recipe
from inverse_design.report.result import Effort, Result, UnverifiedResult
from inverse_design.report.summary import summary
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError, SolverError
from inverse_design.runtime.executor import Executor
from surrogate.model import Model


@dataclass(frozen=True)
class Run:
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
    ) -> "Run":
        require_searchable(recipe)
        if recipe.model:
            recipe = fitted(recipe, own_model(recipe))
        if not start:
            return Run(recipe, None, recipe.files)
        require_device(recipe, "a start")
        recipe, first = start.as_start(recipe, period_nm, period_y_nm)
        return Run(recipe, first, _inputs(recipe, start.geometry))

    @property
    def identity(self) -> list[object]:
        return ["run", self.recipe.identity, self.first and self.first.material.wkb_hex]

    def model(self, executor: Executor) -> Model:
        if self.recipe.model:
            return own_model(self.recipe)
        return model_for(self.recipe, focus(self.recipe), executor)

    def result(self, model: Model | None, folder: RunFolder, executor: Executor) -> Result:
        """Finds or trains the model, unless it is given."""
        recipe, started, journal = self.recipe, time.monotonic(), self._journal(folder)
        model, verified = model or self.model(executor), _verifier(recipe, executor)
        search = (
            HoleSearch(recipe, model, verified, journal, executor)
            if recipe.device.kind == "phc"
            else FreeformSearch(recipe, model, verified, journal, executor, self.first)
        )

        def effort() -> Effort:
            return Effort(search.counts.surrogate, search.counts.solver, time.monotonic() - started)

        def so_far(drawing: Drawing, known: Verification | None) -> Result | UnverifiedResult:
            home = folder.for_interrupted
            if known:
                return _result(recipe, drawing, known, model, effort(), home)
            layout, thickness = drawing
            sizes = {"period_nm": layout.cell.x, "period_y_nm": layout.cell.y}
            response = quick_response(recipe, layout, thickness)
            found = Found(sizes | {"thickness_nm": thickness}, response, layout, thickness)
            return _unverified(recipe, found, False, effort(), home)

        with _keeping_the_best(search.leader, folder, so_far):
            design = search.best_design()
            drawing = as_exported(design.layout(recipe.device)), design.thickness
            verification = search.leader.verification_of(drawing) or verified(*drawing)
            result = _result(recipe, drawing, verification, model, effort(), folder.path)
            return _written(result, executor)

    def forecast(self, folder: RunFolder) -> UnverifiedResult:
        """In place of a result, from the recipe's model alone."""
        recipe, model, started = self.recipe, own_model(self.recipe), time.monotonic()
        search = LoneSearch(recipe, model, self._journal(folder), self.first)

        def described(found: Found, home: Path) -> UnverifiedResult:
            effort = Effort(search.counts.surrogate, 0, time.monotonic() - started)
            return _unverified(recipe, found, model.card.errors.of_powers, effort, home)

        def so_far(drawing: Drawing, _: object) -> UnverifiedResult | None:
            found = search.drawn(*drawing)
            return described(found, folder.for_interrupted) if found else None

        with _keeping_the_best(search.leader, folder, so_far):
            return write_result(described(search.best_design(), folder.path))

    def _journal(self, folder: RunFolder) -> Journal:
        if folder.steps:
            progress.say(f"Resuming the unfinished run in {folder.path}")
        return Journal(self.recipe.search.seed, folder.steps, folder.save_state)


@dataclass(frozen=True)
class Simulation:
    """A solve of a given geometry, whose input has been checked."""

    recipe: Recipe
    layout: Layout
    thickness: float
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
        result = _result(recipe, (layout, thickness), verification, model, effort, folder.path)
        return _written(result, executor)


def _inputs(recipe: Recipe, geometry: Geometry) -> list[Path]:
    """The files that no output may replace."""
    return recipe.files + ([Path(geometry)] if isinstance(geometry, str | Path) else [])


def _verifier(recipe: Recipe, executor: Executor) -> Callable[[Layout, float], Verification]:
    def announce(orders: int) -> None:
        progress.say(f"  verifying the polygons with {orders} plane waves")
        if orders >= TOP_WITHOUT_MIRRORS:
            executor.rest()

    return functools.partial(verify, recipe, announce=announce)


@contextlib.contextmanager
def _keeping_the_best(
    leader: Incumbent,
    folder: RunFolder,
    described: Callable[[Drawing, Verification | None], Result | UnverifiedResult | None],
) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SolverError):
        said = "There is no design to write yet."
        if leader.best:
            progress.say("Writing the best design so far. Another Ctrl-C skips this.")
        if drawing := leader.best and leader.best.draw():
            drawing = as_exported(drawing[0]), drawing[1]
            try:
                if result := described(drawing, leader.verification_of(drawing)):
                    said = summary(write_result(result, interrupted=True))
            except SolverError:
                replace_outputs(home := folder.for_interrupted, {DESIGN: gds_bytes(drawing[0])})
                said = f"NOT VERIFIED: {home / DESIGN} keeps the rules, but could not be solved."
        progress.say(said)
        raise


def _result(
    recipe: Recipe,
    drawing: Drawing,
    verification: Verification,
    model: Model | None,
    effort: Effort,
    folder: Path,
) -> Result:
    surrogate = ready_surrogate(recipe.problem, recipe.model) if model else None
    return verified_result(recipe, drawing, verification, surrogate, effort, folder)


def _written(result: Result, executor: Executor) -> Result:
    """With the Monte Carlo, if the recipe asks for one."""
    return write_result(add_yield(result, executor))


def _unverified(
    recipe: Recipe, found: Found, of_powers: bool, effort: Effort, folder: Path
) -> UnverifiedResult:
    parameters, response, layout, thickness = found
    drawing = (layout, thickness) if layout else None
    return predicted_result(recipe, drawing, response, parameters, effort, folder, None, of_powers)
