"""Spectra on a grid that resolves every line, and their uncertainty at each point."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.recipe.targets import CurveTarget, Wavelengths
from inverse_design.targets.contrast import around
from inverse_design.targets.fit import Spectrum
from inverse_design.targets.quantities import measured
from inverse_design.targets.verdict import Resonance
from inverse_design.verify.ladder import remaining_error

_EVEN_POINTS = 401
POINTS_PER_LINE = 81
_AMPLITUDE_FLOOR = 0.5  # over the number of plane waves: no entry of S is trusted more


def even_grid(band: Wavelengths) -> Tensor:
    return torch.linspace(*band, _EVEN_POINTS, dtype=torch.float64)


def fine_grid(response: Response, band: Wavelengths) -> Tensor:
    """An even grid, and more points across every line and along its tails."""
    wavelength, q = response.wavelength_nm[0], response.poles.q[0]
    centre, linewidth = wavelength[:, None], (wavelength / q)[:, None]
    tails = linewidth * torch.logspace(0, 6, 61, dtype=torch.float64)
    extra = torch.cat([around(wavelength, q, POINTS_PER_LINE), centre - tails, centre + tails], 1)
    step = (band[1] - band[0]) / _EVEN_POINTS
    needed = (linewidth < 30 * step) & ((extra - centre).abs() < 10 * step)
    return torch.cat([even_grid(band), extra[needed]]).clamp(*band).round(decimals=7).unique()


def uncertain_spectra(
    curves: Sequence[CurveTarget],
    orders: Sequence[int],
    responses: Sequence[Response],
    lines: Sequence[Resonance],
    band: Wavelengths,
    floor: float,
) -> list[Spectrum]:
    """From the last three rungs of the ladder, and no surer than `floor` of the full scale."""
    if not curves:
        return []
    ends = torch.tensor([curve.span(band) for curve in curves], dtype=torch.float64)
    grid = _halved(torch.cat([fine_grid(responses[-1], band), ends.flatten()]).unique())
    answers, spectra = [response.scattering(grid)[0] for response in responses[-3:]], []
    for curve in curves:
        *earlier, top = (measured(curve, each, grid) for each in answers)
        error = remaining_error(orders[-3:], [(each - top).abs() for each in earlier])
        slope = math.degrees(1) if curve.is_phase else _power_slope(top)
        error = error + slope * _AMPLITUDE_FLOOR / orders[-1] + _between_points(top)
        arrays = (
            grid.numpy(force=True),
            top.numpy(force=True),
            error.numpy(force=True) + floor * curve.full_scale,
        )
        spectra.append(_with_swings(*arrays, lines))
    return spectra


def _power_slope(powers: Tensor) -> Tensor:
    """A power sin² θ changes by this much for each radian that the amplitudes turn."""
    return 2 * (powers * (1 - powers)).abs().sqrt()


def least_rms_error(powers: Tensor, orders: int) -> float:
    """The floor of each point, as the rms of the worst column of (points, columns)."""
    return float(_power_slope(powers).square().mean(0).sqrt().max()) * _AMPLITUDE_FLOOR / orders


def _halved(grid: Tensor) -> Tensor:
    return torch.cat([grid, (grid[1:] + grid[:-1]) / 2]).sort().values


def _between_points(values: Tensor) -> Tensor:
    """How far the curve may be from the chords beside each point of a halved grid. A parabola is a
    quarter as far from them as from the chord of a whole step; a third leaves some margin."""
    bends = (values[1::2] - (values[:-1:2] + values[2::2]) / 2).abs().repeat_interleave(2, 0) / 3
    return torch.maximum(torch.cat([bends[:1], bends]), torch.cat([bends, bends[-1:]]))


def narrow_line_error(lines: Iterable[Resonance], band: Wavelengths) -> float:
    """The rms error from the lines that the even grid is too coarse for. Moving a line of contrast
    c and width Γ by δ changes it by ∫ ΔT² = c² (π Γ / 2) δ² / (δ² + Γ²)."""
    squares, width = 0.0, band[1] - band[0]
    for line in lines:
        shift, linewidth = line.wavelength_uncertainty_nm, line.linewidth_nm
        if linewidth < 2 * width / _EVEN_POINTS:
            squares += line.contrast**2 * math.pi * linewidth / 2 / (1 + (linewidth / shift) ** 2)
    return math.sqrt(squares / width)


def _with_swings(
    wavelengths: np.ndarray, values: np.ndarray, error: np.ndarray, lines: Sequence[Resonance]
) -> Spectrum:
    """Two rungs can't differ by more than 1, however far a narrow line has moved. So each point is
    also given the swing of the spectrum within the nearest line's uncertainty."""
    for line in lines:
        shift, linewidth = line.wavelength_uncertainty_nm, line.linewidth_nm
        (near,) = np.where(np.abs(wavelengths - line.wavelength_nm) <= linewidth + 2 * shift)
        if shift > 0.1 * linewidth:
            starts, ends = np.searchsorted(wavelengths, wavelengths[near] + [[-shift], [shift]])
            for point, start, end in zip(near, starts, ends, strict=True):
                swing = np.abs(values[start : max(end, point + 1)] - values[point]).max(0)
                error[point] = np.maximum(error[point], swing)
    return Spectrum(wavelengths, values, error)
