"""A search and a simulation, from their checked input to their files."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from inverse_design.analysis.verification import (
    TOP_WITHOUT_MIRRORS,
    Verification,
    quick_response,
    verify,
)
from inverse_design.api.inputs import Geometry, Given
from inverse_design.api.results import add_yield, predicted_result, verified_result, write_result
from inverse_design.geometry.designs import Design
from inverse_design.geometry.layout import Layout
from inverse_design.io.folder import DESIGN, RunFolder, replace_outputs
from inverse_design.io.gds import as_exported, gds_bytes
from inverse_design.models.choice import own_model, own_surrogate, ready_surrogate, surrogate_for
from inverse_design.models.simulators import Surrogate
from inverse_design.optimise.driver import Driver, Strategy
from inverse_design.optimise.freeform import FreeformStrategy
from inverse_design.optimise.merit import Loss, Merit
from inverse_design.optimise.shapes import Shapes, ShapeStrategy
from inverse_design.optimise.state import Drawing, Journal
from inverse_design.optimise.task import Task
from inverse_design.optimise.unverified import (
    ModelParameters,
    ParameterStrategy,
    UnverifiedFreeformStrategy,
    UnverifiedShapeStrategy,
)
from inverse_design.physics.response import Response
from inverse_design.recipe.limits import require_searchable, require_verified
from inverse_design.recipe.schema import Recipe
from inverse_design.report.result import AnyResult, Effort, Result
from inverse_design.report.summary import summary
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError, SolverError
from inverse_design.runtime.executor import Executor
from surrogate.domain import OutsideDomainError

# By the kind of device, and by whether our solver verifies the design.
_STRATEGIES: dict[tuple[str | None, bool], Callable[..., Strategy[Any]]] = {
    ("phc", True): ShapeStrategy,
    ("phc", False): UnverifiedShapeStrategy,
    ("freeform", True): FreeformStrategy,
    ("freeform", False): UnverifiedFreeformStrategy,
    (None, False): ParameterStrategy,
}
_CALIBRATION = 128  # random designs, from which a user's loss takes its scale


@dataclass(frozen=True)
class Run:
    """A search whose input has been checked."""

    recipe: Recipe
    merit: Merit | None
    inputs: list[Path]
    start: Drawing | list[float] | None = None  # as its strategy takes it
    start_identity: tuple[object, ...] = (None,)

    @staticmethod
    def of(recipe: Recipe, loss: Loss | None = None) -> "Run":
        recipe = require_searchable(recipe, has_loss=loss is not None)
        if recipe.model:
            with recipe.blamed():
                own = own_surrogate(recipe.problem, recipe.model)
            known = {"device": own.problem.device, "band": own.problem.band}
            recipe = recipe.model_copy(update=known).noting(*own.notes)
        with Executor(1).here():
            merit = None if loss is None else Merit.of(loss, recipe.band.wavelength_nm)
            if merit and recipe.model and own.model.card.errors.of_powers and merit.uses_phases:
                raise InputError("loss: it depends on phases, and the model learnt powers alone")
        return Run(recipe, merit, recipe.files)

    def starting_at(
        self, given: Given, period_nm: float | None, period_y_nm: float | None
    ) -> "Run":
        if not self.recipe.has_device:
            point = ModelParameters.of(self.model(Executor(1))).locate(given.geometry)
            return replace(self, start=point, start_identity=(point,))
        recipe, layout = given.as_start(self.recipe, period_nm, period_y_nm)
        (low, high), identity = recipe.device.thicknesses, list[object]([layout.material.wkb_hex])
        thickness = (low + high) / 2
        if isinstance(layout, Design):
            identity.append(thickness := layout.thickness_nm)
        if not low <= thickness <= high:
            span = f"{low:g} to {high:g}" if low < high else f"{low:g}"
            cause = f"the start is {thickness:g} nm thick, and the recipe allows {span}"
            raise recipe.refusal("device.thickness_nm", cause)
        start: Drawing | list[float] = layout, thickness
        if recipe.device.shapes:
            with Executor(1).here():
                start = Shapes(recipe.problem).locate(layout, thickness)
        return Run(recipe, self.merit, _inputs(recipe, given.geometry), start, tuple(identity))

    @property
    def task(self) -> Task:
        return Task(self.recipe.problem, self.merit)

    @property
    def identity(self) -> list[object]:
        loss = [self.merit.fingerprint] if self.merit else []
        return ["run", self.recipe.identity, *self.start_identity, *loss]

    def model(self, executor: Executor) -> Surrogate:
        with self.recipe.blamed():
            return surrogate_for(self.recipe.problem, self.recipe.model, executor, self.task.band)

    def result(self, model: Surrogate | None, folder: RunFolder, executor: Executor) -> AnyResult:
        """Finds or trains the model, unless it is given."""
        recipe, started = self.recipe, time.monotonic()
        if folder.steps:
            progress.say(f"Resuming the unfinished run in {folder.path}")
        surrogate, verify = model or self.model(executor), _verifier(recipe, executor)
        journal = Journal(recipe.search.seed, folder.steps, folder.save_state)
        driver = Driver(self.strategy(surrogate), verify, journal, executor)

        def effort() -> Effort:
            return Effort(driver.counts.surrogate, driver.counts.solver, time.monotonic() - started)

        def verified(drawing: Drawing, verification: Verification, home: Path) -> Result:
            loss = self._loss(verification.convergence.top.response)
            return verified_result(recipe, drawing, verification, surrogate, effort(), home, loss)

        def predicted(drawing: Drawing | None, point: list[float], home: Path) -> AnyResult:
            response, named = _predict(recipe, surrogate, drawing, point)
            of_powers = not recipe.is_verified and surrogate.model.card.errors.of_powers
            loss = self._loss(response)
            return predicted_result(
                recipe, drawing, response, named, effort(), home, loss, of_powers
            )

        def so_far(drawing: Drawing) -> AnyResult:
            known, home = driver.verification_of(drawing), folder.for_interrupted
            return verified(drawing, known, home) if known else predicted(drawing, [], home)

        with recipe.blamed(), _keeping_the_best(driver, folder, so_far):
            design = driver.search()
            drawing = design.drawing and _exported(design.drawing)
            if not (drawing and recipe.is_verified):
                return write_result(predicted(drawing, design.point, folder.path))
            verification = driver.verification_of(drawing) or verify(*drawing)
            return write_result(add_yield(verified(drawing, verification, folder.path), executor))

    def strategy(self, surrogate: Surrogate) -> Strategy[Any]:
        recipe, task = self.recipe, self.task
        kind = _STRATEGIES[recipe.device.kind if recipe.has_device else None, recipe.is_verified]
        strategy = kind(task, surrogate, recipe.search, self.start)
        return replace(strategy, task=task.calibrate(strategy.space, surrogate, _CALIBRATION))

    @torch.no_grad()
    def _loss(self, response: Response) -> float | None:
        """None if the user gave no loss, or if it has no value for this design."""
        loss = float(self.merit.evaluate(response)) if self.merit else math.nan
        return loss if math.isfinite(loss) else None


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
            with recipe.blamed():
                own_model(recipe.model)  # a damaged one is refused before any work
        recipe, layout, thickness = given.settled(recipe, period_nm, thickness_nm, period_y_nm)
        return Simulation(recipe, as_exported(layout), thickness, _inputs(recipe, given.geometry))

    @property
    def identity(self) -> list[object]:
        return ["simulate", self.recipe.identity, self.layout.material.wkb_hex]

    def model(self, executor: Executor) -> Surrogate | None:
        """Only for a curve in the report, so none is trained."""
        with self.recipe.blamed():
            return ready_surrogate(self.recipe.problem, self.recipe.model)

    def result(self, model: Surrogate | None, folder: RunFolder, executor: Executor) -> Result:
        recipe, drawing, started = self.recipe, (self.layout, self.thickness), time.monotonic()
        verification = _verifier(recipe, executor)(*drawing)
        effort = Effort(0, verification.solves, time.monotonic() - started)
        model = model or self.model(executor)
        result = verified_result(recipe, drawing, verification, model, effort, folder.path)
        return write_result(add_yield(result, executor))


def _inputs(recipe: Recipe, geometry: Geometry) -> list[Path]:
    """The files that no output may replace."""
    return recipe.files + ([Path(geometry)] if isinstance(geometry, str | Path) else [])


def _verifier(recipe: Recipe, executor: Executor) -> Callable[[Layout, float], Verification]:
    def announce(orders: int) -> None:
        progress.say(f"  verifying the polygons with {orders} plane waves")
        if orders >= TOP_WITHOUT_MIRRORS:
            executor.rest()

    return functools.partial(verify, recipe.problem, announce=announce)


def _exported(drawing: Drawing) -> Drawing:
    return as_exported(drawing[0]), drawing[1]


def _predict(
    recipe: Recipe, surrogate: Surrogate, drawing: Drawing | None, point: list[float]
) -> tuple[Response, dict[str, float]]:
    """The response of a design that is not verified, and what the model calls its parameters."""
    if drawing and recipe.is_verified:
        return quick_response(recipe.problem, *drawing), {}
    if drawing:
        designs = surrogate.designs(*drawing)
    else:
        points = torch.tensor([point], dtype=torch.float64)
        (designs,) = ModelParameters.of(surrogate).decode(points).versions
    if not designs:
        raise OutsideDomainError("the polygons are none of the model's shapes")
    surrogate.require(designs)
    return surrogate(designs), surrogate.described(designs)


@contextlib.contextmanager
def _keeping_the_best(
    driver: Driver, folder: RunFolder, describe: Callable[[Drawing], AnyResult]
) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SolverError):
        said, best = "There is no design to write yet.", driver.incumbent
        if best:
            progress.say("Writing the best design so far. Another Ctrl-C skips this.")
        if drawing := best and best.draw():
            drawing = _exported(drawing)
            try:
                said = summary(write_result(describe(drawing), interrupted=True))
            except (SolverError, OutsideDomainError):
                replace_outputs(home := folder.for_interrupted, {DESIGN: gds_bytes(drawing[0])})
                said = f"NOT VERIFIED: {home / DESIGN} keeps the rules, but could not be solved."
        progress.say(said)
        raise
