"""What the surrogate buys: the share of the hidden designs' targets that is met, against time.

The same search runs on the general model, on the solver alone and, for free-form silicon, on the
network of that stack. Each run has one core, and begins no new step after the last time in its row.
"""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator
from unittest import mock

import numpy as np

import inverse_design as qd
from benchmarks import freeform, targets
from benchmarks.markdown import Row, print_table
from inverse_design.api.jobs import Run
from inverse_design.geometry.designs import Design
from inverse_design.models import choice
from inverse_design.recipe.reading import revised
from inverse_design.runtime import progress
from inverse_design.runtime.executor import Executor
from tests.support import klayout_faults

GENERAL, SOLVER, ONE_STACK = GUIDES = "general model", "solver alone", "network of the stack"
# The recipes, their numbers, the seconds at which they are counted, and what guides the search.
SUITES = {
    "Random stacks": (targets.random_recipe, range(40), (10, 30, 60), GUIDES[:2]),
    "Holes in silicon": (targets.hidden_recipe, range(0, 28, 2), (5, 10, 30), GUIDES[:2]),
    "Free-form resonances in silicon": (
        freeform.hidden_recipe,
        range(0, 12, 2),
        (15, 30, 60),
        GUIDES,
    ),
    "Free-form spectra in silicon": (
        freeform.hidden_recipe,
        range(1, 7, 2),
        (60, 120),
        GUIDES[::2],
    ),
}


def search(recipe: qd.Recipe, guide: str, limit: float) -> tuple[float, Design]:
    """The seconds until a file that keeps the rules is verified to meet the targets, which are
    infinite if none is, and the design on which the search ended."""
    progress.console.quiet = True
    rules = recipe.fabrication.min_width_nm, recipe.fabrication.min_gap_nm
    recipe = revised(recipe, search={"minutes": limit / 60})
    hidden = {GENERAL: (choice, "shipped_model"), SOLVER: (Run, "model")}.get(guide)
    without = mock.patch.object(*hidden, lambda *_: None) if hidden else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as folder, without:
        result = qd.run(recipe, folder, workers=1)
        layers = range(1, len(recipe.device.places) + 1)
        path, cell = result.folder / "design.gds", result.design.cell.size
        is_met = result.met and not any(any(klayout_faults(path, cell, *rules, n)) for n in layers)
        return result.search.seconds if is_met else np.inf, result.design


def _case(job: tuple[str, int]) -> list[float]:
    hidden, _, limits, guides = SUITES[job[0]]
    recipe = hidden(job[1])
    return [search(recipe, guide, limits[-1])[0] for guide in guides]


def rows(suite: str, times: dict[str, list[float]]) -> Iterator[Row]:
    for guide, seconds in times.items():
        met = (
            f"{sum(each <= limit for each in seconds)} in {limit} s" for limit in SUITES[suite][2]
        )
        median = statistics.median(seconds)
        middle = f"{median:.1f} s" if median < np.inf else "–"
        yield f"{suite} ({len(seconds)})", guide, ", ".join(met), np.isfinite(seconds).sum(), middle


def _rows() -> Iterator[Row]:
    for suite, (_, cases, _, guides) in SUITES.items():
        times = zip(*Executor().map(_case, [(suite, case) for case in cases]), strict=True)
        yield from rows(suite, dict(zip(guides, map(list, times), strict=True)))


def main() -> None:
    heads = "Targets", "Search on", "Met", "In all", "Median"
    print_table("How many are met.", heads, _rows())
