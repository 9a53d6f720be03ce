"""From a structure to its scattering matrix and poles across a band."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from inverse_design.geometry.structure import Structure
from inverse_design.physics.medium import Band
from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import ZERO_ORDERS, Poles, places, turned
from inverse_design.runtime.devices import side_by_side
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.basis import (
    Parity,
    bright_sectors,
    circular_orders,
    dark_sectors,
    depth_basis,
    plane_basis,
)
from inverse_design.solver.operator import Operator
from inverse_design.solver.permittivity import LayerSeries, layer_series
from inverse_design.solver.poles import into_x_and_y, newton_step, perturb_poles
from inverse_design.solver.reduced import ReducedModel
from inverse_design.solver.subspace import Reduction, Subspace, reduce

DARK_Q = 1e8  # radiation weaker than this is too near the solver's noise to be given a Q
_WINDOW_RATIO = 1.35  # the widest range of frequencies that one factorisation serves
# Windows are cut finer, up to a point, until the fits of the materials and of the contrast hold.
_MISFIT, _CONTRAST_RATIO, _MOST_CUTS = 1e-3, 1.25, 8
# The sizes of sectors that are solved side by side. With less, threads mostly wait for each other,
# and more would take too much memory.
THREADED = 200, 1300
_BROADEST_DARK_Q = 5.0
_SIGNATURE_ORDERS = 13
_PER_SECTOR = 4 * _SIGNATURE_ORDERS  # a signature has a half for the x sector and one for y


@dataclass(frozen=True)
class Window:
    """One sector's small model for a range of frequencies, and its poles there."""

    operator: Operator
    fields: Tensor
    model: ReducedModel
    serves: Band  # the outermost windows reach to infinity
    poles: Poles
    vectors: Tensor  # (poles, size)
    radiated: Tensor  # (poles,): the share of the loss that leaves through the ports

    def varied(self, structure: Structure, layer: LayerSeries) -> "Window":
        old = self.operator
        plane = plane_basis(old.plane.count, structure.lattice, old.plane.parity_x)
        operator = Operator(structure, layer, plane, old.depth, old.band)
        model = Subspace(operator, self.fields).model()
        operator.release()
        omega, vectors = self.poles.omega, self.vectors
        if len(omega):
            change = (model.matrix(omega) - self.model.matrix(omega)) @ vectors[..., None]
            shift, turn = perturb_poles(self.model, omega, vectors, change)
            omega, vectors = omega + shift, vectors + turn
        poles = Poles(omega, model.radiation(omega, vectors), self.poles.signature)
        return replace(self, operator=operator, model=model, poles=poles, vectors=vectors)


