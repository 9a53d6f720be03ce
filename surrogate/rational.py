"""The poles that a spectrum shows, for data that list none."""

import warnings

import numpy as np
import torch
from scipy.interpolate import AAA
from torch import Tensor

from surrogate.dataset import Dataset

_TERMS, _POINTS = 40, 1000
_VISIBLE = 0.03  # the least height of a line, in the mixture of entries that is fitted


def fitted_poles(data: Dataset, sample: int) -> Tensor:
    """In the band, from a rational fit (AAA) of one mixture of the entries of S."""
    omega, values = (each[sample].numpy(force=True) for each in (data.omega, data.scattering))
    values = values.reshape(len(omega), -1)
    values = values[:, ~np.isnan(values).all(0)]
    kept = np.flatnonzero(~np.isnan(values).any(1) & (omega.imag == 0))
    kept = kept[:: len(kept) // _POINTS + 1]
    if len(kept) < 8:
        return data.omega.new_zeros(0)
    mixture = np.exp(2.4j * np.arange(values.shape[1]) ** 2)
    axis, line = omega[kept].real, values[kept] @ mixture / len(mixture) ** 0.5
    noise = np.median(np.abs(np.diff(line, 6))) / 25  # a sixth difference magnifies it so
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it ran out of terms
        fit = AAA(axis, line, rtol=max(8 * noise, 1e-6), max_terms=min(_TERMS, len(axis) // 2))
    poles, width = fit.poles(), axis[-1] - axis[0]
    seen = (np.abs(fit.residues()) > -_VISIBLE * poles.imag) & (-poles.imag < width / 4)
    seen &= (poles.imag < 0) & (poles.real > axis[0]) & (poles.real < axis[-1])
    return torch.tensor(poles[seen])
