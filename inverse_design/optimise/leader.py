"""The best design of a search so far, for when it is cut short."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from inverse_design.analysis.verification import Verification
from inverse_design.geometry.layout import Layout

Drawing = tuple[Layout, float]  # polygons that keep the rules, and the thickness


class Standing(IntEnum):
    """A design that has come farther is the better one."""

    MET, MISSED, ON_GRID, SETTLED, POLISHED, FOUND = range(6)


@dataclass(frozen=True)
class Candidate:
    standing: Standing
    miss: float  # among those of the same standing
    draw: Callable[[], Drawing | None]
    verification: Verification | None = None  # unless it was verified before a resumption


class Incumbent:
    best: Candidate | None = None

    def offer(self, new: Candidate) -> None:
        if not self.best or (new.standing, new.miss) < (self.best.standing, self.best.miss):
            self.best = new

    def verification_of(self, drawing: Drawing) -> Verification | None:
        """If it is the best design, and its verification is at hand."""
        known = self.best.verification if self.best else None
        return known if self.best and known and self.best.draw() == drawing else None
