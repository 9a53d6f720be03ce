"""What a report shows: which resonances, which spectra, and over which wavelengths."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inverse_design.analysis.verification import Verification
from inverse_design.models.forecast import Forecast
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.target import Wavelengths
from inverse_design.objectives.verdict import Resonance
from inverse_design.report.result import AnyResult, powers_by_name

_FEW = 3  # resonances, where no target names any
_NARROW = 1 / 25  # of the band: anything narrower gets a close-up
_CLOSE_UPS = 6
_OPAQUE = 0.02  # a stack that never transmits more shows its lines in reflection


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
    found: list[Trace]
    predicted: list[Trace]  # by the surrogate, beside a solve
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


def target_modes(result: AnyResult) -> dict[int, int]:
    """For each resonance that a target has, by its place in the list, that target's number."""
    places = {id(line): place for place, line in enumerate(result.resonances)}
    return {
        places[id(verdict.line)]: number
        for number, verdict in enumerate(result.targets, 1)
        if verdict.line
    }


def featured(result: AnyResult) -> list[int]:
    """The places of the targets' resonances, or else of the few that shape the spectrum most."""
    places = list(range(len(result.resonances)))
    wants_y = any(curve.polarization == "y" for curve in result.recipe.target.curves)
    is_turned = result.drawn and result.drawn.layout.symmetry.diagonal
    if is_turned and not wants_y:  # a line along y is one along x, turned
        places = [place for place in places if result.resonances[place].x_share > 0.5]
    ranked = sorted(places, key=lambda place: -_influence(result, result.resonances[place]))
    return list(target_modes(result)) or ranked[:_FEW]


def _influence(result: AnyResult, line: Resonance) -> float:
    """Its contrast, weighed by how much of it reaches the nearest spectrum or mask target."""
    weights = []
    for curve in result.recipe.target.curves:
        start, end = curve.span(result.recipe.band.wavelength_nm)
        away = max(start - line.wavelength_nm, line.wavelength_nm - end, 0)
        weights.append(line.share(curve.polarization) / (1 + (2 * away / line.linewidth_nm) ** 2))
    return line.contrast * max(weights, default=1)


def panels(result: AnyResult) -> list[Panel]:
    """Across the band: T unless it is nil, R, any A, and whatever else a target measures."""
    targets, quantity = result.recipe.target, line_quantity(result)
    powers = [quantity, "reflection", *["absorption"] * result.absorbs]
    return [
        Panel(
            label,
            result.recipe.band.wavelength_nm,
            found=[_shaded(result, each) for each in _traces(result, result.findings, label)],
            predicted=_of_table(result.predicted, label),
            outer=[trace for each in _outer(result) for trace in _traces(result, each, label)],
            curves=[each for each in targets.curves if _label(each) == label],
            lines=list(targets.resonance) if label == quantity else [],
        )
        for label in dict.fromkeys([*powers, *map(_label, targets.curves)])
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
    passed = powers_by_name(result.spectrum)["transmission"].values()
    return "reflection" if max(map(np.max, passed)) < _OPAQUE else "transmission"


def _details(result: AnyResult) -> Iterator[tuple[str, str, Wavelengths, float]]:
    """The quantity, a name, the wavelengths that must be seen, and the margin around them."""
    band, quantity = result.recipe.band.wavelength_nm, line_quantity(result)
    narrow = _NARROW * (band[1] - band[0])
    labels = {id(curve): _label(curve) for curve in result.recipe.target.curves}
    for index, verdict in sorted(enumerate(result.targets), key=lambda each: each[1].met):
        (start, end), about = verdict.wanted.span(band), f"target {index + 1}"
        if line := verdict.line:
            outer = [other for each in _outer(result) if (other := each.verdicts[index].line)]
            places = [
                at
                for at in ((start + end) / 2, *(each.wavelength_nm for each in (line, *outer)))
                if abs(at - line.wavelength_nm) < 20 * line.linewidth_nm
            ]
            if line.linewidth_nm < narrow or outer:
                yield quantity, about, (min(places), max(places)), 4 * line.linewidth_nm
        elif (label := labels.get(id(verdict.wanted))) and end - start < narrow:
            near = [each.linewidth_nm for each in result.resonances if _reaches(each, start, end)]
            margin = max(end - start, min(3 * min(near, default=narrow), narrow))
            yield label, about, (start, end), margin
    for line in (result.resonances[place] for place in featured(result) if not result.targets):
        if line.linewidth_nm < narrow:
            at = line.wavelength_nm
            yield quantity, f"the line at {at:.2f} nm", (at, at), 4 * line.linewidth_nm


def _reaches(line: Resonance, start: float, end: float) -> bool:
    return start - 3 * line.linewidth_nm < line.wavelength_nm < end + 3 * line.linewidth_nm


def _outer(result: AnyResult) -> tuple[Verification, ...]:
    return result.verification.outer if result.verification else ()


def _shaded(result: AnyResult, trace: Trace) -> Trace:
    """A prediction's uncertainty is its estimated error."""
    if not result.forecast:
        return trace
    return replace(trace, uncertainty=result.forecast.power_error(trace.values))


def _label(curve: CurveTarget) -> str:
    return curve.label + ", circular light" * (curve.polarization in ("left", "right"))


def _traces(result: AnyResult, findings: Verification | Forecast, label: str) -> list[Trace]:
    traces = {each.light: each for each in _of_table(findings.spectrum, label)}
    measured: dict[str, Trace] = {}
    for curve, spectrum in zip(result.recipe.target.curves, findings.curves, strict=True):
        grid, (start, end) = spectrum.wavelength_nm, curve.span(result.recipe.band.wavelength_nm)
        for column, light in enumerate(curve.lights if _label(curve) == label else ()):
            values = spectrum.values[:, column]
            if light in measured:  # in each target's range, a phase takes the turn nearest to it
                inside = np.convolve(np.diff(np.clip(grid, start, end)), [1, 1]) > 0
                values = np.where(inside, values, measured[light].values)
            measured[light] = Trace(light, grid, values, spectrum.uncertainty[:, column])
    return list((traces | measured).values())


def _of_table(rows: np.ndarray | None, label: str) -> list[Trace]:
    """From rows of wavelength and powers, if they hold that quantity."""
    if rows is None:
        return []
    found = powers_by_name(rows).get(label, {})
    return [Trace(light, rows[:, 0], values) for light, values in found.items()]
