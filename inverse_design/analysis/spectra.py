"""Spectra on a grid that resolves every line, and their uncertainty at each point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.poles import around
from inverse_design.objectives.target import Wavelengths
from inverse_design.objectives.verdict import ANY_PHASE, Resonance, Spectrum
from inverse_design.physics.response import Response
from inverse_design.physics.scattering import SMatrix

_EVEN_POINTS = 401
POINTS_PER_LINE = 81


def s_matrix_of(response: Response, wavelength_nm: Tensor) -> SMatrix:
    """S of a response's only design."""
    matrix = response.s_matrix(wavelength_nm)
    return replace(matrix, values=matrix.values[0])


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


def halved_grid(response: Response, band: Wavelengths, wavelengths: Tensor) -> Tensor:
    """The fine grid with these wavelengths, and the middle of every step."""
    grid = torch.cat([fine_grid(response, band), wavelengths]).unique()
    return torch.cat([grid, (grid[1:] + grid[:-1]) / 2]).sort().values


@dataclass(frozen=True)
class UncertainS:
    """S on a halved grid, and how it may be wrong."""

    wavelength_nm: Tensor
    matrix: SMatrix
    changes: list[tuple[Tensor, float]]  # of S; each may be left so many times over, either way
    amplitude_floor: float  # no amplitude is surer than this
    floor: float  # what any power or amplitude may be off by besides
    moving: Sequence[Resonance]  # the lines whose uncertain place the changes may not show

    @property
    def values(self) -> Tensor:
        return self.matrix.values

    def spectrum(self, curve: CurveTarget) -> Spectrum:
        grid, matrix = self.wavelength_nm, self.matrix
        values = curve.measure(matrix, grid)
        if curve.is_phase:
            # An amplitude that may be zero may have any phase.
            changes = [replace(matrix, values=change) for change, _ in self.changes]
            wave, *waves = (curve.amplitudes(each)[..., 0] for each in (matrix, *changes))
            doubt = self._amplitude_error(wave, waves)
            error = torch.where(
                doubt < wave.abs(), (doubt / wave.abs()).asin().rad2deg(), ANY_PHASE
            )
        else:
            others = [replace(matrix, values=self.values + change) for change, _ in self.changes]
            error = self._worst(values, [curve.measure(each, grid) - values for each in others])
            # A power sin² θ changes by sin 2θ for each radian that the amplitudes turn.
            error += 2 * (values * (1 - values)).abs().sqrt() * self.amplitude_floor
            error = self._with_swings(values, error + _between_points(values) + self.floor)
        arrays = grid, values, error.clamp(max=curve.full_scale)
        return Spectrum(*(each.numpy(force=True) for each in arrays))

    def error(self) -> Tensor:
        """The error of the worst entry of S, at each wavelength."""
        changes = [change.flatten(1) for change, _ in self.changes]
        return self._amplitude_error(self.values.flatten(1), changes).amax(1)

    def _amplitude_error(self, waves: Tensor, changes: list[Tensor]) -> Tensor:
        error = self._worst(waves, changes) + self.amplitude_floor + self.floor
        return self._with_swings(waves, error + _between_points(waves))

    def _worst(self, values: Tensor, changes: list[Tensor]) -> Tensor:
        bounds = (by * each.abs() for each, (_, by) in zip(changes, self.changes, strict=True))
        return torch.stack([torch.zeros_like(values.real), *bounds]).amax(0)

    def _with_swings(self, values: Tensor, error: Tensor) -> Tensor:
        """Two solves can both miss a narrow line at one wavelength, however far it has moved. So
        each point near a line is also given the swing of the values within that line's uncertainty.
        """
        grid, rows, errors = (e.numpy(force=True) for e in (self.wavelength_nm, values, error))
        for line in self.moving:
            shift = line.wavelength_uncertainty_nm
            (near,) = np.where(
                np.abs(grid - line.wavelength_nm) <= 3 * line.linewidth_nm + 3 * shift
            )
            starts, ends = np.searchsorted(grid, grid[near] + [[-shift], [shift]])
            for point, start, end in zip(near, starts, ends, strict=True):
                swing = np.abs(rows[start : max(end, point + 1)] - rows[point]).max(0)
                errors[point] = np.maximum(errors[point], swing)
        return torch.tensor(errors)


def _between_points(values: Tensor) -> Tensor:
    """How far the curve may be from the chords beside each point of a halved grid. A parabola is a
    quarter as far from them as from the chord of a whole step; a third leaves some margin."""
    bends = (values[1::2] - (values[:-1:2] + values[2::2]) / 2).abs().repeat_interleave(2, 0) / 3
    return torch.maximum(torch.cat([bends[:1], bends]), torch.cat([bends, bends[-1:]]))
