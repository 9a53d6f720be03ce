"""Networks whose last layer is a plain linear one: fully connected, or a DenseNet for maps."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, silu

from surrogate.domain import Domain
from surrogate.network import Architecture, Network

_BLOCKS = 3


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


class DenseNet(nn.Module):
    """From a map and its parameters to features (Huang et al., arXiv:1608.06993). Each block has
    `depth` layers. A periodic map has no places, so its features are averaged."""

    def __init__(self, parameters: int, width: int, depth: int, periodic: bool) -> None:
        super().__init__()
        growth, self._places = max(width // 4, 1), 1 if periodic else 3

        def convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Conv2d:
            mode = "circular" if periodic else "zeros"
            return nn.Conv2d(inputs, outputs, side, stride, side // 2, padding_mode=mode)  # type: ignore[arg-type]

        self.stem = convolution(1, width, 7, 3)
        self.layers = nn.ModuleList(
            nn.ModuleList(convolution(width + n * growth, growth, 3) for n in range(depth))
            for _ in range(_BLOCKS)
        )
        self.transitions = nn.ModuleList(
            convolution(width + depth * growth, width, 1) for _ in range(_BLOCKS)
        )
        self.width = 4 * width
        self.mixer = nn.Linear(width * self._places**2 + parameters, self.width)

    def forward(self, inputs: Tensor, maps: Tensor) -> Tensor:
        features = self.stem(3 * (maps[:, None].float() - 0.5))
        features = features.contiguous(memory_format=torch.channels_last)
        for block, transition in enumerate(self.transitions):
            features = avg_pool2d(features, 2, ceil_mode=True) if block else features
            for layer in self.layers[block].children():
                features = torch.cat([features, layer(silu(features))], 1)
            features = transition(silu(features))
        pooled = pooled_to(features, self._places).flatten(1)
        return silu(self.mixer(torch.cat([pooled, inputs.float()], 1))).double()


def pooled_to(features: Tensor, places: int) -> Tensor:
    """What adaptive_avg_pool2d gives, whose own gradient is not repeatable on a GPU."""
    for axis in (-2, -1):
        side = features.shape[axis]
        spans = ((n * side // places, math.ceil((n + 1) * side / places)) for n in range(places))
        means = [features.narrow(axis, start, end - start).mean(axis) for start, end in spans]
        features = torch.stack(means, axis)
    return features
