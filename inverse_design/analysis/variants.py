"""What a verified design becomes when its edges or its thickness are off.

Most of a truncation's error is the same in two patterns that are alike. So a variant is solved with
few plane waves, and its difference from the design, solved with as few, is added to the verified
answer. The verified uncertainty stays, and a share of the difference joins it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.convergence import Truncation, same_modes
from inverse_design.analysis.spectra import UncertainS, halved_grid, s_matrix_of
from inverse_design.analysis.verification import Verification
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.target import Wavelengths
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum
from inverse_design.physics.scattering import Poles

_CHANGE_ERROR = 15.0  # the relative error of a difference, times the number of plane waves
_NEWCOMER_ERROR = 1.0  # likewise, of the wavelength of a line that the design does not have


@dataclass(frozen=True)
class Variant:
    observation: Observation
    followed: dict[int, Resonance]  # the design's lines, by their poles


@dataclass(frozen=True)
class Baseline:
    """The verified answers, beside those of a coarse solve. It is small enough for workers."""

    orders: int
    band: Wavelengths
    curves: tuple[CurveTarget, ...]
    lines: dict[int, Resonance]
    places: dict[int, int]  # of each line among the coarse poles
    poles: Poles
    figures: Tensor
    stretch: float  # the coarse wavelengths of lines, over the verified ones
    verified: UncertainS | None
    scattering: Tensor | None  # coarse, at the stretched wavelengths

    @staticmethod
    def of(
        verified: Verification, coarse: Truncation, curves: tuple[CurveTarget, ...]
    ) -> "Baseline":
        found, exact = verified.convergence, verified.uncertain
        same = same_modes(verified.solution.poles, coarse.solution.poles)
        places = {pole: same[pole] for pole in found.lines if pole in same}
        ratios = [
            float(coarse.figures[at, 0] - found.top.figures[n, 0]) for n, at in places.items()
        ]
        stretch, band = math.exp(np.median(ratios or [0])), found.solved_band
        values = None
        if exact:
            values = s_matrix_of(
                coarse.response, (exact.wavelength_nm * stretch).clamp(*band)
            ).values
        own = coarse.solution.poles, coarse.figures
        return Baseline(
            coarse.orders, band, curves, found.lines, places, *own, stretch, exact, values
        )

    def variant(self, structure: Structure) -> Variant:
        solved = Truncation.of(structure, self.band, self.orders)
        same, followed = same_modes(self.poles, solved.solution.poles), {}
        others = dict(enumerate(solved.figures.tolist()))
        for pole, place in self.places.items():
            if place in same:
                change = solved.figures[same[place]] - self.figures[place]
                followed[pole] = self._changed(self.lines[pole], change.tolist())
                del others[same[place]]
        lines = [*followed.values(), *map(self._newcomer, others.values())]
        return Variant(Observation(lines, self._spectra(solved, followed)), followed)

    def _changed(self, line: Resonance, change: list[float]) -> Resonance:
        shift, sharpening, x_share, top_share, swing = change
        error = [abs(each) * _CHANGE_ERROR / self.orders for each in change]
        return Resonance(
            line.wavelength_nm * math.exp(shift),
            line.q * math.exp(sharpening),
            min(max(line.x_share + x_share, 0), 1),
            min(max(line.top_share + top_share, 0), 1),
            min(max(line.contrast + swing, 0), 1),
            line.wavelength_uncertainty_nm + line.wavelength_nm * error[0],
            line.q_uncertainty + error[1],
            line.x_share_uncertainty + error[2],
            line.contrast_uncertainty + error[4],
        )

    def _newcomer(self, figures: list[float]) -> Resonance:
        """It can crowd a wanted line, but is too uncertain to meet a target."""
        wavelength, q = math.exp(figures[0]) / self.stretch, math.exp(figures[1])
        x_share, top_share, swing = figures[2:]
        error = wavelength * _NEWCOMER_ERROR / self.orders
        return Resonance(wavelength, q, x_share, top_share, swing, error, 1, 0, 0)

    def _spectra(self, solved: Truncation, followed: dict[int, Resonance]) -> list[Spectrum]:
        if not (verified := self.verified) or self.scattering is None:
            return []
        known, response = verified.wavelength_nm, solved.response
        unstretched = replace(response, period_nm=response.period_nm / self.stretch)
        grid = halved_grid(unstretched, self.band, known[::2])
        after = torch.searchsorted(known, grid).clamp(1, len(known) - 1)
        share = ((grid - known[after - 1]) / known.diff()[after - 1])[:, None, None]

        def on_grid(values: Tensor) -> Tensor:
            return values[after - 1] * (1 - share) + values[after] * share

        own = s_matrix_of(response, (grid * self.stretch).clamp(*self.band))
        values = own.values + on_grid(verified.values - self.scattering)
        changes = [(on_grid(change), factor) for change, factor in verified.changes]
        # The verified changes show a line's uncertainty only where that line was.
        moving = [
            line
            for pole, line in followed.items()
            if self.lines[pole] in verified.moving
            or abs(line.wavelength_nm - self.lines[pole].wavelength_nm) > line.linewidth_nm / 2
        ]
        step = (values - on_grid(verified.values)) * min(_CHANGE_ERROR / self.orders, 1)
        changes = [(change + sign * step / by, by) for change, by in changes for sign in (1, -1)]
        matrix = replace(own, values=values)
        uncertain = replace(
            verified, wavelength_nm=grid, matrix=matrix, changes=changes, moving=moving
        )
        return [uncertain.spectrum(each) for each in self.curves]
