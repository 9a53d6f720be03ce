"""Fields in space: a mode's intensity, and E and H under a given light.

The small model's answers are stationary, so they are better than its fields. A driven field is
therefore refined until it solves the whole operator, and its gradient takes an adjoint solve.

With E_t = C cas(G·r) and E_z = C_z cas(−G·r), and a prime for the derivative by z,

    curl E = (−G_y C_z − C_y′, C_x′ + G_x C_z) cas(G·r) + ẑ (G_x C_y − G_y C_x) cas(−G·r) = iω H
"""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inverse_design.physics.scattering import Incidence
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.basis import PlaneBasis
from inverse_design.solver.gradients import Differentiable
from inverse_design.solver.operator import Factorisation, Operator
from inverse_design.solver.solve import Solution, Window
from inverse_design.solver.subspace import Subspace, principal

_RESIDUAL, _MOST_STEPS = 1e-7, 40
_AT_ONCE = 4096  # points in the plane


@torch.no_grad()
def intensity(solution: Solution, pole: int, pixels: int) -> Tensor:
    """|E|² of one of the solution's poles, averaged over the layer's depth, as (x, y) up to 1."""
    window, place, turned = solution.origin(pole)
    plane, count = window.operator.plane, window.operator.transverse_count
    field = torch.tensordot(window.vectors[place], window.fields.to(torch.complex128), 1)
    centres = (torch.arange(pixels, dtype=torch.float64) + 0.5) / pixels
    parts = *plane.cartesian(field[:, :count]), plane.upright(field[:, count:])
    total = _in_plane(plane, parts, centres, centres).abs().square().sum((0, -1))
    return (total.T if turned else total) / total.max()


def driven_fields(
    solved: Differentiable, omega: Tensor, light: Incidence, x: Tensor, y: Tensor, z: Tensor
) -> Tensor:
    """E and H as (frequencies, x, y, z, 6). x and y are fractions of the cell, and z is in periods
    above the substrate. The solution must have both of its sectors."""
    total = omega.new_zeros(len(omega), len(x), len(y), len(z), 6, dtype=torch.complex128)
    for place, window in enumerate(solved.solution.windows):
        (rows,) = torch.where((window.serves[0] <= omega) & (omega < window.serves[1]))
        if len(rows) and _load(window.operator, omega[rows], light).any():
            total = total.index_add(0, rows, _of_window(solved, place, omega[rows], light, x, y, z))
    return total


def _of_window(
    solved: Differentiable,
    place: int,
    omega: Tensor,
    light: Incidence,
    x: Tensor,
    y: Tensor,
    z: Tensor,
) -> Tensor:
    def loads(operator: Operator) -> Tensor:
        faces = operator.face_load(_load(operator, omega, light))
        return torch.nn.functional.pad(faces, (0, len(operator.g_tm)))

    def residual(solution: Solution) -> Tensor:
        operator = solution.windows[place].operator
        return loads(operator) - operator.apply(omega, field)

    def in_space(solution: Solution) -> Tensor:
        return _in_space(solution.windows[place].operator, refined, omega, light, x, y, z)

    window = solved.solution.windows[place]
    field = _solve(window, omega.detach(), loads(window.operator).detach())
    refined = field + _Correction.apply(solved.evaluate(residual), window, omega.detach())
    return solved.evaluate(in_space)


def _load(operator: Operator, omega: Tensor, light: Incidence) -> Tensor:
    """What a wave of unit E puts on the top face, as (frequencies, rows)."""
    plane, outside = operator.plane, operator.media.outside
    top = (plane.rows.face == 0) & (plane.rows.g == 0) & plane.row_exists
    jones = (plane.direction.to(torch.complex128) @ light.jones(light.polarization, False)).repeat(
        2
    )
    gain, _ = outside.ports(omega, plane.rows.face[:1])
    index = outside.half_spaces[0].real(omega + 0j)[:, None]
    return -2j * omega[:, None] * gain * index.sqrt() * jones * top


class _Correction(torch.autograd.Function):
    """A⁻¹ on a residual that is zero, but whose gradient is not. A is symmetric."""

    @staticmethod
    def forward(context: Any, residual: Tensor, window: Window, omega: Tensor) -> Tensor:
        context.solve = functools.partial(_solve, window, omega)
        return torch.zeros_like(residual)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.solve(gradients[0].conj().resolve_conj()).conj(), None, None


