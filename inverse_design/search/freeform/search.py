"""The surrogate optimises pixel maps; morphology cleans them; the solver ranks them, moves their
edges onto the target, and corrects on the rounded polygons."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inverse_design import progress
from inverse_design.fabrication.repair import Workshop
from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import DARK_Q
from inverse_design.geometry.lattice import SYMMETRIES, Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.pixels import grid_of, projected, resampled, symmetrised
from inverse_design.models.core import Core
from inverse_design.models.prediction import Predictor
from inverse_design.parallel import Executor
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import CurveTarget
from inverse_design.search.freeform.lessons import Lesson, lesson, taught
from inverse_design.search.freeform.methods import METHODS, STARTS
from inverse_design.search.freeform.objective import SYMMETRY_NAMES, MapObjective, Maps
from inverse_design.search.freeform.polish import Draft, Solved
from inverse_design.search.freeform.refinement import RANKING, Refinement
from inverse_design.search.journal import Journal
from inverse_design.search.linearisation import BLUR
from inverse_design.search.rounds import Finished, Polished, Search
from inverse_design.targets.residuals import allowance
from inverse_design.verify.verification import Verification
from surrogate.model import Model

_ROUNDS = 8
_SCREENED, _REVISITS, _RANKED, _POLISHED = 2048, 2, 10, 3  # designs in each round
_MOST_SETTLED = 10


class FreeformSearch(Search):
    """`start` is a geometry to begin from."""

    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        verify: Callable[[Layout, int], Verification],
        journal: Journal,
        executor: Executor,
        start: Layout | None = None,
    ) -> None:
        super().__init__(recipe, model, verify, journal, executor)
        self._workshop, self._start = Workshop(recipe), start
        self._grid = grid_of(self._workshop.pixels, self._workshop.lattice)
        self._refinement = Refinement(self._workshop, self.counts)

    def _polished(self) -> Iterator[Polished]:
        """Those that are unlikely to be verified wait until the end."""
        doubtful = []
        for each in itertools.islice(self._candidates(), _MOST_SETTLED):
            draft, strain = self._step(f"{each.name} settled", self._settle, each.point)
            if strain <= 1:
                yield replace(each, point=draft)
            else:
                doubtful.append(Polished(each.name, draft, strain, promising=True))
        yield from sorted(doubtful, key=lambda each: each.squares)[:2]

    def _candidates(self) -> Iterator[Polished]:
        lessons: list[Lesson] = []
        waiting: list[Polished] = []
        latest: list[str] = []
        for round_ in range(0 if self._start else 1, _ROUNDS + 1):
            # The best of the last round is tried again, now that the model knows it.
            nearest = [each.point for each in waiting if each.name in latest][:1]
            drafts, learnt = self._step(f"round {round_}", self._explore, round_, lessons, nearest)
            lessons = lessons + learnt
            latest = [f"candidate {round_}.{count + 1}" for count in range(len(drafts))]
            for name, draft in zip(latest, drafts, strict=True):
                draft, squares, learnt = self._step(name, self._polish, draft)
                lessons = [*lessons, learnt]
                waiting = sorted(
                    [*waiting, Polished(name, draft, squares, True)], key=lambda each: each.squares
                )
                while waiting and waiting[0].squares <= self._enough(round_ - (name != latest[-1])):
                    yield waiting.pop(0)
        yield from waiting[:1]

    def _enough(self, rounds: int) -> float:
        """The squared misses at which a design is worth verifying. A spectrum must leave room for
        the solver's uncertainty, but the longer the search, the less it can ask."""
        return allowance(self._recipe, min(0.18 + 0.07 * rounds, 0.55), 1.0)

    def _explore(
        self, random: np.random.Generator, round_: int, lessons: list[Lesson], nearest: list[Any]
    ) -> Any:
        learns = round_ > 1 and Core.of(self._recipe).is_whole
        model = taught(self._model, lessons, self._workshop.lattice) if learns else self._model
        predictor = Predictor(model, self._recipe)

        def respond(sizes: Tensor, maps: Tensor) -> Response:
            self.counts.surrogate += len(maps)
            return predictor.of_maps(sizes, maps)

        objective, method = MapObjective(self._workshop, respond), self._recipe.search.method
        if self._start and round_ == 0:
            progress.say("Round 0: the given geometry")
            found = self._given(objective, self._start)
            levels = found.density - 0.5
        else:
            progress.say(f"Round {round_}: {method} search on the surrogate")
            found = METHODS[method](
                objective, self._starts(objective, round_, nearest, random), random
            )
            found = found[objective(found, BLUR / 2, 0.3, 0).argsort(stable=True)[:_RANKED]]
            levels = objective.levels(found)
        drafts = [self._cleaned(objective, found[n : n + 1], each) for n, each in enumerate(levels)]

        def rank(solved: Solved) -> float:
            """The blur hides a stray narrow line, which polishing can seldom remove."""
            stray = objective.lines.distances(solved.response, DARK_Q)[1] if objective.lines else 0
            return math.log1p(solved.squares) + 2 * float(stray)

        ranked = sorted((self._refinement.measured(RANKING, each) for each in drafts), key=rank)
        best = [each.draft.as_json() for each in ranked[:_POLISHED]]
        return best, [lesson(each, self._model, random) for each in ranked]

    def _given(self, objective: MapObjective, start: Layout) -> Maps:
        device, share = self._recipe.device, torch.tensor(start.coverage(self._grid))
        sizes = start.cell.x, sum(device.thicknesses) / 2, start.cell.y
        return objective.single(share, sizes, SYMMETRIES[device.symmetry])

    def _starts(
        self, objective: MapObjective, round_: int, nearest: list[Any], random: np.random.Generator
    ) -> Maps:
        if self._start and round_ == 1:
            return objective.around(self._given(objective, self._start), STARTS, random)
        starts = [objective.screened(_SCREENED, STARTS, self._symmetries(round_), 2 * BLUR, random)]
        for draft in map(Draft.from_json, nearest):
            share = projected(resampled(draft.level.values, self._grid))
            again = objective.single(share, draft.sizes.tolist(), draft.level.symmetry)
            starts.insert(0, objective.around(again, _REVISITS, random))
        return Maps.joined(starts)

    def _symmetries(self, round_: int) -> list[str]:
        """A pattern may have more mirrors than the recipe asks for. They make polarisations pure,
        keep stray lines dark and are quick to solve, so lines and masks try them first."""
        device, targets = self._recipe.device, self._recipe.target
        own = device.symmetry
        allowed = [
            name
            for name, each in SYMMETRIES.items()
            if each.includes(SYMMETRIES[own]) and (device.lattice == "square" or not each.diagonal)
        ]
        mirrored = [name for name in allowed if name != "c4v"] or allowed
        if targets.spectrum or any(map(_may_need_no_mirror, targets.mask)):
            return [own] * 4 + allowed
        return mirrored[-1:] if round_ <= 2 else mirrored

    def _cleaned(self, objective: MapObjective, one: Maps, level: Tensor) -> Draft:
        period, thickness, period_y = objective.lengths(one)[0].tolist()
        cell = Cell.of(self._recipe.device, period, period_y)
        symmetry = SYMMETRIES[SYMMETRY_NAMES[int(one.symmetry)]]
        if (grid := grid_of(len(level), cell.lattice)) != level.shape:
            level = symmetrised(resampled(level, grid), symmetry)
        return Draft(self._workshop.level(level.numpy() > 0, cell, symmetry), period, thickness)

    def _polish(self, random: np.random.Generator, start: list[Any]) -> Any:
        enough = self._enough(_ROUNDS)
        answer = self._refinement.polished(Draft.from_json(start), hopeless=1.5 * enough)
        progress.say(
            f"  polished with the solver: {'on' if answer.squares <= enough else 'off'} target"
        )
        return answer.draft.as_json(), answer.squares, lesson(answer, self._model, random)

    def _settle(self, _: np.random.Generator, point: list[Any]) -> Any:
        progress.say("  polishing with more plane waves")
        draft, strain = self._refinement.settled(Draft.from_json(point))
        return draft.as_json(), strain

    def _attempts(self, random: np.random.Generator, point: list[Any]) -> Iterator[Finished]:
        return self._refinement.attempts(Draft.from_json(point), self._verified)


def _may_need_no_mirror(curve: CurveTarget) -> bool:
    """A mirror keeps x and y apart, and makes left and right alike."""
    return curve.analyzer not in ("all", "same") or curve.polarization in ("left", "right")
