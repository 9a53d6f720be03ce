"""A small fully connected network from shape parameters to H, W and K₀."""

import itertools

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


class Network(nn.Module):
    """Takes parameters as (designs, parameters), in the domain's order."""

    def __init__(self, domain: Domain, architecture: Architecture) -> None:
        super().__init__()
        low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
        self._free = high > low
        self._middle, self._half = (low + high)[self._free] / 2, (high - low)[self._free] / 2
        self._centre, self._scale = sum(domain.omega) / 2, (domain.omega[1] - domain.omega[0]) / 2
        self._scale = max(self._scale, 0.1 * self._centre)

        self.blocks = torch.tensor([channel.block for channel in architecture.channels])
        self.ports = torch.tensor([c.ports for c in architecture.channels], dtype=torch.complex128)
        self._modes, ports = architecture.modes, self.ports.shape[1]
        # One symmetric matrix for each block, [[H, W], [Wᵀ, K₀]], stored as its lower triangle.
        size = self._modes + ports
        high, low = (
            (index := torch.arange(size)).maximum(index[:, None]),
            index.minimum(index[:, None]),
        )
        self._triangle = high * (high + 1) // 2 + low
        self._entries = (int(self.blocks.max()) + 1, size * (size + 1) // 2)

        widths = [len(self._half)] + [architecture.width] * architecture.depth
        hidden = [(nn.Linear(*pair), nn.SiLU()) for pair in itertools.pairwise(widths)]
        self.body = nn.Sequential(*itertools.chain(*hidden))
        self.head = nn.Linear(widths[-1], self._entries[0] * self._entries[1])
        self.double()
        with torch.no_grad():  # begin with broad modes, spread over the band and beyond
            self.head.weight *= 0.1
            bias = self.head.bias.view(self._entries).zero_()
            bias[:, self._triangle.diagonal()[: self._modes]] = torch.linspace(
                -2, 3, self._modes
            ).double()
            couplings = self._triangle[: self._modes, self._modes :]
            bias[:, couplings] = 0.3 * torch.randn(len(bias), *couplings.shape).double()

    def forward(self, parameters: Tensor) -> Expansion:
        """An expansion with the batch axes (designs, blocks)."""
        inputs = 1.7 * (parameters[:, self._free] - self._middle) / self._half
        matrix = self.head(self.body(inputs)).unflatten(1, self._entries)[..., self._triangle]
        n = self._modes
        return Expansion(
            self._scale * matrix[..., :n, :n] + self._centre * torch.eye(n, dtype=torch.float64),
            self._scale**0.5 * matrix[..., :n, n:],
            matrix[..., n:, n:],
        )

    def scattering(self, expansion: Expansion, omega: Tensor) -> Tensor:
        """S between the real ports, (designs, frequencies, ports, ports)."""
        channels = expansion.scattering(omega[:, None])[:, self.blocks]
        return torch.einsum("dcfij,cip,cjq->dfpq", channels, self.ports, self.ports)

    def modes(self, expansion: Expansion) -> Modes:
        """The modes of all channels in one list, with their amplitudes in the real ports."""
        modes = expansion.modes()
        apart = torch.eye(len(self.blocks))[:, None, :, None]
        return Modes(
            modes.poles[:, self.blocks].flatten(1),
            (modes.amplitudes[:, self.blocks] @ self.ports).flatten(1, 2),
            (modes.vectors[:, self.blocks, :, None] * apart).flatten(3).flatten(1, 2),
        )
