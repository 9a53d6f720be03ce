"""What the solver is asked in a search, and the linear model of the misses around its answer."""

import torch
from torch import Tensor

from inverse_design.fullwave.response import frequencies, stack_of
from inverse_design.fullwave.sensitivity import Moves, nudged
from inverse_design.fullwave.solve import Solution, solve
from inverse_design.fullwave.structure import Structure
from inverse_design.geometry.lattice import Symmetry
from inverse_design.geometry.pattern import Pattern
from inverse_design.leastsquares import Linear
from inverse_design.recipe.limits import focus
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import MIN_Q
from inverse_design.targets.residuals import residuals

# The relative error in wavelength of a surrogate and of a quick solve, with room to spare.
BLUR = 0.003
_NUDGE_NM = 1e-6


def solved(
    recipe: Recipe,
    pattern: Pattern,
    period: Tensor,
    thickness: Tensor,
    symmetry: Symmetry,
    orders: int,
) -> Solution:
    """Near the targets, with the poles that they could care about."""
    broadest = [0 if each.clear_nm else each.q / 4 for each in recipe.target.resonance]
    min_q = max(min([*broadest, 5.0 if broadest else 20.0]), 0.9 * MIN_Q)
    structure = Structure(pattern, thickness / period, stack_of(recipe.device), symmetry)
    return solve(structure, frequencies(focus(recipe), float(period.detach())), orders, min_q)


def linearised(
    recipe: Recipe, solution: Solution, period: float, moves: Moves, blur: float
) -> Linear:
    """With a column for each move, which should be about a nanometre."""
    small = Moves(
        moves.points, *(_NUDGE_NM * each for each in (moves.areas, moves.thickness, moves.period))
    )
    with torch.no_grad():
        misses = residuals(recipe, nudged(solution, period, small), blur)
    values = misses.values.numpy()
    return Linear(values[0], misses.one_sided.numpy(), (values[1:] - values[0]).T / _NUDGE_NM)
