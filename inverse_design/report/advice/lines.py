"""Advice on a resonance target that the drawn pattern misses."""

from collections.abc import Iterator

from inverse_design.fabrication.rules import violations
from inverse_design.geometry.diffraction import longest_period
from inverse_design.objectives.targets import ResonanceTarget
from inverse_design.objectives.verdict import CROWDED, MIN_SHARE, Resonance, Verdict
from inverse_design.report.advice.sizes import moving, was_searched
from inverse_design.report.result import Result
from inverse_design.report.wording import figures, material_name

_AT_RULE_NM = 8.0  # a feature this near to a rule is taken to be held by it


def line_advice(result: Result, verdict: Verdict) -> Iterator[str]:
    target, line = verdict.wanted, verdict.reached
    assert isinstance(target, ResonanceTarget)
    if not isinstance(line, Resonance):
        yield from _no_line(result, target)
        return
    if abs(line.wavelength_nm - target.wavelength_nm) > target.tolerance_nm:
        yield from moving(result, line, target.wavelength_nm)
    if line.q < target.aimed_q * (1 if target.min_q else 1 - target.q_tolerance):
        yield _too_broad(result, target, line)
    elif target.q and line.q > target.q * (1 + target.q_tolerance):
        yield (
            f"The line is sharper than asked. If that will do, write min_q = {target.q:g} in "
            "place of q. Otherwise it must radiate more, which takes a stronger pattern."
        )
    if line.share(target.polarization) < MIN_SHARE:
        yield _polarisation(result, target)
    if line.contrast < target.min_contrast:
        yield _faint(line)
    if any(cause.startswith(CROWDED) for cause in verdict.causes):
        yield "Another line is too near. A thinner layer has fewer modes; or lower clear_nm."
    yield from alike_polarisations(result, target.polarization)


def alike_polarisations(result: Result, polarization: str) -> Iterator[str]:
    """Where x and y have targets of their own, but the pattern can't tell them apart."""
    device, wanted = result.recipe.device, result.recipe.target.all
    if polarization not in ("x", "y") or not {"x", "y"} <= {each.polarization for each in wanted}:
        return
    if is_isotropic(result):
        ways = ['symmetry = "mirror-xy"'] * (device.symmetry == "c4v")
        ways += [f'{"hole" if device.hole else "pillar"} = "ellipse"'] * ("circle" in device.shapes)
        how = (
            f"Set {' and '.join(ways)}."
            if ways and was_searched(result)
            else "Stretch it along one."
        )
        yield f"This pattern answers x and y alike, but the targets tell them apart. {how}"


def is_isotropic(result: Result) -> bool:
    """Whether its symmetry makes every linear polarisation alike."""
    device = result.recipe.device
    is_sixfold = device.lattice == "hexagonal" and device.shapes == ("circle",)
    return result.layout.symmetry.diagonal or (is_sixfold and was_searched(result))


def less_loss(result: Result) -> str:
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
            f"Ask for less, or {less_loss(result)}."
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
    broken = violations(result.layout, recipe.model_copy(update={"fabrication": tighter}))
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
