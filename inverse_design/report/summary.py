"""A result in words, for the terminal."""

from inverse_design.io.folder import BIASED_MASK
from inverse_design.report.advice.advice import advice
from inverse_design.report.featured import target_modes
from inverse_design.report.result import Drawn, Result
from inverse_design.report.unverified import UnverifiedResult, outcome
from inverse_design.report.wording import (
    failure_lines,
    headline,
    printable,
    reached_text,
    rules_text,
    shape_lines,
    sizes_text,
    target_rows,
)

_LISTED = 12  # resonances; result.json has them all


def summary(result: Result | UnverifiedResult) -> str:
    lines = _solved_lines(result) if isinstance(result, Result) else _unverified_lines(result)
    return printable("\n".join([*lines, *result.recipe.notes, *_file_lines(result)]))


def _solved_lines(result: Result) -> list[str]:
    layout, found, tips = result.layout, result.resonances, advice(result)
    return [
        f"{headline(result)}: {sizes_text(result)}, "
        f"{layout.material.area / layout.box.area:.1%} material",
        *shape_lines(result),
        *failure_lines(result),
        *target_lines(result),
        *(["What to try"] if tips else []),
        *(f"  - {tip}" for tip in tips),
        f"Resonances in the band, at {result.verification.orders} plane waves: {len(found)}",
        *_listed(list(map(reached_text, found))),
        *_tolerance_lines(result),
        *rule_lines(result),
    ]


def _unverified_lines(result: UnverifiedResult) -> list[str]:
    return [
        f"{result.headline.upper()}. {result.warning}",
        *prediction_lines(result),
        "Parameters",
        *(f"  {line}" for line in result.parameter_lines),
        f"Predicted resonances in the band: {len(result.resonances)}",
        *_listed(result.resonance_lines),
        *(rule_lines(result.drawn) if result.drawn else []),
    ]


def _listed(lines: list[str]) -> list[str]:
    more = ["and more, in result.json"] if len(lines) > _LISTED else []
    return [f"  {line}" for line in (*lines[:_LISTED], *more)]


def prediction_lines(result: UnverifiedResult) -> list[str]:
    lines = []
    for number, verdict in enumerate(result.targets, 1):
        lines.append(f"Target {number}: {outcome(verdict)}")
        lines += [f"  {word:<11}{text}" for word, text in result.target_rows(verdict)]
    return [*lines, f"Estimated error over the band: {result.error_text(result.estimated_error)}"]


def target_lines(result: Result) -> list[str]:
    lines = []
    for index, verdict in enumerate(result.targets):
        lines.append(f"Target {index + 1}, {'met' if verdict.met else 'MISSED'}")
        lines += [f"  {word:<9}{text}" for word, text in target_rows(result, index)]
    return lines


def rule_lines(result: Drawn) -> list[str]:
    return [
        f"Rules {'BROKEN' if result.violations else 'kept'}: {rules_text(result)}",
        *(f"  {each.rule}: {each.cause}, at {each.at_nm} nm" for each in result.violations),
    ]


def _tolerance_lines(result: Result) -> list[str]:
    lines = []
    for place, number in target_modes(result).items():
        each = result.tolerances.resonances[place]
        lines.append(
            f"Target {number}'s line moves {each.shift_per_edge_nm:+.3g} nm per nm of edge, "
            f"{each.shift_per_thickness_nm:+.3g} per nm of thickness and "
            f"{each.shift_per_cover_index:+.0f} per unit of cover index"
            + f"; it stands ±{each.tolerable_edge_error_nm:g} nm of edge error"
            * bool(each.tolerable_edge_error_nm)
        )
    if result.recipe.target.curves and (error := result.tolerances.edge_error_nm):
        lines.append(f"Every target stays met within ±{error:g} nm of edge error")
    if (rough := result.monte_carlo) and result.targets:
        lines.append(
            f"Yield: {rough.met:.0%} ± {rough.met_uncertainty:.0%} of {rough.samples} rough "
            "patterns meet every target"
            + ", within the edge tolerances"
            * bool(result.recipe.fabrication.edge_error_nm)
        )
    return lines


def _file_lines(result: Result | UnverifiedResult) -> list[str]:
    folder, bias = result.folder, result.recipe.fabrication.bias_nm
    design = f"Design:  {folder / 'design.gds'}"
    biased = [
        f"{design}, the pattern after the etch",
        f"Mask:    {folder / BIASED_MASK}, biased by {bias:+g} nm: send this one for fabrication",
    ]
    drawings = (biased if bias else [design]) if result.recipe.has_device else []
    return [*drawings, f"Report:  {folder / 'report.html'}"]
