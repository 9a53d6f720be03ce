"""What every network shares: it gives H, W and K₀, and the expansion does the rest."""

from abc import ABC, abstractmethod

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from surrogate.domain import Channel, Domain, Record
from surrogate.expansion import Expansion, Modes


class Architecture(Record):
    channels: tuple[Channel, ...]
    modes: PositiveInt  # in each block
    width: PositiveInt
    depth: PositiveInt
    pixels: PositiveInt | None = None  # along a side of the map, for a convolutional network


class Network(nn.Module, ABC):
    """Takes (designs, parameters), in the domain's order, and any maps as (designs, x, y)."""

    def __init__(self, domain: Domain, architecture: Architecture) -> None:
        super().__init__()
        low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
        self._free, self._middle = high > low, (low + high) / 2
        self._gain = torch.where(self._free, 3.4 / (high - low), 0)
        self._centre, self._scale = sum(domain.omega) / 2, (domain.omega[1] - domain.omega[0]) / 2
        self._scale = max(self._scale, 0.1 * self._centre)
        self._modes = architecture.modes
        self.blocks = torch.tensor([channel.block for channel in architecture.channels])
        self.ports = torch.tensor([c.ports for c in architecture.channels], dtype=torch.complex128)

    @abstractmethod
    def matrix(self, inputs: Tensor, maps: Tensor | None) -> Tensor:
        """[[H, W], [Wᵀ, K₀]] as (designs, blocks, size, size), with the band from about −1 to 1.

        `inputs` are the parameters, centred and scaled to a spread of one.
        """

    def forward(self, parameters: Tensor, maps: Tensor | None = None) -> Expansion:
        """An expansion with the batch axes (designs, blocks)."""
        matrix, n = self.matrix((parameters - self._middle) * self._gain, maps), self._modes
        return Expansion(
            self._scale * matrix[..., :n, :n] + self._centre * torch.eye(n, dtype=matrix.dtype),
            self._scale**0.5 * matrix[..., :n, n:],
            matrix[..., n:, n:],
        )

    def scattering(self, expansion: Expansion, omega: Tensor) -> Tensor:
        """S between the real ports, (designs, frequencies, ports, ports)."""
        return self.joined(expansion.scattering(omega[:, None]))

    def joined(self, blocks: Tensor) -> Tensor:
        """From the blocks' matrices (designs, blocks, any, i, j) to those of the real ports."""
        ports = self.ports.to(blocks.dtype)
        return torch.einsum("dcfij,cip,cjq->dfpq", blocks[:, self.blocks], ports, ports)

    def modes(self, expansion: Expansion) -> Modes:
        """The modes of all channels in one list, with their amplitudes in the real ports."""
        modes = expansion.modes()
        apart = torch.eye(len(self.blocks))[:, None, :, None]
        amplitudes = modes.amplitudes[:, self.blocks]
        return Modes(
            modes.poles[:, self.blocks].flatten(1),
            (amplitudes @ self.ports.to(amplitudes.dtype)).flatten(1, 2),
            (modes.vectors[:, self.blocks, :, None] * apart).flatten(3).flatten(1, 2),
        )
