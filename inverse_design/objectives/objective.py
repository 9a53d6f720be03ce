"""What a search lowers: the residuals of a response."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from torch import Tensor

from inverse_design.objectives.curves import curve_misses
from inverse_design.objectives.fit import Spectrum, judge_curve
from inverse_design.objectives.guide import GuidePoles
from inverse_design.objectives.misses import Residuals
from inverse_design.objectives.quantities import measured
from inverse_design.objectives.resonances import DRIFT_AIM, resonance_misses
from inverse_design.objectives.targets import MIN_Q, Targets, Wavelengths
from inverse_design.physics.response import Response

__all__ = ["Objective", "Residuals", "TargetObjective"]

_DRIFT = (0.95 / DRIFT_AIM) ** 2  # no line stays quite still as the edges move


class Objective(Protocol):
    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        """Nothing finer than `blur`, a fraction of the wavelength, need be told apart."""


@dataclass(frozen=True)
class TargetObjective:
    targets: Targets
    band: Wavelengths
    focus: Wavelengths
    patterns: int = 1

    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        parts = [*resonance_misses(self.targets, self.focus, response, blur)]
        parts += curve_misses(self.targets, self.band, response, blur)
        for outer in response.outer:
            wider = self.targets.mapped(lambda each: each.off_edge())
            parts += curve_misses(wider, self.band, outer, blur)
        return Residuals.joined(parts)

    def allowance(self, each_spectrum: float, rest: float) -> float:
        targets, patterns = self.targets, self.patterns
        spectra = sum(targets.weight(each) * len(each.lights) for each in targets.spectrum)
        others = max(map(targets.weight, (*targets.resonance, *targets.mask)), default=0)
        drifts = sum(map(targets.weight, targets.resonance)) * (patterns - 1)
        return each_spectrum * spectra * patterns + rest * others + _DRIFT * drifts

    @cached_property
    def guide(self) -> GuidePoles | None:
        return GuidePoles.of(self.targets, self.band)

    @property
    def least_q(self) -> float:
        broadest = [0 if each.clear_nm else each.aimed_q / 4 for each in self.targets.resonance]
        return max(min([*broadest, 5.0 if broadest else 20.0]), 0.9 * MIN_Q)

    @property
    def has_curves(self) -> bool:
        return bool(self.targets.curves)

    @property
    def is_fit(self) -> bool:
        return bool(self.targets.spectrum)

    @property
    def suits_mirrors(self) -> bool:
        return not self.is_fit and not any(
            each.analyzer not in ("all", "same") or each.polarization in ("left", "right")
            for each in self.targets.mask
        )

    def likely_residual(
        self, grid: Tensor, fitted: Response, coarse: Response, fine: Response, share: float
    ) -> float:
        answers, worst = [each.scattering(grid)[0] for each in (fitted, coarse, fine)], 0.0
        for target in self.targets.spectrum:
            values, less, more = (measured(target, e, grid).numpy(force=True) for e in answers)
            likely = Spectrum(grid.numpy(force=True), values, share * abs(more - less))
            worst = max(worst, judge_curve(target, self.band, likely).strain)
        return worst
