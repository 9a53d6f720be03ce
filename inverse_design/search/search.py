"""The surrogate explores; the solver ranks, polishes, and corrects on the rounded polygons."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from inverse_design import progress
from inverse_design.errors import InputError
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.space import HoleSpace
from inverse_design.models.prediction import predict
from inverse_design.recipe.schema import Recipe
from inverse_design.search.candidates import Candidates, screen
from inverse_design.search.correction import Correction, Design
from inverse_design.search.journal import Journal
from inverse_design.search.methods import METHODS
from inverse_design.search.objective import Objective, Solver
from inverse_design.search.polish import polish
from inverse_design.verify.verification import Verification
from surrogate.model import Model

_QUICK_ORDERS = 121
_ROUNDS = 4  # the last looks with the solver alone, for what the surrogate can't see
_RANKED, _POLISHED, _SCREENED = 12, 4, 128  # designs in each round
_APART = 0.05  # in sides of the cube: candidates nearer than this are the same
_PROMISING = 2.0  # a sum of squared residuals that a correction may still turn into a success
_CORRECTIONS, _FINISHES = 4, 6
_HOPELESS = 8.0  # tolerances by which a verified design may miss and still be worth correcting


@dataclass(frozen=True)
class Finished:
    design: Design
    met: bool
    strain: float

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.met, self.strain


class Search:
    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        verify: Callable[[Layout, int], Verification],
        journal: Journal,
    ) -> None:
        self._recipe, self._verify, self._journal = recipe, verify, journal
        self._space = space = HoleSpace(recipe)
        respond = functools.partial(predict, model, space.hole, recipe.device)
        self.surrogate = Objective(recipe, space, respond)
        self.solver = Objective(recipe, space, Solver(recipe, space, _QUICK_ORDERS))

    def best_design(self) -> Design:
        """The first that is verified to meet every target or, failing that, the nearest."""
        polished: list[tuple[float, list[float]]] = []
        finished: list[Finished] = []
        for name, point, squares in self._polished():
            known = any(
                np.abs(np.subtract(point, old)).max() < 0.01 and was <= _PROMISING
                for was, old in polished
            )
            polished.append((squares, point))
            if squares <= _PROMISING and not known:
                finished.append(self._finished(name, point))
                if finished[-1].met or len(finished) == _FINISHES:
                    break
        if not finished:
            finished.append(self._finished("the nearest", min(polished)[1]))
        return min(finished, key=lambda each: each.rank).design

    def _polished(self) -> Iterator[tuple[str, list[float], float]]:
        tried: list[list[float]] = []
        for round_ in range(1, _ROUNDS + 1):
            starts = self._step(f"round {round_}", self._explore, round_, tried)
            for count, start in enumerate(starts, 1):
                name = f"candidate {round_}.{count}"
                point, squares = self._step(name, self._polish, start)
                tried += [start, point]
                yield name, point, squares

    def _finished(self, name: str, point: list[float]) -> Finished:
        fields = self._step(f"{name} on the grid", self._finish, point)
        return Finished(Design(**fields["design"]), fields["met"], fields["strain"])

    def _step(self, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        """Through the journal, which keeps the counts of evaluations too."""

        def counted(random: np.random.Generator) -> list[Any]:
            answer = work(random, *arguments)
            return [answer, self.surrogate.evaluations, self.solver.evaluations]

        answer, self.surrogate.evaluations, self.solver.evaluations = self._journal.step(
            name, counted
        )
        return answer

    def _explore(self, random: np.random.Generator, round_: int, tried: list[list[float]]) -> Any:
        if round_ == _ROUNDS:
            progress.say(f"Round {round_}: looking at {_SCREENED} designs with the solver")
            return screen(self.solver, _SCREENED, random).best(_POLISHED, _APART, tried).tolist()
        method = self._recipe.search.method
        progress.say(f"Round {round_}: {method} search on the surrogate")
        points = METHODS[method](self.surrogate, random).best(_RANKED, _APART, tried)
        if not len(points):
            return []
        return Candidates(points, self.solver(points)).best(_POLISHED, _APART).tolist()

    def _polish(self, _: np.random.Generator, start: list[float]) -> Any:
        point, squares = polish(self.solver, np.array(start))
        designs = self._space.describe(point)
        outcome = "on target" if squares <= _PROMISING else "off target"
        progress.say(f"  polished with the solver: {designs}, {outcome}")
        return point.tolist(), squares

    def _finish(self, random: np.random.Generator, point: list[float]) -> Any:
        correction = Correction(self._recipe, self._space, np.array(point))
        self.solver.evaluations += 1
        attempts: list[Finished] = []
        while len(attempts) < _CORRECTIONS:
            design = next(correction.proposals(random), None)
            if design is None or any(design == each.design for each in attempts):
                break
            verified = self._verify(design.layout, design.thickness)
            self.solver.evaluations += verified.solves
            strain = max(verdict.strain for verdict in verified.verdicts)
            attempts.append(Finished(design, verified.met, strain))
            if verified.met or strain > _HOPELESS:
                break
            correction.anchor(design, verified.response)
        if not attempts:
            raise InputError(
                f"{self._recipe.source}: fabrication: no hole on the 1 nm grid obeys "
                "these rules; allow a longer period"
            )
        return asdict(min(attempts, key=lambda each: each.rank))
