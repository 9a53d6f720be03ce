"""One share of a round: starts, the optimiser on the surrogate, cleaning, and a first solve."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.repair import DesignRules
from inverse_design.geometry.lattice import SYMMETRIES, Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.pixels import grid_of, projected, resampled, symmetrised
from inverse_design.models.prediction import Predictor
from inverse_design.objectives.lines import Lines
from inverse_design.objectives.targets import CurveTarget
from inverse_design.optimise.freeform.lessons import Lesson, lesson
from inverse_design.optimise.freeform.methods import METHODS
from inverse_design.optimise.freeform.objective import SYMMETRY_NAMES, MapObjective, Maps
from inverse_design.optimise.freeform.polish import Draft, Solved
from inverse_design.optimise.freeform.refinement import RANKING, Refinement
from inverse_design.optimise.linearisation import BLUR
from inverse_design.optimise.rounds import Counts, dropped_on_failure
from inverse_design.physics.response import Response
from inverse_design.solver.solve import DARK_Q
from surrogate.model import Model

STARTS = 16  # in each share, however many workers there are
_SCREENED, _REVISITS, _RANKED = 1024, 2, 5  # designs, likewise

Found = tuple[float, list[Any], Lesson]  # its rank, the draft, and what the solver said


@dataclass(frozen=True)
class Explorer:
    """`start` is a geometry to begin from: as it is in round 0, and disturbed in round 1."""

    workshop: DesignRules
    model: Model
    round: int
    start: Layout | None

    def __call__(
        self, random: np.random.Generator, again: list[Any], counts: Counts
    ) -> list[Found]:
        """`again` are drafts to take up once more. One whose solve fails ranks last."""
        objective, refinement = self.objective(counts), Refinement(self.workshop, counts)

        def found(draft: Draft) -> Found:
            with dropped_on_failure():
                solved = refinement.measured(RANKING, draft)
                place = rank(solved, objective.lines)
                return place, draft.as_json(), lesson(solved, self.model, random)
            return math.inf, draft.as_json(), []

        return list(map(found, self.drafts(objective, again, random)))

    def objective(self, counts: Counts) -> MapObjective:
        predictor = Predictor(self.model, self.workshop.recipe)

        def respond(sizes: Tensor, maps: Tensor) -> Response:
            counts.surrogate += len(maps)
            return predictor.of_maps(sizes, maps)

        return MapObjective(self.workshop, respond)

    def drafts(
        self, objective: MapObjective, again: list[Any], random: np.random.Generator
    ) -> list[Draft]:
        """The best that the surrogate finds, cleaned."""
        recipe = self.workshop.recipe
        if self.start and self.round == 0:
            found = self._given(objective, self.start)
            levels = found.density - 0.5
        else:
            starts = self._starts(objective, again, random)
            found = METHODS[recipe.search.method](objective, starts, random)
            losses = objective(found, BLUR / 2, 0.3, 0)
            if recipe.is_verified:  # or else they hold the doubt already
                losses = objective.expected(found, losses)
            found = found[losses.argsort(stable=True)[:_RANKED]]
            levels = objective.levels(found)
        return [self.cleaned(objective, found[n : n + 1], each) for n, each in enumerate(levels)]

    @property
    def symmetries(self) -> list[str]:
        """A pattern may have more mirrors than the recipe asks for. They make polarisations pure,
        keep stray lines dark and are quick to solve, so lines and masks try them first."""
        device, targets = self.workshop.recipe.device, self.workshop.recipe.target
        own = device.symmetry
        allowed = [
            name
            for name, each in SYMMETRIES.items()
            if each.includes(SYMMETRIES[own]) and (device.lattice == "square" or not each.diagonal)
        ]
        mirrored = [name for name in allowed if name != "c4v"] or allowed
        if targets.spectrum or any(map(_may_need_no_mirror, targets.mask)):
            return [own] * 4 + allowed
        return mirrored[-1:] if self.round <= 2 else mirrored

    def cleaned(self, objective: MapObjective, one: Maps, level: Tensor) -> Draft:
        period, thickness, period_y = objective.lengths(one)[0].tolist()
        cell = Cell.of(self.workshop.recipe.device, period, period_y)
        symmetry = SYMMETRIES[SYMMETRY_NAMES[int(one.symmetry)]]
        if (grid := grid_of(len(level), cell.lattice)) != level.shape:
            level = symmetrised(resampled(level, grid), symmetry)
        return Draft(
            self.workshop.level(level.numpy(force=True) > 0, cell, symmetry), period, thickness
        )

    @property
    def _grid(self) -> tuple[int, int]:
        return grid_of(self.workshop.pixels, self.workshop.lattice)

    def _given(self, objective: MapObjective, start: Layout) -> Maps:
        device, share = self.workshop.recipe.device, torch.tensor(start.coverage(self._grid))
        sizes = start.cell.x, sum(device.thicknesses) / 2, start.cell.y
        return objective.single(share, sizes, SYMMETRIES[device.symmetry])

    def _starts(
        self, objective: MapObjective, again: list[Any], random: np.random.Generator
    ) -> Maps:
        if self.start and self.round == 1:
            return objective.around(self._given(objective, self.start), STARTS, random)
        # Lines and masks are mostly met at the first try, which can therefore be a small one.
        small = self.round == 1 and not self.workshop.recipe.target.spectrum
        screened, kept = (_SCREENED // 2, STARTS // 2) if small else (_SCREENED, STARTS)
        starts = [objective.screened(screened, kept, self.symmetries, 2 * BLUR, random)]
        for draft in map(Draft.from_json, again):
            share = projected(resampled(draft.level.values, self._grid))
            one = objective.single(share, draft.sizes.tolist(), draft.level.symmetry)
            starts.insert(0, objective.around(one, _REVISITS, random))
        return Maps.joined(starts)


def rank(solved: Solved, lines: Lines | None) -> float:
    """The blur hides a stray narrow line, which polishing can seldom remove."""
    stray = lines.distances(solved.response, DARK_Q)[1] if lines else 0
    return math.log1p(solved.squares) + 2 * float(stray)


def _may_need_no_mirror(curve: CurveTarget) -> bool:
    """A mirror keeps x and y apart, and makes left and right alike."""
    return curve.analyzer not in ("all", "same") or curve.polarization in ("left", "right")
