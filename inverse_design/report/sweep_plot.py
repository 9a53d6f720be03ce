"""sweep.png: each figure against the swept value, and the cases' spectra overlaid."""

import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from inverse_design.report.plots import BAD, GOOD, png_bytes
from inverse_design.report.sweep_table import Sweep
from inverse_design.report.wording import printable

_COLUMNS, _NAMED = 4, 12  # of the small plots; the most cases that the legend names
_SPECTRA = [f"{power}, E along {axis}" for axis in "xy" for power in ("Transmission", "Reflection")]


def plot_bytes(sweep: Sweep) -> bytes:
    names = sweep.columns
    columns = min(len(names), _COLUMNS) or 1  # there are no figures if every case failed
    rows = math.ceil(len(names) / columns) or 1
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(12, 2.6 * rows + 5.6), layout="constrained")
        top, bottom = figure.subfigures(2, 1, height_ratios=(2.6 * rows, 5.6), squeeze=False).flat
        top.suptitle(f"Sweep of {sweep.key}; a cross marks a missed target", fontweight="bold")
        for count, name in enumerate(names, 1):
            _draw_figure(top.add_subplot(rows, columns, count), sweep, name)
        for column in range(1, len(_SPECTRA) + 1):
            _draw_spectra(axes := bottom.add_subplot(2, 2, column), sweep, column)
        named = np.unique(np.linspace(0, len(sweep.cases) - 1, _NAMED).round().astype(int))
        lines, labels = axes.get_lines(), _labels(sweep)
        bottom.legend([lines[n] for n in named], [labels[n] for n in named], loc="outside right")
        return png_bytes(figure)


def _draw_figure(axes: Axes, sweep: Sweep, name: str) -> None:
    values = [case.value for case in sweep.cases]
    reached = np.array([case.figures.get(name) for case in sweep.cases], float)
    met = np.array([case.met for case in sweep.cases])
    if any(isinstance(value, str) for value in values):
        along = np.arange(len(values))
        axes.set_xticks(along, _labels(sweep), rotation=30, ha="right")
    else:
        along = np.array(values)
        axes.plot(np.sort(along), reached[along.argsort()], color="0.7", linewidth=1)
    axes.plot(along[met], reached[met], "o", color=GOOD)
    axes.plot(along[~met], reached[~met], "x", color=BAD, markeredgewidth=2)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_title(name, size=10)
    axes.set_xlabel(sweep.key)


def _draw_spectra(axes: Axes, sweep: Sweep, column: int) -> None:
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(sweep.cases)))
    for case, colour in zip(sweep.cases, colours, strict=True):
        axes.plot(case.spectrum[:, 0], case.spectrum[:, column], color=colour, linewidth=1.2)
    axes.set_title(_SPECTRA[column - 1], size=10)
    axes.set(xlabel="Wavelength (nm)", ylim=(-0.03, 1.03))


def _labels(sweep: Sweep) -> list[str]:
    texts = (printable(str(case.value)) for case in sweep.cases)
    return [text if len(text) <= 24 else f"…{text[-23:]}" for text in texts]