@dataclass(frozen=True)
class Solution:
    windows: list[Window]
    turned: bool  # the y sector is the x sector, turned by 90°
    ranked_as: "Solution | None" = None  # lists its poles in that one's order

    @cached_property
    def poles(self) -> Poles:
        """Those that radiate, by rising frequency."""
        return self.listed([window.poles for window in self.windows])

    @property
    def structure(self) -> Structure:
        return self.windows[0].operator.structure

    @property
    def has_metal(self) -> bool:
        """In the patterned layer."""
        return any(window.operator.media.has_metal for window in self.windows)

    @property
    def radiated(self) -> Tensor:
        """For each of `poles`, the share of its loss that leaves through the ports."""
        return self._radiated[self._rank]

    @property
    def dark(self) -> Tensor:
        """Frequencies of the modes that could have radiated, by symmetry, but do not."""
        return self._frequencies.real[~self._is_bright].sort().values

    @property
    def _frequencies(self) -> Tensor:
        return torch.cat([each.poles.omega.detach() for each in self.windows] * (1 + self.turned))

    @property
    def _radiated(self) -> Tensor:
        return torch.cat([each.radiated for each in self.windows] * (1 + self.turned))

    @property
    def _is_bright(self) -> Tensor:
        return -2 * DARK_Q * self._frequencies.imag * self._radiated > self._frequencies.real

    @cached_property
    def _rank(self) -> Tensor:
        if self.ranked_as:
            return self.ranked_as._rank
        rank = self._frequencies.real.argsort(stable=True)
        return rank[self._is_bright[rank]]

    def origin(self, pole: int) -> tuple[Window, int, bool]:
        """The window of one of `poles`, its place there, and whether it was turned."""
        homes = [(each, place) for each in self.windows for place in range(len(each.vectors))]
        is_turned, index = divmod(int(self._rank[pole]), len(homes))
        return *homes[index], bool(is_turned)

    @torch.no_grad()
    def varied(self, structure: Structure) -> "Solution":
        """For a structure that differs very little, and has the same mirrors. As the answers are
        stationary in the fields, these are kept, and so is the order of the poles."""
        first = self.windows[0].operator
        same = (
            structure.pattern is first.layer.pattern
            and structure.lattice == first.structure.lattice
        )
        layer = first.layer if same else layer_series(structure, first.plane.count)
        return Solution([each.varied(structure, layer) for each in self.windows], self.turned, self)

    def misfit(self, omega: Tensor) -> Tensor:
        """That of `Structure.misfit`, for the fits that this solution used."""
        misfit = torch.zeros(len(omega), 2, dtype=torch.float64)
        for window in self.windows:
            rows = (window.serves[0] <= omega) & (omega < window.serves[1])
            misfit[rows] = self.structure.misfit(window.operator.media, omega[rows])
        return misfit

    def listed(self, found: list[Poles]) -> Poles:
        """Each window's poles, or a batch of their variants, in the order of `poles`."""
        if self.turned:
            swapped = places(turned(ZERO_ORDERS))
            found = found + [
                Poles(
                    each.omega, each.radiation[..., swapped], each.signature.roll(_PER_SECTOR, -1)
                )
                for each in found
            ]
        rank = self._rank
        return Poles(
            torch.cat([each.omega for each in found], -1)[..., rank],
            torch.cat([each.radiation for each in found], -2)[..., rank, :],
            torch.cat([each.signature for each in found], -2)[..., rank, :],
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S between the zero orders, at real or complex frequencies in the band."""
        return self.assembled(omega, [window.model.scattering for window in self.windows])

    def assembled(self, omega: Tensor, blocks: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        """From each window's function to (frequencies, ports, ports, ...) in its own ports."""
        result, real = None, omega.detach().real
        for window, block_at in zip(self.windows, blocks, strict=True):
            (rows,) = torch.where((window.serves[0] <= real) & (real < window.serves[1]))
            if len(rows):
                block, ports, count = block_at(omega[rows]), window.model.ports, len(ZERO_ORDERS)
                if result is None:
                    result = block.new_zeros(len(omega), count, count, *block.shape[3:])
                for each in map(places, (ports, turned(ports))[: 1 + self.turned]):
                    result[rows[:, None, None], each[:, None], each] = block
        if result is None:
            raise ValueError("no finite frequency was given")
        return result


def solve(
    structure: Structure, band: Band, orders: int, min_q: float | None = None, residual: float = 1.0
) -> Solution:
    """Solves with at least `orders` plane waves, and finds the poles if `min_q` is given.

    The results are differentiable in the pattern, the thickness and the frequency. Their error
    goes as the square of `residual`, and that of their gradients as `residual` itself. Raises
    SolverError if the solve breaks down.
    """
    windows = _windows(structure, band, orders, bright_sectors(structure.symmetry), min_q, residual)
    return Solution(windows, structure.symmetry.diagonal)


class Solved(Protocol):
    @property
    def structure(self) -> Structure: ...
    @property
    def poles(self) -> Poles: ...
    def scattering(self, omega: Tensor) -> Tensor: ...


def respond(solutions: Sequence[Solved]) -> Response:
    """As a batch of designs."""

    def stacked(name: str, filler: complex) -> Tensor:
        rows = [getattr(solution.poles, name) for solution in solutions]
        count = max(1, *map(len, rows))
        fillers = (row.new_full((count - len(row), *row.shape[1:]), filler) for row in rows)
        return torch.stack([torch.cat(pair) for pair in zip(rows, fillers, strict=True)])

    def at_frequencies(omega: Tensor) -> Tensor:
        pairs = zip(solutions, omega, strict=True)
        return torch.stack([solution.scattering(row) for solution, row in pairs])

    def poles() -> Poles:
        omega = stacked("omega", NO_POLE)
        return Poles(omega, stacked("radiation", 1), stacked("signature", 0))

    period_nm = torch.tensor([each.structure.period_nm for each in solutions], dtype=torch.float64)
    return Response(period_nm, poles, at_frequencies)


@torch.no_grad()
def forbidden_modes(structure: Structure, band: Band, orders: int) -> Tensor:
    """Frequencies of the modes whose parity keeps them from every port."""
    windows = _windows(structure, band, orders, dark_sectors(structure.symmetry), _BROADEST_DARK_Q)
    found = [window.poles.omega.real for window in windows]
    return torch.cat([torch.zeros(0, dtype=torch.float64), *found])


def depth_degree(structure: Structure, band: Band, orders: int) -> int:
    """Enough polynomials for the waves in the layer, and more as the plane waves rise."""
    media = structure.over(band)
    index = max(abs(media.material.middle), abs(media.fill.middle))
    shortest_side = min(structure.lattice.nominal.aspect, 1)
    across = math.hypot(index * band[1], 2 * math.pi / shortest_side)
    phase = float(torch.as_tensor(structure.patterned.thickness).detach()) * across
    return math.ceil(0.6 * phase + 2.2 + 0.6 * math.log2(max(orders, 121) / 121))


def _windows(
    structure: Structure,
    band: Band,
    orders: int,
    sectors: list[Parity],
    min_q: float | None,
    residual: float = 1.0,
) -> list[Window]:
    edges = window_edges(structure, band)
    _require_no_diffraction(structure, (edges[-2], edges[-1]))
    layer = layer_series(structure, orders)
    depth = depth_basis(depth_degree(structure, band, orders))

    def sector(parity: Parity) -> list[Window]:
        windows = []
        plane, start, lowest = plane_basis(orders, structure.lattice, parity), band[0], -math.inf
        for count, edge in enumerate(edges[1:], 2):
            try:
                operator = Operator(structure, layer, plane, depth, (start, edge))
                window = _window(
                    operator, reduce(operator, min_q, residual), lowest, count == len(edges)
                )
            except torch.linalg.LinAlgError as error:
                raise SolverError("the solver met a singular matrix") from error
            operator.release()
            windows.append(window)
            start = lowest = window.serves[1]
        return windows

    mirrors = structure.symmetry.mirror_x + structure.symmetry.mirror_y
    threaded = THREADED[0] <= 2 * orders / 2**mirrors <= THREADED[1]
    found = side_by_side(sector, sectors) if threaded else map(sector, sectors)
    return [window for windows in found for window in windows]


def window_edges(structure: Structure, band: Band) -> list[float]:
    def holds(part: Band) -> bool:
        omega, media = torch.linspace(*part, 17, dtype=torch.float64), structure.over(part)
        contrast = media.contrast(omega + 0j)
        steady = (contrast / contrast[8] - 1).abs().max() < (_CONTRAST_RATIO - 1) / 2
        return bool(steady and structure.misfit(media, omega).max() < _MISFIT)

    ratio = band[1] / band[0]
    least = max(1, math.ceil(math.log(ratio, _WINDOW_RATIO)))
    most = max(least, min(_MOST_CUTS * least, math.floor(math.log(ratio, 1.03))))
    for count in range(least, most + 1):
        edges = [*(band[0] * ratio ** (index / count) for index in range(count)), band[1]]
        if count == most or structure.is_scale_free or all(map(holds, itertools.pairwise(edges))):
            break
    return edges


def _require_no_diffraction(structure: Structure, band: Band) -> None:
    outside, lattice = structure.over(band).outside, structure.lattice
    first = circular_orders(2, lattice.nominal)[1:] * torch.tensor(
        lattice.reciprocal, dtype=torch.float64
    )
    top = torch.tensor(band[1], dtype=torch.complex128)
    for films, half_space in zip(outside.films, outside.half_spaces, strict=True):
        if not films and ((half_space(top) * top) ** 2).real >= first.square().sum(1).min():
            raise ValueError(f"the band {band} must lie below diffraction")


def _window(operator: Operator, reduction: Reduction, lowest: float, is_last: bool) -> Window:
    model, omega, vectors = reduction.model, reduction.poles, reduction.vectors
    end = math.inf if is_last else _gap_below(operator.band[1], omega.real)
    omega, vectors = omega[omega.real < end], vectors[omega.real < end]
    vectors = into_x_and_y(model, omega, vectors)
    signature = _signature(operator, reduction.fields, vectors)
    lossless = not (operator.media.absorbs or operator.media.outside.is_layered)
    radiated = torch.ones_like(omega.real) if lossless else model.radiated(omega, vectors)
    if torch.is_grad_enabled() and operator.is_differentiable:
        model = Subspace(operator, reduction.fields).model()
    if len(omega):
        omega, vectors = newton_step(model, omega, vectors)
    poles = Poles(omega, model.radiation(omega, vectors), signature)
    if not (reduction.fields.sum() + poles.omega.sum() + poles.radiation.sum()).isfinite():
        raise SolverError("the solver's answer is not finite")
    return Window(operator, reduction.fields, model, (lowest, end), poles, vectors, radiated)


def _gap_below(edge: float, poles: Tensor) -> float:
    """A frequency just under `edge` and clear of poles, so that each pole is in one window."""
    marks = sorted([0.99 * edge, edge, *(pole for pole in poles.tolist() if pole > 0.99 * edge)])
    low, high = max(itertools.pairwise(marks), key=lambda gap: gap[1] - gap[0])
    return (low + high) / 2


@torch.no_grad()
def _signature(operator: Operator, fields: Tensor, vectors: Tensor) -> Tensor:
    """Each mode's lowest orders on the faces, laid out alike at any number of plane waves."""
    order, (face, _, is_tm) = operator.plane.order.repeat(2), operator.plane.rows
    low = order < _SIGNATURE_ORDERS
    signature = vectors.new_zeros(len(vectors), 2, 2, 2, _SIGNATURE_ORDERS)
    if not len(vectors):
        return signature.flatten(1)
    sector = int(min(operator.plane.parity_x) < 0)
    signature[:, sector, face[low], is_tm[low].long(), order[low]] = vectors @ operator.faces(
        fields
    )[:, low].to(vectors.dtype)
    return torch.nn.functional.normalize(signature.flatten(1))
