"""The response of many designs near a solved one, from its fields alone.

S and the poles are stationary in the small model's fields, so a move only changes its matrices. The
pattern enters through the mass ε_t = [[ε]] − (ΔP + PΔ) / 2, whose change between two fields is an
integral of the changes of the density and of the normals, times products of those fields. So a
whole Jacobian, for any number of residuals, costs about as much as the solve.

The textbook integral along the edges alone leaves out the turning normals, and is then wrong by
half for a wiggle of the edge, even at 441 plane waves.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from inverse_design.fullwave.operator import Operator
from inverse_design.fullwave.permittivity import normal_series
from inverse_design.fullwave.poles import perturbed
from inverse_design.fullwave.response import NO_POLE, Response
from inverse_design.fullwave.solve import Poles, Solution, Window

_ENTRIES_AT_ONCE, _MOVES_AT_ONCE = 2**20, 8
_PROBE = 1e-6  # the change of the density's series by which the normals are differenced


@dataclass(frozen=True)
class Moves:
    """Small changes of a design. They keep its symmetry, and their lengths are in periods."""

    points: Tensor  # (points, 2), along the edges
    areas: Tensor  # (moves, points): what the material gains around each point
    thickness: Tensor  # (moves,): the relative change of thickness / period
    period: Tensor  # (moves,): the relative change of the period


@torch.no_grad()
def nudged(solution: Solution, period_nm: float, moves: Moves) -> Response:
    """To first order. The first design is the solved one, and each move gives another."""
    grid, layer = _layer_changes(solution.windows[0].operator, moves)
    changes = [_Change(window, grid, layer, moves.thickness) for window in solution.windows]

    def with_unmoved(moved: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(moved[:1]), moved])

    def poles() -> Poles:
        count, listed = 1 + len(moves.areas), solution.poles
        if not len(listed.omega):
            ones = torch.ones(count, 1, 4, dtype=torch.complex128)
            return Poles(NO_POLE * ones[..., 0], ones, ones)
        change = solution.listed([each.poles() for each in changes])
        return Poles(
            listed.omega + with_unmoved(change.omega),
            listed.radiation + with_unmoved(change.radiation),
            listed.signature.expand(count, -1, -1),
        )

    def at_frequencies(omega: Tensor) -> Tensor:
        blocks = solution.assembled(omega[0], [each.scattering for each in changes])
        scattering, slope, *_ = blocks.unbind(-1)
        detuned = slope * (omega - omega[0])[..., None, None]
        return scattering + detuned + with_unmoved(blocks[..., 2:].movedim(-1, 0))

    return Response(period_nm * (1 + with_unmoved(moves.period)), poles, at_frequencies, "shared")


def _layer_changes(operator: Operator, moves: Moves) -> tuple[Tensor, Tensor]:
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
        normals = normal_series(layer.density + gain * density, operator.lattice.reciprocal)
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
        mass = thickness[:, None] * (rows @ operator.mass(fields).flatten(1).T).flatten()
        self._thickness, self._stiffness = thickness.float(), stiffness.float()
        mass, products = mass.float(), _Products(window)
        for part in torch.arange(len(grid)).split(max(1, _ENTRIES_AT_ONCE // size**2)):
            for change, product in zip(
                layer[:, part].unbind(-1), products(grid[part]), strict=True
            ):
                mass.addmm_(change.contiguous(), product.flatten(1))
        self._mass = (mass.view(-1, size, size) + mass.view(-1, size, size).mT) / 2

    def _applied(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The change of A(ω) v for vectors (count, size), as (moves, size, count)."""
        mass, stiffness = (
            torch.view_as_complex((matrix @ _pairs(columns)).unflatten(-1, (-1, 2)))
            for matrix, columns in (
                (self._mass, -(omega**2) * vectors.T),
                (self._stiffness, vectors.T),
            )
        )
        thick = self._thickness != 0
        mass[thick] += self._thickness[thick, None, None] * stiffness
        return mass

    def poles(self) -> Poles:
        """Their changes."""
        window = self._window
        omega, vectors = window.poles.omega, window.vectors
        if len(omega):
            residuals = self._applied(omega, vectors).mT[..., None].to(vectors.dtype)
            omega, vectors = perturbed(window.model, omega, vectors, residuals)
        else:
            omega, vectors = (
                each.expand(len(self._mass), *each.shape) for each in (omega, vectors)
            )
        return Poles(omega, window.model.radiation(vectors), window.poles.signature)

    def scattering(self, omega: Tensor) -> Tensor:
        """S, dS/dω and each move's change of S, on the last axis."""
        model, parts = self._window.model, []
        for some in omega.split(max(1, _ENTRIES_AT_ONCE // (4 * self._mass[..., 0].numel()))):
            fields, factor = model.driven(some), 2j * some[:, None, None]
            ports = fields.shape[-1]
            applied = self._applied(some.repeat_interleave(ports), fields.mT.flatten(0, 1))
            applied = applied.unflatten(2, (-1, ports)).permute(2, 1, 3, 0).flatten(2)
            moved = (factor * fields).mT.to(applied.dtype) @ applied
            response = model.port_rows.T @ fields
            slope = factor * (fields.mT @ model.slope(some) @ fields) - 2j * response
            unmoved = torch.stack([-factor * response - torch.eye(ports), slope], -1)
            parts.append(torch.cat([unmoved, moved.unflatten(-1, (ports, -1))], -1))
        return torch.cat(parts)


def _pairs(columns: Tensor) -> Tensor:
    """Real and imaginary parts side by side. Single precision is plenty for a slope."""
    return torch.view_as_real(columns.to(torch.complex64).contiguous()).flatten(1)


class _Products:
    """What ρ, n_x n_x and n_x n_y at a point add to the mass between two of a window's fields."""

    def __init__(self, window: Window) -> None:
        operator, plane, masses = window.operator, window.operator.plane, window.operator.masses
        transverse, upright = window.fields.tensor_split([operator.transverse_count], -1)
        empty = transverse.new_zeros(*transverse.shape[:2], len(plane.orders))
        x, y = (empty.index_add(2, plane.order, transverse * along) for along in plane.direction.T)
        xx, xy, yy = masses.projector
        normal = x @ xx + y @ xy.T, x @ xy + y @ yy
        material, fill = operator.stack.material**2, operator.stack.fill**2
        by_epsilon, by_inverse = material - fill, 1 / fill - 1 / material
        # Pairs that the density multiplies, then the field's jump.
        self._x, self._y = (
            torch.stack(
                [e, by_epsilon * (e - n), e @ across, by_inverse * n @ across, e @ jump]
            ).float()
            for e, n, across, jump in zip((x, y), normal, masses.across, masses.jump, strict=True)
        )
        self._z = (upright * by_epsilon).float(), upright.float()
        self._plane = plane

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each as (points, size, size), and right once it is made symmetric."""
        plane = self._plane

        def at_points(amplitudes: Tensor, values: Tensor) -> Tensor:
            return torch.tensordot(values.float(), amplitudes, ([0], [-1]))

        x = at_points(self._x, plane.values(points, plane.parity_x)).unbind(1)
        y = at_points(self._y, plane.values(points, plane.parity_y)).unbind(1)
        upright = plane.values(points, plane.parity_z, -1)[plane.tm]
        z = [at_points(each, upright) for each in self._z]

        def product(left: list[Tensor], right: list[Tensor]) -> Tensor:
            return torch.cat(left, -1) @ torch.cat(right, -1).mT

        return (
            product([x[0], y[0], x[2], y[2], z[0]], [x[1], y[1], x[3], y[3], z[1]]),
            product([x[4], y[4]], [-x[0], y[0]]),
            product([x[4], y[4]], [-y[0], -x[0]]),
        )
