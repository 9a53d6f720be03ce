"""Draws a design, its spectra and its modes on given axes."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from inverse_design.geometry.layout import Layout
from inverse_design.geometry.polygons import rings
from inverse_design.io.mask_writers import MATERIAL_COLOUR
from inverse_design.objectives.verdict import figures
from inverse_design.report.panels import Panel, Trace, featured
from inverse_design.report.result import AnyResult, Drawn, Result
from inverse_design.solver.fields import intensity

GOOD, BAD, UNSURE = "#1a7f37", "#c62828", "#9a6700"
FIELD_COLOURS = matplotlib.colormaps["inferno"]
_TARGET = "#009e73"
_COLOURS = {"x": "#0072b2", "y": "#d55e00", "left": "#7b3294", "right": "#b8860b", "any": _TARGET}
LIGHTS = {"x": "E along x", "y": "E along y", "left": "left-circular", "right": "right-circular"}
_FIELD_PIXELS = 40
_POINTS = 400  # of a wanted spectrum or a band of uncertainty
_VERTICES = 4000  # past which a picture of the pattern is smaller than its outlines


def png_bytes(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # users' names may be in any script
        figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()


def draw_design(axes: Axes, drawn: Drawn) -> None:
    (x, y), pattern = drawn.layout.cell.size, _tiled(drawn.layout)
    is_intricate = len(pattern) > _VERTICES
    axes.add_artist(PathPatch(pattern, color=MATERIAL_COLOUR, linewidth=0, rasterized=is_intricate))
    axes.add_artist(Rectangle((0, 0), x, y, fill=False, color="#f0b400", linestyle="--"))
    for each in drawn.violations:
        axes.plot(*each.at_nm, "x", color=BAD, markersize=9, markeredgewidth=2)
    axes.set(xlim=(-x, 2 * x), ylim=(-y, 2 * y), xticks=(0, x), yticks=(0, y), aspect="equal")
    axes.set(xlabel="x (nm)", ylabel="y (nm)")


def draw_field(axes: Axes, result: Result, place: int) -> None:
    """Of the resonance at that place in the list, across one cell."""
    verified, (x, y) = result.verification, result.layout.cell.size
    field = intensity(verified.solution, verified.poles[place], _FIELD_PIXELS).numpy(force=True).T
    axes.imshow(
        field, FIELD_COLOURS, vmin=0, origin="lower", extent=(0, x, 0, y), interpolation="bilinear"
    )
    axes.add_artist(PathPatch(_tiled(result.layout), fill=False, color="#7fe3ff", linewidth=1.2))
    axes.set_axis_off()


def draw_panel(axes: Axes, panel: Panel) -> None:
    _draw_targets(axes, panel)
    found = _distinct(panel.found)
    for count, trace in enumerate(found, 1):
        width = 1.3 if count == len(found) else 2.4  # so that the last hides no other
        name = LIGHTS[trace.light] if len(found) == len(panel.found) else "x and y alike"
        _draw_trace(axes, panel, trace, linewidth=width, zorder=3, label=name)
        _draw_uncertainty(axes, panel, trace)
    lights = {trace.light for trace in found}
    for trace in (each for each in panel.predicted if each.light in lights):
        _draw_trace(axes, panel, trace, linewidth=1, linestyle=":", label="surrogate")
    for trace in (each for each in panel.outer if each.light in lights and panel.about):
        _draw_trace(axes, panel, trace, linewidth=0.8, alpha=0.5, label="eroded, dilated")
    if not panel.is_phase:
        axes.set_ylim(-0.03, 1.03)
    axes.set(xlim=panel.span, xlabel="Wavelength (nm)")
    _finish(axes)


def draw_poles(axes: Axes, result: AnyResult) -> None:
    lines, (low, high) = result.resonances, result.recipe.band.wavelength_nm
    for light, marker in (("x", "o"), ("y", "x")):
        own = [(e.wavelength_nm, e.q) for e in lines if (e.x_share >= 0.5) == (light == "x")]
        if own:
            colour, name = _COLOURS[light], f"mostly {light}"
            axes.plot(*np.transpose(own), marker, color=colour, fillstyle="none", label=name)
    if wanted := [(each.wavelength_nm, each.aimed_q) for each in result.recipe.target.resonance]:
        axes.plot(*np.transpose(wanted), "+", color=_TARGET, markersize=13, label="wanted")
    for each in result.verification.dark_nm if result.verification else ():
        axes.axvline(each, color="grey", linestyle=":", linewidth=1, label="dark mode")
    places, qs = np.transpose([*((each.wavelength_nm, each.q) for each in lines), *wanted])
    axes.set(xlim=(min(low, places.min()), max(high, places.max())), xlabel="Wavelength (nm)")
    axes.set(yscale="log", ylim=(qs.min() / 2.5, qs.max() * 2.5))
    _finish(axes)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(qs)) < 1.5 else (1,)))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda q, _: figures(q) if q < 1e5 else f"{q:.0e}")
    )
    axes.yaxis.set_minor_locator(NullLocator())


def draw_convergence(axes: Axes, result: Result) -> None:
    """How far the featured lines are, at each truncation, from where they end."""
    steps = result.verification.steps
    for place in featured(result)[:4]:
        line = result.resonances[place]
        shifts = np.array([step.wavelength_nm[place] for step in steps], float) - line.wavelength_nm
        axes.plot(shifts, "o-", markersize=4, linewidth=1, label=f"{line.wavelength_nm:.2f} nm")
    _finish(axes)
    axes.set_xticks(range(len(steps)), [str(step.plane_waves) for step in steps])
    axes.set_xlabel("Plane waves")


def _tiled(layout: Layout) -> Path:
    outlines = rings(layout.tiled(layout.material))
    return Path.make_compound_path(*(Path(ring, closed=True) for ring in outlines))


def _distinct(traces: list[Trace]) -> list[Trace]:
    """Only x, where y would hide it."""
    if [each.light for each in traces] != ["x", "y"]:
        return traces
    inner, wider = sorted(traces, key=lambda each: np.ptp(each.wavelength_nm))
    apart = inner.values - np.interp(inner.wavelength_nm, wider.wavelength_nm, wider.values)
    return traces[:1] if np.abs(apart).max() < 2e-3 else traces


def _shown(trace: Trace, panel: Panel) -> slice:
    start, end = np.searchsorted(trace.wavelength_nm, panel.span)
    return slice(max(start - 1, 0), end + 1)


def _draw_trace(axes: Axes, panel: Panel, trace: Trace, **style: Any) -> None:
    wavelengths, values = (
        each[_shown(trace, panel)] for each in (trace.wavelength_nm, trace.values)
    )
    wraps = np.flatnonzero(np.abs(np.diff(values)) > 180) + 1
    wavelengths, values = (np.insert(each, wraps, np.nan) for each in (wavelengths, values))
    axes.plot(wavelengths, values, color=_COLOURS[trace.light], **style)


def _draw_uncertainty(axes: Axes, panel: Panel, trace: Trace) -> None:
    if trace.uncertainty is not None and not panel.is_phase:
        rows = np.stack([trace.wavelength_nm, trace.values, trace.uncertainty])[
            :, _shown(trace, panel)
        ]
        wavelengths, values, error = rows[:, :: 1 + rows.shape[1] // _POINTS]
        if error.max() > 0.01:
            style: dict[str, Any] = {"color": _COLOURS[trace.light], "alpha": 0.2, "linewidth": 0}
            axes.fill_between(wavelengths, values - error, values + error, **style)


def _draw_targets(axes: Axes, panel: Panel) -> None:
    for line in panel.lines:
        at, by = line.wavelength_nm, line.tolerance_nm
        if panel.span[0] <= at <= panel.span[1]:
            axes.axvspan(at - by, at + by, color=_TARGET, alpha=0.2, linewidth=0)
            axes.axvline(at, color=_TARGET, linestyle="--", linewidth=1, label="wanted line")
    for curve in panel.curves:
        start, end = curve.span(panel.span)
        if start > end:
            continue
        colour = _COLOURS[curve.polarization]
        if curve.is_fit:
            grid = np.unique(np.clip(curve.wavelength_nm, start, end))
            grid = grid[:: 1 + len(grid) // (3 * _POINTS)]
            wanted = curve.bounds(grid)[0]
            axes.plot(grid, wanted, color=colour, linewidth=4, alpha=0.3, label="wanted")
        else:
            bounds = np.array(curve.bounds(np.array([start, end])))
            low, high = bounds if curve.is_phase else bounds.clip(0, 1)
            style: dict[str, Any] = {"facecolor": (colour, 0.25), "edgecolor": colour}
            axes.fill_between((start, end), low, high, label="allowed", **style)


def _finish(axes: Axes) -> None:
    """Few ticks in plain numbers, and a legend above that names each thing once."""
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=(1, 2, 2.5, 5, 10)))
        axis.set_major_formatter("{x:z.9g}")
    if np.ptp(axes.get_xlim()) < 0.1:
        axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(alpha=0.25)
    named = {label: each for each, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    axes.legend(
        named.values(),
        named,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize=9.5,
        borderpad=0,
        borderaxespad=0.3,
        columnspacing=0.9,
        handlelength=1.3,
        handletextpad=0.4,
        labelspacing=0.2,
    )
