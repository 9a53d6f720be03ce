"""What a model predicts for one design, judged as if it were exact, and how wrong it may be."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from inverse_design.analysis.problem import Problem
from inverse_design.analysis.spectra import POINTS_PER_LINE, fine_grid, s_matrix_of
from inverse_design.objectives.poles import contrast
from inverse_design.objectives.target import MAX_Q, MIN_Q
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum, Verdict
from inverse_design.physics.response import Response

_AT_ONCE = 500  # wavelengths
_UNSEEN = 0.01  # a mode with less contrast only shapes the background


@dataclass(frozen=True)
class Forecast:
    resonances: list[Resonance]  # by rising wavelength
    verdicts: list[Verdict]
    spectrum: np.ndarray  # rows of wavelength and POWERS
    curves: list[Spectrum]  # for each spectrum and mask target
    error: np.ndarray  # the expected rms error of what the model learnt, at each wavelength
    of_powers: bool  # the model learnt |S|² alone, and its error is that of the powers

    @staticmethod
    @torch.no_grad()
    def of(problem: Problem, response: Response, of_powers: bool) -> "Forecast":
        band, targets = problem.band.wavelength_nm, problem.target
        grid, lines = fine_grid(response, band), _lines(problem, response)
        parts = [s_matrix_of(response, part) for part in grid.split(_AT_ONCE)]
        matrix = replace(parts[0], values=torch.cat([part.values for part in parts]))
        error = torch.cat([response.error(part)[0] for part in grid.split(_AT_ONCE)])
        values = (curve.measure(matrix, grid).numpy(force=True) for curve in targets.curves)
        curves = [Spectrum(grid.numpy(force=True), each, np.zeros_like(each)) for each in values]
        return Forecast(
            lines,
            targets.verdicts(Observation(lines, curves), band),
            torch.column_stack([grid, matrix.powers()]).numpy(force=True),
            curves,
            error.sqrt().numpy(force=True),
            of_powers,
        )

    def power_error(self, power: np.ndarray) -> np.ndarray:
        """How far a predicted power may be off, at each wavelength."""
        of_amplitude = 2 * self.error * np.sqrt(np.abs(power)) + self.error**2
        return self.error if self.of_powers else of_amplitude

    def error_over(self, start: float, end: float) -> float:
        """The rms error between two wavelengths."""
        grid = np.linspace(start, end, 1001)
        return float(np.sqrt(np.interp(grid, self.spectrum[:, 0], self.error**2).mean()))

    def error_of(self, verdict: Verdict) -> float:
        """The rms error across the target's line or range."""
        return self.error_over(*verdict.span((self.spectrum[0, 0], self.spectrum[-1, 0])))


def _lines(problem: Problem, response: Response) -> list[Resonance]:
    band, poles, wavelength = problem.band.wavelength_nm, response.poles, response.wavelength_nm
    swing = contrast(response, torch.arange(wavelength.shape[1])[None], band, POINTS_PER_LINE)
    rows = torch.stack([wavelength, poles.q, poles.x_share, poles.top_share, swing], -1)[0]
    return [
        Resonance(at, q, x_share, top_share, seen, 0.0, 0.0, 0.0, 0.0)
        for at, q, x_share, top_share, seen in sorted(rows.tolist())
        if band[0] <= at <= band[1] and MIN_Q <= q <= MAX_Q and seen >= _UNSEEN
    ]
