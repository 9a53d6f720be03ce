"""A result at a glance: in words for the terminal, and as summary.png."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from inverse_design.io.folder import BIASED_MASK, DESIGN
from inverse_design.report.advice import advice
from inverse_design.report.panels import Panel, close_ups, line_quantity, panels, target_modes
from inverse_design.report.plots import BAD, GOOD, UNSURE, draw_design, draw_panel, png_bytes
from inverse_design.report.result import AnyResult
from inverse_design.report.wording import printable

_LISTED = 12  # resonances; result.json has them all
_PANELS, _LINES = 4, 24  # the most that the picture shows
_WIDTH, _PLOTS, _LINE = 12.0, 6.2, 0.17  # in inches


def summary(result: AnyResult) -> str:
    tips = advice(result) if result.verification is not None else []
    lines = [
        *_opening_lines(result),
        *result.design_lines,
        *result.loss_lines,
        *_target_lines(result),
        *(["What to try"] if tips else []),
        *(f"  - {tip}" for tip in tips),
        *_resonance_lines(result),
        *_tolerance_lines(result),
        *result.rule_lines,
        *result.recipe.notes,
        *_file_lines(result),
    ]
    return printable("\n".join(lines))


def picture(result: AnyResult) -> bytes:
    """The tiled design beside the spectra that its targets are about, over a caption."""
    caption = [result.caveat, *result.loss_lines, *result.rule_lines, *_target_lines(result)]
    lines, shown = _wrapped([*caption, *result.recipe.notes], 148, 12), _shown(result)
    below = _LINE * len(lines) + 0.2
    figure = Figure(figsize=(_WIDTH, height := _PLOTS + below))
    top, bottom = 1 - 1.3 / height, (below + 0.6) / height
    figure.suptitle(
        printable(f"{result.recipe.source.stem}: {result.headline.lower()}"),
        y=1 - 0.15 / height,
        color=UNSURE if result.caveat else GOOD if result.met else BAD,
        fontweight="bold",
        parse_math=False,
    )
    _draw_subject(figure.add_axes((0.06, bottom, 0.28, top - bottom)), result)
    rows, columns = min(len(shown), 2), 1 + (len(shown) > 2)
    grid = figure.add_gridspec(
        rows, columns, left=0.4, right=0.975, top=top, bottom=bottom, hspace=0.85, wspace=0.2
    )
    for count, panel in enumerate(shown):
        axes = figure.add_subplot(grid[count % 2, count // 2])
        draw_panel(axes, panel)
        title = textwrap.fill(panel.title, 72 // columns)
        axes.set_title(title, size=10, weight="bold", loc="left", y=1, pad=32)
    text = "\n".join(lines)
    figure.text(0.02, below / height, text, va="top", family="monospace", size=9, parse_math=False)
    return png_bytes(figure)


def _opening_lines(result: AnyResult) -> list[str]:
    warning = [f"{result.headline}. {result.caveat}"] if result.caveat else []
    if not result.drawn:
        return warning
    layout, title = result.drawn.layout, "Cell" if warning else result.headline
    share = layout.material.area / layout.box.area
    return [*warning, f"{title}: {result.cell_text}, {share:.1%} material"]


def _target_lines(result: AnyResult) -> list[str]:
    lines = []
    for index, verdict in enumerate(result.targets):
        rows = result.target_rows(index)
        width = max(len(word) for word, _ in rows) + 2
        lines.append(f"Target {index + 1}, {result.outcome(verdict)}")
        lines += [f"  {word:<{width}}{text}" for word, text in rows]
    return lines


def _resonance_lines(result: AnyResult) -> list[str]:
    found, solved = result.resonances, result.verification
    basis = f"at {solved.orders} plane waves" if solved else "as predicted"
    return [
        f"Resonances in the band, {basis}: {len(found)}",
        *(f"  {result.worded(each.describe())}" for each in found[:_LISTED]),
        *(["  and more, in result.json"] if len(found) > _LISTED else []),
    ]


def _tolerance_lines(result: AnyResult) -> list[str]:
    if result.verification is None or not result.verified:
        return []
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
    if len(lines) < len(result.targets) and (error := result.tolerances.edge_error_nm):
        lines.append(f"Every target stays met within ±{error:g} nm of edge error")
    if (rough := result.monte_carlo) and result.targets:
        lines.append(
            f"Yield: {rough.met:.0%} ± {rough.met_uncertainty:.0%} of {rough.samples} rough "
            "patterns meet every target"
            + ", within the edge tolerances"
            * bool(result.recipe.fabrication.edge_error_nm)
        )
    return lines


def _file_lines(result: AnyResult) -> list[str]:
    folder, bias = result.folder, result.recipe.fabrication.bias_nm
    design = f"Design:  {folder / DESIGN}"
    biased = [
        f"{design}, the pattern after the etch",
        f"Mask:    {folder / BIASED_MASK}, biased by {bias:+g} nm: send this one for fabrication",
    ]
    drawings = (biased if bias else [design]) if result.drawn else []
    return [*drawings, f"Report:  {folder / 'report.html'}"]


def _draw_subject(axes: Axes, result: AnyResult) -> None:
    """Draws the pattern or, where there is none, lists the parameters."""
    if result.drawn:
        draw_design(axes, result.drawn)
        axes.set_title(result.cell_text.replace(", ", ",\n") + "; dark is material", size=10)
    else:
        text = "\n".join(_wrapped(result.design_lines, 38, 4))
        axes.text(0, 1, text, va="top", family="monospace", size=10, parse_math=False)
        axes.set_title("Design", size=10, weight="bold", loc="left", y=1, pad=32)
        axes.set_axis_off()


def _shown(result: AnyResult) -> list[Panel]:
    whole = panels(result)
    if wanted := [each for each in whole if each.has_targets]:
        return [*wanted, *close_ups(result, whole)][:_PANELS]
    if result.loss is not None:  # it may be about any of the powers
        return whole
    return [each for each in whole if each.label in (line_quantity(result), "absorption")]


def _wrapped(whole: list[str], width: int, indent: int) -> list[str]:
    lines = [
        part
        for line in whole
        for part in textwrap.wrap(printable(line), width, subsequent_indent=" " * indent)
    ]
    return lines if len(lines) <= _LINES else [*lines[: _LINES - 1], "and more, in report.html"]
