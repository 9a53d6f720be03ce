"""Gauss-Newton steps that move a pattern's edge, on the solver's answers and within the rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from inverse_design.fabrication.repair import Surveyed, Workshop
from inverse_design.fullwave.response import Response
from inverse_design.fullwave.sensitivity import Moves
from inverse_design.fullwave.solve import Solution
from inverse_design.geometry.lattice import Symmetry
from inverse_design.geometry.level import Level
from inverse_design.geometry.pattern import Pattern
from inverse_design.leastsquares import Linear, Proposal
from inverse_design.search.linearisation import linearised, solved
from inverse_design.targets.residuals import residuals


@dataclass(frozen=True)
class Draft:
    level: Level
    period: float
    thickness: float

    def as_json(self) -> list[Any]:
        return [self.level.values.tolist(), vars(self.level.symmetry), self.period, self.thickness]

    @staticmethod
    def from_json(fields: list[Any]) -> "Draft":
        values, mirrors, period, thickness = fields
        return Draft(
            Level(torch.tensor(values, dtype=torch.float64), Symmetry(**mirrors)), period, thickness
        )

    def on_grid(self) -> "Draft":
        return Draft(self.level, round(self.period), round(self.thickness))


@dataclass(frozen=True)
class Stage:
    orders: int  # without mirrors; each mirror pays for more
    blur: float
    strictness: float  # the miss that a nanometre against the rules counts as
    steps: int
    reach: float  # of the first step, in units of the finest rule
    resizes: bool = True  # whether period and thickness may move

    def solution(
        self, workshop: Workshop, draft: Draft, pattern: Pattern | None = None
    ) -> Solution:
        """Of the draft's own smooth pattern, unless its polygons are given."""
        mirrors = draft.level.symmetry
        orders = round(self.orders * 1.5 ** (mirrors.mirror_x + mirrors.mirror_y))
        period, thickness = torch.tensor([draft.period, draft.thickness], dtype=torch.float64)
        return solved(
            workshop.recipe, pattern or draft.level.pattern, period, thickness, mirrors, orders
        )


@dataclass(frozen=True)
class Solved:
    workshop: Workshop
    stage: Stage
    draft: Draft
    solution: Solution

    @cached_property
    def response(self) -> Response:
        return Response.solved(
            torch.tensor([self.draft.period], dtype=torch.float64), [self.solution]
        )

    @cached_property
    def target_squares(self) -> float:
        return float(residuals(self.workshop.recipe, self.response, self.stage.blur).squares)

    @property
    def squares(self) -> float:
        return self.target_squares + self.stage.strictness**2 * self._survey.squares

    @cached_property
    def _survey(self) -> Surveyed:
        return Surveyed(self.workshop, self.draft.level, self.draft.period)

    @cached_property
    def _room(self) -> np.ndarray:
        """How far period and thickness may move, as (down and up, 2)."""
        device, draft = self.workshop.recipe.device, self.draft
        ranges = np.transpose([device.periods, device.thicknesses])
        return (ranges - [draft.period, draft.thickness]) * self.stage.resizes

    @property
    def _searched(self) -> np.ndarray:
        return self._room[0] < self._room[1]

    @cached_property
    def _linear(self) -> Linear:
        draft, survey, strictness = self.draft, self._survey, self.stage.strictness
        count, more = len(survey.directions), int(self._searched.sum())
        relative = torch.diag(
            1 / torch.tensor([draft.period, draft.thickness], dtype=torch.float64)
        )
        period, thickness = torch.nn.functional.pad(relative[:, self._searched], (count, 0))
        areas = torch.nn.functional.pad(
            survey.shifts * survey.edge.lengths / draft.period, (0, 0, 0, more)
        )
        moves = Moves(survey.edge.points, areas, thickness - period, period)
        targets = linearised(
            self.workshop.recipe, self.solution, draft.period, moves, self.stage.blur
        )
        slopes = strictness * np.pad(survey.linear.jacobian, ((0, 0), (0, more)))
        rules = replace(survey.linear, values=strictness * survey.linear.values, jacobian=slopes)
        return Linear.joined([targets, rules])

    def proposal(self, reach: float) -> Proposal[Draft]:
        draft, count = self.draft, len(self._survey.directions)
        if not count:  # a uniform layer has no edge to move
            return Proposal(draft, self.squares, 0)
        step, length = self._survey.step(self._linear, reach, tuple(self._room[:, self._searched]))
        sizes = np.array([draft.period, draft.thickness], float)
        sizes[self._searched] += step[count:]
        moved = Draft(self._survey.moved(step[:count]), *sizes.tolist())
        return Proposal(moved, self._linear.squares(step), length)
