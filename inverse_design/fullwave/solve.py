"""From a structure to its scattering matrix and poles across a band."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from inverse_design.fullwave.basis import (
    Parity,
    bright_sectors,
    dark_sectors,
    depth_basis,
    plane_basis,
)
from inverse_design.fullwave.operator import Operator
from inverse_design.fullwave.permittivity import layer_series
from inverse_design.fullwave.poles import into_x_and_y, newton_step
from inverse_design.fullwave.reduced import ReducedModel
from inverse_design.fullwave.structure import Structure
from inverse_design.fullwave.subspace import Subspace, reduce

Band = tuple[float, float]

DARK_Q = 1e8  # radiation weaker than this is too near the solver's noise to be given a Q
_WINDOW_RATIO = 1.35  # the widest range of frequencies that one factorisation serves
_SIGNATURE_ORDERS = 13
_PER_SECTOR = 4 * _SIGNATURE_ORDERS  # a signature has a half for the x sector and one for y


@dataclass(frozen=True)
class Poles:
    """Resonances, with any leading batch axes."""

    omega: Tensor  # (poles,), complex
    radiation: Tensor  # (poles, ports): amplitudes, up to a factor for each pole
    signature: Tensor  # (poles, any): a unit vector that changes little as the design does

    @property
    def q(self) -> Tensor:
        return self.omega.real / (-2 * self.omega.imag)

    @property
    def x_share(self) -> Tensor:
        return self._share(slice(0, None, 2))

    @property
    def top_share(self) -> Tensor:
        return self._share(slice(0, 2))

    def _share(self, ports: slice) -> Tensor:
        power = self.radiation.real**2 + self.radiation.imag**2
        return power[..., ports].sum(-1) / (power.sum(-1) + 1e-30)

    def __getitem__(self, index: Tensor | tuple[Tensor, Tensor]) -> "Poles":
        return Poles(self.omega[index], self.radiation[index], self.signature[index])


@dataclass(frozen=True)
class Window:
    """One sector's small model for a range of frequencies, and its poles there."""

    operator: Operator
    fields: Tensor
    model: ReducedModel
    serves: Band  # the outermost windows reach to infinity
    poles: Poles
    vectors: Tensor  # (poles, size)


