"""Faults in a file that matter only where the band reaches them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from inverse_design.runtime.deferred import np


class Flaw(NamedTuple):
    """Between two wavelengths, a file gives nothing that can be used."""

    start_nm: float
    end_nm: float
    cause: str


def flaws_of(at: np.ndarray, is_bad: np.ndarray, cause: Callable[[int], str]) -> tuple[Flaw, ...]:
    """Each run of bad rows spoils the ascending wavelengths `at` as far as the next sound rows."""
    edges = np.flatnonzero(np.diff(is_bad, prepend=False, append=False)).reshape(-1, 2).tolist()
    if edges and (~is_bad).sum() < 2:
        raise ValueError(cause(edges[0][0]))
    return tuple(
        Flaw(float(at[max(first - 1, 0)]), float(at[min(after, len(at) - 1)]), cause(first))
        for first, after in edges
    )


def sound_span(flaws: Iterable[Flaw], low: float, high: float) -> tuple[float, float]:
    """The widest span without a flaw around these wavelengths. Raises ValueError for one inside."""
    start, end = 0.0, float("inf")
    for flaw in flaws:
        if flaw.end_nm <= low:
            start = max(start, flaw.end_nm)
        elif flaw.start_nm >= high:
            end = min(end, flaw.start_nm)
        else:
            raise ValueError(flaw.cause)
    return start, end
