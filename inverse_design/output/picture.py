"""summary.png: the tiled design beside its spectrum and targets."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from inverse_design.geometry.layout import rings
from inverse_design.output.result import Result
from inverse_design.output.summary import headline, rule_lines, target_lines
from inverse_design.recipe.schema import Recipe

MATERIAL = "#3d4f66"
_X, _Y, _TARGET, _GOOD, _BAD = "#0072b2", "#d55e00", "#009e73", "#1a7f37", "#c62828"
_LINE_INCHES = 0.19


def picture(result: Result) -> bytes:
    lines = [*target_lines(result), *rule_lines(result), *result.recipe.notes]
    lines = [
        part for line in lines for part in textwrap.wrap(line, 135, subsequent_indent=" " * 11)
    ]
    heights = 4.2, _LINE_INCHES * len(lines)
    figure = Figure(figsize=(11.5, sum(heights) + 0.5), layout="constrained")
    axes = figure.subplot_mosaic("ds\ntt", width_ratios=(1, 1.75), height_ratios=heights)
    figure.suptitle(
        f"{result.recipe.source.stem}: {headline(result).lower()}",
        color=_GOOD if result.met else _BAD,
        fontweight="bold",
        parse_math=False,
    )
    draw_design(axes["d"], result)
    _draw_spectrum(axes["s"], result)
    axes["t"].axis("off")
    axes["t"].text(0, 1, "\n".join(lines), va="top", family="monospace", size=9, in_layout=False)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


def draw_design(axes: Axes, result: Result) -> None:
    layout, (period, period_y) = result.layout, result.layout.cell.size
    outlines = [Path(ring, closed=True) for ring in rings(layout.tiled(layout.material))]
    if outlines:
        axes.add_patch(PathPatch(Path.make_compound_path(*outlines), color=MATERIAL, linewidth=0))
    axes.add_patch(Rectangle((0, 0), period, period_y, fill=False, color="#f0b400", linestyle="--"))
    for each in result.violations:
        axes.plot(*each.at_nm, "x", color=_BAD, markersize=9, markeredgewidth=2)
    axes.set(
        xlim=(-period, 2 * period),
        ylim=(-period_y, 2 * period_y),
        aspect="equal",
        xlabel="x (nm)",
        ylabel="y (nm)",
    )
    axes.set_title(
        f"Period {period} nm, thickness {result.thickness_nm} nm; dark is material", size=10
    )


def _draw_spectrum(axes: Axes, result: Result) -> None:
    wavelength, tx, _, ty, _ = result.spectrum.T
    if np.allclose(tx, ty, atol=1e-3):
        axes.plot(wavelength, tx, color=_X, label="either polarisation")
    else:
        axes.plot(wavelength, tx, color=_X, label="E along x")
        axes.plot(wavelength, ty, color=_Y, label="E along y")
    _draw_curves(axes, result.recipe)
    for count, target in enumerate(result.recipe.target.resonance):
        at, half = target.wavelength_nm, target.linewidth_nm / 2
        axes.axvspan(at - half, at + half, color=_TARGET, alpha=0.15, linewidth=0)
        label = None if count else "target, and its linewidth"
        axes.axvline(at, color=_TARGET, linestyle="--", linewidth=1, label=label)
    if poles := [each.wavelength_nm for each in result.resonances]:
        axes.plot(poles, [1.03] * len(poles), "v", color="black", markersize=5, label="resonance")
    axes.set(xlim=(wavelength[0], wavelength[-1]), ylim=(-0.02, 1.06))
    axes.set(xlabel="Wavelength (nm)", ylabel="Transmission")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False, fontsize=9)
    axes.grid(alpha=0.25)


def _draw_curves(axes: Axes, recipe: Recipe) -> None:
    """As transmission, which is 1 − R."""
    for curves, label in ((recipe.target.spectrum, "wanted"), (recipe.target.mask, "allowed")):
        for count, curve in enumerate(curves):
            grid = np.unique(np.clip(curve.wavelength_nm, *curve.span(recipe.band.wavelength_nm)))
            low, high = np.clip(curve.bounds(grid), 0, 1)
            low, high = (low, high) if curve.quantity == "transmission" else (1 - high, 1 - low)
            colour = {"x": _X, "y": _Y, "any": _TARGET}[curve.polarization]
            style: dict[str, Any] = {
                "color": colour,
                "alpha": 0.25,
                "label": None if count else label,
                "zorder": 1,
            }
            if curve.kind == "spectrum":
                axes.plot(grid, low, linewidth=6, **style)
            else:
                axes.fill_between(grid, low, high, linewidth=1, **style)
