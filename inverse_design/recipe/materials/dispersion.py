"""A material's complex index against the wavelength."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from inverse_design.recipe.deferred import np
from inverse_design.recipe.materials.formulas import FORMULAS

_ROUNDING = 1e-12  # relative: an end of the range may come back from a frequency


@dataclass(frozen=True)
class Formula:
    number: int  # at refractiveindex.info
    coefficients: tuple[float, ...]
    range_nm: tuple[float, float]

    def __call__(self, wavelength_nm: np.ndarray) -> np.ndarray:
        microns = wavelength_nm / 1e3
        return np.zeros_like(microns) + FORMULAS[self.number].n(microns, self.coefficients)


@dataclass(frozen=True)
class Tabulated:
    wavelength_nm: tuple[float, ...]  # ascending
    values: tuple[float, ...]

    @property
    def range_nm(self) -> tuple[float, float]:
        return self.wavelength_nm[0], self.wavelength_nm[-1]

    def __call__(self, wavelength_nm: np.ndarray) -> np.ndarray:
        return np.interp(wavelength_nm, *self._arrays)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.wavelength_nm), np.array(self.values)

    def __reduce__(self) -> tuple[type, tuple]:
        """Without the arrays, so that use doesn't change a pickle."""
        return Tabulated, (self.wavelength_nm, self.values)


@dataclass(frozen=True)
class Dispersion:
    source: str  # a citation, or what was read from a file
    n: Formula | Tabulated
    k: Tabulated | None = None

    @property
    def range_nm(self) -> tuple[float, float]:
        """Where both n and any k are known."""
        starts, ends = zip(self.n.range_nm, (self.k or self.n).range_nm, strict=True)
        return max(starts), min(ends)

    def index(self, wavelength_nm: np.ndarray) -> np.ndarray:
        """n + ik. Nothing is extrapolated."""
        at = np.asarray(wavelength_nm, float)
        start, end = self.range_nm
        known = (at >= start * (1 - _ROUNDING)) & (at <= end * (1 + _ROUNDING))
        if not known.all():
            raise ValueError(
                f"its index is known from {start:g} to {end:g} nm, not at {at[~known][0]:g} nm"
            )
        return np.asarray(self.n(at) + 1j * (self.k(at) if self.k else 0))
