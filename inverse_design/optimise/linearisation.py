"""What the solver is asked in a search, and the linear model of the misses around its answer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from inverse_design.analysis.problem import focus
from inverse_design.geometry.lattice import Cell, Lattice, Symmetry
from inverse_design.geometry.pattern import Pattern
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.residuals import residuals
from inverse_design.objectives.targets import MIN_Q
from inverse_design.physics.response import Response, frequencies
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.leastsquares import Linear
from inverse_design.solver.sensitivity import Perturbations, nudged
from inverse_design.solver.solve import Solution, respond, solve

# The relative error in wavelength of a surrogate and of a quick solve, with room to spare.
BLUR = 0.003
_NUDGE_NM = 1e-6


def solved(
    recipe: Recipe,
    patterns: Sequence[Pattern],
    period: Tensor,
    thickness: Tensor,
    symmetry: Symmetry,
    lattice: Lattice,
    orders: int,
) -> list[Solution]:
    """The drawn pattern and any outer ones, near the targets, with the poles that matter there."""
    broadest = [0 if each.clear_nm else each.aimed_q / 4 for each in recipe.target.resonance]
    min_q = max(min([*broadest, 5.0 if broadest else 20.0]), 0.9 * MIN_Q)
    period_nm = float(period.detach())
    cell = Cell(period_nm, period_nm * lattice.aspect, lattice.centred)
    # The period's gradient reaches the layer through its relative thickness.
    relative = thickness / period * period_nm
    structures = (Structure.of(recipe.device, each, relative, cell, symmetry) for each in patterns)
    band = frequencies(focus(recipe), period_nm)
    return [solve(replace(each, lattice=lattice), band, orders, min_q) for each in structures]


def response_of(periods: Tensor, designs: Sequence[Sequence[Solution]]) -> Response:
    """From what `solved` gave for each design."""
    return Response.with_outer(
        [replace(respond(each), period_nm=periods) for each in zip(*designs, strict=True)]
    )


@torch.no_grad()
def linearised(
    recipe: Recipe,
    solutions: Sequence[Solution],
    period: float,
    moves: Sequence[Perturbations],
    blur: float,
) -> Linear:
    """With a column for each move, which should be about a nanometre."""
    pairs = zip(solutions, moves, strict=True)
    responses = [nudged(solution, period, each * _NUDGE_NM) for solution, each in pairs]
    misses = residuals(recipe, Response.with_outer(responses), blur)
    if not misses.values.isfinite().all():
        raise SolverError("the slopes of a design are not finite")
    values = misses.values.numpy(force=True)
    return Linear(
        values[0], misses.one_sided.numpy(force=True), (values[1:] - values[0]).T / _NUDGE_NM
    )
