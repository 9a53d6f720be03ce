"""The surrogate optimises pixel maps; morphology cleans them; the solver ranks them, moves their
edges onto the target, and corrects on the rounded polygons."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from inverse_design import progress
from inverse_design.fabrication.repair import Workshop
from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import DARK_Q
from inverse_design.geometry.lattice import SYMMETRIES
from inverse_design.geometry.layout import Layout
from inverse_design.leastsquares import minimised
from inverse_design.models.prediction import predict_maps
from inverse_design.recipe.schema import Recipe
from inverse_design.search.freeform.lessons import Lesson, lesson, taught
from inverse_design.search.freeform.methods import METHODS, STARTS
from inverse_design.search.freeform.objective import SYMMETRY_NAMES, MapObjective, Maps
from inverse_design.search.freeform.polish import Draft, Solved, Stage
from inverse_design.search.journal import Journal
from inverse_design.search.linearisation import BLUR
from inverse_design.search.rounds import Finished, Polished, Search
from inverse_design.verify.verification import Verification
from surrogate.model import Model

_ROUNDS = 8
_SCREENED, _RANKED, _POLISHED = 2048, 10, 3  # designs in each round
_CLOSE = 0.02  # a sum of squared misses that leaves nothing to gain
_RANKING = Stage(121, BLUR, strictness=0, steps=0, reach=0)
_FOR_LINES = [Stage(121, BLUR, 0.5, 20, 0.12)]
_FOR_CURVES = [
    Stage(121, BLUR, 0.1, 14, 0.12),
    Stage(121, BLUR / 3, 0.12, 10, 0.06),
    Stage(121, 0, 0.15, 8, 0.04),
]
_SETTLING = Stage(221, 0, 0.3, 8, 0.04)
_FINAL = Stage(441, 0, 0.7, 4, 0.02, resizes=False)
_LAST_LOOK = replace(_FINAL, orders=885)  # one step, as a spectrum has little room to spare


class FreeformSearch(Search):
    """`start` is a geometry to begin from."""

    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        verify: Callable[[Layout, int], Verification],
        journal: Journal,
        start: Layout | None = None,
    ) -> None:
        super().__init__(recipe, verify, journal)
        self._model, self._workshop, self._start = model, Workshop(recipe), start

    def _polished(self) -> Iterator[Polished]:
        lessons: list[Lesson] = []
        waiting: list[Polished] = []
        for round_ in range(0 if self._start else 1, _ROUNDS + 1):
            drafts, learnt = self._step(f"round {round_}", self._explore, round_, lessons)
            lessons = lessons + learnt
            for count, draft in enumerate(drafts, 1):
                name = f"candidate {round_}.{count}"
                draft, squares, learnt = self._step(name, self._polish, draft)
                lessons = [*lessons, learnt]
                waiting = sorted(
                    [*waiting, Polished(name, draft, squares, True)], key=lambda each: each.squares
                )
                while waiting and waiting[0].squares <= self._enough(
                    round_ - (count < len(drafts))
                ):
                    yield waiting.pop(0)
        yield from (replace(each, promising=False) for each in waiting)

    def _enough(self, rounds: int) -> float:
        """The squared misses at which a design is worth verifying. A spectrum must leave room for
        the solver's uncertainty, but the longer the search, the less it can ask."""
        targets = self._recipe.target
        return len(targets.spectrum) * min(0.18 + 0.07 * rounds, 0.55) + (
            1.0 if targets.resonance or targets.mask else 0
        )

    def _explore(self, random: np.random.Generator, round_: int, lessons: list[Lesson]) -> Any:
        model = taught(self._model, lessons) if round_ > 1 else self._model

        def respond(period: Tensor, thickness: Tensor, maps: Tensor) -> Response:
            self.counts.surrogate += len(maps)
            return predict_maps(model, self._recipe.device, period, thickness, maps)

        objective, method = MapObjective(self._workshop, respond), self._recipe.search.method
        if self._start and round_ == 0:
            progress.say("Round 0: the given geometry")
            given = objective.around(self._start, 1, random)
            drafts = [self._cleaned(objective, given, given.density[0] - 0.5)]
        else:
            progress.say(f"Round {round_}: {method} search on the surrogate")
            if self._start and round_ == 1:
                starts = objective.around(self._start, STARTS, random)
            else:
                starts = objective.screened(
                    _SCREENED, STARTS, self._symmetries(round_), 2 * BLUR, random
                )
            found = METHODS[method](objective, starts, random)
            found = found[objective(found, BLUR / 2, 0.3, 0).argsort(stable=True)[:_RANKED]]
            levels = objective.levels(found)
            drafts = [
                self._cleaned(objective, found[n : n + 1], level) for n, level in enumerate(levels)
            ]

        def rank(solved: Solved) -> float:
            """The blur hides a stray narrow line, which polishing can seldom remove."""
            stray = objective.lines.distances(solved.response, DARK_Q)[1] if objective.lines else 0
            return math.log1p(solved.squares) + 2 * float(stray)

        ranked = sorted((self._measured(_RANKING, each) for each in drafts), key=rank)
        best = [each.draft.as_json() for each in ranked[:_POLISHED]]
        return best, [lesson(each, self._model, random) for each in ranked]

    def _symmetries(self, round_: int) -> list[str]:
        """A pattern may have more mirrors than the recipe asks for. They make polarisations pure,
        keep stray lines dark and are quick to solve, so lines and masks try them first."""
        own = self._recipe.device.symmetry
        allowed = [name for name, each in SYMMETRIES.items() if each.includes(SYMMETRIES[own])]
        mirrored = [name for name in allowed if name != "c4v"] or allowed
        if self._recipe.target.spectrum:
            return [own] * 4 + allowed
        return mirrored[-1:] if round_ <= 2 else mirrored

    def _cleaned(self, objective: MapObjective, one: Maps, level: Tensor) -> Draft:
        period, thickness = objective.lengths(one)[:, 0].tolist()
        symmetry = SYMMETRIES[SYMMETRY_NAMES[int(one.symmetry)]]
        return Draft(self._workshop.level(level.numpy() > 0, period, symmetry), period, thickness)

    def _measured(self, stage: Stage, draft: Draft) -> Solved:
        self.counts.solver += 1
        return Solved(self._workshop, stage, draft, stage.solution(self._workshop, draft))

    def _descended(self, stage: Stage, draft: Draft) -> tuple[Draft, float]:
        reach = stage.reach * self._workshop.finest_nm
        return minimised(
            lambda each: self._measured(stage, each), draft, stage.steps, reach, _CLOSE, 0.02
        )

    def _polish(self, random: np.random.Generator, start: list[Any]) -> Any:
        draft = Draft.from_json(start)
        for stage in _FOR_CURVES if self._recipe.target.curves else _FOR_LINES:
            draft, squares = self._descended(stage, draft)
            if squares > 1.5 * self._enough(_ROUNDS):
                break
        answer = self._measured(
            replace(_RANKING, blur=0 if self._recipe.target.curves else BLUR), draft
        )
        outcome = "on" if answer.squares <= self._enough(_ROUNDS) else "off"
        progress.say(f"  polished with the solver: {outcome} target")
        return draft.as_json(), answer.squares, lesson(answer, self._model, random)

    def _attempts(self, random: np.random.Generator, point: list[Any]) -> Iterator[Finished]:
        draft, _ = self._descended(_SETTLING, Draft.from_json(point))
        draft, _ = self._descended(_FINAL, draft.on_grid())
        reach = _FINAL.reach * self._workshop.finest_nm
        if self._recipe.target.spectrum:
            draft = self._measured(_LAST_LOOK, draft).proposal(reach).point
        period, thickness = round(draft.period), round(draft.thickness)
        while True:
            level, layout = self._workshop.made(draft.level, period)
            finished, verified = self._verified(layout, thickness)
            yield finished
            solved = Solved(self._workshop, _FINAL, replace(draft, level=level), verified.solution)
            draft = solved.proposal(reach).point
