"""Where a model may be used, and how its ports split by symmetry."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Interval = tuple[float, float]
_SLACK = 1e-9  # rounding at the very edge of a range


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class OutsideDomainError(ValueError):
    """A model was asked about something that it was not trained for."""


class Domain(Record):
    """A box of named parameters and frequencies. A parameter of zero width is a fixed condition."""

    family: str  # what the parameters describe
    parameters: dict[str, Interval]
    omega: Interval
    lattice: Literal["square", "rectangular", "hexagonal", "none"] = "square"
    unit_nm: float | None = None  # of length, in ω = 2π / λ; the period, unless data were imported

    @property
    def is_imported(self) -> bool:
        return self.unit_nm is not None

    def require(self, name: str, low: float, high: float) -> None:
        """Raises unless the range of one parameter, or of "omega", lies inside."""
        least, most = self.omega if name == "omega" else self.parameters[name]
        if not within((low, high), (least, most)):
            asked = low if low < least else high
            raise OutsideDomainError(
                f"{name} = {asked:.5g} is outside the model's range, {least:.5g} to {most:.5g}"
            )

    def covers(self, other: "Domain") -> bool:
        return (
            (self.family, self.lattice) == (other.family, other.lattice)
            and self.parameters.keys() == other.parameters.keys()
            and within(other.omega, self.omega)
            and all(within(other.parameters[name], own) for name, own in self.parameters.items())
        )


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] - _SLACK <= inner[0] and inner[1] <= outer[1] + _SLACK


class Channel(Record):
    """Combinations of ports that scatter only among themselves.

    Channels that symmetry makes alike name the same `block` of the network's output.
    """

    block: int
    ports: tuple[tuple[float, ...], ...]  # orthonormal rows over all the ports
