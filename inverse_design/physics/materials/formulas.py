"""The nine dispersion formulas of refractiveindex.info, for a wavelength `w` in micrometres."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from inverse_design.runtime.deferred import np

Coefficients = Sequence[float]


def _terms(c: Coefficients, size: int = 2) -> Iterator[Coefficients]:
    """Those with a strength: one that only fills a place may have a pole anywhere."""
    return (c[at : at + size] for at in range(0, len(c), size) if c[at])


def _powers(w: np.ndarray, c: Coefficients) -> np.ndarray | float:
    return sum(strength * w**power for strength, power in _terms(c))


def _sellmeier(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.sqrt(1 + c[0] + sum(a * w**2 / (w**2 - b * b) for a, b in _terms(c[1:])))


def _sellmeier_2(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.sqrt(1 + c[0] + sum(a * w**2 / (w**2 - b) for a, b in _terms(c[1:])))


def _polynomial(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.sqrt(c[0] + _powers(w, c[1:]))


def _poles_and_powers(w: np.ndarray, c: Coefficients) -> np.ndarray:
    poles = sum(a * w**p / (w**2 - np.power(b, q)) for a, p, b, q in _terms(c[1:9], 4))
    return np.sqrt(c[0] + poles + _powers(w, c[9:]))


def _cauchy(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.add(c[0], _powers(w, c[1:]))


def _gas(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.add(1 + c[0], sum(a / (b - w**-2) for a, b in _terms(c[1:])))


def _herzberger(w: np.ndarray, c: Coefficients) -> np.ndarray:
    pole = 1 / (w**2 - 0.028)
    return c[0] + c[1] * pole + c[2] * pole**2 + c[3] * w**2 + c[4] * w**4 + c[5] * w**6


def _retro(w: np.ndarray, c: Coefficients) -> np.ndarray:
    refraction = c[0] + c[1] * w**2 / (w**2 - c[2]) + c[3] * w**2  # (n² − 1) / (n² + 2)
    return np.sqrt((1 + 2 * refraction) / (1 - refraction))


def _exotic(w: np.ndarray, c: Coefficients) -> np.ndarray:
    return np.sqrt(c[0] + c[1] / (w**2 - c[2]) + c[3] * (w - c[4]) / ((w - c[4]) ** 2 + c[5]))


class Definition(NamedTuple):
    n: Callable[[np.ndarray, Coefficients], np.ndarray]
    size: int  # coefficients at most; files leave out the last ones where they are 0


FORMULAS = {
    1: Definition(_sellmeier, 17),
    2: Definition(_sellmeier_2, 17),
    3: Definition(_polynomial, 17),
    4: Definition(_poles_and_powers, 17),
    5: Definition(_cauchy, 11),
    6: Definition(_gas, 11),
    7: Definition(_herzberger, 6),
    8: Definition(_retro, 4),
    9: Definition(_exotic, 6),
}
