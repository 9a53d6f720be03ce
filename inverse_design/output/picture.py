"""summary.png: the tiled design beside the spectra that its targets are about."""

import io
import textwrap
import warnings

from matplotlib.figure import Figure

from inverse_design.output.panels import Panel, close_ups, line_quantity, panels
from inverse_design.output.plots import BAD, GOOD, draw_design, draw_panel
from inverse_design.output.result import Result
from inverse_design.output.summary import rule_lines, target_lines
from inverse_design.output.wording import headline, printable, sizes_text

_PANELS, _LINES = 4, 24
_WIDTH, _PLOTS, _LINE = 12.0, 6.2, 0.17  # in inches


def picture(result: Result) -> bytes:
    lines, shown = _caption(result), _shown(result)
    below = _LINE * len(lines) + 0.2
    figure = Figure(figsize=(_WIDTH, height := _PLOTS + below))
    top, bottom = 1 - 1.3 / height, (below + 0.6) / height
    figure.suptitle(
        printable(f"{result.recipe.source.stem}: {headline(result).lower()}"),
        y=1 - 0.15 / height,
        color=GOOD if result.met else BAD,
        fontweight="bold",
        parse_math=False,
    )
    design = figure.add_axes((0.06, bottom, 0.28, top - bottom))
    draw_design(design, result)
    design.set_title(sizes_text(result).replace(", ", ",\n") + "; dark is material", size=10)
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
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a file's name may be in any script
        figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


def _shown(result: Result) -> list[Panel]:
    whole = panels(result)
    if not result.targets:
        return [each for each in whole if each.label in (line_quantity(result), "absorption")]
    return [*(each for each in whole if each.has_targets), *close_ups(result, whole)][:_PANELS]


def _caption(result: Result) -> list[str]:
    whole = [*rule_lines(result), *target_lines(result), *result.recipe.notes]
    lines = [
        part for line in whole for part in textwrap.wrap(line, 148, subsequent_indent=" " * 11)
    ]
    return lines if len(lines) <= _LINES else [*lines[: _LINES - 1], "and more, in report.html"]
