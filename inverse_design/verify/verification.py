"""From polygons to converged resonances and spectra, their uncertainty, and the verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response, frequencies, stack_of
from inverse_design.fullwave.solve import Solution, forbidden_modes, solve
from inverse_design.fullwave.structure import Structure
from inverse_design.geometry.layout import Layout
from inverse_design.recipe.limits import with_target_lines
from inverse_design.recipe.schema import Device, Recipe
from inverse_design.recipe.targets import MIN_Q, Wavelengths
from inverse_design.targets.contrast import contrast
from inverse_design.targets.fit import Spectrum, judge_curve
from inverse_design.targets.verdict import Resonance, Verdict, judge
from inverse_design.verify.ladder import TOP_WITHOUT_MIRRORS, USUAL_TOP, remaining_error, rungs
from inverse_design.verify.spectra import POINTS_PER_LINE, even_grid, fine_grid, uncertain_spectrum

# The solver climbs until it is this sure: a third of the default tolerances.
_WAVELENGTH_GOAL, _Q_GOAL, _SPECTRUM_GOAL = 1.7e-4, 0.017, 0.002
# No rung is trusted more than these, over its number of plane waves: relative λ, and relative Q.
_WAVELENGTH_FLOOR, _Q_FLOOR = 0.05, 7.0
_MARGIN = 1.02  # poles are followed this far beyond the band, as they move from rung to rung
_DARK_ORDERS = 885


@dataclass(frozen=True)
class Verification:
    resonances: list[Resonance]  # by rising wavelength
    dark_nm: list[float]
    verdicts: list[Verdict]
    spectrum: np.ndarray  # rows of wavelength, Tx, Rx, Ty, Ry
    spectrum_uncertainty: float  # rms
    orders: int
    solves: int
    solution: Solution

    @property
    def met(self) -> bool:
        return all(verdict.met for verdict in self.verdicts)


@dataclass(frozen=True)
class _Rung:
    orders: int
    solution: Solution
    response: Response
    figures: Tensor  # (poles, 5): log λ, log Q, x share, top share, contrast
    powers: Tensor  # on the even grid


def structure_of(layout: Layout, thickness_nm: int, device: Device) -> Structure:
    thickness = torch.tensor(thickness_nm / layout.period, dtype=torch.float64)
    return Structure(layout.pattern, thickness, stack_of(device), layout.symmetry)


@torch.no_grad()
def verify(
    recipe: Recipe, layout: Layout, thickness_nm: int, climbing: Callable[[int], object] = id
) -> Verification:
    """`climbing` is told the number of plane waves before each solve."""
    structure, band = structure_of(layout, thickness_nm, recipe.device), recipe.band.wavelength_nm
    wide = with_target_lines(recipe, (band[0] / _MARGIN, band[1] * _MARGIN), layout.period)
    omega = frequencies(wide, layout.period)
    mirrored = structure.symmetry.mirror_x or structure.symmetry.mirror_y
    enough = TOP_WITHOUT_MIRRORS if recipe.target and not mirrored else USUAL_TOP
    ladder: list[_Rung] = []
    for orders in rungs(structure, omega):
        climbing(orders)
        solution = solve(structure, omega, orders, 0.9 * MIN_Q)
        ladder.append(_rung(orders, solution, layout.period, band, wide))
        if len(ladder) < 3:
            continue
        found, spectrum_error = _resonances(ladder), _spectrum_error(ladder)
        climbed = [rung.orders for rung in ladder], [rung.response for rung in ladder]
        spectrum = uncertain_spectrum(*climbed, found, wide) if recipe.target.curves else None
        verdicts = _verdicts(recipe, found, spectrum)
        reached = [verdict.reached for verdict in verdicts]  # may lie just beyond the band's edge
        resonances = [r for r in found if band[0] <= r.wavelength_nm <= band[1] or r in reached]
        settled = spectrum_error <= _SPECTRUM_GOAL and all(map(_settled, resonances))
        if (settled or orders >= enough) and not _in_doubt(recipe, verdicts, found, spectrum):
            break
    top, forbidden = ladder[-1], forbidden_modes(structure, omega, min(orders, _DARK_ORDERS))
    dark_nm = (2 * math.pi * layout.period / torch.cat([top.solution.dark, forbidden])).tolist()
    grid = fine_grid(top.response, band)
    return Verification(
        resonances=resonances,
        dark_nm=sorted(each for each in dark_nm if band[0] <= each <= band[1]),
        verdicts=verdicts,
        spectrum=torch.column_stack([grid, top.response.powers(grid)[0]]).numpy(),
        spectrum_uncertainty=spectrum_error,
        orders=orders,
        solves=len(ladder),
        solution=top.solution,
    )


def _rung(
    orders: int, solution: Solution, period: int, band: Wavelengths, wide: Wavelengths
) -> _Rung:
    response = Response.solved(torch.tensor([period], dtype=torch.float64), [solution])
    poles, count = solution.poles, len(solution.poles.omega)
    swing = contrast(response, torch.arange(max(count, 1))[None], wide, POINTS_PER_LINE)
    wavelength, swing = response.wavelength_nm[0, :count], swing[0, :count]
    figures = [wavelength.log(), poles.q.log(), poles.x_share, poles.top_share, swing]
    powers = response.powers(even_grid(band))[0]
    return _Rung(orders, solution, response, torch.stack(figures, 1), powers)


def _changes(rung: _Rung, top: _Rung) -> Tensor:
    """How each pole of `top` differs from the one with the likest field on an earlier rung."""
    changes = top.figures[:, None] - rung.figures
    overlap = top.solution.poles.signature.conj() @ rung.solution.poles.signature.T
    cost = 1 - overlap.abs() ** 2 + 20 * changes[..., 0].abs() + 0.05 * changes[..., 1].abs()
    own, other = scipy.optimize.linear_sum_assignment(cost.clamp(max=1.5).numpy())
    # A pole that the earlier rung lacks came from beyond the margin, and may have been anything.
    result = torch.ones_like(top.figures)
    result[:, 0] = _MARGIN - 1
    matched = cost.numpy()[own, other] < 1.5
    result[own[matched]] = changes[own[matched], other[matched]].abs()
    return result


def _resonances(ladder: list[_Rung]) -> list[Resonance]:
    *earlier, top = ladder
    changes = [_changes(rung, top) for rung in earlier]
    errors = remaining_error([rung.orders for rung in ladder], changes)
    found = [
        Resonance(
            wavelength_nm=math.exp(log_wavelength),
            q=math.exp(log_q),
            x_share=x_share,
            top_share=top_share,
            contrast=swing,
            wavelength_uncertainty_nm=math.exp(log_wavelength)
            * max(error[0], _WAVELENGTH_FLOOR / top.orders),
            q_uncertainty=max(math.expm1(error[1]), _Q_FLOOR / top.orders),
            x_share_uncertainty=error[2],
            contrast_uncertainty=error[4],
        )
        for (log_wavelength, log_q, x_share, top_share, swing), error in zip(
            top.figures.tolist(), errors.tolist(), strict=True
        )
    ]
    sharp = (each for each in found if each.q >= MIN_Q)
    return sorted(sharp, key=lambda each: (round(each.wavelength_nm, 3), -each.x_share))


def _spectrum_error(ladder: list[_Rung]) -> float:
    *earlier, top = ladder
    changes = [(rung.powers - top.powers).square().mean(0).sqrt().max() for rung in earlier]
    return float(remaining_error([rung.orders for rung in ladder], changes))


def _settled(found: Resonance) -> bool:
    return (
        found.wavelength_uncertainty_nm <= _WAVELENGTH_GOAL * found.wavelength_nm
        and found.q_uncertainty <= _Q_GOAL
    )


def _verdicts(recipe: Recipe, found: list[Resonance], spectrum: Spectrum | None) -> list[Verdict]:
    curves = recipe.target.curves
    fits = [judge_curve(each, recipe.band.wavelength_nm, spectrum) for each in curves if spectrum]
    return [*judge(recipe.target.resonance, found), *fits]


def _in_doubt(
    recipe: Recipe, verdicts: list[Verdict], found: list[Resonance], spectrum: Spectrum | None
) -> bool:
    """Whether a target is missed by the uncertainty alone, which more plane waves would shrink."""
    lines = [each.taken_as_exact() for each in found]
    hoped = _verdicts(recipe, lines, spectrum and spectrum.taken_as_exact())
    return any(hope.met and not verdict.met for hope, verdict in zip(hoped, verdicts, strict=True))
