"""What every network shares: it gives H, W and K₀, and the expansion does the rest."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from surrogate.domain import MAX_PIXELS, Channel, Domain, Record, ports_of
from surrogate.expansion import Delayed, Expansion, Form, IndependentPoles, Modes

MAX_MODES, MAX_WIDTH, MAX_DEPTH = 128, 1024, 32
MAX_WEIGHTS = 200_000_000
Head = Literal["hamiltonian", "poles"]
_FIRST_LOSS = 0.05  # the root of the absorption that training begins with


class Architecture(Record):
    channels: tuple[Channel, ...]
    modes: int = Field(ge=1, le=MAX_MODES)  # in each block
    width: int = Field(ge=1, le=MAX_WIDTH)
    depth: int = Field(ge=1, le=MAX_DEPTH)
    pixels: int | None = Field(default=None, ge=1, le=MAX_PIXELS)  # along a side of the map, if any
    densenet: bool = False  # in place of the network that reads Fourier coefficients
    head: Head = "hamiltonian"
    lossy: bool = False
    delays: bool = False  # and a background that changes with frequency

    def least_weights(self) -> int:
        """Most of the network's, counted without building it. Raises ValueError past a limit."""
        ports, width, depth = ports_of(self.channels) // len(self.channels), self.width, self.depth
        blocks = len({channel.block for channel in self.channels})
        head = blocks * width * (self.modes * ports + ports * (ports + 1) // 2)
        if not self.pixels:
            count = head + (depth - 1) * width**2
        elif self.densenet:
            growth = width // 4
            count = 4 * head + 27 * growth * sum(width + n * growth for n in range(depth))
        else:
            count = 9 * depth * width**2
        if count > MAX_WEIGHTS:
            raise ValueError(
                f"its network is past the limit of {MAX_WEIGHTS} weights; lower width or depth"
            )
        return count


class Network(nn.Module, ABC):
    """Takes (designs, parameters), in the domain's order, and any maps as (designs, x, y)."""

    def __init__(self, domain: Domain, architecture: Architecture, features: int) -> None:
        super().__init__()
        box = torch.tensor(list(domain.parameters.values()), dtype=torch.float64)
        low, high = box.reshape(-1, 2).T
        self._free, self._middle = high > low, (low + high) / 2
        self._gain = torch.where(self._free, 3.4 / (high - low), 0)
        self._centre, self.scale = sum(domain.omega) / 2, (domain.omega[1] - domain.omega[0]) / 2
        if not domain.is_imported:  # a slab's modes lie this far apart, however narrow the band
            self.scale = max(self.scale, 0.1 * self._centre)
        self._modes, self._head, self.features = architecture.modes, architecture.head, features
        self.blocks = torch.tensor([channel.block for channel in architecture.channels])
        self.ports = torch.tensor([c.ports for c in architecture.channels], dtype=torch.complex128)

        blocks, ports = int(self.blocks.max()) + 1, self.ports.shape[1]
        rates, passage = self._modes + ports, ports * (ports + 2)
        self.losses = _Extra(features, blocks, rates, _FIRST_LOSS) if architecture.lossy else None
        self.delays = _Extra(features, blocks, passage, 0.0) if architecture.delays else None

    @abstractmethod
    def encode(self, inputs: Tensor, maps: Tensor | None) -> tuple[Tensor, Tensor]:
        """[[H, W], [Wᵀ, K₀]] as (designs, blocks, size, size), with the band from about −1 to 1;
        and the last features, as (designs, features).

        `inputs` are the parameters, centred and scaled to a spread of one.
        """

    def forward(self, parameters: Tensor, maps: Tensor | None = None) -> Form:
        """An expansion with the batch axes (designs, blocks)."""
        return self.read(parameters, maps)[0]

    def read(self, parameters: Tensor, maps: Tensor | None) -> tuple[Form, Tensor]:
        """The expansion, and the features that it came from."""
        matrix, features = self.encode((parameters - self._middle) * self._gain, maps)
        form = self._resonances(matrix, self.losses(features) ** 2 if self.losses else None)
        if self.delays:
            ports = self.ports.shape[1]
            rows = self.delays(features).unflatten(-1, (ports + 2, ports))
            slope = (rows[..., 2:, :] + rows[..., 2:, :].mT) / (4 * self.scale)
            form = Delayed(form, self._centre, rows[..., 0, :], rows[..., 1, :] / self.scale, slope)
        return form, features

    def _resonances(self, matrix: Tensor, losses: Tensor | None) -> Form:
        n, scale = self._modes, self.scale
        energies = scale * matrix[..., :n, :n] + self._centre * torch.eye(n, dtype=matrix.dtype)
        coupling, background = scale**0.5 * matrix[..., :n, n:], matrix[..., n:, n:]
        if self._head == "poles":
            amplitudes = torch.complex(coupling, scale**0.5 * matrix[..., n:, :n].mT)
            shared = 0.0 if losses is None else scale * losses[..., :1]
            return IndependentPoles(energies.diagonal(0, -2, -1), amplitudes, background, shared)
        if losses is not None:
            energies = energies - 1j * scale * losses[..., :n].diag_embed()
            background = background + 1j * losses[..., n:].diag_embed()
        return Expansion(energies, coupling, background)

    @torch.no_grad()
    def begin_with(self, delays: Tensor) -> None:
        """One for each real port."""
        assert self.delays
        ports = self.ports.shape[1]
        rows = self.delays.bias.view(-1, ports + 2, ports)
        for block, combinations in zip(self.blocks, self.ports.real, strict=True):
            rows[block, 1] = self.scale * combinations**2 @ delays

    def scattering(self, expansion: Form, omega: Tensor) -> Tensor:
        """S between the real ports, (designs, frequencies, ports, ports)."""
        return self.joined(expansion.scattering(omega[:, None]))

    def joined(self, blocks: Tensor) -> Tensor:
        """From the blocks' matrices (designs, blocks, any, i, j) to those of the real ports."""
        ports = self.ports.to(blocks.dtype)
        return torch.einsum("dcfij,cip,cjq->dfpq", blocks[:, self.blocks], ports, ports)

    def modes(self, expansion: Form) -> Modes:
        """The modes of all channels in one list, with their amplitudes in the real ports."""
        modes = expansion.modes()
        apart = torch.eye(len(self.blocks))[:, None, :, None]
        amplitudes = modes.amplitudes[:, self.blocks]
        return Modes(
            modes.poles[:, self.blocks].flatten(1),
            (amplitudes @ self.ports.to(amplitudes.dtype)).flatten(1, 2),
            (modes.vectors[:, self.blocks, :, None] * apart).flatten(3).flatten(1, 2),
        )


class _Extra(nn.Linear):
    """More outputs for each block, which begin as a constant."""

    def __init__(self, features: int, blocks: int, count: int, first: float) -> None:
        super().__init__(features, blocks * count, dtype=torch.float64)
        self._shape = blocks, count
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, first)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.double()).unflatten(1, self._shape)
