"""The response of many designs near a solved one, from its fields alone.

S and the poles are stationary in the small model's fields, so a move only changes its matrices. The
pattern enters through the mass ε_t = A + Q ([[ε]] − A) Q, whose change between two fields is an
integral of the changes of the density and of the normals, times products of those fields. So a
whole Jacobian, for any number of residuals, costs about as much as the solve.

The textbook integral along the edges alone leaves out the turning normals, and is then wrong by
half for a wiggle of the edge, even at 441 plane waves.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from inverse_design.geometry.structure import LayerMedia, Structure
from inverse_design.physics.light import Direction
from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import Poles, SMatrix
from inverse_design.solver.axis import waves
from inverse_design.solver.basis import PlaneBasis, reaches
from inverse_design.solver.batch import respond
from inverse_design.solver.expansion import Expansion
from inverse_design.solver.normals import cropped, normal_series
from inverse_design.solver.permittivity import LayerSeries, Permittivity, fixed_contrast
from inverse_design.solver.poles import perturb_poles
from inverse_design.solver.solve import Solution
from inverse_design.solver.windows import Window

_ENTRIES_AT_ONCE, _MOVES_AT_ONCE = 2**20, 8
_PROBE = 1e-6  # the change of the density's series by which the normals are differenced
_STRETCH = 1e-8  # the relative change by which the films, the dispersion and the lattice are
_STEP = 1e-6  # of the frequency, and of a patterned layer's thickness

# A grid (points, 2), the moves that change a layer, and those changes on the grid.
LayerChange = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Perturbations:
    """Small changes of a design. They keep its symmetry, and are in fractions of the cell."""

    points: tuple[Tensor, ...]  # for each patterned layer: (points, 2), along the edges
    areas: tuple[Tensor, ...]  # likewise (moves, points): what the material gains around each
    thickness: Tensor  # (moves, layers): the relative change of thickness / period
    period: Tensor  # (moves,): the relative change of the period
    aspect: Tensor  # (moves,): the relative change of the period along y over that along x

    def __mul__(self, factor: float) -> "Perturbations":
        sizes = (factor * each for each in (self.thickness, self.period, self.aspect))
        return Perturbations(self.points, tuple(factor * each for each in self.areas), *sizes)


def nearby(solution: Solution, structures: Sequence[Structure]) -> Response:
    """The first design is the solved one, and the others differ very little from it. Each costs a
    projection, so this suits a few moves, of any kind."""
    return replace(respond([solution, *map(solution.varied, structures)]), grids="shared")


@torch.no_grad()
def perturb(solution: Solution, period_nm: float, moves: Perturbations) -> Response:
    """To first order. The first design is the solved one, and each move gives another. The slices
    of a sloped wall all take the change at half height, and crowded coordinates stay where they
    are. A patterned metal has other rules for its mass, and needs `nearby`."""
    expansion, layers = solution.expansion, solution.structure.layers
    places = (place for place, each in enumerate(layers) if each.pattern)
    edges = dict(zip(places, zip(moves.points, moves.areas, strict=True), strict=True))
    changes = {
        layer: _layer_changes(expansion, layer, *edges[place])
        for layer, place in enumerate(expansion.origins)
        if place in edges and edges[place][1].any()
    }
    return _perturbed(solution, period_nm, moves, changes)


@torch.no_grad()
def _perturbed(
    solution: Solution, period_nm: float, moves: Perturbations, layers: dict[int, LayerChange]
) -> Response:
    changes = [_Change(window, layers, moves.thickness) for window in solution.windows]
    stretched = list(_stretched(solution, moves))

    def with_unmoved(moved: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(moved[:1]), moved])

    def poles() -> Poles:
        count, listed = 1 + len(moves.period), solution.poles
        if not len(listed.omega):
            ones = torch.ones(count, 1, len(listed.ports), dtype=torch.complex128)
            return Poles(NO_POLE * ones[..., 0], ones, ones, listed.ports)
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
            listed.ports,
        )

    def at_frequencies(omega: Tensor) -> SMatrix:
        blocks = solution.assembled(omega[0], [each.scattering for each in changes])
        scattering, slope, *_ = blocks.unbind(-1)
        detuned = slope * (omega - omega[0])[..., None, None]
        moved = blocks[..., 2:].movedim(-1, 0)
        own = solution.scattering(omega[0]) if stretched else scattering
        for other, shares in stretched:
            moved = moved + shares[:, None, None, None] * (other.scattering(omega[0]) - own)
        matrix = solution.labelled(scattering + detuned + with_unmoved(moved), omega[0])
        azimuths = None if matrix.azimuths is None else matrix.azimuths.expand(len(omega), -1, -1)
        return replace(matrix, azimuths=azimuths)

    def turn(direction: Direction) -> Response:
        return _perturbed(solution.under(direction), period_nm, moves, layers)

    def intensities(region: str, omega: Tensor) -> SMatrix:
        """Only the fields move: what the region itself gains or loses is left out."""
        intensity, at = solution.intensity(region), omega[0]
        own, ahead, behind = (intensity.values(at * (1 + by)) for by in (0, _STRETCH, -_STRETCH))
        detuned = (ahead - behind) * ((omega / at - 1) / (2 * _STRETCH))[..., None, None]
        moved = intensity.changes(at, [each.fields for each in changes])
        for other, shares in stretched:
            moved = moved + shares[:, None, None, None] * (other.intensity(region).values(at) - own)
        return SMatrix(own + detuned + with_unmoved(moved), direction=solution.direction)

    def probe(name: str) -> Response:
        if name == "cover":
            return _perturbed(solution.wetted, period_nm, moves, layers)
        return replace(response, at_frequencies=functools.partial(intensities, name))

    periods = period_nm * (1 + with_unmoved(moves.period))
    response = Response(periods, poles, at_frequencies, "shared", direction=solution.direction)
    return replace(response, turn=turn, probe=probe)


def _stretched(solution: Solution, moves: Perturbations) -> Iterator[tuple[Solution, Tensor]]:
    """The solution after a tiny step of the period, the aspect or a film's thickness, and each
    move in such steps."""
    structure, lattice = solution.structure, solution.structure.lattice
    if moves.period.any() and not solution.is_scale_free:
        yield solution.varied(structure.scaled(1 + _STRETCH)), moves.period / _STRETCH
    if moves.aspect.any():
        taller = replace(lattice, aspect=lattice.aspect * (1 + _STRETCH))
        yield solution.varied(replace(structure, lattice=taller)), moves.aspect / _STRETCH
    for place, layer in enumerate(structure.layers):
        # A film keeps its nanometres as the period grows, and that is counted above.
        shares = (moves.thickness[:, place] + moves.period) / _STRETCH
        if not layer.pattern and (shares.abs() * _STRETCH > 1e-9 * moves.period.abs()).any():
            thicker = structure.with_layer(place, thickness=layer.height * (1 + _STRETCH))
            yield solution.varied(thicker), shares


def _layer_changes(expansion: Expansion, place: int, points: Tensor, gains: Tensor) -> LayerChange:
    """The grid integrates a product with two fields exactly. On it are the changes of ρ, n_x n_x
    and n_x n_y, times the area of a point, as (moves, points, 3)."""
    layer, lattice = expansion.series[place], expansion.stack.lattice
    assert layer.normals is not None, "lines take `nearby`"
    (moving,) = torch.where(gains.any(1))
    reach, coarse = len(layer.density) // 2, layer.normals.shape[-1] // 2
    orders = torch.arange(-reach, reach + 1, dtype=torch.float64)
    x, y = (waves(-orders, each) for each in points.T)
    if expansion.axes:
        grids = [axis.grid for axis in expansion.axes]
        along_x, along_y = (axis.weights(reach) for axis in expansion.axes)
    else:
        halves = [2 * each for each in reaches(expansion.orders, lattice)]
        grids = [torch.arange(2 * half + 1).double() / (2 * half + 1) for half in halves]
        along_x, along_y = (
            waves(grid, orders) * (orders.abs() <= half) / len(grid)
            for grid, half in zip(grids, halves, strict=True)
        )
    parts = []
    for areas in gains[moving].split(_MOVES_AT_ONCE):
        density = (areas[:, None] * x) @ y.T
        gain = _PROBE / (density.abs().amax((1, 2), keepdim=True) + 1e-30)
        normals = normal_series(cropped(layer.density + gain * density, coarse), lattice)
        turning = (normals[:2] - layer.normals[:2, None]) / gain
        series = torch.cat([density[None], torch.nn.functional.pad(turning, [reach - coarse] * 4)])
        parts.append((along_x @ series @ along_y.T).real.flatten(2).permute(1, 2, 0).float())
    return torch.cartesian_prod(*grids), moving, torch.cat(parts)


class _Change:
    """What each move adds to a window's A(ω)."""

    def __init__(self, window: Window, layers: dict[int, LayerChange], thickness: Tensor) -> None:
        self._window, self._count = window, len(thickness)
        operator, fields, origins = (
            window.operator,
            window.fields,
            window.operator.expansion.origins,
        )
        self._thicker = []  # the moves of a layer's thickness, and the slopes of the terms by it
        for place, layer in enumerate(operator.expansion.structure.layers):
            if layer.pattern and thickness[:, place].any():
                own = operator.depth.each_mode((torch.tensor(origins) == place).double())
                ahead, behind = (operator.stiffness(fields, 1 + by * own) for by in (_STEP, -_STEP))
                terms = torch.cat([(ahead - behind) / (2 * _STEP), operator.mass(fields * own)])
                self._thicker.append(
                    (thickness[:, place], fields.flatten(1).conj() @ terms.mT + 0j)
                )
        operator.release()
        parts = operator.frame.in_real_basis(*fields.tensor_split([operator.transverse_count], -1))
        if fields.is_complex():
            parts = (
                torch.cat([parts[0].real, parts[0].imag]),
                torch.cat([parts[1].real, parts[1].imag]),
            )
        self._masses = []
        for place, (grid, moving, changes) in layers.items():
            modes, media = operator.depth.layers[place], operator.media.layers[place].axes[0]
            given = operator.expansion.series[place], operator.plane, media
            products = _Products(*given, *(each[:, modes] for each in parts))
            self._masses.append(
                (media, moving, products.integrated(grid, changes, fields.is_complex()))
            )

    def _applied(self, omega: Tensor, vectors: Tensor, k: Tensor | None = None) -> Tensor:
        """The change of A(ω) v for vectors (count, size), as (moves, size, count)."""
        omega, total = omega + 0j, torch.zeros(self._count, *vectors.T.shape, dtype=torch.complex64)
        for media, moving, mass in self._masses:
            # An edge's effect is taken to follow the step in ε across it, over the band.
            step = (
                media.fill(omega) ** 2 * (media.contrast(omega) - 1) / (fixed_contrast(media) - 1)
            )
            columns = (-(omega**2) * step * vectors.T).to(total).contiguous()
            if mass.is_complex():
                change = mass @ columns
            else:
                pairs = mass @ torch.view_as_real(columns).flatten(1)
                change = torch.view_as_complex(pairs.unflatten(-1, (-1, 2)))
            total.index_add_(0, moving, change)
        for shares, terms in self._thicker:
            factors, moves = torch.cat(self._window.operator.factors(omega, k), 1), shares != 0
            change = (factors.T[:, None] * (terms @ vectors.T)).sum(0)
            total[moves] += (shares[moves, None, None] * change).to(total)
        return total

    def poles(self) -> Poles:
        """Their changes."""
        window, known = self._window, self._window.poles
        if not len(known.omega):
            omega, radiation = (
                each.expand(self._count, *each.shape) for each in (known.omega, known.radiation)
            )
            return Poles(omega, radiation, known.signature)
        k = window.operator.real_wave_vector(known.omega)
        residuals = self._applied(known.omega, window.vectors, k).mT[..., None].to(known.omega)
        omega, vectors = perturb_poles(window.model, known.omega, window.vectors, residuals)
        return Poles(omega, window.model.radiation(known.omega, vectors), known.signature)

    def fields(self, omega: Tensor, driven: Tensor) -> Tensor:
        """Each move's change of the driven fields (frequencies, size, inlets), on a first axis."""
        inlets = driven.shape[-1]
        applied = self._applied(omega.repeat_interleave(inlets), driven.mT.flatten(0, 1))
        loads = applied.unflatten(2, (-1, inlets)).transpose(1, 2).to(driven)
        return -torch.linalg.inv(self._window.model.matrix(omega)) @ loads

    def scattering(self, omega: Tensor) -> Tensor:
        """S, dS/dω and each move's change of S, on the last axis."""
        model, outlets, parts = self._window.model, self._window.model.outlets, []
        is_reciprocal = model.is_symmetric and outlets.taken.shape[0] == outlets.taken.shape[1]
        for some in omega.split(max(1, _ENTRIES_AT_ONCE // (4 * self._count * model.size))):
            fields = model.driven(some)
            observed, inlets = (
                fields.mT if is_reciprocal else model.observed(some),
                fields.shape[-1],
            )
            applied = self._applied(some.repeat_interleave(inlets), fields.mT.flatten(0, 1))
            applied = applied.unflatten(2, (-1, inlets)).permute(2, 1, 0, 3).flatten(2)
            moved = (observed.to(applied) @ applied).unflatten(-1, (-1, inlets)).movedim(2, 0)
            answers, slope = (
                model.port_rows.T @ fields,
                -observed @ model.with_slope(some)[1] @ fields,
            )
            own, ahead, behind = (outlets.factors(some + side) for side in (0, _STEP, -_STEP))
            slope = outlets.scattering(ahead, answers + _STEP * slope) - outlets.scattering(
                behind, answers - _STEP * slope
            )
            unmoved = torch.stack([outlets.scattering(own, answers), slope / (2 * _STEP)])
            changes = outlets.scattering((*own[:2], 0 * own[2]), -moved.to(answers))
            parts.append(torch.cat([unmoved, changes]).movedim(0, -1))
        return torch.cat(parts)


class _Products:
    """What ρ, n_x n_x and n_x n_y at a point add to a layer's mass between two real fields."""

    def __init__(
        self,
        series: LayerSeries,
        plane: PlaneBasis,
        media: LayerMedia,
        transverse: Tensor,
        upright: Tensor,
    ) -> None:
        permittivity = Permittivity(series, plane, media)
        contrast = permittivity.contrast
        # Single precision is plenty for a slope.
        self.dtype = torch.complex64 if isinstance(contrast, complex) else torch.float32
        by_epsilon, by_inverse, parts = contrast - 1, 1 - 1 / contrast, []
        for axis, whole in enumerate(plane.cartesian(transverse)):
            inverse = permittivity.inverse[axis]
            e = whole.to(inverse)
            # Two pairs that the density multiplies, then one for the normals.
            t = (transverse @ permittivity.tangential[axis].T).to(e)
            across = (e + t) @ inverse, by_inverse * (e - t) @ inverse
            pairs = t, by_epsilon * t, *across, 2 * t @ permittivity.jump[axis]
            parts.append(torch.stack([*pairs, e]).to(self.dtype))
        self._x, self._y = parts
        self._z = (upright * by_epsilon).to(self.dtype), upright.to(self.dtype)
        self._plane = plane

    def integrated(self, grid: Tensor, changes: Tensor, in_parts: bool) -> Tensor:
        """Each move's change of the mass. `in_parts`, the fields are the real and then the
        imaginary parts of complex ones, and the result is between those."""
        size = self._x.shape[1]
        kind = torch.complex64 if in_parts else self.dtype
        mass = torch.zeros(len(changes), (size // (1 + in_parts)) ** 2, dtype=kind)
        for part in torch.arange(len(grid)).split(max(1, _ENTRIES_AT_ONCE // size**2)):
            for change, product in zip(changes[:, part].unbind(-1), self(grid[part]), strict=True):
                if in_parts:
                    (rr, ri), (ir, ii) = (e.chunk(2, 2) for e in (product + product.mT).chunk(2, 1))
                    product = (rr + ii + 1j * (ri - ir)) / 2
                mass.addmm_(change.contiguous().to(mass), product.flatten(1))
        mass = mass.unflatten(1, (size // (1 + in_parts), -1))
        return mass if in_parts else (mass + mass.mT) / 2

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
