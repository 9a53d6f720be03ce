"""Light, ports and the scattering matrix. Nothing else knows how the ports are numbered.

Time goes as exp(−iωt). Amplitudes are normalised to power, on the outer faces of the stack.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Side = Literal["superstrate", "substrate"]
SIDES: tuple[Side, Side] = "superstrate", "substrate"
Order = tuple[int, int]
POWERS = ("Tx", "Rx", "Ty", "Ry")  # the columns of `SMatrix.powers`

# (E_x, E_y) of light that goes down. Right-handed light turns as a screw along its own way does, so
# light that goes up has the conjugate.
_HALF = math.sqrt(0.5)
_JONES = {"x": (1, 0), "y": (0, 1), "right": (_HALF, -1j * _HALF), "left": (_HALF, 1j * _HALF)}
_CROSSED = {"x": "y", "y": "x", "p": "s", "s": "p", "right": "left", "left": "right"}
POLARIZATIONS = tuple(_CROSSED)


@dataclass(frozen=True)
class Port:
    """One wave in a half space, with E along x or along y."""

    side: Side
    polarization: Literal["x", "y"]
    order: Order = (0, 0)


ZERO_ORDERS = (
    Port("superstrate", "x"),
    Port("superstrate", "y"),
    Port("substrate", "x"),
    Port("substrate", "y"),
)


def places(ports: Iterable[Port]) -> Tensor:
    """Where these are among ZERO_ORDERS."""
    return torch.tensor([ZERO_ORDERS.index(port) for port in ports], dtype=torch.long)


def turned(ports: Iterable[Port]) -> list[Port]:
    """The same waves, with x and y exchanged."""
    return [Port(p.side, "y" if p.polarization == "x" else "x", p.order[::-1]) for p in ports]


@dataclass(frozen=True)
class Incidence:
    """A plane wave that lights a structure."""

    polarization: str = "x"  # one of POLARIZATIONS
    side: Side = "superstrate"
    polar_deg: float = 0.0
    azimuth_deg: float = 0.0

    def jones(self, polarization: str, goes_up: bool) -> Tensor:
        """(E_x, E_y) of a wave in this plane of incidence."""
        cos, sin = (part(math.radians(self.azimuth_deg)) for part in (math.cos, math.sin))
        known = _JONES | {"p": (cos, sin), "s": (-sin, cos)}
        vector = torch.tensor(known[polarization], dtype=torch.complex128)
        return vector.conj() if goes_up else vector


@dataclass(frozen=True)
class SMatrix:
    """`values[..., i, j]` goes from port j to port i. Leading axes count designs or wavelengths."""

    values: Tensor
    ports: tuple[Port, ...] = ZERO_ORDERS

    def waves(
        self, quantity: str, light: Incidence, analyzer: str = "all", order: Order = (0, 0)
    ) -> Tensor:
        """The amplitudes that "transmission" or "reflection" counts, on a last axis. For
        "absorption" they are all that leave."""
        from_below = light.side == "substrate"
        incoming = light.jones(light.polarization, from_below)
        outgoing = self.values[..., _wave(self.ports, light.side, (0, 0))] @ incoming
        if quantity == "absorption":
            return outgoing
        goes_up = (quantity == "reflection") != from_below
        outgoing = outgoing[
            ..., _wave(self.ports, "superstrate" if goes_up else "substrate", order)
        ]
        if analyzer == "all":
            return outgoing
        named = {"same": light.polarization, "cross": _CROSSED[light.polarization]}
        return (outgoing @ light.jones(named.get(analyzer, analyzer), goes_up).conj())[..., None]

    def amplitude(
        self, quantity: str, light: Incidence, analyzer: str = "same", order: Order = (0, 0)
    ) -> Tensor:
        return self.waves(quantity, light, analyzer, order)[..., 0]

    def power(
        self, quantity: str, light: Incidence, analyzer: str = "all", order: Order = (0, 0)
    ) -> Tensor:
        power = _power(self.waves(quantity, light, analyzer, order)).sum(-1)
        return 1 - power if quantity == "absorption" else power

    def powers(self) -> Tensor:
        """POWERS on the last axis, for light from the superstrate."""
        from_top = _power(self.values[..., _wave(self.ports, "superstrate", (0, 0))])
        sides = (_wave(self.ports, side, (0, 0)) for side in ("substrate", "superstrate"))
        return torch.stack([from_top[..., side, :].sum(-2) for side in sides], -1).flatten(-2)


@dataclass(frozen=True)
class Poles:
    """Resonances, with any leading batch axes."""

    omega: Tensor  # (poles,), complex
    radiation: Tensor  # (poles, ports): amplitudes, up to a factor for each pole
    signature: Tensor  # (poles, any): a unit vector that changes little as the design does
    ports: tuple[Port, ...] = ZERO_ORDERS

    @property
    def q(self) -> Tensor:
        return self.omega.real / (-2 * self.omega.imag)

    @property
    def x_share(self) -> Tensor:
        return self._share([port.polarization == "x" for port in self.ports])

    @property
    def top_share(self) -> Tensor:
        return self._share([port.side == "superstrate" for port in self.ports])

    def _share(self, chosen: list[bool]) -> Tensor:
        power = _power(self.radiation)
        return (power * torch.tensor(chosen)).sum(-1) / (power.sum(-1) + 1e-30)

    def __getitem__(self, index: Tensor | tuple[Tensor, Tensor]) -> "Poles":
        return Poles(self.omega[index], self.radiation[index], self.signature[index], self.ports)


def _wave(ports: tuple[Port, ...], side: str, order: Order) -> slice:
    """The two polarisations of a wave are neighbours."""
    first = next(n for n, port in enumerate(ports) if (port.side, port.order) == (side, order))
    return slice(first, first + 2)


def _power(amplitudes: Tensor) -> Tensor:
    return amplitudes.real**2 + amplitudes.imag**2
