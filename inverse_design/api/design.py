"""The whole job: search, verify, export, report."""

import contextlib
from pathlib import Path

from inverse_design.api.inputs import Geometry, Given, Layer, as_recipe, describes_a_file
from inverse_design.api.jobs import Run, Simulation
from inverse_design.io.folder import RunFolder, claim
from inverse_design.recipe.reading import revised
from inverse_design.recipe.schema import Recipe
from inverse_design.report.result import Result, UnverifiedResult
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.executor import executing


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
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Result | UnverifiedResult:
    """Designs what the recipe asks for, and writes it to `out`. Raises InputError.

    A free-form search begins at any `start`, which the options from `period_nm` to `cell` describe.
    """
    recipe = revised(as_recipe(recipe), search={"seed": seed})
    if not start and (period_nm or period_y_nm or describes_a_file(rows, tone, layer, cell)):
        raise InputError(
            "period_nm, period_y_nm, rows, tone, layer and cell describe a start, but none is given"
        )
    job = Run.of(
        recipe, Given(start, rows, tone, layer, cell) if start else None, period_nm, period_y_nm
    )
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
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    force: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Result:
    """Solves a geometry in the recipe's stack, and writes it to `out`. Raises InputError."""
    given = Given(geometry, rows, tone, layer, cell)
    job = Simulation.of(as_recipe(recipe), given, period_nm, thickness_nm, period_y_nm)
    with (
        executing(workers, device, scheduler) as executor,
        _claimed(job, out, force) as folder,
        executor.here(),
    ):
        return job.result(None, folder, executor)


def _claimed(
    job: Run | Simulation, out: str | Path | None, force: bool
) -> contextlib.AbstractContextManager[RunFolder]:
    return claim(out, job.recipe.source.stem, job.identity, force, job.inputs)
