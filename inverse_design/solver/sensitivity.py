"""The response of many designs near a solved one, from its fields alone.

S and the poles are stationary in the small model's fields, so a move only changes its matrices. The
pattern enters through the mass ε_t = A + Q ([[ε]] − A) Q, whose change between two fields is an
integral of the changes of the density and of the normals, times products of those fields. So a
whole Jacobian, for any number of residuals, costs about as much as the solve.

The textbook integral along the edges alone leaves out the turning normals, and is then wrong by
half for a wiggle of the edge, even at 441 plane waves.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import ZERO_ORDERS, Poles
from inverse_design.solver.normals import normal_series
from inverse_design.solver.operator import Operator
from inverse_design.solver.permittivity import Permittivity
from inverse_design.solver.poles import perturb_poles
from inverse_design.solver.solve import Solution, Window

_ENTRIES_AT_ONCE, _MOVES_AT_ONCE = 2**20, 8
_PROBE = 1e-6  # the change of the density's series by which the normals are differenced
_STRETCH = 1e-8  # the relative change by which the films, the dispersion and the lattice are


@dataclass(frozen=True)
class Perturbations:
    """Small changes of a design. They keep its symmetry, and are in fractions of the cell."""

    points: Tensor  # (points, 2), along the edges
    areas: Tensor  # (moves, points): what the material gains around each point
    thickness: Tensor  # (moves,): the relative change of thickness / period
    period: Tensor  # (moves,): the relative change of the period
    aspect: Tensor  # (moves,): the relative change of the period along y over that along x

    def __mul__(self, factor: float) -> "Perturbations":
        points, *changes = vars(self).values()
        return Perturbations(points, *(factor * each for each in changes))


@torch.no_grad()
def perturb(solution: Solution, period_nm: float, moves: Perturbations) -> Response:
    """To first order. The first design is the solved one, and each move gives another."""
    grid, layer = _layer_changes(solution.windows[0].operator, moves)
    changes = [_Change(window, grid, layer, moves.thickness) for window in solution.windows]
    stretched = list(_stretched(solution, moves))

    def with_unmoved(moved: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(moved[:1]), moved])

    def poles() -> Poles:
        count, listed = 1 + len(moves.areas), solution.poles
        if not len(listed.omega):
            ones = torch.ones(count, 1, len(ZERO_ORDERS), dtype=torch.complex128)
            return Poles(NO_POLE * ones[..., 0], ones, ones)
        change = solution.listed([each.poles() for each in changes])
        omega, radiation = change.omega, change.radiation
        for other, shares in stretched:
            omega = omega + shares[:, None] * (other.poles.omega - listed.omega)
            radiation = radiation + shares[:, None, None] * (
                other.poles.radiation - listed.radiation
            )
        return Poles(
            listed.omega + with_unmoved(omega),
            listed.radiation + with_unmoved(radiation),
            listed.signature.expand(count, -1, -1),
        )

    def at_frequencies(omega: Tensor) -> Tensor:
        blocks = solution.assembled(omega[0], [each.scattering for each in changes])
        scattering, slope, *_ = blocks.unbind(-1)
        detuned = slope * (omega - omega[0])[..., None, None]
        moved = blocks[..., 2:].movedim(-1, 0)
        for other, shares in stretched:
            moved = moved + shares[:, None, None, None] * (
                other.scattering(omega[0]) - solution.scattering(omega[0])
            )
        return scattering + detuned + with_unmoved(moved)

    return Response(period_nm * (1 + with_unmoved(moves.period)), poles, at_frequencies, "shared")


def _stretched(solution: Solution, moves: Perturbations) -> Iterator[tuple[Solution, Tensor]]:
    """The solution after a tiny step of the period or the aspect, and each move in such steps."""
    structure, lattice = solution.structure, solution.structure.lattice
    if moves.period.any() and not structure.is_scale_free:
        longer = structure.scaled(1 + _STRETCH)
        yield solution.varied(longer), moves.period / _STRETCH
    if moves.aspect.any():
        taller = replace(lattice, aspect=lattice.aspect * (1 + _STRETCH))
        yield solution.varied(replace(structure, lattice=taller)), moves.aspect / _STRETCH


def _layer_changes(operator: Operator, moves: Perturbations) -> tuple[Tensor, Tensor]:
    """A grid (points, 2) that integrates a product with two fields exactly, and on it the changes
    of ρ, n_x n_x and n_x n_y, times the area of a point: (moves, points, 3)."""
    layer, half = operator.layer, 2 * int(operator.plane.orders.abs().max())
    reach = len(layer.density) // 2
    orders = torch.arange(-reach, reach + 1, dtype=torch.float64)
    x, y = (torch.exp(-2j * math.pi * orders[:, None] * each) for each in moves.points.T)
    places = torch.arange(2 * half + 1, dtype=torch.float64) / (2 * half + 1)
    waves = (
        torch.exp(2j * math.pi * places[:, None] * orders) * (orders.abs() <= half) / len(places)
    )
    parts = []
    for areas in moves.areas.split(_MOVES_AT_ONCE):
        density = (areas[:, None] * x) @ y.T
        gain = _PROBE / (density.abs().amax((1, 2), keepdim=True) + 1e-30)
        normals = normal_series(layer.density + gain * density, operator.structure.lattice)
        series = torch.cat([density[None], (normals[:2] - layer.normals[:2, None]) / gain])
        parts.append((waves @ series @ waves.T).real.flatten(2).permute(1, 2, 0).float())
    return torch.cartesian_prod(places, places), torch.cat(parts)


class _Change:
    """Each move changes a window's A(ω) by stiffness − ω² mass."""

    def __init__(self, window: Window, grid: Tensor, layer: Tensor, thickness: Tensor) -> None:
        self._window, operator, fields = window, window.operator, window.fields
        # Scaled by the thickness, A keeps its faces, and only k ∝ 1 / thickness is left to move.
        rows, size = fields.flatten(1), len(fields)
        a, b, c = fields.tensor_split([operator.te_count, operator.transverse_count], -1)
        ka, kb, gc = (operator.k * a).flatten(1), (operator.k * b).flatten(1), operator.g_tm * c
        curl = kb @ (kb - gc.flatten(1)).T
        stiffness = rows @ operator.stiffness(fields).flatten(1).T - 2 * ka @ ka.T - curl - curl.T
        self._thickness, self._layer = (
            thickness,
            (stiffness + 0j, operator.mass(fields) @ rows.T + 0j),
        )
        products = _Products(window)
        operator.release()
        mass = torch.zeros(len(thickness), size**2, dtype=products.dtype)
        for part in torch.arange(len(grid)).split(max(1, _ENTRIES_AT_ONCE // size**2)):
            for change, product in zip(
                layer[:, part].unbind(-1), products(grid[part]), strict=True
            ):
                mass.addmm_(change.contiguous().to(mass), product.flatten(1))
        self._mass = (mass.view(-1, size, size) + mass.view(-1, size, size).mT) / 2

    def _applied(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The change of A(ω) v for vectors (count, size), as (moves, size, count)."""
        operator, omega = self._window.operator, omega + 0j
        media = operator.media
        # An edge's effect is taken to follow the step in ε across it, over the band.
        step = media.fill(omega) ** 2 * (media.contrast(omega) - 1) / (operator.contrast - 1)
        columns = (-(omega**2) * step * vectors.T).to(torch.complex64).contiguous()
        if self._mass.is_complex():
            change = self._mass @ columns
        else:
            pairs = self._mass @ torch.view_as_real(columns).flatten(1)
            change = torch.view_as_complex(pairs.unflatten(-1, (-1, 2)))
        if (thick := self._thickness != 0).any():
            stiffness, mass = (part @ vectors.T for part in self._layer)
            layer = stiffness - omega**2 * (media.weights(omega).T[:, None] * mass).sum(0)
            change[thick] += (self._thickness[thick, None, None] * layer).to(change)
        return change

    def poles(self) -> Poles:
        """Their changes."""
        window = self._window
        omega, vectors = window.poles.omega, window.vectors
        if len(omega):
            residuals = self._applied(omega, vectors).mT[..., None].to(vectors.dtype)
            omega, vectors = perturb_poles(window.model, omega, vectors, residuals)
        else:
            omega, vectors = (
                each.expand(len(self._mass), *each.shape) for each in (omega, vectors)
            )
        return Poles(
            omega, window.model.radiation(window.poles.omega, vectors), window.poles.signature
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S, dS/dω and each move's change of S, on the last axis."""
        model, parts = self._window.model, []
        for some in omega.split(max(1, _ENTRIES_AT_ONCE // (4 * self._mass[..., 0].numel()))):
            fields, (factor, direct) = model.driven(some), model.outlets(some)
            ports = fields.shape[-1]
            applied = self._applied(some.repeat_interleave(ports), fields.mT.flatten(0, 1))
            applied = applied.unflatten(2, (-1, ports)).permute(2, 1, 3, 0).flatten(2)
            moved = (fields.mT.to(applied.dtype) @ applied).unflatten(-1, (ports, -1))
            response = model.port_rows.T @ fields
            ahead, behind = (model.outlets(some + side) for side in (1e-6, -1e-6))
            slope = ((ahead[0] - behind[0]) * response + ahead[1] - behind[1]) / 2e-6
            slope -= factor * (fields.mT @ model.slope(some) @ fields)
            unmoved = torch.stack([factor * response + direct, slope], -1)
            parts.append(torch.cat([unmoved, -factor[..., None] * moved], -1))
        return torch.cat(parts)


class _Products:
    """What ρ, n_x n_x and n_x n_y at a point add to the mass between two of a window's fields."""

    def __init__(self, window: Window) -> None:
        operator, plane = window.operator, window.operator.plane
        permittivity, contrast = (
            Permittivity(operator.layer, plane, operator.media),
            operator.contrast,
        )
        # Single precision is plenty for a slope.
        self.dtype = torch.complex64 if isinstance(contrast, complex) else torch.float32
        transverse, upright = window.fields.tensor_split([operator.transverse_count], -1)
        by_epsilon, by_inverse, parts = contrast - 1, 1 - 1 / contrast, []
        blocks = permittivity.tangential, permittivity.inverse, permittivity.jump
        for whole, q, inverse, jump in zip(plane.cartesian(transverse), *blocks, strict=True):
            e, t = whole.to(inverse), (transverse @ q.T).to(inverse)
            # Two pairs that the density multiplies, then one for the normals.
            pairs = t, by_epsilon * t, (e + t) @ inverse, by_inverse * (e - t) @ inverse
            parts.append(torch.stack([*pairs, 2 * t @ jump, e]).to(self.dtype))
        self._x, self._y = parts
        self._z = (upright * by_epsilon).to(self.dtype), upright.to(self.dtype)
        self._plane = plane

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each as (points, size, size), and right once it is made symmetric."""
        plane = self._plane

        def at_points(amplitudes: Tensor, values: Tensor) -> Tensor:
            return torch.tensordot(values.to(self.dtype), amplitudes, ([0], [-1]))

        x = at_points(self._x, plane.values(points, plane.parity_x)).unbind(1)
        y = at_points(self._y, plane.values(points, plane.parity_y)).unbind(1)
        upright = plane.values(points, plane.parity_z, -1)[plane.tm]
        z = [at_points(each, upright) for each in self._z]

        def product(left: list[Tensor], right: list[Tensor]) -> Tensor:
            return torch.cat(left, -1) @ torch.cat(right, -1).mT

        return (
            product([x[0], y[0], x[2], y[2], z[0]], [x[1], y[1], x[3], y[3], z[1]]),
            product([x[4], y[4]], [-x[5], y[5]]),
            product([x[4], y[4]], [-y[5], -x[5]]),
        )
