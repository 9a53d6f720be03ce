"""A small fully connected network, for shapes that a few numbers describe."""

import itertools

import torch
from torch import Tensor, nn

from surrogate.domain import Domain
from surrogate.network import Architecture, Network


class DenseNetwork(Network):
    def __init__(self, domain: Domain, architecture: Architecture) -> None:
        super().__init__(domain, architecture)
        # The head gives each block's lower triangle.
        index = torch.arange(size := self._modes + self.ports.shape[1])
        high, low = index.maximum(index[:, None]), index.minimum(index[:, None])
        self._triangle = high * (high + 1) // 2 + low
        self._entries = (int(self.blocks.max()) + 1, size * (size + 1) // 2)

        widths = [int(self._free.sum())] + [architecture.width] * architecture.depth
        hidden = [(nn.Linear(*pair), nn.SiLU()) for pair in itertools.pairwise(widths)]
        self.body = nn.Sequential(*itertools.chain(*hidden))
        self.head = nn.Linear(widths[-1], self._entries[0] * self._entries[1])
        self.double()
        with torch.no_grad():  # begin with broad modes, spread over the band and beyond
            self.head.weight *= 0.1
            bias = self.head.bias.view(self._entries).zero_()
            energies = torch.linspace(-2, 3, self._modes).double()
            bias[:, self._triangle.diagonal()[: self._modes]] = energies
            couplings = self._triangle[: self._modes, self._modes :]
            bias[:, couplings] = 0.3 * torch.randn(len(bias), *couplings.shape).double()

    def matrix(self, inputs: Tensor, maps: Tensor | None) -> Tensor:
        entries = self.head(self.body(inputs[:, self._free]))
        return entries.unflatten(1, self._entries)[..., self._triangle]
