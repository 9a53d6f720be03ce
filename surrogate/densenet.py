"""A DenseNet (Huang et al., arXiv:1608.06993): from a map and its parameters to features."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, silu

_BLOCKS = 3


class DenseNet(nn.Module):
    """Each block has `depth` layers. A periodic map has no places, so its features are averaged."""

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
