"""For each cause of a miss, what to change in the pattern or the stack."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from inverse_design.analysis.problem import judged
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.diffraction import longest_period
from inverse_design.geometry.motif import Motif
from inverse_design.objectives.curve import CurveCause, CurveTarget, Fit
from inverse_design.objectives.resonance import BACKGROUND_Q, LineCause, ResonanceTarget
from inverse_design.objectives.verdict import Resonance, Verdict, figures
from inverse_design.physics.scattering import Incidence
from inverse_design.report.result import Result
from inverse_design.report.wording import material_name

_AT_RULE_NM = 8.0  # a feature this near to a rule is taken to be held by it
_LINEAR = 0.25  # the largest relative change of thickness for which its slope is quoted
_HANDS = {"left", "right"}
_NEAR = 0.02  # a relative shift of a line that is easily made
_COUPLED = 1.3  # a ratio of the two Qs within which 98% of the peak absorption is kept


def was_searched(result: Result) -> bool:
    return result.search.surrogate_evaluations > 0


def remedies(result: Result, verdict: Verdict) -> Iterator[str]:
    """Leaves out the causes that are due only to the solver's uncertainty."""
    target: Any = verdict.wanted  # each cause belongs to one family of targets
    reached = verdict.reached
    for cause in dict.fromkeys(check.cause for check in verdict.failed if not check.may_hold):
        match cause:
            case LineCause.NO_LINE:
                yield from _no_line(result, target)
                return
            case LineCause.DETUNED:
                yield from _moving(result, reached, target.wavelength_nm)
            case LineCause.TOO_BROAD:
                yield _too_broad(result, target, reached)
            case LineCause.TOO_SHARP:
                yield (
                    f"The line is sharper than asked. If that will do, write min_q = {target.q:g} "
                    "in place of q. Otherwise it must radiate more, which takes a stronger pattern."
                )
            case LineCause.IMPURE:
                yield _polarisation(result, target)
            case LineCause.FAINT:
                yield _faint(reached)
            case LineCause.CROWDED:
                yield (
                    "Another line is too near. A thinner layer has fewer modes; or lower clear_nm."
                )
            case CurveCause():
                wants_more = cause is CurveCause.TOO_LOW and not target.is_phase
                yield from _for_curve(result, target, reached, wants_more)
                return
    yield from _alike_polarisations(result, target.polarization)


