"""The plain side of resonance targets: met or missed, with the solver's uncertainty added."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize

from inverse_design.objectives.targets import ResonanceTarget, SpectrumTarget, Target

MIN_SHARE = 0.9  # of the radiated power, for a target that names a polarisation
BACKGROUND_Q = 8.0  # a broader pole is a fringe of the stack, which no pattern makes sharp
_MISSED, _NO_MATCH = 1e4, 2e4  # costs of giving a target a line
CROWDED = "another resonance"  # how that cause of a miss begins


@dataclass(frozen=True)
class Resonance:
    wavelength_nm: float
    q: float
    x_share: float
    top_share: float
    contrast: float
    wavelength_uncertainty_nm: float
    q_uncertainty: float  # relative
    x_share_uncertainty: float
    contrast_uncertainty: float
    q_radiative: float | None = None
    q_absorptive: float | None = None  # None without loss

    @property
    def linewidth_nm(self) -> float:
        return self.wavelength_nm / self.q

    def share(self, polarization: str) -> float:
        """Of its radiated power; all of it where no axis is named."""
        return {"x": self.x_share, "y": 1 - self.x_share}.get(polarization, 1)

    def taken_as_exact(self) -> "Resonance":
        return replace(self, **{name: 0.0 for name in vars(self) if "uncertainty" in name})


@dataclass(frozen=True)
class Fit:
    """How far a spectrum is outside what was wanted. Inside a mask, `max_error` is negative."""

    rms: float
    max_error: float
    worst_nm: float
    worst_value: float
    rms_uncertainty: float
    max_error_uncertainty: float


@dataclass(frozen=True)
class Verdict:
    wanted: Target
    reached: Resonance | Fit | None  # None if no resonance is left for this target
    causes: tuple[str, ...]  # of a miss
    strain: float  # the largest share of any tolerance that is used; above 1 is a miss

    @staticmethod
    def of(wanted: Target, reached: Resonance | Fit, checks: list[tuple[float, str]]) -> "Verdict":
        """From each check's strain, and the cause should it fail."""
        causes = tuple(cause for strain, cause in checks if not strain <= 1)
        return Verdict(wanted, reached, causes, float(max(strain for strain, _ in checks)))

    @property
    def residual(self) -> float:
        return self.strain

    @property
    def is_unprovable(self) -> bool:
        wanted, fit = self.wanted, self.reached
        return (
            isinstance(wanted, SpectrumTarget)
            and isinstance(fit, Fit)
            and (fit.rms_uncertainty > wanted.rms or fit.max_error_uncertainty > wanted.max_error)
        )

    @property
    def met(self) -> bool:
        return not self.causes

    def including(self, other: "Verdict", name: str) -> "Verdict":
        """With the verdict on another pattern, which must hold too."""
        causes = (*self.causes, *(f"{name}, {cause}" for cause in other.causes))
        return replace(self, causes=causes, strain=max(self.strain, other.strain))


def judge(targets: Sequence[ResonanceTarget], resonances: Sequence[Resonance]) -> list[Verdict]:
    """Gives each target a resonance of its own: as many met as can be, and then the likest."""
    options = [[_verdict(target, each, resonances) for each in resonances] for target in targets]
    cost = np.array([[_unlikeness(each) for each in row] for row in options])
    rows, columns = scipy.optimize.linear_sum_assignment(
        cost.reshape(len(targets), len(resonances))
    )
    chosen = {
        row: options[row][column]
        for row, column in zip(rows, columns, strict=True)
        if cost[row, column] < _NO_MATCH
    }
    none_left = ("no sharp resonance in or near the band is left for it",)
    return [
        chosen.get(row) or Verdict(target, None, none_left, 1e9)
        for row, target in enumerate(targets)
    ]


