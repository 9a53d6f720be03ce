"""Advice on a spectrum or mask target that the drawn pattern misses."""

from collections.abc import Iterator

import numpy as np

from inverse_design.geometry.motif import Motif
from inverse_design.objectives.targets import CurveTarget
from inverse_design.objectives.verdict import BACKGROUND_Q, Fit, Resonance, Verdict
from inverse_design.report.advice.lines import (
    alike_polarisations,
    is_isotropic,
    less_loss,
)
from inverse_design.report.advice.sizes import moving, was_searched
from inverse_design.report.result import Result
from inverse_design.report.wording import figures

_HANDS = {"left", "right"}
_NEAR = 0.02  # a relative shift of a line that is easily made
_COUPLED = 1.3  # a ratio of the two Qs within which 98% of the peak absorption is kept


def curve_advice(result: Result, verdict: Verdict) -> Iterator[str]:
    target, fit = verdict.wanted, verdict.reached
    assert isinstance(target, CurveTarget) and isinstance(fit, Fit)
    least = float(target.bounds(np.array([fit.worst_nm]))[0][0])
    wants_more = fit.worst_value < least and not target.is_phase
    if forbidden := _forbidden(result, target, wants_more or target.is_phase):
        yield f"{forbidden} {_fewer_mirrors(result)}"
        return
    yield from alike_polarisations(result, target.polarization)
    lines = [
        each
        for each in result.resonances
        if each.share(target.polarization) > 0.1 and each.q > BACKGROUND_Q
    ]
    line = min(lines, key=lambda each: _linewidths(each, fit.worst_nm), default=None)
    start, end = target.span(result.recipe.band.wavelength_nm)
    columns = {"x": [1], "y": [2]}.get(target.polarization, [1, 2])
    lost = max(np.interp(fit.worst_nm, *result.absorption[:, [0, n]].T) for n in columns)
    if wants_more and target.quantity == "absorption":
        yield from _absorber(result, fit, least, lines, (start + end) / 2)
    elif wants_more and lost > max(1 - least, 0.01):
        yield (
            f"At {fit.worst_nm:.1f} nm the stack absorbs {lost:.0%} of the light, which leaves too "
            f"little. Keep resonances away from there, or {less_loss(result)}."
        )
    elif line and _linewidths(line, fit.worst_nm) < 1.5 and line.linewidth_nm < (end - start) / 3:
        yield (
            f"The worst point lies on the resonance at {line.wavelength_nm:.2f} nm. If that line "
            "is not wanted, a shorter period or a thinner layer leaves fewer modes in the range."
        )
    elif line and _linewidths(line, fit.worst_nm) < 3 and line.linewidth_nm > end - start:
        yield (
            f"The range is narrower than the resonance at {line.wavelength_nm:.2f} nm, so that "
            "line's place decides it. Tune the line with the period or the thickness."
        )
    elif not was_searched(result):
        yield "To search for a pattern that meets it, give this recipe to qnm-design run."
    elif fixed := _fixed_sizes(result):
        yield f"The thickness and the period set the broad background. Give {fixed} a range."


def _forbidden(result: Result, target: CurveTarget, needs_light: bool) -> str:
    """What the pattern's symmetry rules out, if the target needs it."""
    mirrors, light = result.layout.symmetry, target.polarization
    if not (mirrors.mirror_x or mirrors.mirror_y):
        return ""
    kept, changed = ("same", light), ("cross", *({"x", "y"} - {light}))
    if light not in _HANDS:
        is_dark = needs_light and target.analyzer in changed
        return "A pattern with a mirror along an axis turns no x into y." * is_dark
    changed = ("cross", *(_HANDS - {light}))
    dark = kept if target.quantity.startswith("reflection") else changed
    if needs_light and target.analyzer in dark and is_isotropic(result):
        return f"A pattern that answers x and y alike gives circular light no {target.label}."
    is_chiral = any(_is_opposed(target, each) for each in result.recipe.target.curves)
    return "A pattern with a mirror answers left and right light alike." * is_chiral


def _is_opposed(one: CurveTarget, other: CurveTarget) -> bool:
    """Whether they ask different things of the two hands at some wavelength."""
    start, end = one.span((other.wavelength_nm[0], other.wavelength_nm[-1]))
    if {one.polarization, other.polarization} != _HANDS or one.quantity != other.quantity:
        return False
    if start > end or _relative_analyzer(one) != _relative_analyzer(other):
        return False
    grid = np.linspace(start, end, 200)
    (low, high), (other_low, other_high) = one.bounds(grid), other.bounds(grid)
    return bool(np.maximum(low - other_high, other_low - high).max() > one.allowance[0])


def _relative_analyzer(curve: CurveTarget) -> str:
    if curve.analyzer not in _HANDS:
        return curve.analyzer
    return "same" if curve.analyzer == curve.polarization else "cross"


def _fewer_mirrors(result: Result) -> str:
    device = result.recipe.device
    if not was_searched(result):
        return "Break that symmetry."
    ways = ['symmetry = "none"'] * (device.symmetry != "none")
    if device.kind == "phc":
        own = Motif.of(device.model_copy(update={"symmetry": "none"})).symmetry
        ways += ['kind = "freeform"'] * (own.mirror_x or own.mirror_y)
    return (
        f"Set {' and '.join(ways)}." if ways else "Begin from a pattern without one, with --start."
    )


def _absorber(
    result: Result, fit: Fit, least: float, lines: list[Resonance], wanted_nm: float
) -> Iterator[str]:
    if least > 0.5 and result.spectrum[:, [1, 3]].max() > 0.1:
        yield (
            "Light leaves through the bottom, and a mode that radiates alike both ways absorbs "
            "half at most. Put a mirror under the pattern, with below."
        )
    line = max(lines, key=lambda each: _promise(each, wanted_nm), default=None)
    if not (line and line.q_radiative and line.q_absorptive):
        yield "No resonance absorbs there. A longer period or a thicker layer brings more modes."
        return
    if _linewidths(line, wanted_nm) > 0.1:
        yield from moving(result, line, wanted_nm)
    qs = f"the radiative Q, now {figures(line.q_radiative)}, equals the absorptive, "
    qs += figures(line.q_absorptive)
    if max(ratio := line.q_radiative / line.q_absorptive, 1 / ratio) > _COUPLED:
        pattern = "stronger" if ratio > 1 else "weaker"
        yield f"Absorption peaks where {qs}. That takes a {pattern} pattern."
    elif _linewidths(line, wanted_nm) <= 0.1 < _linewidths(line, fit.worst_nm):
        yield (
            f"The line is only {line.linewidth_nm:.2g} nm wide. Narrow the range, or broaden the "
            "line with a material that absorbs more."
        )


def _promise(line: Resonance, wanted_nm: float) -> float:
    """Its peak absorption above a mirror, less the farther it would have to be moved."""
    radiated = line.q / (line.q_radiative or line.q)
    return 4 * radiated * (1 - radiated) / (1 + abs(line.wavelength_nm / wanted_nm - 1) / _NEAR)


def _fixed_sizes(result: Result) -> str:
    spans = zip(("period_nm", "thickness_nm"), result.recipe.device.sizes, strict=False)
    return " or ".join(key for key, (low, high) in spans if low == high)


def _linewidths(line: Resonance, wavelength_nm: float) -> float:
    """From the line to that wavelength."""
    return abs(line.wavelength_nm - wavelength_nm) / line.linewidth_nm
