"""The plain side of spectrum and mask targets: met or missed, with the uncertainty added."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inverse_design.objectives.targets import CurveTarget, MaskTarget, Wavelengths
from inverse_design.objectives.verdict import Fit, Verdict

ANY_PHASE = 180.0  # the uncertainty of a phase whose amplitude may be zero
_NO_LIGHT = 100.0  # the strain of that miss


@dataclass(frozen=True)
class Spectrum:
    """What a target measures, on a grid that resolves every line: a column for each light."""

    wavelength_nm: np.ndarray
    values: np.ndarray
    uncertainty: np.ndarray

    def taken_as_exact(self) -> "Spectrum":
        """But light that may not be there still has no phase."""
        return replace(self, uncertainty=self.uncertainty * (self.uncertainty >= ANY_PHASE))


def with_uncertainty(value: float, uncertainty: float, places: int = 3) -> str:
    """With up to six decimals, where `places` would round the uncertainty to nothing."""
    if uncertainty > 0:
        places = max(places, min(math.ceil(-math.log10(uncertainty)), 6))
    return f"{value:z.{places}f} ± {uncertainty:.{places}f}"


def judge_curve(target: CurveTarget, band: Wavelengths, spectrum: Spectrum) -> Verdict:
    """For the worse polarisation, if it holds for both."""
    grid = np.unique(np.clip([*spectrum.wavelength_nm, *target.wavelength_nm], *target.span(band)))
    verdicts = []
    for column in range(len(target.lights)):
        values, uncertainty = (
            np.interp(grid, spectrum.wavelength_nm, each[:, column])
            for each in (spectrum.values, spectrum.uncertainty)
        )
        verdicts.append(_verdict(target, grid, values, uncertainty))
    return max(verdicts, key=lambda verdict: verdict.strain)


def _verdict(
    target: CurveTarget, grid: np.ndarray, values: np.ndarray, uncertainty: np.ndarray
) -> Verdict:
    low, high = target.bounds(grid)
    outside = np.maximum(low - values, values - high)
    at_worst = outside + uncertainty

    def rms(errors: np.ndarray) -> float:
        squares, width = errors.clip(0) ** 2, grid[-1] - grid[0]
        return float(np.sqrt(np.trapezoid(squares, grid) / width if width else squares[0]))

    is_faint = uncertainty.max() >= ANY_PHASE
    worst = (uncertainty if is_faint else outside).argmax()
    fit = Fit(
        rms=rms(outside),
        max_error=float(outside[worst]),
        worst_nm=float(grid[worst]),
        worst_value=float(values[worst]),
        rms_uncertainty=rms(at_worst) - rms(outside),
        max_error_uncertainty=float(at_worst.max() - outside[worst]),
    )

    def there(value: float) -> str:
        return f"{with_uncertainty(value, fit.max_error_uncertainty)} at {fit.worst_nm:.2f} nm"

    if is_faint:
        checks = [
            (_NO_LIGHT, f"there is too little light at {fit.worst_nm:.2f} nm to have a phase")
        ]
    elif isinstance(target, MaskTarget):
        bound = (
            f"at least {target.min:g}"
            if values[worst] - low[worst] < high[worst] - values[worst]
            else f"at most {target.max:g}"
        )
        strain = 1 + at_worst.max() / min(target.max - target.min, 0.1 * target.full_scale)
        checks = [(strain, f"the {target.label} is {there(fit.worst_value)}, and must be {bound}")]
    else:
        most_rms, most = target.allowance
        checks = [
            (
                rms(at_worst) / most_rms,
                f"the rms error is {with_uncertainty(fit.rms, fit.rms_uncertainty)}, "
                f"and the tolerance is {most_rms:g}",
            ),
            (
                at_worst.max() / most,
                f"the worst error is {there(fit.max_error)}, and the tolerance is {most:g}",
            ),
        ]
    return Verdict.of(target, fit, checks)
