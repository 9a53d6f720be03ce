"""The surrogate optimises pixel maps; morphology cleans them; the solver ranks them, moves their
edges onto the target, and corrects on the rounded polygons."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from inverse_design.analysis.verification import Verification
from inverse_design.fabrication.repair import DesignRules
from inverse_design.geometry.layout import Layout
from inverse_design.models.core import Core
from inverse_design.objectives.residuals import allowance
from inverse_design.optimise.freeform.exploring import STARTS, Explorer
from inverse_design.optimise.freeform.lessons import Lesson, lesson, taught
from inverse_design.optimise.freeform.polish import Draft
from inverse_design.optimise.freeform.refinement import Refinement
from inverse_design.optimise.journal import Journal
from inverse_design.optimise.leader import Drawing, Standing
from inverse_design.optimise.rounds import Counts, Finished, Polished, Search, dropped_on_failure
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime import progress
from inverse_design.runtime.executor import Executor
from surrogate.model import Model

_ROUNDS = 8
_POLISHED = 3  # designs in each round, at the least
_MOST_SETTLED = 10


class FreeformSearch(Search):
    """`start` is a geometry to begin from."""

    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        verify: Callable[[Layout, float], Verification],
        journal: Journal,
        executor: Executor,
        start: Layout | None = None,
    ) -> None:
        super().__init__(recipe, model, verify, journal, executor)
        self._workshop, self._start = DesignRules(recipe), start
        self._refinement = Refinement(self._workshop, self.counts)

    def _polished(self) -> Iterator[Polished]:
        """Those that are unlikely to be verified wait until the end."""
        doubtful = []
        for each in itertools.islice(self._candidates(), _MOST_SETTLED):
            if not (settled := self._step(f"{each.name} settled", self._settle, each.point)):
                continue
            draft, strain = settled
            self._offer(Standing.SETTLED, strain, draft)
            if strain <= 1:
                yield replace(each, point=draft)
            else:
                doubtful.append(Polished(each.name, draft, strain, promising=True))
        yield from sorted(doubtful, key=lambda each: each.squares)[:2]

    def _candidates(self) -> Iterator[Polished]:
        lessons: list[Lesson] = []
        waiting: list[Polished] = []
        latest: list[str] = []
        most = self._enough(_ROUNDS)
        polish = functools.partial(_polish, self._workshop, self._model, 1.5 * most)
        for round_ in range(0 if self._start else 1, _ROUNDS + 1):
            # The best of the last round is tried again, now that the model knows it.
            nearest = [each.point for each in waiting if each.name in latest][:1]
            drafts, learnt = self._step(f"round {round_}", self._explore, round_, lessons, nearest)
            self._offer(Standing.FOUND, 0, drafts[0])
            lessons = lessons + learnt
            latest = [f"candidate {round_}.{count + 1}" for count in range(len(drafts))]
            polished = self._steps(polish, dict(zip(latest, drafts, strict=True)), self._executor)
            for name, answer in zip(latest, polished, strict=True):
                if answer:
                    draft, squares, learnt = answer
                    self._offer(Standing.POLISHED, squares, draft)
                    outcome = "on target" if squares <= most else "off target"
                    progress.say(f"  polished with the solver: {outcome}")
                    lessons = [*lessons, learnt]
                    waiting.append(Polished(name, draft, squares, True))
                    waiting.sort(key=lambda each: each.squares)
                while waiting and waiting[0].squares <= self._enough(round_ - (name != latest[-1])):
                    yield waiting.pop(0)
        for each in waiting:
            yield each
            if self.leader.best and self.leader.best.standing <= Standing.SETTLED:
                break  # or else every solve so far has failed, and the next best gets its turn

    def _enough(self, rounds: int) -> float:
        """The squared misses at which a design is worth verifying. A spectrum must leave room for
        the solver's uncertainty, but the longer the search, the less it can ask."""
        return allowance(self._recipe, min(0.18 + 0.07 * rounds, 0.55), 1.0)

    def _explore(
        self, random: np.random.Generator, round_: int, lessons: list[Lesson], nearest: list[Any]
    ) -> Any:
        lessons = [each for each in lessons if each]
        learns = round_ > 1 and lessons and Core.of(self._recipe).is_whole
        model = taught(self._model, lessons, self._workshop.lattice) if learns else self._model
        how = f"{self._recipe.search.method} search on the surrogate"
        progress.say(f"Round {round_}: {how if round_ else 'the given geometry'}")
        explorer = Explorer(self._workshop, model, round_, self._start)
        count = math.ceil(self._recipe.search.starts / STARTS) if round_ else 1
        shares = self._shared(explorer, random, [nearest] + [[]] * (count - 1))
        ranked = sorted(itertools.chain(*shares), key=lambda found: found[0])
        return [draft for _, draft, _ in ranked[: max(_POLISHED, count)]], [
            learnt for *_, learnt in ranked
        ]

    def _settle(self, _: np.random.Generator, point: list[Any]) -> Any:
        progress.say("  polishing with more plane waves")
        if self._recipe.target.spectrum:  # its last solve is a large one
            self._executor.rest()
        with dropped_on_failure():
            draft, strain = self._refinement.settled(Draft.from_json(point))
            return draft.as_json(), strain
        return None

    def _drawn(self, point: list[Any]) -> Drawing:
        return Draft.from_json(point).drawn(self._workshop)

    def _attempts(self, random: np.random.Generator, point: list[Any]) -> Iterator[Finished]:
        return self._refinement.attempts(Draft.from_json(point), self._verified)


def _polish(
    workshop: DesignRules,
    model: Model,
    hopeless: float,
    random: np.random.Generator,
    start: Any,
    counts: Counts,
) -> Any:
    answer = Refinement(workshop, counts).polished(Draft.from_json(start), hopeless)
    return answer.draft.as_json(), answer.squares, lesson(answer, model, random)
