"""The poles that a spectrum shows, from a rational fit: for data that list none, and to tell
which sign of time a spectrum has."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import AAA
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from surrogate.dataset import Dataset
from surrogate.domain import Channel

_TERMS, _LEAST_POINTS, _MOST_POINTS = 32, 12, 600
_VISIBLE = 0.03  # the least height of a line, in the mixture of entries that is fitted
_EXACT = 1e-4  # a fit this close, with few terms, shows that a spectrum has no noise
_MOSTLY = 0.9
_SAME = 0.5  # in half widths
_RELOCATIONS, _SIGNIFICANT = 8, 60
_BROADEST = 0.17  # the half width of a line that is still told from the background, in bands
# What follows is for the sign of time.
_SIGN_TERMS, _SIGN_POINTS = 20, 400
_LOWEST, _HIGHEST = 0.15, 3.0  # of a line: noise gives lower ones, and a fitted delay higher ones
_HIGHEST_STILL = 10.0  # even of one that stays put, as a few of a long delay's do by chance
_SHARP, _WIDEST = 0.1, 0.5  # half widths, as shares of the band
_TURN = 2.0  # the phase across the band of a trial delay, in radians
_STILL = 0.05  # the share of its width by which that may move a true pole


def fitted_poles(data: Dataset, sample: int) -> Tensor:
    """In the band. The fit follows the spectrum down to its noise."""
    return _poles(*_mixture(data.omega[sample], data.scattering[sample]))[0]


def with_fitted_poles(data: Dataset, channels: tuple[Channel, ...]) -> tuple[Dataset, bool]:
    """Listing the poles of each channel; and whether they are exact, as without noise they are."""
    ports = torch.tensor([channel.ports for channel in channels], dtype=data.scattering.dtype)
    blocks = {channel.block: own for channel, own in zip(channels, ports, strict=True)}
    poles, radiation, exact = [], [], []
    for omega, scattering in zip(data.omega, data.scattering, strict=True):
        fits = {n: _poles(*_mixture(omega, _seen_by(own, scattering))) for n, own in blocks.items()}
        rows = [fits[channel.block][0] for channel in channels]
        exact.append(all(close for _, close in fits.values()))
        poles.append(torch.cat(rows))
        radiation.append(ports[:, 0].repeat_interleave(torch.tensor(list(map(len, rows))), 0))
    low, high = data.description.domain.omega
    min_q = high / (2 * _BROADEST * (high - low))
    padded, amplitudes = (pad_sequence(each, batch_first=True) for each in (poles, radiation))
    listing = replace(data.with_description(min_q=min_q), poles=padded, radiation=amplitudes)
    return listing, sum(exact) >= _MOSTLY * len(data)


def time_sign(omega: np.ndarray, scattering: np.ndarray) -> int:
    """1 if the lines of S (frequencies, ports, ports) all decay with exp(−iωt), −1 if they all
    grow, and 0 if that does not show. The frequencies ascend.

    A moved reference plane can turn the phase either way, but it moves no pole. A fit also makes
    up poles to imitate a delay. So a line counts if it is much sharper than any delay, or if it
    stays put when a delay is added.
    """
    kept = slice(None, None, len(omega) // _SIGN_POINTS + 1)
    axis, entries = omega[kept], np.nan_to_num(scattering[kept])
    axis, entries = (axis - axis[0]) / np.ptp(axis), entries.reshape(len(axis), -1)
    line = entries[:, entries.var(0).argmax()]
    if len(axis) < _SIGN_TERMS or line.std() < _LOWEST / 10:
        return 0
    noise = np.median(np.abs(np.diff(line, 6))) / 25  # a sixth difference magnifies it so
    tolerance = max(8 * noise, _EXACT)
    poles, heights = _resolved(axis, line, tolerance)
    widths = np.abs(poles.imag)
    delay = np.median(np.abs(np.angle(line[1:] * line[:-1].conj())) / np.diff(axis))
    is_line = (heights > max(_LOWEST, 2 * tolerance)) & (heights < _HIGHEST)
    sure = poles[is_line & (widths < _SHARP) & (widths * delay < 0.5)]
    if len(poles) and not len(sure):
        sure = poles[(heights > 2 * tolerance) & (heights < _HIGHEST_STILL)]
        for turn in (-_TURN, _TURN):
            moved = _resolved(axis, line * np.exp(1j * turn * axis), tolerance)[0]
            sure = sure[(np.abs(sure[:, None] - moved) < _STILL * abs(sure.imag)[:, None]).any(1)]
    return int((sure.imag < 0).any()) - int((sure.imag > 0).any())


def _resolved(axis: np.ndarray, line: np.ndarray, rtol: float) -> tuple[np.ndarray, np.ndarray]:
    """The poles with several points on their lines, on an axis from 0 to 1, and their heights."""
    poles, residues, error = _aaa(axis, line, rtol, _SIGN_TERMS)
    widths = np.abs(poles.imag)
    kept = (poles.real > 0) & (poles.real < 1) & (widths < _WIDEST) & (error <= _LOWEST)
    kept &= np.abs(residues) > widths * _LOWEST / 3
    kept &= (np.abs(axis - poles.real[:, None]) < 2 * widths[:, None]).sum(1) >= 3
    return poles[kept], np.abs(residues[kept]) / widths[kept]


def _aaa(
    axis: np.ndarray, line: np.ndarray, rtol: float, terms: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The poles and residues of the closest rational function, and its largest error."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it ran out of terms
        try:
            fit = AAA(axis, line, rtol=rtol, max_terms=min(terms, len(axis) // 3), clean_up=False)
            return fit.poles(), fit.residues(), fit.errors[-1]
        except ValueError:  # the points are degenerate
            return np.zeros(0, complex), np.zeros(0, complex), np.inf


def _seen_by(ports: Tensor, scattering: Tensor) -> Tensor:
    return scattering if len(ports) == ports.shape[1] else ports @ scattering @ ports.T


def _mixture(frequencies: Tensor, scattering: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The real frequencies, and one sum of the known entries, in which no line cancels."""
    omega, values = frequencies.numpy(force=True), scattering.flatten(1).numpy(force=True)
    values = values[:, ~np.isnan(values).all(0)]
    kept = np.flatnonzero(~np.isnan(values).any(1) & (omega.imag == 0) & (values.size > 0))
    kept = kept[:: len(kept) // _MOST_POINTS + 1]
    weights = np.exp(2.4j * np.arange(values.shape[1]) ** 2) / max(values.shape[1], 1) ** 0.5
    return omega[kept].real, values[kept] @ weights


def _poles(omega: np.ndarray, line: np.ndarray) -> tuple[Tensor, bool]:
    """And whether the fit is exact."""
    if len(omega) < _LEAST_POINTS:
        return torch.zeros(0, dtype=torch.cdouble), False
    low, high = omega.min(), omega.max()
    terms, half = min(_TERMS, len(omega) // 3), (high - low) / 2
    poles, residues, error = _aaa(omega, line, _EXACT, terms)
    if not (exact := bool(error <= _EXACT * np.abs(line).max())):
        axis = (omega - low) / half - 1
        poles, residues = _significant(axis, line, _relocated(axis, line, terms // 2))
        poles, residues = low + half * (poles + 1), half * residues
    seen = (np.abs(residues) > -_VISIBLE * poles.imag) & (low < poles.real) & (poles.real < high)
    seen &= (poles.imag < 0) & (-poles.imag < _BROADEST * (high - low))
    poles, heights = poles[seen] + 0j, np.abs(residues[seen])
    # Where a solver's errors split one line in two, the stronger half stands for it.
    split = (np.abs(poles - poles[:, None]) < -_SAME * poles.imag) & (heights < heights[:, None])
    return torch.tensor(poles[~split.any(0)]), exact


def _relocated(axis: np.ndarray, line: np.ndarray, count: int) -> np.ndarray:
    """Vector fitting (Gustavsen and Semlyen, 1999): least squares, where AAA would follow noise."""
    poles = np.linspace(-1, 1, count) - 0.03j
    for _ in range(_RELOCATIONS):
        terms = _terms(axis, poles)
        weights = np.linalg.lstsq(np.hstack([-line[:, None] * terms[:, :count], terms]), line)[0]
        poles = np.linalg.eigvals(np.diag(poles) - weights[:count]) - 1e-12j
    return poles


def _significant(
    axis: np.ndarray, line: np.ndarray, poles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those that explain far more than noise would, and their residues."""
    while True:
        inverse = np.linalg.pinv(terms := _terms(axis, poles))
        weights = inverse @ line
        noise = np.mean(np.abs(terms @ weights - line) ** 2) + 1e-20
        gains = (np.abs(weights) ** 2 / (np.abs(inverse) ** 2).sum(1) / noise)[: len(poles)]
        if (gains > _SIGNIFICANT).all():
            return poles, weights[: len(poles)]
        poles = np.delete(poles, gains.argmin())


def _terms(axis: np.ndarray, poles: np.ndarray) -> np.ndarray:
    return np.hstack([1 / (axis[:, None] - poles), np.vander(axis, 4)])
