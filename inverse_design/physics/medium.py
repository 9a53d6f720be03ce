"""A refractive index as an analytic function of frequency, as poles need it."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.physics.materials.material import Material

Band = tuple[float, float]
_DEGREE, _SAMPLES = 6, 61
_REACH = 0.3  # how far from the middle, relatively, the broadest poles lie
_LEAST_SPREAD = 1.02  # a narrower band would not show the slope
_STIFFNESSES = np.geomspace(100, 3e-4, 13)  # the misfit that a unit of bending is worth
_MOST_BENDING = 0.3  # relative to the index
_CLOSE = 3e-6


@dataclass(frozen=True)
class Medium:
    """n and k as polynomials in (ω / centre − 1) / _REACH."""

    n: tuple[float, ...]
    k: tuple[float, ...] = (0.0,)
    centre: float = 1.0

    @staticmethod
    def of(index: complex | Material, band: Band, period_nm: float) -> "Medium":
        if isinstance(index, Material):
            if index.dispersion:
                ends = (round(2 * math.pi * period_nm / omega, 7) for omega in reversed(band))
                n, k, middle_nm = _fitted(index, *ends)
                return Medium(n, k, 2 * math.pi * period_nm / middle_nm)
            index = complex(index.n, index.k)
        return Medium((index.real,), (index.imag,))

    def __add__(self, more: complex) -> "Medium":
        n, k = (self.n[0] + more.real, *self.n[1:]), (self.k[0] + more.imag, *self.k[1:])
        return Medium(n, k, self.centre)

    @property
    def is_constant(self) -> bool:
        return len(self.n) == 1

    @property
    def absorbs(self) -> bool:
        return any(self.k)

    @property
    def middle(self) -> complex:
        """The index at the centre."""
        return complex(self.n[0], self.k[0])

    def real(self, omega: Tensor) -> Tensor:
        """n, continued to complex frequencies."""
        return self._polynomial(self.n, omega)

    def __call__(self, omega: Tensor) -> Tensor:
        """n + ik, for complex `omega`."""
        n = self.real(omega)
        return n + 1j * self._polynomial(self.k, omega) if self.absorbs else n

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
    first, last = np.clip(ends, *material.range_nm)
    wavelengths = np.linspace(first, last, _SAMPLES)
    index, places = material.index(wavelengths), (middle / wavelengths - 1) / _REACH
    powers = np.vander(places, _DEGREE + 1, increasing=True)
    n, k = (_smoothest(powers, part, abs(index).max()) for part in (index.real, index.imag))
    k[0] -= (powers @ k).min(initial=0)  # no gain
    return tuple(n.tolist()), tuple(k.tolist()), middle


def _smoothest(powers: np.ndarray, values: np.ndarray, size: float) -> np.ndarray:
    """The stiffest polynomial that fits about as well as any. A supple one would follow a table's
    noise, and run wild off the real axis."""
    bending = math.sqrt(len(values)) * np.eye(_DEGREE + 1)[2:]
    wanted = np.pad(values, (0, len(bending)))
    fits = np.array(
        [np.linalg.lstsq(np.vstack([powers, by * bending]), wanted)[0] for by in _STIFFNESSES]
    )
    errors = np.sqrt(np.mean((fits @ powers.T - values) ** 2, 1))
    errors[abs(fits[:, 2:]).sum(1) > _MOST_BENDING * size] = np.inf
    return fits[np.argmax(errors <= max(1.5 * errors.min(), _CLOSE))]
