"""One solve of the ladder, and what the rungs together say about the last one's error."""

import math
from dataclasses import dataclass

import scipy.optimize
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import Poles, Solution
from inverse_design.recipe.targets import MIN_Q, Wavelengths
from inverse_design.targets.contrast import contrast
from inverse_design.targets.verdict import Resonance
from inverse_design.verify.ladder import remaining_error, wavering
from inverse_design.verify.spectra import POINTS_PER_LINE, even_grid

MARGIN = 1.02  # poles are followed this far beyond the band, as they move from rung to rung
# No rung is trusted more than these, over its number of plane waves: relative λ, relative Q, the
# angle of the polarisation in radians, and relative contrast.
_WAVELENGTH_FLOOR, _Q_FLOOR, _TURN_FLOOR, _CONTRAST_FLOOR = 0.05, 7.0, 7.0, 7.0
_UNLIKE = 1.5  # the cost past which two poles are not the same mode
_NO_LOSS = 1e-6  # a smaller share of a mode's loss can't be told from none


@dataclass(frozen=True)
class Rung:
    orders: int
    solution: Solution
    response: Response
    figures: Tensor  # (poles, 5): log λ, log Q, x share, top share, contrast
    powers: Tensor  # on the even grid

    @staticmethod
    def of(
        orders: int, solution: Solution, period: int, band: Wavelengths, wide: Wavelengths
    ) -> "Rung":
        response = Response.solved(torch.tensor([period], dtype=torch.float64), [solution])
        poles, count = solution.poles, len(solution.poles.omega)
        swing = contrast(response, torch.arange(max(count, 1))[None], wide, POINTS_PER_LINE)
        wavelength, swing = response.wavelength_nm[0, :count], swing[0, :count]
        figures = [wavelength.log(), poles.q.log(), poles.x_share, poles.top_share, swing]
        powers = response.powers(even_grid(band))[0]
        return Rung(orders, solution, response, torch.stack(figures, 1), powers)


@dataclass(frozen=True)
class Step:
    """A rung as it is reported. None marks a resonance that it lacks."""

    plane_waves: int
    spectrum_change: float  # rms, from the last rung
    wavelength_nm: list[float | None]
    q: list[float | None]


def same_modes(poles: Poles, others: Poles) -> dict[int, int]:
    """For each pole that has one, the other with the likest field."""
    overlap = poles.signature.conj() @ others.signature.T
    shift = (poles.omega.real[:, None] / others.omega.real).log().abs()
    cost = 1 - overlap.abs() ** 2 + 20 * shift + 0.05 * (poles.q[:, None] / others.q).log().abs()
    pairs = zip(
        *scipy.optimize.linear_sum_assignment(cost.clamp(max=_UNLIKE).numpy(force=True)),
        strict=True,
    )
    return {int(own): int(other) for own, other in pairs if cost[own, other] < _UNLIKE}


def _changes(rung: Rung, top: Rung) -> Tensor:
    # A pole that the earlier rung lacks came from beyond the margin, and may have been anything.
    changes = torch.ones_like(top.figures)
    changes[:, 0] = MARGIN - 1
    for own, other in same_modes(top.solution.poles, rung.solution.poles).items():
        changes[own] = rung.figures[other] - top.figures[own]
    return changes


def lines_of(ladder: list[Rung]) -> dict[int, Resonance]:
    """The last rung's poles, by their index, in the order of rising wavelength."""
    *earlier, top = ladder
    changes = [_changes(rung, top) for rung in earlier]
    errors = remaining_error([rung.orders for rung in ladder], [each.abs() for each in changes])
    errors = torch.maximum(errors, wavering(changes))
    misfits = top.solution.misfit(top.solution.poles.omega.real)
    rows = (each.tolist() for each in (top.figures, errors, misfits, top.solution.radiated))
    lines = {}
    for pole, (figures, error, misfit, radiated) in enumerate(zip(*rows, strict=True)):
        wavelength, q = map(math.exp, figures[:2])
        x_share, top_share, swing = figures[2:]
        mixed = 2 * math.sqrt(abs(x_share * (1 - x_share)))
        if q >= MIN_Q:
            lines[pole] = Resonance(
                wavelength,
                q,
                x_share,
                top_share,
                swing,
                wavelength * (max(error[0], _WAVELENGTH_FLOOR / top.orders) + misfit[0]),
                q_uncertainty=max(math.expm1(error[1]), _Q_FLOOR / top.orders) + 2 * q * misfit[1],
                x_share_uncertainty=max(error[2], mixed * _TURN_FLOOR / top.orders),
                contrast_uncertainty=max(error[4], swing * _CONTRAST_FLOOR / top.orders),
                q_radiative=q / radiated,
                q_absorptive=q / (1 - radiated) if 1 - radiated > _NO_LOSS else None,
            )
    order = sorted(lines, key=lambda n: (round(lines[n].wavelength_nm, 3), -lines[n].x_share))
    return {pole: lines[pole] for pole in order}


def _spectrum_change(rung: Rung, top: Rung) -> Tensor:
    return (rung.powers - top.powers).square().mean(0).sqrt().max()


def spectrum_error(ladder: list[Rung]) -> float:
    changes = [_spectrum_change(rung, ladder[-1]) for rung in ladder[:-1]]
    return float(remaining_error([rung.orders for rung in ladder], changes))


def convergence(ladder: list[Rung], poles: list[int]) -> list[Step]:
    steps, top = [], ladder[-1]
    for rung in ladder:
        same, figures = same_modes(top.solution.poles, rung.solution.poles), rung.figures.exp()
        wavelengths, qs = (
            [float(figures[same[n], column]) if n in same else None for n in poles]
            for column in (0, 1)
        )
        steps.append(Step(rung.orders, float(_spectrum_change(rung, top)), wavelengths, qs))
    return steps
