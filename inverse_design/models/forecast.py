"""What a model predicts for one design, judged as if it were exact, and how wrong it may be."""

from dataclasses import dataclass

import numpy as np
import torch

from inverse_design.analysis.problem import Problem
from inverse_design.analysis.spectra import POINTS_PER_LINE, fine_grid
from inverse_design.objectives.contrast import contrast
from inverse_design.objectives.fit import Spectrum
from inverse_design.objectives.judgement import Observation
from inverse_design.objectives.quantities import measured
from inverse_design.objectives.targets import MAX_Q, MIN_Q, CurveTarget, ResonanceTarget
from inverse_design.objectives.verdict import Resonance, Verdict
from inverse_design.physics.response import Response, powers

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
        grid = fine_grid(response, problem.band.wavelength_nm)
        scattering, error = (
            torch.cat([answer(part)[0] for part in grid.split(_AT_ONCE)])
            for answer in (response.scattering, response.error)
        )
        wavelengths, lines = grid.numpy(force=True), _lines(problem, response)
        values = (measured(c, scattering, grid).numpy(force=True) for c in problem.target.curves)
        curves = [Spectrum(wavelengths, each, np.zeros_like(each)) for each in values]
        return Forecast(
            lines,
            Observation(lines, curves).verdicts(problem),
            torch.column_stack([grid, powers(scattering)]).numpy(force=True),
            curves,
            error.sqrt().numpy(force=True),
            of_powers,
        )

    def power_error(self, power: np.ndarray) -> np.ndarray:
        """How far a predicted power may be off, at each wavelength."""
        of_amplitude = 2 * self.error * np.sqrt(np.abs(power)) + self.error**2
        return self.error if self.of_powers else of_amplitude

    def error_over(self, start: float, end: float) -> float:
        """The rms, between two wavelengths."""
        grid = np.linspace(start, end, 1001)
        return float(np.sqrt(np.interp(grid, self.spectrum[:, 0], self.error**2).mean()))

    def error_of(self, verdict: Verdict) -> float:
        """Across the target's line or range."""
        if isinstance(target := verdict.wanted, ResonanceTarget):
            line = verdict.reached if isinstance(verdict.reached, Resonance) else target
            at, by = line.wavelength_nm, target.linewidth_nm
            return self.error_over(at - by, at + by)
        assert isinstance(target, CurveTarget)
        return self.error_over(*target.span((self.spectrum[0, 0], self.spectrum[-1, 0])))


def _lines(problem: Problem, response: Response) -> list[Resonance]:
    band, poles, wavelength = problem.band.wavelength_nm, response.poles, response.wavelength_nm
    swing = contrast(response, torch.arange(wavelength.shape[1])[None], band, POINTS_PER_LINE)
    rows = torch.stack([wavelength, poles.q, poles.x_share, poles.top_share, swing], -1)[0]
    return [
        Resonance(at, q, x_share, top_share, seen, 0.0, 0.0, 0.0, 0.0)
        for at, q, x_share, top_share, seen in sorted(rows.tolist())
        if band[0] <= at <= band[1] and MIN_Q <= q <= MAX_Q and seen >= _UNSEEN
    ]
