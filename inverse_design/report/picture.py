"""summary.png: the tiled design beside the spectra that its targets are about."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from inverse_design.report.panels import (
    AnyResult,
    Panel,
    close_ups,
    line_quantity,
    panels,
    predicted_panels,
)
from inverse_design.report.plots import BAD, GOOD, UNSURE, draw_design, draw_panel, png_bytes
from inverse_design.report.result import Result
from inverse_design.report.summary import prediction_lines, rule_lines, target_lines
from inverse_design.report.wording import failure_lines, headline, printable, sizes_text

_PANELS, _LINES = 4, 24
_WIDTH, _PLOTS, _LINE = 12.0, 6.2, 0.17  # in inches


def picture(result: AnyResult) -> bytes:
    lines, shown = _caption(result), _shown(result)
    below = _LINE * len(lines) + 0.2
    figure = Figure(figsize=(_WIDTH, height := _PLOTS + below))
    top, bottom = 1 - 1.3 / height, (below + 0.6) / height
    if isinstance(result, Result):
        verdict, colour = headline(result), GOOD if result.met else BAD
    else:
        verdict, colour = f"{result.headline}; all figures are {result.basis}", UNSURE
    figure.suptitle(
        printable(f"{result.recipe.source.stem}: {verdict.lower()}"),
        y=1 - 0.15 / height,
        color=colour,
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
    text = printable("\n".join(lines))
    figure.text(0.02, below / height, text, va="top", family="monospace", size=9, parse_math=False)
    return png_bytes(figure)


def _draw_subject(axes: Axes, result: AnyResult) -> None:
    """The pattern or, where there is none, the parameters."""
    if drawn := result if isinstance(result, Result) else result.drawn:
        draw_design(axes, drawn)
        axes.set_title(sizes_text(drawn).replace(", ", ",\n") + "; dark is material", size=10)
    elif not isinstance(result, Result):
        lines = _wrapped(result.parameter_lines, 38, 2)
        text = printable("\n".join(lines))
        axes.text(0, 1, text, va="top", family="monospace", size=10, parse_math=False)
        axes.set_title("Parameters", size=10, weight="bold", loc="left", y=1, pad=32)
        axes.set_axis_off()


def _shown(result: AnyResult) -> list[Panel]:
    whole = panels(result) if isinstance(result, Result) else predicted_panels(result)
    if not result.targets:
        return [each for each in whole if each.label in (line_quantity(result), "absorption")]
    return [*(each for each in whole if each.has_targets), *close_ups(result, whole)][:_PANELS]


def _caption(result: AnyResult) -> list[str]:
    if isinstance(result, Result):
        whole = [*failure_lines(result), *rule_lines(result), *target_lines(result)]
    else:
        rules = rule_lines(result.drawn) if result.drawn else []
        whole = [result.warning, *rules, *prediction_lines(result)]
    return _wrapped([*whole, *result.recipe.notes], 148, 11)


def _wrapped(whole: list[str], width: int, indent: int) -> list[str]:
    lines = [
        part
        for line in whole
        for part in textwrap.wrap(line, width, subsequent_indent=" " * indent)
    ]
    return lines if len(lines) <= _LINES else [*lines[: _LINES - 1], "and more, in report.html"]
