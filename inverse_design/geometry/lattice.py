"""The cell that repeats, and the mirrors that a pattern may have in it."""

import math
from dataclasses import astuple, dataclass

from inverse_design.geometry.device import Device


@dataclass(frozen=True)
class Lattice:
    """A rectangular cell, in units of its period along x. A hexagonal lattice is a centred one: its
    pattern also repeats after half of both periods."""

    aspect: float = 1.0  # the period along y
    centred: bool = False

    @property
    def reciprocal(self) -> tuple[float, float]:
        """The lengths of the cell's reciprocal vectors along x and y."""
        return 2 * math.pi, 2 * math.pi / self.aspect

    @property
    def nominal(self) -> "Lattice":
        """One that all nearly equal lattices share, so that they choose the same orders."""
        if self.centred:
            return HEXAGONAL
        return Lattice(1.02 ** round(math.log(self.aspect, 1.02)))


@dataclass(frozen=True)
class Cell:
    """The rectangle that is written, in nanometres."""

    x: float
    y: float
    centred: bool = False

    @staticmethod
    def of(device: Device, period: float, period_y: float = 0) -> "Cell":
        """`period_y` counts only where the lattice leaves it free."""
        return Cell(period, device.tied_aspect * period or period_y, device.lattice == "hexagonal")

    @property
    def lattice(self) -> Lattice:
        return Lattice(self.y / self.x, self.centred)

    @property
    def size(self) -> tuple[float, float]:
        return self.x, self.y

    def on_grid(self) -> "Cell":
        x = round(self.x)
        return Cell(x, round(HEXAGONAL.aspect * x if self.centred else self.y), self.centred)


@dataclass(frozen=True)
class Symmetry:
    """Mirrors through the middle of the cell."""

    mirror_x: bool = False  # x -> -x
    mirror_y: bool = False
    diagonal: bool = False  # x <-> y; set only together with the other two

    def includes(self, other: "Symmetry") -> bool:
        return all(own >= wanted for own, wanted in zip(astuple(self), astuple(other), strict=True))


SQUARE, HEXAGONAL = Lattice(), Lattice(math.sqrt(3), centred=True)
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
