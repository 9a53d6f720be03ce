"""Networks whose last layer is a plain linear one: fully connected, or a DenseNet for maps."""

import itertools

import torch
from torch import Tensor, nn

from surrogate.densenet import DenseNet
from surrogate.domain import Domain
from surrogate.network import Architecture, Network


def perceptron(inputs: int, width: int, depth: int) -> nn.Sequential:
    pairs = itertools.pairwise([inputs] + [width] * depth)
    return nn.Sequential(*itertools.chain(*((nn.Linear(*pair), nn.SiLU()) for pair in pairs)))


class DenseNetwork(Network):
    def __init__(self, domain: Domain, architecture: Architecture) -> None:
        width, depth, has_maps = architecture.width, architecture.depth, bool(architecture.pixels)
        super().__init__(domain, architecture, features=4 * width if has_maps else width)
        # The head gives each block's lower triangle.
        index = torch.arange(size := self._modes + self.ports.shape[1])
        high, low = index.maximum(index[:, None]), index.minimum(index[:, None])
        self._triangle = high * (high + 1) // 2 + low
        if architecture.head == "poles":  # of H only the diagonal, and W has an imaginary part
            modes = slice(self._modes)
            self._triangle[modes, modes] = self._triangle.diagonal()[modes].clone()
            self._triangle[self._modes :, modes] += size**2
            self._triangle = self._triangle.unique(return_inverse=True)[1]
        self._entries = (int(self.blocks.max()) + 1, int(self._triangle.max()) + 1)

        free = int(self._free.sum())
        self.body = (
            DenseNet(free, width, depth, domain.lattice != "none")
            if has_maps
            else perceptron(free, width, depth).double()
        )
        outputs = self._entries[0] * self._entries[1]
        self.head = nn.Linear(self.features, outputs).double()
        with torch.no_grad():  # begin with broad modes, spread over the band and beyond
            self.head.weight *= 0.1
            bias = self.head.bias.view(self._entries).zero_()
            energies = torch.linspace(-2, 3, self._modes).double() * min(self._modes / 7, 1)
            bias[:, self._triangle.diagonal()[: self._modes]] = energies
            couplings = self._triangle[: self._modes, self._modes :]
            bias[:, couplings] = 0.3 * torch.randn(len(bias), *couplings.shape).double()

    def encode(self, inputs: Tensor, maps: Tensor | None) -> tuple[Tensor, Tensor]:
        seen = [maps] if isinstance(self.body, DenseNet) else []
        features = self.body(inputs[:, self._free], *seen)
        return self.head(features).unflatten(1, self._entries)[..., self._triangle], features