@torch.no_grad()
def _solve(window: Window, omega: Tensor, loads: Tensor) -> Tensor:
    """A(ω)⁻¹ on a load for each frequency, in a space that grows from the window's own."""
    operator, low, high = window.operator, *window.operator.band
    loads = loads * operator.exists
    sizes = loads.flatten(1).norm(dim=1).clamp(min=1e-300)[:, None, None]
    inverse, loads = (
        Factorisation(operator, 0.4863 * low + 0.5137 * high, careful=True),
        loads / sizes,
    )
    space = Subspace(operator, window.fields)
    for _ in range(_MOST_STEPS):
        basis = space.fields.to(loads)
        weights = torch.linalg.solve(space.matrix(omega), loads.flatten(1) @ basis.flatten(1).T)
        fields = torch.tensordot(weights, basis, 1)
        residual = (loads - operator.apply(omega, fields)).flatten(1)
        if not len(left := principal(torch.cat([residual.real, residual.imag]), _RESIDUAL)):
            return fields * sizes
        space = space.extended(inverse.solve(left.view(-1, *loads.shape[1:])))
    raise SolverError("the fields did not converge")


def _in_space(
    operator: Operator,
    field: Tensor,
    omega: Tensor,
    light: Incidence,
    x: Tensor,
    y: Tensor,
    z: Tensor,
) -> Tensor:
    plane, structure, count = operator.plane, operator.structure, operator.transverse_count
    thickness, bottom = structure.patterned.thickness, sum(f.thickness for f in structure.films[1])
    # In the layer, E_z takes −φ′ / k.
    values, slopes = (
        each / thickness**0.5 for each in _depth_modes(operator, (z - bottom) / thickness)
    )
    along, upright = field[..., :count], field[..., count:]
    profiles = [
        (values + 0j) @ along,
        (slopes / thickness + 0j) @ along,
        (-slopes / operator.depth.k.clamp(min=1e-9) + 0j) @ upright,
    ]
    faces, loads = (
        each.chunk(2, 1) for each in (operator.faces(field), _load(operator, omega, light))
    )
    for face, distance in enumerate((z - bottom - thickness, bottom - z)):
        value, slope, squared = operator.media.outside.profile(
            omega, face, plane.g, plane.is_tm, distance.clamp(min=0), faces[face], loads[face]
        )
        slope = slope * (1 - 2 * face)
        normal = -(plane.g * slope / squared)[..., operator.te_count :]  # as div E = 0
        pairs = zip((value, slope, normal), profiles, strict=True)
        profiles = [torch.where(distance[:, None] > 0, new, old) for new, old in pairs]
    (ex, ey), (dx, dy), ez = *map(plane.cartesian, profiles[:2]), plane.upright(profiles[2])
    gx, gy = plane.wavevectors.T
    curl = -gy * ez - dy, dx + gx * ez, gx * ey - gy * ex
    e, h = _in_plane(plane, (ex, ey, ez), x, y), _in_plane(plane, curl, x, y, magnetic=True)
    return torch.cat([e, h / (1j * omega.view(-1, 1, 1, 1, 1))], -1).movedim(1, 3)


def _depth_modes(operator: Operator, places: Tensor) -> tuple[Tensor, Tensor]:
    """φ and φ′ as (places, modes), from 0 at the layer's bottom to 1 at its top."""
    series, legendre = (
        operator.depth.legendre,
        [torch.ones_like(places), 2 * places.clamp(0, 1) - 1],
    )
    for n in range(1, len(series) - 1):
        legendre.append(((2 * n + 1) * legendre[1] * legendre[n] - n * legendre[n - 1]) / (n + 1))
    basis, slopes = torch.stack(legendre, 1), np.polynomial.legendre.legder(series, scl=2)
    return basis @ torch.tensor(series), basis[:, :-1] @ torch.tensor(slopes)


def _in_plane(
    plane: PlaneBasis, parts: tuple[Tensor, ...], x: Tensor, y: Tensor, magnetic: bool = False
) -> Tensor:
    """From x, y and z amplitudes (..., orders) to (..., x, y, 3). H has opposite parities."""
    parities = plane.parity_x, plane.parity_y, plane.parity_z
    components = []
    for amplitudes, (a, b), sign in zip(parts, parities, (1, 1, -1), strict=True):
        batches = torch.cartesian_prod(x, y).split(_AT_ONCE)
        waves = (plane.values(points, (-a, -b) if magnetic else (a, b), sign) for points in batches)
        components.append(torch.cat([amplitudes @ each.to(amplitudes) for each in waves], -1))
    return torch.stack(components, -1).unflatten(-2, (len(x), len(y)))
