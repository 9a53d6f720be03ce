"""A convolutional network with a Hamiltonian head, for periodic maps.

Each mode has a low plane-wave order G, and the ports have G = 0. The entry between two of them is a
learnt mixture of the feature maps' Fourier coefficients at G − G′, just as a solver reads ε. So a
shift of the pattern changes only the modes' phases, and not S.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, silu

from surrogate.domain import Domain
from surrogate.network import Architecture, Network

# For each |G|², where its modes begin: the band runs from −1 to 1. From a half-filled silicon slab.
_SHELLS = {
    0: [("film", -3.0)] * 2 + [("film", 2.0)] * 2,
    1: [("TE0", -1.0), ("TM0", 1.0), ("TE1", 2.0)],
    2: [("TE0", 1.0), ("TM0", 2.5)],
    4: [("TE0", 3.5)],
    5: [("TE0", 4.5)],
}
_GAIN, _HEAD_GAIN = 3.0, 3.0  # bring the map, and the head's weights, to a size of about one
_STRIDE = 3  # pixels of the map along one of a feature map

Mode = tuple[int, int, int]  # an order, and which of that order's modes
MODES: list[Mode] = [
    (m, n, rank)
    for m, n in itertools.product(range(-2, 3), repeat=2)
    for rank in range(len(_SHELLS.get(m * m + n * n, ())))
]
# The numbers of modes that fill whole shells.
SHELL_SIZES = [sum(m * m + n * n <= shell for m, n, _ in MODES) for shell in _SHELLS]


class ConvolutionalNetwork(Network):
    def __init__(self, domain: Domain, architecture: Architecture) -> None:
        super().__init__(domain, architecture, features=architecture.width)
        width, side = architecture.width, (architecture.pixels or 0) // _STRIDE
        self.stem = nn.Conv2d(1, width, 9, _STRIDE, padding=3, padding_mode="circular")
        self.conditions = nn.Linear(len(domain.parameters) or 1, width, bias=False)
        self.layers = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, padding_mode="circular")
            for _ in range(architecture.depth)
        )
        self.mixers = nn.ModuleList(nn.Conv2d(width // 2, width, 1) for _ in self.layers)

        last = list(_SHELLS)[SHELL_SIZES.index(architecture.modes)]
        modes = [(m, n, rank) for m, n, rank in MODES if m * m + n * n <= last]
        self.head = _Head(width + 1, side, modes, self.ports.shape[1])
        with torch.no_grad():
            self.conditions.weight *= 0.1

    def encode(self, inputs: Tensor, maps: Tensor | None) -> tuple[Tensor, Tensor]:
        if maps is None:
            raise TypeError("this network needs a map for each design")
        maps = _GAIN * (maps[:, None].float() - 0.6)
        inputs = inputs if inputs.shape[1] else inputs.new_zeros(len(inputs), 1)
        features = self.stem(maps) + self.conditions(inputs.float())[..., None, None]
        features = features.contiguous(memory_format=torch.channels_last)
        for layer, mixer in zip(self.layers, self.mixers, strict=True):
            value, gate = layer(features).chunk(2, 1)
            features = features + mixer(value * silu(gate))
        matrix = self.head(torch.cat([avg_pool2d(maps, _STRIDE), features], 1))
        return matrix[:, None], features.mean((2, 3))


class _Head(nn.Module):
    """From feature maps, the first of which is the pattern itself, to [[H, W], [Wᵀ, K₀]]."""

    def __init__(self, features: int, side: int, modes: list[Mode], ports: int) -> None:
        super().__init__()
        rows = modes + [(0, 0, -1 - port) for port in range(ports)]
        self._opposite = torch.tensor([rows.index((-m, -n, rank)) for m, n, rank in rows])
        pairs, entry, self._sign = _independent_entries(self._opposite.tolist())
        orders = torch.tensor(rows)[:, :2].float()
        steps, step, counts = (orders[pairs[:, 0]] - orders[pairs[:, 1]]).unique(
            dim=0, return_inverse=True, return_counts=True
        )
        by_step = step.argsort(stable=True)
        pairs, self._entry = pairs[by_step], by_step.argsort()[entry]
        self._counts, self._constant = (2 * counts).tolist(), (steps[step[by_step]] == 0).all(1)
        places = torch.cartesian_prod(torch.arange(side), torch.arange(side)).float()
        phase = -2 * math.pi / side * (steps @ places.T)
        self._transform = torch.stack([phase.cos(), phase.sin()], 1).flatten(0, 1) / side**2

        weight = 0.1 * torch.randn(len(pairs), 2, features) / features**0.5
        guess = _first_guess(modes, ports)
        constant, by_density = (matrix[pairs[:, 0], pairs[:, 1]] for matrix in guess)
        weight[..., 0] = torch.view_as_real(by_density) / _GAIN / _HEAD_GAIN
        self.weight = nn.Parameter(weight.flatten(1))
        self.bias = nn.Parameter(constant / _HEAD_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        designs, width = features.shape[:2]
        series = self._transform @ features.permute(2, 3, 0, 1).reshape(-1, designs * width)
        weights = self.weight.view(-1, width).split(self._counts)
        parts = zip(weights, series.view(-1, 2 * designs, width), strict=True)
        products = torch.cat([weight @ each.T for weight, each in parts]).view(-1, 2, 2, designs)
        real = products[:, 0, 0] - products[:, 1, 1] + (self.bias * self._constant)[:, None]
        imaginary = products[:, 0, 1] + products[:, 1, 0]
        # In the real basis cas(G·r) = cos + sin, the entry is Re H(G, G′) − Im H(G, −G′).
        crossed = imaginary.T[:, self._entry[:, self._opposite]] * self._sign[:, self._opposite]
        return _HEAD_GAIN * (real.T[:, self._entry] - crossed)


def _first_guess(modes: list[Mode], count: int) -> tuple[Tensor, Tensor]:
    """Coupled guided modes: the constant part of the matrix, and its slope by the density.

    Material lowers a frequency, and couples two fields as far as they point the same way. A field
    is E_x and E_y even in depth, E_x and E_y odd in depth, and E_z.
    """
    fields, energies = [], []
    for m, n, rank in modes:
        kind, energy = _SHELLS[m * m + n * n][rank]
        x, y = (1j * each / (math.hypot(m, n) or 1) for each in (m, n))
        guided = {
            "TE0": (-y, x, 0, 0, 0),
            "TE1": (0, 0, -y, x, 0),
            "TM0": (0, 0, x / 2, y / 2, 0.7),
        }
        fields.append(guided.get(kind) or tuple(float(axis == rank) for axis in range(5)))
        energies.append(energy)
    ports = [(0.2, 0, 0.2, 0, 0), (0, 0.2, 0, 0.2, 0), (0.2, 0, -0.2, 0, 0), (0, 0.2, 0, -0.2, 0)]
    ports = ports[::2] if count == 2 else [ports[n % 4] for n in range(count)]
    vectors = torch.tensor(fields + ports, dtype=torch.complex64)
    overlap = vectors.conj() @ vectors.T
    is_port = torch.arange(len(vectors)) >= len(modes)
    constant = torch.diag(torch.tensor(energies + [0.0] * len(ports)))
    return constant + 4 * overlap.real * (is_port != is_port[:, None]), -4 * overlap


def _independent_entries(opposite: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Of a Hermitian matrix that time reversal keeps: their (row, column); and for every entry,
    which of them it is and the sign of its imaginary part."""
    size = len(opposite)
    pairs: dict[tuple[int, int], int] = {}
    entry, sign = torch.zeros(size, size, dtype=torch.long), torch.zeros(size, size)
    for a, b in itertools.product(range(size), repeat=2):
        same, conjugate = {(a, b), (opposite[b], opposite[a])}, {(b, a), (opposite[a], opposite[b])}
        first = min(same | conjugate)
        entry[a, b] = pairs.setdefault(first, len(pairs))
        sign[a, b] = (first in same) - (first in conjugate)
    return torch.tensor(list(pairs)), entry, sign
