"""Which spectra to plot, and over which wavelengths."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inverse_design.analysis.verification import Verification
from inverse_design.models.forecast import Forecast
from inverse_design.objectives.targets import CurveTarget, ResonanceTarget, Wavelengths
from inverse_design.objectives.verdict import Resonance
from inverse_design.recipe.conflicts import loses_light
from inverse_design.report.featured import featured
from inverse_design.report.result import Result
from inverse_design.report.unverified import UnverifiedResult

_POWERS = "transmission", "reflection", "absorption"
_NARROW = 1 / 25  # of the band: anything narrower gets a close-up
_CLOSE_UPS = 6
_OPAQUE = 0.02  # a stack that never transmits more shows its lines in reflection

AnyResult = Result | UnverifiedResult


@dataclass(frozen=True)
class Trace:
    light: str
    wavelength_nm: np.ndarray
    values: np.ndarray
    uncertainty: np.ndarray | None = None


@dataclass(frozen=True)
class Panel:
    """One measured quantity."""

    label: str
    span: Wavelengths
    solved: list[Trace]
    predicted: list[Trace]
    outer: list[Trace]  # of the eroded and the dilated pattern
    curves: list[CurveTarget]
    lines: list[ResonanceTarget]
    about: str = ""  # what a close-up shows

    @property
    def is_phase(self) -> bool:
        return any(curve.is_phase for curve in self.curves)

    @property
    def title(self) -> str:
        return self.label.capitalize() + f": close-up of {self.about}" * bool(self.about)

    @property
    def has_targets(self) -> bool:
        return bool(self.curves or self.lines)


def panels(result: Result) -> list[Panel]:
    """Across the band: T, R, any A, and whatever else a target measures."""
    recipe, verified = result.recipe, result.verification
    powers = _POWERS if loses_light(recipe) else _POWERS[:2]
    return [
        Panel(
            label,
            recipe.band.wavelength_nm,
            solved=_traces(result, verified, label),
            predicted=_of_table(result.predicted, label),
            outer=[trace for each in verified.outer for trace in _traces(result, each, label)],
            curves=[each for each in recipe.target.curves if _label(each) == label],
            lines=list(recipe.target.resonance) if label == line_quantity(result) else [],
        )
        for label in dict.fromkeys([*powers, *map(_label, recipe.target.curves)])
    ]


def predicted_panels(result: UnverifiedResult) -> list[Panel]:
    """Across the band: T unless it is nil, R, and whatever else a target measures."""
    recipe, error, quantity = result.recipe, result.forecast.error, line_quantity(result)

    def shaded(trace: Trace) -> Trace:
        of_amplitude = 2 * error * np.sqrt(np.abs(trace.values)) + error**2
        return replace(trace, uncertainty=error if result.of_powers else of_amplitude)

    return [
        Panel(
            label,
            recipe.band.wavelength_nm,
            solved=list(map(shaded, _traces(result, result.forecast, label))),
            predicted=[],
            outer=[],
            curves=[each for each in recipe.target.curves if _label(each) == label],
            lines=list(recipe.target.resonance) if label == quantity else [],
        )
        for label in dict.fromkeys([quantity, "reflection", *map(_label, recipe.target.curves)])
    ]


def close_ups(result: AnyResult, whole: list[Panel]) -> list[Panel]:
    """Of lines and ranges that are too narrow to see across the band; missed targets first."""
    low, high = result.recipe.band.wavelength_nm
    by_label, chosen = {panel.label: panel for panel in whole}, list[Panel]()
    for label, about, (start, end), margin in _details(result):
        span = max(start - margin, low), min(end + margin, high)
        shown = any(
            each.label == label and each.span[0] <= start <= end <= each.span[1] for each in chosen
        )
        if span[0] < span[1] and not shown:
            chosen.append(replace(by_label[label], span=span, about=about))
    return chosen[:_CLOSE_UPS]


def line_quantity(result: AnyResult) -> str:
    """The one that shows the resonances."""
    return "reflection" if result.spectrum[:, [1, 3]].max() < _OPAQUE else "transmission"


def _details(result: AnyResult) -> Iterator[tuple[str, str, Wavelengths, float]]:
    """The quantity, a name, the wavelengths that must be seen, and the margin around them."""
    band, quantity = result.recipe.band.wavelength_nm, line_quantity(result)
    narrow = _NARROW * (band[1] - band[0])
    outer = result.verification.outer if isinstance(result, Result) else ()
    for index, verdict in sorted(enumerate(result.targets), key=lambda each: each[1].met):
        target, about = verdict.wanted, f"target {index + 1}"
        if isinstance(target, CurveTarget):
            start, end = target.span(band)
            if end - start < narrow:
                near = [e.linewidth_nm for e in result.resonances if _reaches(e, start, end)]
                margin = max(end - start, min(3 * min(near, default=narrow), narrow))
                yield _label(target), about, (start, end), margin
        elif isinstance(target, ResonanceTarget) and isinstance(line := verdict.reached, Resonance):
            patterns = [each.verdicts[index].reached for each in outer]
            places = [
                each.wavelength_nm
                for each in (line, target, *patterns)
                if isinstance(each, Resonance | ResonanceTarget)
                and abs(each.wavelength_nm - line.wavelength_nm) < 20 * line.linewidth_nm
            ]
            if line.linewidth_nm < narrow or patterns:
                yield quantity, about, (min(places), max(places)), 4 * line.linewidth_nm
    places_featured = featured(result) if isinstance(result, Result) and not result.targets else []
    for line in (result.resonances[n] for n in places_featured):
        if line.linewidth_nm < narrow:
            at = line.wavelength_nm
            yield quantity, f"the line at {at:.2f} nm", (at, at), 4 * line.linewidth_nm


def _reaches(line: Resonance, start: float, end: float) -> bool:
    return start - 3 * line.linewidth_nm < line.wavelength_nm < end + 3 * line.linewidth_nm


def _label(curve: CurveTarget) -> str:
    return curve.label + ", circular light" * (curve.polarization in ("left", "right"))


def _traces(result: AnyResult, verified: Verification | Forecast, label: str) -> list[Trace]:
    traces = {each.light: each for each in _of_table(verified.spectrum, label)}
    measured: dict[str, Trace] = {}
    for curve, spectrum in zip(result.recipe.target.curves, verified.curves, strict=True):
        grid, (start, end) = spectrum.wavelength_nm, curve.span(result.recipe.band.wavelength_nm)
        for column, light in enumerate(curve.lights if _label(curve) == label else ()):
            values = spectrum.values[:, column]
            if light in measured:  # in each target's range, a phase takes the turn nearest to it
                inside = np.convolve(np.diff(np.clip(grid, start, end)), [1, 1]) > 0
                values = np.where(inside, values, measured[light].values)
            measured[light] = Trace(light, grid, values, spectrum.uncertainty[:, column])
    return list((traces | measured).values())


def _of_table(rows: np.ndarray | None, label: str) -> list[Trace]:
    """From rows of wavelength, Tx, Rx, Ty and Ry."""
    if rows is None or label not in _POWERS:
        return []
    wavelength, tx, rx, ty, ry = rows.T
    return [
        Trace(light, wavelength, (t, r, 1 - t - r)[_POWERS.index(label)])
        for light, t, r in (("x", tx, rx), ("y", ty, ry))
    ]
