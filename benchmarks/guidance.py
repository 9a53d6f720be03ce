"""What the surrogate buys: the share of the hidden designs' targets that is met, against time.

Without the surrogate, each round ranks random rule-clean designs with the solver instead, and all
that follows is the same. Each run has one core.
"""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch

import inverse_design as qd
from benchmarks import freeform, targets
from benchmarks.markdown import Row, print_table
from inverse_design.optimise.freeform import exploring, search
from inverse_design.optimise.freeform.objective import MapObjective, Maps
from inverse_design.optimise.freeform.refinement import RANKING, Refinement
from inverse_design.optimise.holes import search as holes
from inverse_design.optimise.journal import Journal
from inverse_design.optimise.rounds import Counts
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


class _Blind(exploring.Explorer):
    def __call__(self, random: np.random.Generator, again: Any, counts: Counts) -> Any:
        objective = MapObjective(self.workshop, mock.Mock(side_effect=AssertionError))
        generator, names = (
            torch.Generator().manual_seed(int(random.integers(2**62))),
            self.symmetries,
        )
        maps = Maps.joined(
            [objective.random(1, random.choice(names), generator) for _ in range(_RANKED)]
        )
        drafts = (
            self.cleaned(objective, maps[n : n + 1], each)
            for n, each in enumerate(objective.levels(maps))
        )
        solved = (Refinement(self.workshop, counts).measured(RANKING, each) for each in drafts)
        return [
            (exploring.rank(each, objective.lines), each.draft.as_json(), []) for each in solved
        ]


@contextlib.contextmanager
def _solver_alone(seconds: float) -> Iterator[None]:
    explore, step, end = holes.HoleSearch._explore, Journal.step, time.monotonic() + seconds

    def in_time(*arguments: Any) -> Any:
        if time.monotonic() > end:
            raise TimeoutError
        return step(*arguments)

    def last_round(self: holes.HoleSearch, random: Any, _: int, tried: Any) -> Any:
        return explore(self, random, holes._ROUNDS, tried)

    with (
        mock.patch.object(Journal, "step", in_time),
        mock.patch.object(holes.HoleSearch, "_explore", last_round),
        mock.patch.multiple(search, Explorer=_Blind, taught=lambda model, *_: model),
    ):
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
