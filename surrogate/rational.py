"""The poles that a spectrum shows, from a rational fit, for data that list none."""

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
    listing = replace(
        data,
        description=data.description.model_copy(update={"min_q": min_q}),
        poles=pad_sequence(poles, batch_first=True),
        radiation=pad_sequence(radiation, batch_first=True),
    )
    return listing, sum(exact) >= _MOSTLY * len(data)


def aaa(axis: np.ndarray, line: np.ndarray, rtol: float, terms: int, clean_up: bool) -> AAA | None:
    """The closest rational function of so many terms; none where the points are degenerate."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it ran out of terms
        try:
            return AAA(axis, line, rtol=rtol, max_terms=terms, clean_up=clean_up)
        except ValueError:
            return None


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
    fit = aaa(omega, line, _EXACT, terms, clean_up=False)
    exact = bool(fit and fit.errors[-1] <= _EXACT * np.abs(line).max())
    if fit and exact:
        poles, residues = fit.poles(), fit.residues()
    else:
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
