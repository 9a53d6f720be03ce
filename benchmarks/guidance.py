"""What the surrogate buys: the share of the hidden designs' targets that is met, against time.

Without the surrogate, each round ranks random rule-clean designs with the solver instead, and all
that follows is the same. Each run has one core.
"""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch

import inverse_design as qd
from benchmarks import freeform, targets
from benchmarks.markdown import Row, print_table
from inverse_design.api.jobs import Run
from inverse_design.optimise.freeform import FreeformStrategy
from inverse_design.optimise.maps import generator_from
from inverse_design.optimise.shapes import ShapeStrategy
from inverse_design.optimise.state import Draft, Journal
from inverse_design.runtime import progress
from inverse_design.runtime.executor import Executor
from tests.support import klayout_faults

# The recipes, their numbers, and the seconds at which they are counted. The solver alone is stopped
# after the last.
SUITES = {
    "Holes": (targets.hidden_recipe, range(28), (5, 10)),
    "Free-form resonances": (freeform.hidden_recipe, range(0, 20, 2), (15, 30)),
    "Free-form spectra": (freeform.hidden_recipe, range(1, 20, 2), (40, 60)),
}
_RANKED = 30  # random maps in each share of a round


class _BlindShapes(ShapeStrategy):
    def explore(self, random: np.random.Generator, round_: Any) -> Any:
        return super().explore(random, replace(round_, number=self.rounds))


class _BlindFreeform(FreeformStrategy):
    def drafts(
        self, round_: int, random: np.random.Generator, again: Any, counts: Any
    ) -> list[Draft]:
        space, generator, choices = self.space, generator_from(random), self.symmetries(round_)
        places = random.integers(len(choices), size=_RANKED)
        points = torch.cat([space.draw_random(1, choices[place], generator) for place in places])
        return list(map(space.clean, points, space.levels(points)))

    def samples(self, solved: Any, random: np.random.Generator) -> list[Any]:
        return []


@contextlib.contextmanager
def _solver_alone(seconds: float) -> Iterator[None]:
    step, end = Journal.step, time.monotonic() + seconds

    def in_time(*arguments: Any) -> Any:
        if time.monotonic() > end:
            raise TimeoutError
        return step(*arguments)

    def blind(job: Run, surrogate: Any) -> Any:
        kind = _BlindShapes if job.recipe.device.shapes else _BlindFreeform
        return kind(job.task, surrogate, job.recipe.search)

    with mock.patch.object(Journal, "step", in_time), mock.patch.object(Run, "strategy", blind):
        yield


def _seconds(recipe: qd.Recipe) -> float:
    """Until a file that keeps the rules is verified to meet the targets; infinite if none is."""
    rules = recipe.fabrication.min_width_nm, recipe.fabrication.min_gap_nm
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(TimeoutError):
        result = qd.run(recipe, folder, workers=1)
        faults = klayout_faults(result.folder / "design.gds", result.period_nm, *rules)
        if result.met and not any(faults):
            return result.search.seconds
    return np.inf


def _case(job: tuple[str, int]) -> tuple[float, float]:
    progress.console.quiet = True
    hidden, _, limits = SUITES[job[0]]
    guided = _seconds(recipe := hidden(job[1]))
    with _solver_alone(limits[-1]):
        return guided, _seconds(recipe)


def _rows() -> Iterator[Row]:
    for suite, (_, cases, limits) in SUITES.items():
        times = list(Executor().map(_case, [(suite, case) for case in cases]))
        for how, seconds in zip(("surrogate", "solver alone"), np.transpose(times), strict=True):
            met = ", ".join(f"{(seconds <= limit).sum()} in {limit} s" for limit in limits)
            median = statistics.median(seconds)
            middle = f"{median:.0f} s" if median < np.inf else "–"
            yield f"{suite} ({len(cases)})", how, met, np.isfinite(seconds).sum(), middle


def main() -> None:
    heads = "Targets", "Search", "Met", "In all", "Median"
    print_table("How many are met.", heads, _rows())
