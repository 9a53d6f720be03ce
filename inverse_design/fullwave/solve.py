"""From a structure to its scattering matrix and poles across a band."""

import itertools
import math
from dataclasses import dataclass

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
_WINDOW_RATIO = 1.3  # the widest range of frequencies that one factorisation serves
_SIGNATURE_ORDERS = 13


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
class _Sector:
    """Small models of consecutive windows of frequency, which meet at `cuts`."""

    models: list[ReducedModel]
    cuts: Tensor

    def scattering(self, omega: Tensor) -> Tensor:
        window = torch.bucketize(omega.detach().real.contiguous(), self.cuts)
        ports = len(self.models[0].ports)
        result = torch.zeros(len(omega), ports, ports, dtype=torch.complex128)
        for index in window.unique().tolist():
            result[window == index] = self.models[index].scattering(omega[window == index])
        return result


@dataclass(frozen=True)
class Solution:
    poles: Poles  # those that radiate, by rising frequency
    dark: Tensor  # frequencies of the modes that could have radiated, by symmetry, but do not
    _sectors: list[_Sector]
    _turned: bool  # the y sector is the x sector, turned by 90°

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (frequencies, 4, 4), at real or complex frequencies in the band."""
        result = torch.zeros(len(omega), 4, 4, dtype=torch.complex128)
        for sector in self._sectors:
            ports, block = sector.models[0].ports, sector.scattering(omega)
            for shift in (0, 1) if self._turned else (0,):
                result[:, ports[:, None] + shift, ports + shift] = block
        return result


def solve(structure: Structure, band: Band, orders: int, min_q: float | None = None) -> Solution:
    """Solves with at least `orders` plane waves, and finds the poles if `min_q` is given.

    The results are differentiable in the pattern, the thickness and the frequency.
    """
    operators = _operators(structure, band, orders, bright_sectors(structure.symmetry))
    sectors, found = zip(*(_solve_sector(each, band, min_q) for each in operators), strict=True)
    if turned := structure.symmetry.diagonal:
        found += (Poles(found[0].omega, found[0].radiation.roll(1, -1), found[0].signature),)
    poles = Poles(
        torch.cat([each.omega for each in found]),
        torch.cat([each.radiation for each in found]),
        torch.block_diag(*(each.signature for each in found)),
    )
    poles = poles[poles.omega.real.argsort(stable=True)]
    bright = -2 * DARK_Q * poles.omega.imag > poles.omega.real
    return Solution(poles[bright], poles.omega.real[~bright].detach(), list(sectors), turned)


@torch.no_grad()
def forbidden_modes(structure: Structure, band: Band, orders: int) -> Tensor:
    """Frequencies of the modes whose parity keeps them from every port."""
    operators = _operators(structure, band, orders, dark_sectors(structure.symmetry))
    found = [_solve_sector(each, band, DARK_Q)[1].omega.real for each in operators]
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


def _solve_sector(operator: Operator, band: Band, min_q: float | None) -> tuple[_Sector, Poles]:
    count = max(1, math.ceil(math.log(band[1] / band[0], _WINDOW_RATIO)))
    models, cuts, parts = [], [band[0]], []
    for index in range(1, count + 1):
        last = index == count
        window = cuts[-1], band[1] if last else band[0] * (band[1] / band[0]) ** (index / count)
        reduction = reduce(operator, window, min_q)
        model, omega, vectors = reduction.model, reduction.poles, reduction.vectors
        cuts.append(window[1] if last else _gap_below(window[1], omega.real))
        omega, vectors = omega[omega.real < cuts[-1]], vectors[omega.real < cuts[-1]]
        vectors = into_x_and_y(model, omega, vectors)
        signature = _signature(operator, reduction.fields, vectors)
        if torch.is_grad_enabled() and operator.is_differentiable:
            model = Subspace(operator, window, reduction.fields).model()
        if len(omega):
            omega, vectors = newton_step(model, omega, vectors)
        radiation = omega.new_zeros(len(omega), 4)
        radiation[:, model.ports] = vectors @ model.port_rows
        models.append(model)
        parts.append((omega, radiation, signature))
    sector = _Sector(models, torch.tensor(cuts[1:-1], dtype=torch.float64))
    return sector, Poles(*(torch.cat(part) for part in zip(*parts, strict=True)))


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
    signature = vectors.new_zeros(len(vectors), 2, 2, _SIGNATURE_ORDERS)
    signature[:, operator.row_face[low], operator.row_is_tm[low].long(), order[low]] = (
        vectors @ operator.faces(fields)[:, low].to(vectors.dtype)
    )
    return torch.nn.functional.normalize(signature.flatten(1))
