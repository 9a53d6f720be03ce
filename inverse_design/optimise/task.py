"""What a search is asked, and what it asks of the surrogate and of the solver."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.problem import Problem
from inverse_design.geometry.designs import Designs, Simulator
from inverse_design.geometry.lattice import SYMMETRIES, Cell, Symmetry
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.pattern import Coverage, Pattern
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.objective import Objective, TargetObjective
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.optimise.landscape import Landscape, Parametrisation
from inverse_design.optimise.merit import Merit, MeritObjective
from inverse_design.physics.response import Response, frequencies
from inverse_design.runtime.errors import InputError, SolverError
from inverse_design.runtime.leastsquares import Linear, Measured, minimise
from inverse_design.solver.gradients import RESIDUAL, Differentiable, aspect, period
from inverse_design.solver.sensitivity import Perturbations, perturb
from inverse_design.solver.solve import Solution, respond, solve
from surrogate.domain import OutsideDomainError

Point = TypeVar("Point")
VERTICES = 96  # of a shape's outline, until it is put on the grid
_NUDGE_NM = 1e-6
_PATIENCE_WITH_MERIT = 0.001


@dataclass(frozen=True)
class Task:
    """A problem, and any figure of merit that the user adds to its targets.

    With one, the task is open-ended: no design is good enough to end the search early.
    """

    problem: Problem
    merit: Merit | None = None
    with_merit: Objective | None = None  # the targets and the merit together; see `calibrate`

    @property
    def targets(self) -> TargetObjective:
        return self.problem.objective

    @property
    def objective(self) -> Objective:
        return self.with_merit or self.targets

    @cached_property
    def band(self) -> Wavelengths:
        """The wavelengths that the search looks at."""
        low, high = self.targets.focus
        first, last = self.merit.band if self.merit else (low, high)
        return min(low, first), max(high, last)

    def calibrate(self, space: Parametrisation, simulator: Simulator, count: int) -> "Task":
        """Finds the scale of the figure of merit, from the same random designs for every seed."""
        if not self.merit:
            return self
        with torch.no_grad():
            points = space.sample(count, np.random.default_rng(0))
            try:
                sample = simulator(space.decode(points).versions[0])
                scaled = MeritObjective.of(self.targets, self.merit, sample)
            except OutsideDomainError as error:
                cause = f"a loss needs the model across all of it, but {error}"
                raise InputError(f"band.wavelength_nm: {cause}") from error
        return replace(self, with_merit=scaled)

    def landscape(self, space: Parametrisation, simulator: Simulator) -> Landscape:
        relaxation, guide = space.tuning.relaxation, self.targets.guide
        return Landscape(
            space, simulator, self.objective, self.band, relaxation, guide, self.problem.is_verified
        )

    def allowance(self, each_spectrum: float, rest: float) -> float:
        """The squared residuals at which a design is worth verifying at once."""
        return -math.inf if self.merit else self.targets.allowance(each_spectrum, rest)

    def minimise(
        self,
        measure: Callable[[Point], Measured[Point]],
        point: Point,
        steps: int,
        reach: float,
        close: float,
        patience: float = 0.01,
    ) -> tuple[Point, float]:
        """A figure of merit is never close enough, and small gains in it count."""
        if self.merit:
            close, patience = 0, _PATIENCE_WITH_MERIT
        return minimise(measure, point, steps, reach, close, patience)

    def solve(
        self,
        patterns: Sequence[Pattern],
        sizes: Tensor,
        symmetry: Symmetry,
        orders: int,
        residual: float = 1.0,
    ) -> list[Solution]:
        """Solves the drawn pattern and any outer ones, with the poles that matter to the task."""
        device, (x, _, y) = self.problem.device, sizes.tolist()
        cell = Cell(x, y, device.lattice == "hexagonal")
        # The period's gradient reaches the layer through its relative thickness.
        relative = sizes[1] / sizes[0] * cell.x
        structures = [Structure.of(device, each, relative, cell, symmetry) for each in patterns]
        band = frequencies(self.band, cell.x)
        min_q = 0.9 * MIN_Q if self.merit else self.targets.least_q
        return [solve(each, band, orders, min_q, residual) for each in structures]

    def solver(self, orders: int) -> Simulator:
        """The solver in the surrogate's place."""
        return functools.partial(self._simulate, orders)

    @torch.no_grad()
    def linearise(
        self,
        solutions: Sequence[Solution],
        period_nm: float,
        moves: Sequence[Perturbations],
        blur: float,
    ) -> Linear:
        """The residuals, with a column for each move, which should be about a nanometre."""
        pairs = zip(solutions, moves, strict=True)
        responses = [perturb(solution, period_nm, each * _NUDGE_NM) for solution, each in pairs]
        residuals = self.objective.residuals(Response.with_outer(responses), blur)
        if not residuals.values.isfinite().all():
            raise SolverError("the slopes of a design are not finite")
        values, one_sided = (e.numpy(force=True) for e in (residuals.values, residuals.one_sided))
        return Linear(values[0], one_sided, (values[1:] - values[0]).T / _NUDGE_NM)

    def _simulate(self, orders: int, designs: Designs) -> Response:
        device, patterns = self.problem.device, list[Pattern]()
        if designs.maps is None:
            outlines = (motif := Motif.of(device)).outlines(designs.values, designs.cell, VERTICES)
            patterns += map(motif.pattern, outlines, designs.cell)
        else:
            patterns += map(Coverage, designs.maps)
        symmetry = motif.symmetry if designs.maps is None else SYMMETRIES[device.symmetry]
        has_gradients = any(e is not None and e.requires_grad for e in vars(designs).values())
        residual, solved = RESIDUAL if has_gradients else 1.0, []
        for pattern, sizes in zip(patterns, designs.sizes, strict=True):
            (solution,) = self.solve([pattern], sizes, symmetry, orders, residual)
            numbers = [period(sizes[0])] * (not solution.structure.is_scale_free)
            numbers += [aspect(sizes[2] / sizes[0])] * (not device.tied_aspect)
            solved.append(Differentiable.of(solution, numbers * sizes.requires_grad))
        return replace(respond(solved), period_nm=designs.sizes[:, 0])


def response_of(solutions: Sequence[Solution]) -> Response:
    """Of one design, from what `Task.solve` gave for it."""
    return Response.with_outer([respond([each]) for each in solutions])