def _moving(result: Result, line: Resonance, wanted_nm: float) -> Iterator[str]:
    """How to bring a resonance to a wavelength."""
    device, period, shift = result.recipe.device, result.period_nm, wanted_nm - line.wavelength_nm
    ratio, longest = shift / line.wavelength_nm, longest_allowed(result)
    way = "longer" if shift > 0 else "shorter"
    need = f"The line at {line.wavelength_nm:.2f} nm must move {abs(shift):.3g} nm to {way} waves."
    if not was_searched(result):
        scaled = period * (1 + ratio)
        if scaled > longest:
            yield f"{need} {diffracts(longest)}"
        elif round(scaled) == period:
            yield f"{need} That is less than 1 nm of period would do; move the edges instead."
        else:
            yield (
                f"{need} Scale the pattern and every thickness by {1 + ratio:.4f}, "
                f"to a period of {scaled:.0f} nm."
            )
    elif device.periods[0] == device.periods[1]:
        # With the thickness kept, a line moves about half as fast as the period.
        end = min(period + round(math.copysign(period * (2 * abs(ratio) + 0.02), shift)), longest)
        low, high = sorted((period, max(end, period // 2)))
        ranged = f"The period is fixed; let it be {way}, with period_nm = [{low}, {high}]."
        yield f"{need} {ranged if low < high else diffracts(longest)}"
    slope = result.tolerances.resonances[result.resonances.index(line)].shift_per_thickness_nm
    is_fixed = device.thicknesses[0] == device.thicknesses[1]
    if is_fixed and abs(slope) / 2 < abs(shift) < _LINEAR * result.thickness_nm * abs(slope):
        yield (
            f"A thickness of about {result.thickness_nm + shift / slope:.0f} nm would by itself "
            f"bring the line to {wanted_nm:g} nm."
        )


def longest_allowed(result: Result) -> int:
    return longest_period(result.recipe.device, judged(result.recipe.problem)[0])


def diffracts(longest: float) -> str:
    return (
        f"A period above {longest} nm diffracts in the band: raise the band's low end, "
        "or use a thicker layer or a higher index."
    )


def _alike_polarisations(result: Result, polarization: str) -> Iterator[str]:
    """Where x and y have targets of their own, but the pattern can't tell them apart."""
    device, wanted = result.recipe.device, result.recipe.target.all
    if polarization not in ("x", "y") or not {"x", "y"} <= {each.polarization for each in wanted}:
        return
    if _is_isotropic(result):
        ways = ['symmetry = "mirror-xy"'] * (device.symmetry == "c4v")
        ways += [f'{"hole" if device.hole else "pillar"} = "ellipse"'] * ("circle" in device.shapes)
        how = (
            f"Set {' and '.join(ways)}."
            if ways and was_searched(result)
            else "Stretch it along one."
        )
        yield f"This pattern answers x and y alike, but the targets tell them apart. {how}"


def _is_isotropic(result: Result) -> bool:
    """Whether its symmetry makes every linear polarisation alike."""
    device = result.recipe.device
    is_sixfold = device.lattice == "hexagonal" and device.shapes == ("circle",)
    return result.layout.symmetry.diagonal or (is_sixfold and was_searched(result))


def _less_loss(result: Result) -> str:
    """The way to it, as the end of a sentence."""
    materials = result.recipe.device.materials.values()
    if names := dict.fromkeys(material_name(each) for each in materials if each.k):
        return f"use something that absorbs less than {' or '.join(names)}"
    return "thicken the layer that diffracted light tunnels through"


def _no_line(result: Result, target: ResonanceTarget) -> Iterator[str]:
    device, at = result.recipe.device, target.wavelength_nm
    if dark := result.verification.dark_nm:
        yield (
            f"The mode at {min(dark, key=lambda each: abs(each - at)):.1f} nm is dark: the "
            "pattern's symmetry keeps normal light from it. A slight asymmetry makes it show."
        )
    middle = sum(result.recipe.band.wavelength_nm) / 2
    shortest, longest = middle / device.material.n, longest_period(device, middle)
    if shortest >= longest:
        yield "The layer guides no light: its index must be above that of its claddings."
        return
    yield (
        "No sharp resonance is left for it. A guided mode meets normal light where the period is "
        f"the wavelength over the mode's index, so between about {shortest:.0f} and {longest} nm. "
        "A longer period or a thicker layer brings more modes into the band."
    )


def _too_broad(result: Result, target: ResonanceTarget, line: Resonance) -> str:
    cap, wanted = line.q_absorptive, target.aimed_q
    if cap and cap <= wanted:
        return (
            f"Absorption caps this mode's Q at {figures(cap)}, however little it radiates. "
            f"Ask for less, or {_less_loss(result)}."
        )
    radiative = 1 / (1 / wanted - 1 / cap) if cap else wanted
    need = (
        f"The radiative Q must rise from {figures(line.q_radiative or line.q)} to "
        f"{figures(radiative)}, which takes a weaker pattern"
    )
    if held := _rules_reached(result):
        return (
            f"{need}, but its finest feature is already at {held}. Lower that if the process can."
        )
    if result.recipe.device.kind == "phc" and len(result.recipe.device.shapes) == 1:
        return f'{need}, or a nearly dark mode, such as kind = "freeform" can make.'
    return f"{need}, or one nearer to a symmetry that makes the mode dark."


def _rules_reached(result: Result) -> str:
    recipe, rules = result.recipe, result.recipe.fabrication
    keys = "min_width_nm", "min_gap_nm"
    # The smallest hole or tip that a search makes would still keep a rule a tenth wider.
    wider = {key: 1.1 * getattr(rules, key) + _AT_RULE_NM for key in keys}
    tighter = rules.model_copy(update=wider)
    broken = violations(result.layout, tighter, recipe.device)
    reached = (key for key in keys if key in {each.rule for each in broken})
    return " and ".join(f"{key} = {getattr(rules, key):g}" for key in reached)


def _polarisation(result: Result, target: ResonanceTarget) -> str:
    mirrors = result.layout.symmetry
    if mirrors.mirror_x or mirrors.mirror_y:
        return (
            f"The nearest line is not polarised along {target.polarization}. Turn the pattern by "
            '90°, or ask for polarization = "any" if the sample can be turned instead.'
        )
    how = 'symmetry = "mirror-y"' if was_searched(result) else "A mirror along an axis"
    return f"The line mixes x and y. {how} makes every mode purely one or the other."


def _faint(line: Resonance) -> str:
    if line.q_radiative and line.q_absorptive and line.q_absorptive < line.q_radiative:
        return (
            "The line is faint because the mode absorbs more than it radiates. Ask for a Q "
            f"below {figures(line.q_absorptive / 2)}, half of its absorptive Q."
        )
    return (
        f"The line is faint, with {line.top_share:.0%} of its light going up. It is strongest when "
        "it radiates alike both ways, as between equal claddings, and overlaps no other line."
    )


def _for_curve(result: Result, target: CurveTarget, fit: Fit, wants_more: bool) -> Iterator[str]:
    least = float(target.bounds(np.array([fit.worst_nm]))[0][0])
    if forbidden := _forbidden(result, target, wants_more or target.is_phase):
        yield f"{forbidden} {_fewer_mirrors(result)}"
        return
    yield from _alike_polarisations(result, target.polarization)
    lines = [
        each
        for each in result.resonances
        if each.share(target.polarization) > 0.1 and each.q > BACKGROUND_Q
    ]
    line = min(lines, key=lambda each: _linewidths(each, fit.worst_nm), default=None)
    start, end = target.span(result.recipe.band.wavelength_nm)
    axes = target.polarization if target.polarization in ("x", "y") else "xy"
    verified = result.verification
    absorbed = (verified.matrix.power("absorption", Incidence(axis)) for axis in axes)
    lost = max(np.interp(fit.worst_nm, verified.wavelength_nm, each) for each in absorbed)
    if wants_more and target.quantity == "absorption":
        yield from _absorber(result, fit, least, lines, (start + end) / 2)
    elif wants_more and lost > max(1 - least, 0.01):
        yield (
            f"At {fit.worst_nm:.1f} nm the stack absorbs {lost:.0%} of the light, which leaves too "
            f"little. Keep resonances away from there, or {_less_loss(result)}."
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
    if needs_light and target.analyzer in dark and _is_isotropic(result):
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
    passed = (result.verification.matrix.power("transmission", Incidence(axis)) for axis in "xy")
    if least > 0.5 and any(each.max() > 0.1 for each in passed):
        yield (
            "Light leaves through the bottom, and a mode that radiates alike both ways absorbs "
            "half at most. Put a mirror under the pattern, with below."
        )
    line = max(lines, key=lambda each: _promise(each, wanted_nm), default=None)
    if not (line and line.q_radiative and line.q_absorptive):
        yield "No resonance absorbs there. A longer period or a thicker layer brings more modes."
        return
    if _linewidths(line, wanted_nm) > 0.1:
        yield from _moving(result, line, wanted_nm)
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
