"""A material's complex index against the wavelength, from a table or a formula."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from inverse_design.runtime.deferred import np
from inverse_design.tables.flaws import Flaw, flaws_of, sound_span

_ROUNDING = 1e-12  # relative: an end of the range may come back from a frequency
_SAMPLES = 4001  # wavelengths at which a formula is tried
_REPEAT = 0.05  # how far apart two values at one wavelength may be, over the larger or 1
_ROUNDED_LOSS, _NOISY_LOSS = 1e-6, 2e-4  # how far below zero a loss may be, and count as none


@dataclass(frozen=True)
class Formula:
    number: int  # at refractiveindex.info
    coefficients: tuple[float, ...]
    range_nm: tuple[float, float]

    def __call__(self, wavelength_nm: np.ndarray) -> np.ndarray:
        microns = wavelength_nm / 1e3
        return np.zeros_like(microns) + _formula(self.number, microns, self.coefficients)

    @property
    def flaws(self) -> tuple[Flaw, ...]:
        """Where it gives no real index, as beside a pole."""
        at = np.geomspace(*self.range_nm, _SAMPLES)
        with np.errstate(all="ignore"):
            n = self(at)
        return flaws_of(at, ~(np.isfinite(n) & (n > 0)), lambda row: _fault("n", n[row], at[row]))


@dataclass(frozen=True)
class Tabulated:
    wavelength_nm: tuple[float, ...]  # ascending
    values: tuple[float, ...]
    flaws: tuple[Flaw, ...] = field(default=(), repr=False)  # where rows were left out

    @property
    def range_nm(self) -> tuple[float, float]:
        return self.wavelength_nm[0], self.wavelength_nm[-1]

    def __call__(self, wavelength_nm: np.ndarray) -> np.ndarray:
        return np.interp(wavelength_nm, *self._arrays)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.wavelength_nm), np.array(self.values)

    def __reduce__(self) -> tuple[type, tuple]:
        """Leaves out the arrays, so that use doesn't change a pickle."""
        return Tabulated, (self.wavelength_nm, self.values, self.flaws)


@dataclass(frozen=True)
class Dispersion:
    source: str  # a citation, or what was read from a file
    n: Formula | Tabulated
    k: Tabulated | None = None
    flaws: tuple[Flaw, ...] = field(default=(), repr=False)
    sound_nm: tuple[float, float] = field(default=(0.0, math.inf), repr=False)  # between flaws

    @property
    def range_nm(self) -> tuple[float, float]:
        """Where both n and any k are known."""
        starts, ends = zip(self.n.range_nm, (self.k or self.n).range_nm, self.sound_nm, strict=True)
        return max(starts), min(ends)

    def around(self, low: float, high: float) -> Dispersion:
        """Known only as far as the flaws on either side. Raises ValueError for one in between."""
        return replace(self, sound_nm=sound_span(self.flaws, low, high))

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


def dispersion(source: str, n: Formula | Tabulated | None, k: Tabulated | None) -> Dispersion:
    if n is None:
        raise ValueError("it gives only k; a material needs n as well")
    whole = Dispersion(source, n, k, n.flaws + (k.flaws if k else ()))
    if whole.range_nm[0] >= whole.range_nm[1]:
        raise ValueError("its n and its k have no wavelengths in common")
    return whole


def tabulated(name: str, at: np.ndarray, values: np.ndarray, most: float = math.inf) -> Tabulated:
    """Makes the table of "n" or "k" from rows in any order. Repeated wavelengths are averaged."""
    if not ((at > 0) & (at < 1e99)).all():
        raise ValueError("its wavelengths must be positive and finite")
    at, place = np.unique(at.round(9), return_inverse=True)
    if len(at) < 2:
        raise ValueError(f"it gives {name} at fewer than two wavelengths; give that as a number")
    values = without_noise(values) if name == "k" else values
    with np.errstate(all="ignore"):
        means = np.bincount(place, values) / np.bincount(place)
        apart = np.bincount(place, 2 * abs(values - means[place]) > _REPEAT * values.clip(1)) > 0
    is_bad = apart | ~((means < most) & (means > 0 if name == "n" else means >= 0))

    def cause(row: int) -> str:
        if apart[row]:
            return f"it has two different values of {name} at {at[row]:g} nm"
        if most <= means[row] < math.inf:
            return f"{name} reaches {means[row]:g}; check its columns and decimal marks"
        return _fault(name, means[row], at[row])

    kept = (tuple(each[~is_bad].tolist()) for each in (at, means))
    return Tabulated(next(kept), next(kept), flaws_of(at, is_bad, cause))


def without_noise(loss: np.ndarray) -> np.ndarray:
    """A loss just below zero is none. Past rounding, others must show that loss is positive."""
    noise = np.clip(np.nan_to_num(loss).max(), _ROUNDED_LOSS, _NOISY_LOSS)
    return np.where((loss < 0) & (loss >= -noise), 0.0, loss)


def _fault(name: str, value: float, wavelength_nm: float) -> str:
    rule = "positive" if name == "n" else "0 or more (loss is k > 0, as in n + ik)"
    return f"{name} is {value:g} at {wavelength_nm:g} nm; it must be finite and {rule}"


def _terms(c: Sequence[float], size: int = 2) -> Iterator[Sequence[float]]:
    """Yields the terms with a strength: one that only fills a place may have a pole anywhere."""
    return (c[at : at + size] for at in range(0, len(c), size) if c[at])


def _formula(number: int, w: np.ndarray, c: Sequence[float]) -> np.ndarray | float:
    """The index by one of refractiveindex.info's formulas, for wavelengths in micrometres."""
    match number:
        case 1:  # Sellmeier
            return np.sqrt(1 + c[0] + sum(a * w**2 / (w**2 - b * b) for a, b in _terms(c[1:])))
        case 2:  # Sellmeier, with the poles squared
            return np.sqrt(1 + c[0] + sum(a * w**2 / (w**2 - b) for a, b in _terms(c[1:])))
        case 3:  # a polynomial
            return np.sqrt(c[0] + sum(a * w**p for a, p in _terms(c[1:])))
        case 4:  # two poles and a polynomial
            poles = sum(a * w**p / (w**2 - np.power(b, q)) for a, p, b, q in _terms(c[1:9], 4))
            return np.sqrt(c[0] + poles + sum(a * w**p for a, p in _terms(c[9:])))
        case 5:  # Cauchy
            return c[0] + sum(a * w**p for a, p in _terms(c[1:]))
        case 6:  # gases
            return 1 + c[0] + sum(a / (b - w**-2) for a, b in _terms(c[1:]))
        case 7:  # Herzberger
            pole = 1 / (w**2 - 0.028)
            return c[0] + c[1] * pole + c[2] * pole**2 + c[3] * w**2 + c[4] * w**4 + c[5] * w**6
        case 8:  # for (n² − 1) / (n² + 2)
            refraction = c[0] + c[1] * w**2 / (w**2 - c[2]) + c[3] * w**2
            return np.sqrt((1 + 2 * refraction) / (1 - refraction))
    return np.sqrt(c[0] + c[1] / (w**2 - c[2]) + c[3] * (w - c[4]) / ((w - c[4]) ** 2 + c[5]))
