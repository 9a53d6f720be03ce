"""The surrogate explores; the solver ranks, polishes, and corrects on the rounded polygons."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from inverse_design.fabrication.space import HoleSpace
from inverse_design.geometry.designs import Designs
from inverse_design.models.prediction import Predictor
from inverse_design.objectives.residuals import allowance
from inverse_design.optimise.holes.candidates import Candidates, spread
from inverse_design.optimise.holes.correction import Correction, Design, rule_clean
from inverse_design.optimise.holes.methods import METHODS
from inverse_design.optimise.holes.objective import Objective, Solver
from inverse_design.optimise.holes.polish import Solved
from inverse_design.optimise.leader import Drawing, Standing
from inverse_design.optimise.linearisation import BLUR
from inverse_design.optimise.rounds import Counts, Finished, Polished, Search, dropped_on_failure
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.leastsquares import minimise

_QUICK_ORDERS, _FINER_ORDERS = 121, 221
_ROUNDS = 4  # the last looks with the solver alone, for what the surrogate can't see
_WEIGHED, _RANKED, _POLISHED, _SCREENED = 48, 12, 4, 128  # designs in each round
_APART = 0.05  # in sides of the cube: candidates nearer than this are the same
_STEPS, _FIRST_REACH = 20, 0.1
_CLOSE = 0.03**2  # a squared miss below which the correction on the polygons takes over
_PROMISING = 2.0  # a sum of squared misses that a correction may still turn into a success


class HoleSearch(Search):
    @functools.cached_property
    def _space(self) -> HoleSpace:
        return HoleSpace(self._recipe.device, self._recipe.fabrication)

    def _predicted(self, designs: Designs) -> Response:
        predictor, motif = Predictor(self._model, self._recipe), self._space.motif
        erosions = self._recipe.fabrication.erosions
        self.counts.surrogate += len(designs.sizes) * len(erosions)
        versions = (Designs(designs.sizes, motif.eroded(designs.values, by)) for by in erosions)
        return Response.with_outer(list(map(predictor.of_shapes, versions)))

    def _solved(self, designs: Designs) -> Response:
        self._count_solves(len(designs.sizes))
        return Solver(self._recipe, self._space, _QUICK_ORDERS)(designs)

    def _solver_losses(self, points: np.ndarray) -> np.ndarray:
        """Infinite where the solve fails."""
        solver = Objective(self._recipe, self._space, self._solved)
        losses = np.full(len(points), np.inf)
        for place, point in enumerate(points):
            with dropped_on_failure():
                (losses[place],) = solver(point[None])
        return losses

    def _count_solves(self, designs: int) -> None:
        self.counts.solver += designs * len(self._recipe.fabrication.erosions)

    def _polished(self) -> Iterator[Polished]:
        tried: list[list[float]] = []
        found: list[list[float]] = []
        enough = allowance(self._recipe, _PROMISING, _PROMISING)
        polish = functools.partial(_polish, self._recipe)
        for round_ in range(1, _ROUNDS + 1):
            starts = self._step(f"round {round_}", self._explore, round_, tried)
            for start in starts[:1]:
                self._offer(Standing.FOUND, 0, start)
            named = {f"candidate {round_}.{count}": each for count, each in enumerate(starts, 1)}
            polished = self._steps(polish, named, self._executor.for_short_work)
            for (name, start), answer in zip(named.items(), polished, strict=True):
                tried.append(start)
                if not answer:
                    continue
                point, squares = answer
                self._offer(Standing.POLISHED, squares, point)
                design = self._space.describe(np.array(point))
                outcome = "on target" if squares <= enough else "off target"
                progress.say(f"  polished with the solver: {design}, {outcome}")
                tried.append(point)
                known = any(np.abs(np.subtract(point, old)).max() < 0.01 for old in found)
                found += [point] * (squares <= enough)
                yield Polished(name, point, squares, squares <= enough and not known)

    def _explore(self, random: np.random.Generator, round_: int, tried: list[list[float]]) -> Any:
        if round_ == _ROUNDS:
            progress.say(f"Round {round_}: looking at {_SCREENED} designs with the solver")
            points = spread(self._space.dimension, _SCREENED, random)
            screened = Candidates(points, self._solver_losses(points))
            return screened.best(_POLISHED, _APART, tried).tolist()
        surrogate = Objective(self._recipe, self._space, self._predicted)
        method = self._recipe.search.method
        progress.say(f"Round {round_}: {method} search on the surrogate")
        points = METHODS[method](surrogate, random).best(_WEIGHED, _APART, tried)
        if not len(points):
            return []
        points = Candidates(points, surrogate.expected(points)).best(_RANKED, _APART)
        return Candidates(points, self._solver_losses(points)).best(_POLISHED, _APART).tolist()

    def _drawn(self, point: list[float]) -> Drawing | None:
        return next(rule_clean(self._recipe, self._space, np.array(point)), None)

    def _attempts(self, random: np.random.Generator, point: list[float]) -> Iterator[Finished]:
        correction = Correction(self._recipe, self._space, np.array(point))
        self._count_solves(1)
        tried: list[Design] = []
        while (design := next(correction.proposals(random), None)) and design not in tried:
            tried.append(design)
            finished, verified = self._verified(design.layout, design.thickness)
            yield finished
            correction.anchor(np.array(design.numbers), verified.solutions)
        if not tried:
            raise InputError(
                f"{self._recipe.source}: fabrication: no hole on the 1 nm grid obeys "
                "these rules; allow a longer period"
            )


def _polish(recipe: Recipe, _: np.random.Generator, start: list[float], counts: Counts) -> Any:
    space = HoleSpace(recipe.device, recipe.fabrication)

    def measure(orders: int, blur: float, point: np.ndarray) -> Solved:
        counts.solver += len(recipe.fabrication.erosions)
        return Solved(Solver(recipe, space, orders), blur, point)

    quick = functools.partial(measure, _QUICK_ORDERS, BLUR)
    point, squares = minimise(quick, np.array(start), _STEPS, _FIRST_REACH, _CLOSE)
    if recipe.target.curves:  # the blur hides narrow lines
        sharp = functools.partial(measure, _FINER_ORDERS, 0)
        point, squares = minimise(sharp, point, _STEPS, _FIRST_REACH / 10, _CLOSE)
    return point.tolist(), squares
