"""The resonances behind a wanted spectrum, as a guide for the search.

A narrow line gives a spectrum's error no slope until it nearly overlaps its target. The distance
between two poles has one at any range.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.interpolate
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.target import Wavelengths
from inverse_design.physics.response import Response

_MOST_POINTS, _MOST_TERMS = 1500, 30
_VISIBLE = 0.06  # the least swing of a line that counts
_BROADEST_Q, _STRAY_Q = 20.0, 30.0
_DARK_Q = 3e4  # a surrogate can't tell a sharper line from a mode that symmetry keeps dark
_NEAR = 0.01  # poles nearer than this, relatively, are left to the spectrum's own error


@dataclass(frozen=True)
class GuidePoles:
    wavelength_nm: Tensor
    q: Tensor
    span: Wavelengths
    polarizations: set[str]  # in which a stray line would show

    @staticmethod
    def of(spectra: Sequence[CurveTarget], band: Wavelengths) -> "GuidePoles":
        poles: list[complex] = []
        for spectrum in spectra:  # a line that shows in two spectra is one pole
            known = list(poles)
            found = _poles(spectrum, band)
            poles += [p for p in found if all(abs(p - k) > 0.3 * k.imag for k in known)]
        values = torch.tensor(poles, dtype=torch.complex128)
        starts, ends = zip(*(each.span(band) for each in spectra), strict=True)
        lights = {light for each in spectra for light in each.lights}
        shown = lights if lights <= {"x", "y"} else {"x", "y"}
        return GuidePoles(
            values.real, values.real / (2 * values.imag), (min(starts), max(ends)), shown
        )

    def distances(self, response: Response, dark_q: float = _DARK_Q) -> tuple[Tensor, Tensor]:
        """For each design: how far the lines are from poles of their own, and how deep in the span
        the narrow poles lie that are left over."""
        wavelength, q = response.wavelength_nm.clamp(1, 1e7), response.poles.q.abs().clamp(1, 1e9)
        shift = (wavelength[:, None] / self.wavelength_nm[:, None]).log() / (
            _NEAR + 0.5 / self.q[:, None]
        )
        costs = (shift**2 + (0.5 * (q[:, None] / self.q[:, None]).log()) ** 2).log1p()
        taken = torch.zeros_like(costs, dtype=torch.bool)
        for mask, cost in zip(taken, costs.detach(), strict=True):
            mask[scipy.optimize.linear_sum_assignment(cost.numpy(force=True))] = True

        depth = (wavelength / self.span[0]).log().minimum(
            (self.span[1] / wavelength).log()
        ) + 1 / q.detach()
        x_share = response.poles.x_share.detach()
        shows = ("x" in self.polarizations) * x_share + ("y" in self.polarizations) * (1 - x_share)
        narrow = (q.detach() / _STRAY_Q).log10().clamp(0, 1) * (q < dark_q) * ~taken.any(1)
        return (costs * taken).sum((1, 2)), ((depth.relu() / _NEAR).log1p() * shows * narrow).sum(1)


def _poles(spectrum: CurveTarget, band: Wavelengths) -> list[complex]:
    """Wavelength + i half-width, from a rational fit. Those that only fit noise are left out."""
    (start, end), wavelengths = spectrum.span(band), np.array(spectrum.wavelength_nm)
    (rows,) = np.where((wavelengths >= start) & (wavelengths <= end))
    rows = rows[:: math.ceil(len(rows) / _MOST_POINTS) or 1]
    if len(rows) < _MOST_TERMS:
        return []
    points, values = wavelengths[rows], spectrum.bounds(wavelengths[rows])[0]
    noise = np.median(np.abs(np.diff(values, 4))) / 5.6  # the spread of white noise
    with warnings.catch_warnings(action="ignore"):  # a fit that falls short still has its lines
        tolerance = max(3e-4, 12 * noise) / max(values.max(), 1e-3)
        fit = scipy.interpolate.AAA(points, values, rtol=tolerance, max_terms=_MOST_TERMS)
        poles, residues = fit.poles(), fit.residues()
    spacing = np.interp(poles.real, points, np.gradient(points))
    resolved = (poles.imag > 0.5 * spacing) & (poles.real > 2 * _BROADEST_Q * poles.imag)
    inside = (poles.real > start) & (poles.real < end)
    return poles[
        resolved & inside & (2 * np.abs(residues) > max(_VISIBLE, 15 * noise) * poles.imag)
    ].tolist()
