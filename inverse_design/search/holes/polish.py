"""Gauss-Newton steps on the solver's own answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from inverse_design.fullwave.response import Response
from inverse_design.fullwave.sensitivity import Moves
from inverse_design.fullwave.solve import Solution
from inverse_design.leastsquares import Linear, Proposal
from inverse_design.search.holes.objective import VERTICES, Solver
from inverse_design.search.linearisation import linearised
from inverse_design.targets.residuals import residuals

_SPACING = 0.004  # periods between the points at which a moving edge is weighed
_DAMPING = 0.1  # for each side of the cube


@dataclass(frozen=True)
class Solved:
    """A point of the cube, as the solver sees it."""

    solver: Solver
    blur: float
    point: np.ndarray

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.solver.space.numbers(self.point[None], VERTICES)[0]

    @cached_property
    def _solution(self) -> Solution:
        return solution_of(self.solver, self._numbers)

    @cached_property
    def squares(self) -> float:
        response = Response.solved(torch.tensor(self._numbers[:1]), [self._solution])
        return float(residuals(self.solver.recipe, response, self.blur).squares)

    @cached_property
    def _linear(self) -> Linear:
        changes = moves(self._numbers, self.solver.space.tangents(self.point, VERTICES))
        return linearised(self.solver.recipe, self._solution, self._numbers[0], changes, self.blur)

    def proposal(self, reach: float) -> Proposal[np.ndarray]:
        step = least_step(self._linear, self.point, reach)
        return Proposal(self.point + step, self._linear.squares(step), np.abs(step).max())


def solution_of(solver: Solver, numbers: np.ndarray) -> Solution:
    values = torch.tensor(numbers)
    return solver.polygon(values[0], values[1], values[2:].view(-1, 2))


def least_step(linear: Linear, point: np.ndarray, reach: float) -> np.ndarray:
    """The shortest step that best cancels the misses, within `reach` and inside the cube."""
    box = np.maximum(-point, -reach), np.minimum(1 - point, reach)
    return (point + linear.step(_DAMPING, box)).clip(0, 1) - point


def moves(numbers: np.ndarray, tangents: np.ndarray) -> Moves:
    """For a design's period, thickness and vertices, and changes of them (numbers, moves)."""
    values, changes = torch.tensor(numbers), torch.tensor(tangents).T
    period, thickness = changes[:, 0] / values[0], changes[:, 1] / values[1]
    outline = values[2:].view(-1, 2) / values[0]
    shifts = changes[:, 2:].unflatten(1, (-1, 2)) / values[0] - period[:, None, None] * outline

    sides = outline.roll(-1, 0) - outline
    pieces = (sides.norm(dim=1) / _SPACING).floor().long() + 1
    side = torch.repeat_interleave(pieces)
    along = ((torch.arange(len(side)) - (pieces.cumsum(0) - pieces)[side] + 0.5) / pieces[side])[
        :, None
    ]
    shifts = shifts[:, side] * (1 - along) + shifts.roll(-1, 1)[:, side] * along
    dx, dy = (sides / pieces[:, None])[side].T
    gained = shifts[..., 1] * dx - shifts[..., 0] * dy  # the hole's loss
    return Moves(0.5 + outline[side] + along * sides[side], gained, thickness - period, period)