def _unlikeness(verdict: Verdict) -> float:
    """A missed line is judged as a person would: by ratios, whatever the tolerances are."""
    target, line = verdict.wanted, verdict.reached
    assert isinstance(target, ResonanceTarget) and isinstance(line, Resonance)
    if verdict.met:
        return verdict.strain
    if line.q < min(BACKGROUND_Q, target.aimed_q / 5):
        return _NO_MATCH
    sharpness = math.log(line.q / target.aimed_q)
    return _MISSED + math.hypot(
        math.log(line.wavelength_nm / target.wavelength_nm) / (0.01 + 0.5 / target.aimed_q),
        min(sharpness, 0) if target.min_q else sharpness,
        4 * max(MIN_SHARE - line.share(target.polarization), 0),
        4 * max(target.min_contrast - line.contrast, 0),
    )


def _verdict(target: ResonanceTarget, found: Resonance, resonances: Sequence[Resonance]) -> Verdict:
    shift = found.wavelength_nm - target.wavelength_nm
    checks = [
        (
            (abs(shift) + found.wavelength_uncertainty_nm) / target.tolerance_nm,
            f"the wavelength is off by {shift:+.3g} ± {found.wavelength_uncertainty_nm:.2g} nm "
            f"({abs(shift) / target.linewidth_nm:.2g} linewidths), "
            f"and the tolerance is {target.tolerance_nm:.3g} nm",
        ),
        _sharpness(target, found),
    ]
    if target.polarization != "any":
        share = found.share(target.polarization)
        checks.append(
            (
                (1 - share + found.x_share_uncertainty) / (1 - MIN_SHARE),
                f"{share:.1%} ± {found.x_share_uncertainty:.1%} of its light is polarised along "
                f"{target.polarization}, and {MIN_SHARE:.0%} must be",
            )
        )
    if target.min_contrast:
        lacking = target.min_contrast - found.contrast + found.contrast_uncertainty
        checks.append(
            (
                1 + 10 * lacking,
                f"its contrast is {found.contrast:.3f} ± {found.contrast_uncertainty:.3f}, "
                f"and must be at least {target.min_contrast:g}",
            )
        )
    if target.clear_nm:
        others = (each for each in resonances if each is not found)
        checks += [
            _clearance(target, found, each) for each in others if _alike(target, found, each)
        ]
    return Verdict.of(target, found, checks)


def _sharpness(target: ResonanceTarget, found: Resonance) -> tuple[float, str]:
    ratio = found.q / target.aimed_q
    if target.min_q:
        return (
            1 + (1 - ratio * (1 - found.q_uncertainty)) / 0.1,
            f"Q is {found.q:.1f} ± {found.q_uncertainty:.1%}, "
            f"and must be at least {target.min_q:g}",
        )
    return (
        (abs(ratio - 1) + ratio * found.q_uncertainty) / target.q_tolerance,
        f"Q is off by {ratio - 1:+.1%} ± {ratio * found.q_uncertainty:.1%}, "
        f"and the tolerance is {target.q_tolerance:.1%}",
    )


def _alike(target: ResonanceTarget, found: Resonance, other: Resonance) -> bool:
    """Whether `other` has more than a trace of the wanted polarisation, or else of the line's."""
    x_share = {"x": 1.0, "y": 0.0}.get(target.polarization, found.x_share)
    share = (x_share > 1 - MIN_SHARE) * other.x_share + (x_share < MIN_SHARE) * (1 - other.x_share)
    return share + other.x_share_uncertainty > 1 - MIN_SHARE


def _clearance(target: ResonanceTarget, found: Resonance, other: Resonance) -> tuple[float, str]:
    apart = abs(other.wavelength_nm - found.wavelength_nm)
    uncertainty = other.wavelength_uncertainty_nm + found.wavelength_uncertainty_nm
    return (
        1 + (target.clear_nm - apart + uncertainty) / (0.1 * target.clear_nm),
        f"{CROWDED}, at {other.wavelength_nm:.2f} nm, "
        f"is {apart:.3g} ± {uncertainty:.2g} nm away, and {target.clear_nm:g} nm must be clear",
    )
