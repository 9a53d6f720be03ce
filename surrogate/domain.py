"""Where a model may be used, and how its ports split into channels by symmetry."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

Interval = tuple[float, float]
_SLACK = 1e-9  # rounding at the very edge of a range
MAX_PORTS, MAX_PIXELS = 128, 192
Symmetry = Literal["none", "mirror-z", "mirror-x", "mirror-y", "mirror-xy", "c4v"]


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


def require_domain(domain: Domain) -> None:
    """Raises ValueError for ranges that no sound file holds."""
    for name, (low, high) in domain.parameters.items():
        if not 0 <= high - low < math.inf:
            raise ValueError(f"the range of {name} is not finite and ascending")
    if not 0 <= domain.omega[0] <= domain.omega[1] < math.inf:
        raise ValueError("the range of omega is not positive, finite and ascending")
    if domain.unit_nm is not None and not 0 < domain.unit_nm < math.inf:
        raise ValueError("unit_nm is not positive and finite")


def ports_of(channels: Sequence[Channel]) -> int:
    """How many there are, which the channels must share out evenly."""
    rows = [row for channel in channels for row in channel.ports]
    if len(rows) > MAX_PORTS:
        raise ValueError(f"it is past the limit of {MAX_PORTS} ports")
    if not (
        {len(row) for row in rows} == {len(rows)}
        and len({len(channel.ports) for channel in channels}) == 1
        and all(0 <= channel.block < len(channels) for channel in channels)
        and np.abs(rows).max() <= 1
    ):
        raise ValueError("its channels do not share out the ports")
    return len(rows)


def channels_of(ports: int, symmetries: Collection[str]) -> tuple[Channel, ...]:
    """A mirror in z swaps the first half of the ports with the second. For the other symmetries the
    ports come in pairs, E along x and then along y: a mirror in x or y keeps the two apart, and c4v
    also makes them alike."""
    apart, mirrored = bool(set(symmetries) - {"none", "mirror-z"}), "mirror-z" in symmetries
    if ports % (needed := 2 ** (apart + mirrored)):
        raise ValueError(
            f"symmetry: {', '.join(symmetries)} needs a multiple of {needed} ports, not {ports}"
        )
    planes = np.eye(2)[:, None] if apart else np.ones((1, 1, 1))
    depths = math.sqrt(0.5) * np.array([[[1, 1]], [[1, -1]]]) if mirrored else np.ones((1, 1, 1))
    return tuple(
        Channel(
            block=j if "c4v" in symmetries else i * len(depths) + j,
            ports=np.kron(np.kron(depth, np.eye(ports // needed)), plane).tolist(),
        )
        for i, plane in enumerate(planes)
        for j, depth in enumerate(depths)
    )
