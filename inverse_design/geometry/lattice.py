"""The cell that repeats, and the mirrors that a pattern may have in it."""

import math
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Lattice:
    """A rectangular lattice, in units of its period along x."""

    aspect: float = 1.0  # the period along y

    @property
    def reciprocal(self) -> tuple[float, float]:
        """The lengths of the reciprocal vectors along x and y."""
        return 2 * math.pi, 2 * math.pi / self.aspect


@dataclass(frozen=True)
class Symmetry:
    """Mirrors through the middle of the cell."""

    mirror_x: bool = False  # x -> -x
    mirror_y: bool = False
    diagonal: bool = False  # x <-> y; set only together with the other two

    def includes(self, other: "Symmetry") -> bool:
        return all(own >= wanted for own, wanted in zip(astuple(self), astuple(other), strict=True))


SQUARE = Lattice()
NO_SYMMETRY = Symmetry()
TWO_MIRRORS = Symmetry(mirror_x=True, mirror_y=True)
C4V = Symmetry(mirror_x=True, mirror_y=True, diagonal=True)
SYMMETRIES = {
    "none": NO_SYMMETRY,
    "mirror-x": Symmetry(mirror_x=True),
    "mirror-y": Symmetry(mirror_y=True),
    "mirror-xy": TWO_MIRRORS,
    "c4v": C4V,
}
