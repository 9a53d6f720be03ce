"""Gauss-Newton steps on the solver's own answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inverse_design.objectives.residuals import residuals
from inverse_design.optimise.holes.objective import VERTICES, Solver
from inverse_design.optimise.linearisation import linearised, response_of
from inverse_design.runtime.leastsquares import Linear, Proposal
from inverse_design.solver.sensitivity import Perturbations
from inverse_design.solver.solve import Solution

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
    def _solutions(self) -> list[Solution]:
        return self.solver.polygons(*self.solver.space.unpacked(self._numbers))

    @cached_property
    def squares(self) -> float:
        response = response_of(torch.tensor(self._numbers[:1]), [self._solutions])
        return float(residuals(self.solver.recipe, response, self.blur).squares)

    @cached_property
    def _linear(self) -> Linear:
        solver, numbers = self.solver, self._numbers
        changes = moves(solver, numbers, solver.space.tangents(self.point, VERTICES))
        return linearised(solver.recipe, self._solutions, numbers[0], changes, self.blur)

    def proposal(self, reach: float) -> Proposal[np.ndarray]:
        step = least_step(self._linear, self.point, reach)
        return Proposal(self.point + step, self._linear.squares(step), np.abs(step).max())


def least_step(linear: Linear, point: np.ndarray, reach: float) -> np.ndarray:
    """The shortest step that best cancels the misses, within `reach` and inside the cube."""
    box = np.maximum(-point, -reach), np.minimum(1 - point, reach)
    return (point + linear.step(_DAMPING, box)).clip(0, 1) - point


def moves(solver: Solver, numbers: np.ndarray, tangents: np.ndarray) -> list[Perturbations]:
    """For each version of a design, from its numbers and changes of them (numbers, moves)."""
    (sizes, outlines), (resized, shifts) = map(solver.space.unpacked, (numbers, tangents.T))
    cell, (period, thickness, period_y) = sizes[::2], (resized / sizes).T
    aspect = (period_y - period) * ((period_y - period).abs() > 1e-6 * period.abs())
    stretch = (resized / sizes)[:, None, None, ::2]
    sign = -1 if solver.space.motif.pillars else 1
    return [
        Perturbations(points, sign * lost, thickness - period, period, aspect)
        for each in solver.versions(outlines)
        for points, lost in [_along_edges(each / cell, (shifts - stretch * each) / cell)]
    ]


def _along_edges(outlines: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """Points of the cell, and the area that the inside loses around each as the vertices shift."""
    sides = (outlines.roll(-1, -2) - outlines).flatten(0, 1)
    pieces = (sides.norm(dim=1) / _SPACING).floor().long() + 1
    side = torch.repeat_interleave(pieces)
    along = (torch.arange(len(side)) - (pieces.cumsum(0) - pieces)[side] + 0.5) / pieces[side]
    starts, ends = (each.flatten(1, 2)[:, side] for each in (shifts, shifts.roll(-1, -2)))
    shifts = starts.lerp(ends, along.double()[:, None])
    dx, dy = (sides / pieces[:, None])[side].T
    points = 0.5 + outlines.flatten(0, 1)[side] + along[:, None] * sides[side]
    return points, shifts[..., 1] * dx - shifts[..., 0] * dy
