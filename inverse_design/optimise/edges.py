"""Gauss-Newton steps that move the edges of a level set, on the solver's answers and within the
rules."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from inverse_design.fabrication.repair import DesignRules, EdgeSurvey
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.optimise.state import Draft
from inverse_design.optimise.task import Task, response_of
from inverse_design.physics.response import Response
from inverse_design.runtime.leastsquares import Linear, Proposal
from inverse_design.solver.sensitivity import Perturbations
from inverse_design.solver.solve import Solution


@dataclass(frozen=True)
class Stage:
    orders: int  # without mirrors; each mirror pays for more
    blur: float
    strictness: float  # the residual that a nanometre against the rules counts as
    steps: int
    reach: float  # of the first step, in units of the finest rule
    resizes: bool = True  # whether the sizes may move

    def solve(self, task: Task, draft: Draft, layout: Layout | None = None) -> "SolvedDraft":
        """Solves the draft's own smooth pattern, unless its polygons are given."""
        level, mirrors = draft.level, draft.symmetry
        orders = round(self.orders * 1.5 ** (mirrors.mirror_x + mirrors.mirror_y))
        patterns = [
            layout.eroded(depth) if layout else level.pattern(depth / draft.period)
            for depth in task.problem.fabrication.erosions
        ]
        solutions = task.solve(patterns, torch.tensor(draft.sizes), mirrors, orders)
        return SolvedDraft(task, self, draft, solutions)


@dataclass(frozen=True)
class SolvedDraft:
    """A draft as the solver sees it, and a linear model around it."""

    task: Task
    stage: Stage
    draft: Draft
    solutions: list[Solution]

    @cached_property
    def response(self) -> Response:
        return response_of(self.solutions)

    @cached_property
    def squares(self) -> float:
        """Of the objective's residuals and of the rules'."""
        own = float(self.task.objective.residuals(self.response, self.stage.blur).squares)
        return own + self.stage.strictness**2 * self._survey.squares

    def proposal(self, reach: float) -> Proposal[Draft]:
        draft, count = self.draft, len(self._survey.directions)
        if not count:  # a uniform layer has no edge to move
            return Proposal(draft, self.squares, 0)
        step, length = self._survey.step(self._linear, reach, tuple(self._room[:, self._searched]))
        sizes, moved = draft.sizes, draft.with_level(self._survey.moved(step[:count]))
        if self._searched.any():
            sizes[self._searched] += step[count:]
            period, thickness, period_y = sizes.tolist()
            moved = moved.with_sizes(Cell.of(self.task.problem.device, period, period_y), thickness)
        return Proposal(moved, self._linear.squares(step), length)

    @cached_property
    def _survey(self) -> EdgeSurvey:
        rules = DesignRules(self.task.problem.fabrication, self.task.problem.device)
        return EdgeSurvey(rules, self.draft.level, self.draft.period)

    @cached_property
    def _room(self) -> np.ndarray:
        """How far the sizes may move, as (down and up, 3)."""
        ranges = np.transpose(self.task.problem.device.sizes)
        return (ranges - self.draft.sizes) * self.stage.resizes

    @property
    def _searched(self) -> np.ndarray:
        return self._room[0] < self._room[1]

    @cached_property
    def _linear(self) -> Linear:
        draft, survey, strictness = self.draft, self._survey, self.stage.strictness
        count, more = len(survey.directions), int(self._searched.sum())
        problem, edge = self.task.problem, survey.edge
        relative = torch.tensor(np.diag(1 / draft.sizes)[:, self._searched])
        period, thickness, period_y = torch.nn.functional.pad(relative, (count, 0))
        aspect = (period_y - period) * (not problem.device.tied_aspect)
        areas = survey.shifts * edge.lengths / draft.cell.y
        areas = torch.nn.functional.pad(areas, (0, 0, 0, more))
        places = (
            (edge.points - depth / draft.period * edge.normals) / edge.size
            for depth in problem.fabrication.erosions
        )
        moves = [Perturbations(each, areas, thickness - period, period, aspect) for each in places]
        own = self.task.linearise(self.solutions, draft.period, moves, self.stage.blur)
        slopes = strictness * np.pad(survey.linear.jacobian, ((0, 0), (0, more)))
        rules = replace(survey.linear, values=strictness * survey.linear.values, jacobian=slopes)
        return Linear.joined([own, rules])
