"""A sweep: one recipe, run or simulated once for each value of one key."""

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from inverse_design.api.inputs import Geometry, Given, Layer, as_recipe, describes_a_file
from inverse_design.api.jobs import Run, Simulation
from inverse_design.io.folder import STATE, RunFolder, claim, own_state, require_replaceable
from inverse_design.recipe.limits import require_verified
from inverse_design.recipe.reading import revised
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.variation import Value, Variation, read_values
from inverse_design.report.sweep_plot import plot_bytes
from inverse_design.report.sweep_table import PLOT, TABLE, Case, Sweep, table_bytes
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError, SolverError
from inverse_design.runtime.executor import Executor, executing
from surrogate.model import Model

Job = Run | Simulation


@dataclass(frozen=True)
class _Task:
    """All that a worker needs for one case."""

    job: Job
    model: Model | None
    folder: Path
    force: bool


def sweep(
    recipe: Recipe | str | Path,
    key: str,
    values: str | Iterable[Value],
    out: str | Path | None = None,
    *,
    geometry: Geometry | None = None,
    seed: int | None = None,
    force: bool = False,
    period_nm: float | None = None,
    period_y_nm: float | None = None,
    thickness_nm: float | None = None,
    rows: str | None = None,
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> Sweep:
    """Runs the recipe, or simulates `geometry`, for each value of `key`. Raises InputError."""
    recipe, values = as_recipe(recipe), read_values(values)
    require_verified(recipe, "a sweep")
    variation = Variation(recipe, key)
    sizes = {"period_nm": period_nm, "thickness_nm": thickness_nm, "period_y_nm": period_y_nm}
    options = {f"device.{name}": size for name, size in sizes.items()} | {"search.seed": seed}
    if options.get(variation.key) is not None:
        raise recipe.refusal(variation.key, "it is swept, so no option can set it too")
    given = Given(geometry, rows, tone, layer, cell) if geometry else None
    if not given and (any(sizes.values()) or describes_a_file(rows, tone, layer, cell)):
        raise InputError(
            f"{', '.join(sizes)}, rows, tone, layer and cell describe a geometry, but none is given"
        )

    jobs: dict[Value, Job] = {}
    for value in values:
        with _naming(variation.key, value):
            case = revised(variation.at(value), search={"seed": seed})
            require_verified(case, "a sweep")
            jobs[value] = Simulation.of(case, given, **sizes) if given else Run.of(case)
    identity = ["sweep", variation.key, values, [job.identity for job in jobs.values()]]
    inputs = [path for job in jobs.values() for path in job.inputs]
    with (
        executing(workers, device, scheduler) as executor,
        claim(out, f"{recipe.source.stem}-sweep", identity, force, inputs, (TABLE, PLOT)) as folder,
    ):
        result = Sweep(variation.key, _cases(jobs, folder, force, executor), folder.path)
        folder.write(TABLE, table_bytes(result))
        folder.write(PLOT, plot_bytes(result))
        return result


def _cases(
    jobs: dict[Value, Job], folder: RunFolder, force: bool, executor: Executor
) -> list[Case]:
    """Runs those that an interrupted sweep has not finished, and reads them all."""
    if resumes := bool(folder.steps):
        progress.say(f"Resuming the unfinished sweep in {folder.path}")
    replaces = folder.steps.get("replaces", force)
    folder.save_state({"replaces": replaces})
    homes = {
        value: folder.path / _folder_name(count, len(jobs), value)
        for count, value in enumerate(jobs, 1)
    }
    tasks, failures = {}, {}
    for value, job in jobs.items():
        state = own_state(homes[value], job.identity)
        if not (resumes and state.get("finished")):
            afresh = force or (replaces and not state)
            require_replaceable(homes[value], job.identity, afresh, job.inputs)
            try:
                with executor.here():
                    tasks[value] = _Task(job, job.model(executor), homes[value].absolute(), afresh)
            except SolverError as error:
                failures[value] = str(error)
    progress.say(f"Cases to run: {len(tasks)} of {len(jobs)}")
    work = functools.partial(_run_case, executor.device, executor.width > 1)
    with closing(executor.map(work, tasks.values())) as verdicts:
        for value, met in zip(tasks, verdicts, strict=True):
            if isinstance(met, SolverError):
                failures[value] = str(met)
            outcome = "FAILED" if value in failures else "met" if met else "MISSED"
            progress.say(f"{homes[value].name}: {outcome}")
    return [
        Case.failed(value, home, failures[value]) if value in failures else Case.read(value, home)
        for value, home in homes.items()
    ]


def _run_case(device: str, quietly: bool, task: _Task) -> bool | SolverError:
    """Whether every target is met. Cases that run side by side keep their progress quiet."""
    if not (task.folder.parent / STATE).exists():
        raise InputError(
            f"{task.folder.parent}: a worker can't see this folder; "
            "on a cluster, choose one on a disk that every worker shares"
        )
    job, before = task.job, progress.console.quiet
    progress.console.quiet = quietly or before
    try:
        with claim(task.folder, task.folder.name, job.identity, task.force, job.inputs) as folder:
            return job.result(task.model, folder, Executor(1, device)).met
    except SolverError as error:
        return error
    finally:
        progress.console.quiet = before


def _folder_name(count: int, total: int, value: Value) -> str:
    word = re.sub(r"[^A-Za-z0-9.-]+", "_", str(value))[-40:]
    return f"case-{count:0{len(str(total))}}-{word}".rstrip("._-")


@contextmanager
def _naming(key: str, value: Value) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"with {key} = {value!r}: {error}") from error
