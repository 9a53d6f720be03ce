"""evaluation.png: spectra, errors and poles, predicted against true."""

import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from inverse_design.io.mask_writers import MATERIAL_COLOUR
from inverse_design.models.comparison import Comparison, quality
from inverse_design.models.importing.checks import LIGHT, LONGEST_NM
from inverse_design.report.plots import BAD, png_bytes
from inverse_design.report.wording import printable

_ENTRIES, _DOTS, _LEAST = 3, 200, 1e-9


def picture_bytes(comparison: Comparison, title: str) -> bytes:
    ranking, rows = comparison.ranking, 1 if comparison.data.description.powers else 2
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(13, 4.4 + 2.3 * rows), layout="constrained")
        figure.suptitle(printable(title), fontweight="bold")
        top, bottom = figure.subfigures(
            2, 1, height_ratios=(0.7 + 2.3 * rows, 3.4), squeeze=False
        ).flat
        columns = top.subplots(rows, 2, sharex="col", squeeze=False).T
        shown = {"Typical": ranking[len(ranking) // 2], "Worst": ranking[0]}
        for column, (word, sample) in zip(columns, shown.items(), strict=True):
            _draw_sample(list(column), comparison, sample, word)
        histogram, place, q, estimate = bottom.subplots(1, 4, squeeze=False)[0]
        _draw_histogram(histogram, comparison.rms.clip(_LEAST))
        _draw_poles(place, q, comparison)
        _draw_against(
            estimate, comparison.rms, comparison.estimated, "Each sample's rms error", True
        )
        estimate.set_ylabel("Estimated")
        return png_bytes(figure)


def _along(comparison: Comparison, omega: np.ndarray) -> tuple[np.ndarray, str]:
    unit = comparison.data.description.domain.unit_nm
    wavelengths = 2 * math.pi * (unit or 1) / omega.real
    if unit and unit >= LONGEST_NM:
        return LIGHT / wavelengths, "Frequency (GHz)"
    return wavelengths, "Wavelength (nm)" if unit else "Wavelength / period"


def _draw_sample(panels: list[Axes], comparison: Comparison, sample: int, word: str) -> None:
    """Powers, and any phases, of the entry that misses most and of the strongest others."""
    known, true = comparison.true_curve(sample)
    omega, predicted = comparison.predicted_curve(sample)
    if powers := comparison.data.description.powers:
        predicted = np.abs(predicted) ** 2
    misses = np.nan_to_num(np.abs(predicted[omega.searchsorted(known)] - true)).sum(0)
    sizes = np.nan_to_num(np.abs(true), nan=-1).sum(0)
    given = [(out, into) for out, into in np.argwhere(sizes >= 0)]
    given.sort(key=lambda at: (misses[at] < 0.999 * misses.max(), -sizes[at].round(3), at[1]))
    shown: list[tuple[int, int]] = []
    for at in given:  # but none that would hide its like
        if len(shown) < _ENTRIES and not any(
            np.allclose(true[:, *at], true[:, *e], atol=0.01) for e in shown
        ):
            shown.append(at)
    dots = slice(None, None, len(known) // _DOTS + 1)
    (places, name), along = _along(comparison, known[dots]), _along(comparison, omega)[0]
    for count, (out, into) in enumerate(sorted(shown)):
        wanted, got, colour = true[dots, out, into], predicted[:, out, into], f"C{count}"
        panels[0].plot(
            places, wanted.real if powers else np.abs(wanted) ** 2, ".", color=colour, ms=4
        )
        entry = f"S{out + 1}{',' * (len(sizes) > 9)}{into + 1}"
        panels[0].plot(along, got if powers else np.abs(got) ** 2, colour, lw=1, label=entry)
        if not powers and sizes[out, into] > 0.01 * sizes.max():  # else its phase is noise
            phase = np.angle(got, deg=True)
            phase[1:][np.abs(np.diff(phase)) > 180] = np.nan
            panels[1].plot(places, np.angle(wanted, deg=True), ".", color=colour, ms=4)
            panels[1].plot(along, phase, colour, lw=1)
    label, rms = printable(comparison.data.name(sample))[-40:], comparison.rms[sample]
    panels[0].set_title(f"{word}: {label}, rms {rms:.2g} (dots true, lines predicted)", size=10)
    panels[0].set_ylabel("|S|²")
    panels[0].legend(fontsize=8, loc="center right")
    panels[-1].set_xlabel(name)
    if not powers:
        panels[1].set(ylabel="Phase (°), exp(−iωt)", yticks=range(-180, 181, 90))


def _draw_histogram(axes: Axes, rms: np.ndarray) -> None:
    bins = np.geomspace(rms.min() / 1.2, rms.max() * 1.2, min(len(rms) // 3 + 8, 40))
    axes.hist(rms, bins.tolist(), color=MATERIAL_COLOUR)
    axes.axvline(np.median(rms), color=BAD, linestyle="--")
    axes.set_title(f"Errors; the median is {np.median(rms):.2g}", size=10)
    axes.set(xscale="log", xlabel="rms error", ylabel="Samples")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    _plain_ticks(axes, "x")


def _draw_poles(place: Axes, q: Axes, comparison: Comparison) -> None:
    pairs = comparison.true_poles, comparison.predicted_poles
    if not len(pairs[0]):
        for axes in (place, q):
            axes.set_axis_off()
        place.text(1, 0.5, "The data show no poles.", ha="center")
        return
    (true, name), (predicted, _) = (_along(comparison, each) for each in pairs)
    _draw_against(place, true, predicted, f"Poles: {name[0].lower()}{name[1:]}", False)
    _draw_against(q, quality(pairs[0]), quality(pairs[1]), "Poles: Q", True)
    if not comparison.poles_are_listed:
        for axes in (place, q):
            axes.set_xlabel("Fitted to the true spectrum")


def _draw_against(axes: Axes, true: np.ndarray, got: np.ndarray, title: str, log: bool) -> None:
    both = np.array([true, got]).clip(_LEAST)
    ends = np.array([both.min(), both.max()]) * ((1 / 1.3, 1.3) if log else (0.999, 1.001))
    axes.plot(ends, ends, color="0.7", linewidth=1)
    axes.plot(*both, ".", color=MATERIAL_COLOUR, alpha=0.7)
    axes.set_title(title, size=10)
    axes.set(xlabel="True", ylabel="Predicted")
    if log:
        axes.set(xscale="log", yscale="log")
        _plain_ticks(axes, "xy")


def _plain_ticks(axes: Axes, names: str) -> None:
    """A logarithmic axis would label itself in mathtext, which is off."""
    for axis in (getattr(axes, f"{name}axis") for name in names):
        decades = np.ptp(np.log10(axis.get_view_interval()))
        coarse = LogLocator(subs=(1, 2, 5) if decades < 1.7 else (1,), numticks=5)
        axis.set_major_locator(coarse if decades > 0.7 else MaxNLocator(4))
        axis.set_major_formatter("{x:.4g}")
        axis.set_minor_formatter(NullFormatter())
