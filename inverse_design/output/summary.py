"""A result in words."""

from inverse_design.output.result import Result
from inverse_design.recipe.targets import MaskTarget, ResonanceTarget, SpectrumTarget, Target
from inverse_design.targets.verdict import Fit, Resonance

_LISTED = 12  # resonances; result.json has them all


def headline(result: Result) -> str:
    missed, count = sum(not verdict.met for verdict in result.targets), len(result.targets)
    if not count:
        return "Solved"
    if count == 1:
        return "Target missed" if missed else "Target met"
    return f"{missed} of {count} targets missed" if missed else f"All {count} targets met"


def wanted_text(target: Target) -> str:
    light = "" if target.polarization == "any" else f", {target.polarization}-polarised"
    if isinstance(target, SpectrumTarget):
        first, *_, last = target.wavelength_nm
        read = f"{len(target.values)} rows, {first:g} to {last:g} nm"
        return (
            f"{target.quantity} as in {target.file or 'the recipe'} ({read}){light}, "
            f"to {target.rms:g} rms and {target.max_error:g} at worst"
        )
    if isinstance(target, MaskTarget):
        span = "from {:g} to {:g} nm".format(*target.wavelength_nm)
        return f"{target.quantity} of {target.min:g} to {target.max:g} {span}{light}"
    assert isinstance(target, ResonanceTarget)
    return (
        f"{target.wavelength_nm:g} ± {target.tolerance_nm:.2g} nm, "
        f"Q {target.aimed_q:g} ± {100 * target.q_tolerance:g}%{light}"
        + (f", {target.clear_nm:g} nm clear" if target.clear_nm else "")
    )


def reached_text(found: Resonance | Fit) -> str:
    if isinstance(found, Fit):
        worst = f"{found.worst_value:.3f} ± {found.max_error_uncertainty:.3f}"
        worst += f" at {found.worst_nm:.2f} nm"
        if found.max_error < 0:
            return f"{worst}, where it is nearest to its bound"
        rms = f"{found.rms:.4f} ± {found.rms_uncertainty:.4f} rms"
        return f"{rms}; off by {found.max_error:.3f} at worst, with {worst}"
    return (
        f"{found.wavelength_nm:.2f} ± {found.wavelength_uncertainty_nm:.2f} nm, "
        f"Q {found.q:.1f} ± {found.q_uncertainty:.1%}, "
        f"x share {found.x_share:.2f}, contrast {found.contrast:.2f}"
    )


def target_lines(result: Result) -> list[str]:
    lines = []
    for count, verdict in enumerate(result.targets, 1):
        lines.append(f"Target {count}, {'met' if verdict.met else 'MISSED'}")
        lines.append(f"  wanted   {wanted_text(verdict.wanted)}")
        lines += [f"  reached  {reached_text(verdict.reached)}"] if verdict.reached else []
        lines += [f"  because  {cause}" for cause in verdict.causes]
    return lines


def rule_lines(result: Result) -> list[str]:
    rules = result.recipe.fabrication
    return [
        f"Rules {'BROKEN' if result.violations else 'kept'}: "
        f"width at least {rules.min_width_nm:g} nm, gap at least {rules.min_gap_nm:g} nm"
        + (f", area at least {rules.min_area_nm2:g} nm²" if rules.min_area_nm2 else ""),
        *(f"  {each.rule}: {each.cause}, at {each.at_nm} nm" for each in result.violations),
    ]


def summary(result: Result) -> str:
    layout, found = result.layout, result.resonances
    lines = [
        f"{headline(result)}: period {layout.period} nm, thickness {result.thickness_nm} nm, "
        f"{layout.material.area / layout.box.area:.1%} material",
        *target_lines(result),
        f"Resonances in the band, at {result.verification.orders} plane waves: {len(found)}",
        *(f"  {reached_text(each)}" for each in found[:_LISTED]),
        *(["  and more, in result.json"] if len(found) > _LISTED else []),
        *rule_lines(result),
        *result.recipe.notes,
        f"Design:  {result.folder / 'design.gds'}",
        f"Report:  {result.folder / 'summary.png'}, with every figure in result.json beside it",
    ]
    return "\n".join(lines)
