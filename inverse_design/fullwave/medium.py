"""A refractive index as an analytic function of frequency, as poles need it."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.recipe.media import Material

Band = tuple[float, float]
_DEGREE, _SAMPLES = 8, 61
_REACH = 0.3  # how far from the middle, relatively, the broadest poles lie
_LEAST_SPREAD = 1.02  # a narrower band would not show the slope
_STIFFNESSES = np.geomspace(1, 1e-6, 13)
_CLOSE = 1e-5


@dataclass(frozen=True)
class Medium:
    """n and √k as polynomials in (ω / centre − 1) / _REACH. So k is never negative."""

    n: tuple[float, ...]
    root_k: tuple[float, ...] = (0.0,)
    centre: float = 1.0

    @staticmethod
    def of(index: complex | Material, band: Band, period_nm: float) -> "Medium":
        if isinstance(index, Material):
            if index.dispersion:
                ends = (round(2 * math.pi * period_nm / omega, 7) for omega in reversed(band))
                n, root_k, middle_nm = _fitted(index, *ends)
                return Medium(n, root_k, 2 * math.pi * period_nm / middle_nm)
            index = complex(index.n, index.k)
        return Medium((index.real,), (math.sqrt(index.imag),))

    @property
    def is_constant(self) -> bool:
        return len(self.n) == 1

    @property
    def absorbs(self) -> bool:
        return any(self.root_k)

    @property
    def middle(self) -> complex:
        """The index at the centre."""
        return complex(self.n[0], self.root_k[0] ** 2)

    def real(self, omega: Tensor) -> Tensor:
        """n, continued to complex frequencies."""
        return self._polynomial(self.n, omega)

    def __call__(self, omega: Tensor) -> Tensor:
        """n + ik, for complex `omega`."""
        n = self.real(omega)
        return n + 1j * self._polynomial(self.root_k, omega) ** 2 if self.absorbs else n

    def _polynomial(self, terms: tuple[float, ...], omega: Tensor) -> Tensor:
        if len(terms) == 1:
            return torch.full_like(omega, terms[0])
        powers = torch.linalg.vander((omega / self.centre - 1)[..., None] / _REACH, N=len(terms))
        return powers[..., 0, :] @ torch.tensor(terms, dtype=omega.dtype)


@functools.lru_cache(maxsize=256)
def _fitted(
    material: Material, shortest: float, longest: float
) -> tuple[tuple[float, ...], tuple[float, ...], float]:
    middle = 2 / (1 / shortest + 1 / longest)
    ends = min(shortest, middle / _LEAST_SPREAD), max(longest, middle * _LEAST_SPREAD)
    wavelengths = np.linspace(*np.clip(ends, *material.range_nm), _SAMPLES)
    index, places = material.index(wavelengths), (middle / wavelengths - 1) / _REACH
    root_k = _smoothest(places, np.sqrt(index.imag)) if index.imag.any() else (0.0,)
    return _smoothest(places, index.real), root_k, middle


def _smoothest(places: np.ndarray, values: np.ndarray) -> tuple[float, ...]:
    """The stiffest polynomial that fits about as well as any. A supple one would follow a table's
    noise, and run wild off the real axis."""
    powers = np.vander(places, _DEGREE + 1, increasing=True)
    bending, wanted = np.eye(_DEGREE + 1)[2:], np.pad(values, (0, _DEGREE - 1))
    fits = [np.linalg.lstsq(np.vstack([powers, by * bending]), wanted)[0] for by in _STIFFNESSES]
    errors = np.linalg.norm(fits @ powers.T - values, axis=1) / math.sqrt(len(values))
    return tuple(fits[np.argmax(errors <= max(1.5 * errors.min(), _CLOSE))].tolist())
