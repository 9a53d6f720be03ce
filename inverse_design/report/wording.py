"""Numbers, names and rules in words, for every output."""

import math
import re
from pathlib import Path

from inverse_design.fabrication.process import Fabrication
from inverse_design.objectives.fit import ANY_PHASE, with_uncertainty
from inverse_design.objectives.targets import MaskTarget, ResonanceTarget, SpectrumTarget, Target
from inverse_design.objectives.verdict import Fit, Resonance
from inverse_design.physics.materials.material import Material

LIGHTS = {
    "x": "x-polarised",
    "y": "y-polarised",
    "left": "left-circular",
    "right": "right-circular",
}


def printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no character."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def figures(value: float, digits: int = 3) -> str:
    """To so many significant digits, but below a million with all that come before the point."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e6 else f"{value:z.{digits}g}"


def rounded_up(value: float) -> float:
    """To two significant digits, so that a tolerance of this size holds the value."""
    places = 1 - math.floor(math.log10(max(value, 1e-9)))
    return round((math.floor(value * 10**places) + 1) / 10**places, places)


def material_name(material: Material) -> str:
    return Path(material.file).name if material.file else material.label


def wanted_text(target: Target) -> str:
    light = f", {LIGHTS[target.polarization]}" if target.polarization in LIGHTS else ""
    if isinstance(target, ResonanceTarget):
        q = f"Q {figures(target.aimed_q, 6)} ± {100 * target.q_tolerance:g}%"
        return (
            f"{target.wavelength_nm:g} ± {target.tolerance_nm:.3g} nm, "
            + (f"Q at least {figures(target.min_q, 6)}" if target.min_q else q)
            + light
            + (f", contrast at least {target.min_contrast:g}" if target.min_contrast else "")
            + (f", {target.clear_nm:g} nm clear" if target.clear_nm else "")
        )
    light = f", for {LIGHTS.get(target.polarization, 'x- and y-polarised')} light"
    if isinstance(target, SpectrumTarget):
        first, *_, last = target.wavelength_nm
        source = Path(target.file).name if target.file else "the recipe"
        return (
            f"{target.label} as in {source} ({len(target.values)} rows, {first:g} to {last:g} nm)"
            f"{light}, to {target.rms:g} rms and {target.max_error:g} at worst"
        )
    assert isinstance(target, MaskTarget)
    bounds = {
        (True, True): f"{target.min:g} to {target.max:g}",
        (True, False): f"at least {target.min:g}",
        (False, True): f"at most {target.max:g}",
    }.get(target.sides, "any value")
    start, end = target.wavelength_nm
    span = f"at {start:g} nm" if start == end else f"from {start:g} to {end:g} nm"
    return f"{target.label} of {bounds} {span}{light}"


def reached_text(found: Resonance | Fit | None) -> str:
    if found is None:
        return "no resonance"
    if isinstance(found, Fit) and found.max_error_uncertainty >= ANY_PHASE - 1e-6:
        return "no phase"
    if isinstance(found, Fit):
        worst = with_uncertainty(found.worst_value, found.max_error_uncertainty)
        worst += f" at {found.worst_nm:.2f} nm"
        if found.max_error < 0:
            return f"{worst}, where it is nearest to its bound"
        rms = f"{with_uncertainty(found.rms, found.rms_uncertainty, 4)} rms"
        return f"{worst}, where it is off most, by {found.max_error:.3f}; {rms}"
    q = f"Q {found.q:.1f} ± {found.q_uncertainty:.1%}"
    if found.q_radiative and found.q_absorptive:
        q += f" (radiative {figures(found.q_radiative)}, absorptive {figures(found.q_absorptive)})"
    return (
        f"{found.wavelength_nm:.2f} ± {found.wavelength_uncertainty_nm:.2f} nm, {q}, "
        f"x share {found.x_share:.2f}, contrast {found.contrast:.2f}"
    )


def rules_text(rules: Fabrication) -> str:
    return (
        f"width at least {rules.min_width_nm:g} nm, gap at least {rules.min_gap_nm:g} nm"
        + (f", area at least {rules.min_area_nm2:g} nm²" if rules.min_area_nm2 else "")
        + (", in the design and in the biased mask" if rules.bias_nm else "")
    )