@dataclass(frozen=True)
class Solution:
    windows: list[Window]
    turned: bool  # the y sector is the x sector, turned by 90°

    @cached_property
    def poles(self) -> Poles:
        """Those that radiate, by rising frequency."""
        return self.listed([window.poles for window in self.windows])

    @property
    def dark(self) -> Tensor:
        """Frequencies of the modes that could have radiated, by symmetry, but do not."""
        omega = self._frequencies
        return omega.real[~_radiates(omega)].sort().values

    @property
    def _frequencies(self) -> Tensor:
        return torch.cat([each.poles.omega.detach() for each in self.windows] * (1 + self.turned))

    def listed(self, found: list[Poles]) -> Poles:
        """Each window's poles, or a batch of their variants, in the order of `poles`."""
        if self.turned:
            found = found + [
                Poles(each.omega, each.radiation.roll(1, -1), each.signature.roll(_PER_SECTOR, -1))
                for each in found
            ]
        rank = (omega := self._frequencies).real.argsort(stable=True)
        rank = rank[_radiates(omega[rank])]
        return Poles(
            torch.cat([each.omega for each in found], -1)[..., rank],
            torch.cat([each.radiation for each in found], -2)[..., rank, :],
            torch.cat([each.signature for each in found], -2)[..., rank, :],
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (frequencies, 4, 4), at real or complex frequencies in the band."""
        return self.assembled(omega, [window.model.scattering for window in self.windows])

    def assembled(self, omega: Tensor, blocks: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        """From each window's function to (frequencies, ports, ports, ...) in its own ports."""
        result, real = None, omega.detach().real
        for window, block_at in zip(self.windows, blocks, strict=True):
            (rows,) = torch.where((window.serves[0] <= real) & (real < window.serves[1]))
            if len(rows):
                block, ports = block_at(omega[rows]), window.model.ports
                if result is None:
                    result = block.new_zeros(len(omega), 4, 4, *block.shape[3:])
                for each in (ports, ports + 1) if self.turned else (ports,):
                    result[rows[:, None, None], each[:, None], each] = block
        if result is None:
            raise ValueError("no finite frequency was given")
        return result


def _radiates(omega: Tensor) -> Tensor:
    return -2 * DARK_Q * omega.imag > omega.real


def solve(structure: Structure, band: Band, orders: int, min_q: float | None = None) -> Solution:
    """Solves with at least `orders` plane waves, and finds the poles if `min_q` is given.

    The results are differentiable in the pattern, the thickness and the frequency.
    """
    operators = _operators(structure, band, orders, bright_sectors(structure.symmetry))
    windows = [window for each in operators for window in _windows(each, band, min_q)]
    return Solution(windows, structure.symmetry.diagonal)


@torch.no_grad()
def forbidden_modes(structure: Structure, band: Band, orders: int) -> Tensor:
    """Frequencies of the modes whose parity keeps them from every port."""
    operators = _operators(structure, band, orders, dark_sectors(structure.symmetry))
    found = [w.poles.omega.real for each in operators for w in _windows(each, band, DARK_Q)]
    return torch.cat([torch.zeros(0, dtype=torch.float64), *found])


def depth_degree(structure: Structure, band: Band, orders: int) -> int:
    """Enough polynomials for the waves in the layer, and more as the plane waves rise."""
    index = max(structure.stack.material, structure.stack.fill)
    phase = float(structure.thickness.detach()) * math.hypot(index * band[1], 2 * math.pi)
    return math.ceil(0.6 * phase + 2.2 + 0.6 * math.log2(max(orders, 121) / 121))


def _operators(
    structure: Structure, band: Band, orders: int, sectors: list[Parity]
) -> list[Operator]:
    if not 0 < band[0] <= band[1] < structure.threshold:
        raise ValueError(f"the band {band} must lie below diffraction at {structure.threshold}")
    layer = layer_series(structure, orders)
    depth = depth_basis(depth_degree(structure, band, orders))
    planes = (plane_basis(orders, structure.lattice, parity) for parity in sectors)
    return [Operator(structure, layer, plane, depth) for plane in planes]


def _windows(operator: Operator, band: Band, min_q: float | None) -> Iterator[Window]:
    count = max(1, math.ceil(math.log(band[1] / band[0], _WINDOW_RATIO)))
    start = band[0]
    for index in range(1, count + 1):
        last = index == count
        window = start, band[1] if last else band[0] * (band[1] / band[0]) ** (index / count)
        reduction = reduce(operator, window, min_q)
        model, omega, vectors = reduction.model, reduction.poles, reduction.vectors
        end = math.inf if last else _gap_below(window[1], omega.real)
        omega, vectors = omega[omega.real < end], vectors[omega.real < end]
        vectors = into_x_and_y(model, omega, vectors)
        signature = _signature(operator, reduction.fields, vectors)
        if torch.is_grad_enabled() and operator.is_differentiable:
            model = Subspace(operator, window, reduction.fields).model()
        if len(omega):
            omega, vectors = newton_step(model, omega, vectors)
        poles = Poles(omega, model.radiation(vectors), signature)
        serves = -math.inf if index == 1 else start, end
        yield Window(operator, reduction.fields, model, serves, poles, vectors)
        start = end


def _gap_below(edge: float, poles: Tensor) -> float:
    """A frequency just under `edge` and clear of poles, so that each pole is in one window."""
    marks = sorted([0.99 * edge, edge, *(pole for pole in poles.tolist() if pole > 0.99 * edge)])
    low, high = max(itertools.pairwise(marks), key=lambda gap: gap[1] - gap[0])
    return (low + high) / 2


@torch.no_grad()
def _signature(operator: Operator, fields: Tensor, vectors: Tensor) -> Tensor:
    """Each mode's lowest orders on the faces, laid out alike at any number of plane waves."""
    order = operator.plane.order.repeat(2)
    low = order < _SIGNATURE_ORDERS
    signature = vectors.new_zeros(len(vectors), 2, 2, 2, _SIGNATURE_ORDERS)
    sector = int(min(operator.plane.parity_x) < 0)
    signature[:, sector, operator.row_face[low], operator.row_is_tm[low].long(), order[low]] = (
        vectors @ operator.faces(fields)[:, low].to(vectors.dtype)
    )
    return torch.nn.functional.normalize(signature.flatten(1))
