"""Chooses the fields on which the operator is projected, from one factorisation.

The space starts from the answers to currents on the faces. Then the small model is solved at the
ends of the band, and for its poles; whatever residual those solutions leave in the full operator
goes through the factorisation and joins the space. A false pole of the small model has a large
residual, so the same step drives it out. At a single frequency the factorisation is exact but for
the ports, so their currents alone give the answer.

With loss, the answers of the adjoint differ, and must be in the space too. At normal incidence they
are the conjugates, so real fields serve for both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import scipy.optimize
import torch
from torch import Tensor

from inverse_design.runtime.devices import seeded
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.factorisation import Factorisation, is_lossy
from inverse_design.solver.false_modes import has_false_modes, without_false_modes
from inverse_design.solver.operator import Operator
from inverse_design.solver.poles import at_real_wave_vector, find_poles, is_wanted, refine
from inverse_design.solver.reduced import ReducedModel

# Errors go as the square of these: about 1e-5 in S, and 1e-7 in a pole.
_DRIVEN_RESIDUAL = 0.2
_POLE_RESIDUAL = 0.003
_FURTHER = 0.5  # a step also takes up the residuals that are nearly too large, which saves the next
_EXACT_RESIDUAL = 1e-4  # at a single frequency: the coupling of a line whose Q is 1e8
# Where to factor, down the band. Near a resonance of the closed layer rounding spoils the inverse,
# so a slow one is given up, and none is at the exact middle, where a user may have put a resonance.
PLACES, _STEPS_PER_PLACE = (0.4863, 0.27, 0.71, 0.4, 0.6, 0.15), 5
# A truncated metal has a swarm of false modes on its edges, which hardly radiate. So there a mode
# counts only if this share of its loss leaves through the ports.
_SEEN_IN_METAL = 0.01
_INNER_CURRENTS = 6
_LARGE = 200  # fields


class Subspace:
    """Orthonormal fields, and the operator's terms on each block of them."""

    def __init__(self, operator: Operator, fields: Tensor) -> None:
        self.operator, self.fields, self.faces = operator, fields, operator.faces(fields)
        self._blocks = [(operator.stiffness(fields), operator.mass(fields))]

    def extended(self, fields: Tensor) -> "Subspace":
        fields = _orthonormal(fields.flatten(1), self.fields.flatten(1)).view(-1, *fields.shape[1:])
        self.operator.depth.join(fields[..., : self.operator.transverse_count])
        new = Subspace(self.operator, fields)
        if len(self.fields):
            new.fields = torch.cat([self.fields, fields])
            new.faces, new._blocks = torch.cat([self.faces, new.faces]), self._blocks + new._blocks
            new._projected = tuple(map(_bordered, self._projected, new._projected))
            new._outside = _bordered(self._outside, new._outside)
        return new

    @cached_property
    def _projected(self) -> tuple[Tensor, ...]:
        """The terms of the stiffness and of the mass, which are Hermitian. Only the last block's
        rows are made here."""
        columns = self.fields.flatten(1).mH
        return tuple((terms @ columns).conj() for terms in self._blocks[-1])

    @cached_property
    def _outside(self) -> Tensor:
        """Likewise Y at both ends of the band: its real parts, then any that absorb."""
        operator, count = self.operator, self._blocks[-1][0].shape[1]
        ends = operator.edge.at_ends
        parts = torch.cat([ends.real, ends.imag]) if operator.media.absorbs else ends.real
        last = self.faces[len(self.faces) - count :]
        return operator.boundary.apply(parts[:, None], last.conj()) @ self.faces.T

    def model(self) -> ReducedModel:
        stiffness, mass = self._projected
        return ReducedModel(self.operator, stiffness, mass, self.faces)

    def thinned(self) -> "Subspace":
        kept = without_false_modes(self.operator, self.fields, self._projected[1], self.model())
        return Subspace(self.operator, kept)

    def matrix(self, omega: Tensor) -> Tensor:
        """The projected A(ω), with no approximation of the far orders."""
        boundary = self.operator.boundary
        outside = boundary.project(boundary.admittance(omega), self.faces)
        return self._inside(self.operator.factors(omega)) + outside

    def _inside(self, factors: Sequence[Tensor]) -> Tensor:
        weights, terms = torch.cat(tuple(factors), 1), torch.cat(self._projected)
        kind = torch.promote_types(weights.dtype, terms.dtype)
        return torch.tensordot(weights.to(kind), terms.to(kind), 1)

    def driven_residuals(self, currents: Tensor, adjoint: bool) -> Tensor:
        """What the best fields in the space leave of face currents, at both ends of the band. If
        nothing absorbs, the ports are closed, so that A is its own adjoint."""
        operator, outside = self.operator, self._outside
        parts = [*operator.factors_at_ends, operator.edge.at_ends]
        if operator.media.absorbs:
            outside = outside[:2] + (-1j if adjoint else 1j) * outside[2:]
        else:
            parts = [each.real for each in parts]
        *factors, admittance = (each.conj() if adjoint else each for each in parts)
        matrices = self._inside(factors) + outside
        faces = self.faces.to(matrices)
        vectors = torch.linalg.solve(matrices, (faces.conj() @ currents.T.to(faces))[None]).mT
        on_faces = operator.boundary.apply(admittance[:, None], vectors @ faces) - currents
        weights = [each[:, None, :, None] * vectors[:, :, None] for each in factors]
        return self._residuals(*(each.flatten(0, 1) for each in (*weights, on_faces)))[0]

    def pole_residuals(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """A(ω) on each mode, relative to its mass term."""
        operator, k = self.operator, self.operator.real_wave_vector(omega)
        faces = vectors @ self.faces.to(vectors)
        outside = operator.boundary.apply(operator.boundary.admittance(omega, k=k), faces)
        stiffness, inertia = (e[..., None] * vectors[:, None] for e in operator.factors(omega, k))
        residuals, masses = self._residuals(stiffness, inertia, outside)
        parts = 1 + operator.frame.is_real
        sizes = masses.view(parts, len(omega), masses.shape[1]).norm(dim=(0, 2))
        # What lies in the space comes from the far orders' polynomial, and no new field lessens it.
        known = self.fields.flatten(1)
        return (residuals - residuals @ known.mH @ known) / sizes.repeat(parts)[:, None]

    def _residuals(
        self, stiffness: Tensor, inertia: Tensor, on_faces: Tensor
    ) -> tuple[Tensor, Tensor]:
        """And their mass terms, from a weight (count, terms, size) for each term on each field."""
        stiffness, inertia, on_faces = map(self.parts, (stiffness, inertia, on_faces))
        counts = [terms.shape[1] for terms, _ in self._blocks]

        def added(total: Tensor, weights: Tensor, place: int) -> Tensor:
            for own, block in zip(weights.split(counts, -1), self._blocks, strict=True):
                total.addmm_(own.flatten(1), block[place].flatten(0, 1))
            return total

        masses = added(inertia.new_zeros(len(inertia), self.fields[0].numel()), inertia, 1)
        residuals = added(masses.clone(), stiffness, 0)
        shaped = residuals.view(-1, *self.fields.shape[1:])
        transverse = shaped[..., : self.operator.transverse_count]
        transverse += self.operator.face_load(on_faces)
        self.operator.depth.join(transverse)
        return residuals, masses

    def parts(self, values: Tensor) -> Tensor:
        """For real fields: the real parts, then any imaginary ones."""
        is_split = values.is_complex() and not self.fields.is_complex()
        return torch.cat([values.real, values.imag]) if is_split else values


@dataclass(frozen=True)
class Reduction:
    fields: Tensor
    model: ReducedModel
    poles: Tensor
    vectors: Tensor  # (poles, size)
    places: Tensor  # where in the band each pole was found


@torch.no_grad()
def reduce(operator: Operator, min_q: float | None, residual: float) -> Reduction:
    """A small model that holds across the band and, unless `min_q` is None, its poles."""
    band, media = operator.band, operator.media
    is_exact = band[0] == band[1] and min_q is None and (is_lossy(operator) or not media.absorbs)
    currents = _port_currents(operator) if is_exact else _face_currents(operator)
    first = operator.load(currents).to(operator.dtype)
    space, inverses = Subspace(operator, first[:0]), list[Factorisation]()
    adjoints = (False, True)[: 1 + (media.absorbs and not operator.frame.is_real)]
    loads = [first] * len(adjoints)
    least = (_EXACT_RESIDUAL if is_exact else residual * _DRIVEN_RESIDUAL) * math.sqrt(band[0])
    found: tuple[Tensor, Tensor] | None = None
    for step in range(_STEPS_PER_PLACE * len(PLACES)):
        if step % _STEPS_PER_PLACE == 0:
            width = max(band[1] - band[0], (1e-8 if is_exact and not step else 1e-3) * band[1])
            omega = band[1] - PLACES[step // _STEPS_PER_PLACE] * width
            inverses.clear()  # frees the last ones first
            for adjoint in adjoints[: 1 + is_lossy(operator)]:
                inverses.append(Factorisation(operator, omega, step > 0, adjoint))
        pairs = zip(inverses * 2, loads, strict=False)
        space = space.extended(
            torch.cat([e.solve(some.view(-1, *first.shape[1:])) for e, some in pairs if len(some)])
        )
        loads = [principal(space.driven_residuals(currents, e), least, _FURTHER) for e in adjoints]
        if any(map(len, loads)):
            continue
        if is_thinned := has_false_modes(operator):
            space = space.thinned()
        model = space.model()
        if min_q is None:
            none = torch.zeros(0, model.size, dtype=torch.complex128)
            return Reduction(space.fields, model, none[:, 0], none, none[:, 0].real)
        if found and (operator.edge.is_near_threshold or model.size > _LARGE):
            # A search would be slow, so those that it found are followed.
            padded = torch.nn.functional.pad(found[1], (0, model.size - found[1].shape[1]))
            poles, vectors = refine(model, found[0], padded)
            wanted = is_wanted(poles, band, min_q)
            poles, vectors = poles[wanted], vectors[wanted]
        else:
            poles, vectors = find_poles(model, band, min_q, operator.edge.thresholds)
        found = poles, vectors
        places, kept = poles.real, torch.ones(len(poles), dtype=torch.bool)
        if operator.tilt.follows:
            poles, vectors, kept = at_real_wave_vector(model, poles, vectors)
        if operator.media.has_metal:
            kept &= model.radiated(poles, vectors) > _SEEN_IN_METAL
        poles, vectors = poles[kept], vectors[kept]
        # The left vectors are near the right ones, so the same residuals serve the adjoint.
        loads = [principal(space.pole_residuals(poles, vectors), residual * _POLE_RESIDUAL)]
        if is_thinned or not len(loads[0]):  # its residuals are the false modes
            return Reduction(space.fields, model, poles, vectors, places[kept])
    raise SolverError("the solver's small model did not converge")


def _port_currents(operator: Operator) -> Tensor:
    rows = operator.edge.outlets.boundary.rows
    return torch.nn.functional.one_hot(rows, len(operator.boundary.rows)).double()


def _face_currents(operator: Operator) -> Tensor:
    """A unit current on each outer row of the ports, the first shell, and any order that the
    averaged layers or a film guide: a weak pattern hardly couples those, and their lines would be
    missed. The faces between layers share a few currents, which mix such rows at random."""
    media, stack, omega = operator.media, operator.expansion.stack, operator.band[1]
    cores = []
    for layer, series in zip(media.layers, operator.expansion.series, strict=True):
        for each in layer.axes:
            fill, material = ((medium.middle**2).real for medium in (each.fill, each.material))
            cores.append(fill + (material - fill) * series.filling)
    core, thickness = max(cores), sum(operator.depth.thicknesses)
    cladding = max(1, *((each.middle**2).real for each in media.outside.adjacent))
    half_phase = omega * thickness / 2 * math.sqrt(max(core - cladding, 1e-9))
    inside = scipy.optimize.brentq(lambda u: u - half_phase * math.cos(u), 0, math.pi / 2)
    guided = math.sqrt(max(core * omega**2 - (2 * inside / thickness) ** 2, 0))  # lowest TE mode
    lattice, films, rows = stack.lattice, media.outside.film_media, operator.boundary
    first_shell = max(lattice.reciprocal[0], lattice.reciprocal[1] * (1 + lattice.centred))
    guided = max([guided, *(each.middle.real * omega for each in films)])
    drift = operator.tilt.sine * operator.tilt.medium.middle.real * (omega - operator.band[0]) / 2
    driven = rows.exists & (rows.g <= 1.05 * max(guided + drift, first_shell))
    is_alone = len(media.layers) == 1 and not films and not any(media.outside.opaque)
    if is_alone and not media.has_metal:
        driven &= rows.side == 0  # every mode of a lone dielectric layer reaches both of its faces
    driven[operator.edge.outlets.boundary.rows] = True
    currents = torch.nn.functional.one_hot(torch.where(driven & rows.is_outer)[0], len(driven))
    inner = driven & ~rows.is_outer
    count = min(int(inner.sum()), _INNER_CURRENTS)
    mixed = torch.randn(count, len(inner), generator=seeded(0), dtype=torch.float64) * inner
    return torch.cat([currents, mixed / math.sqrt(max(count, 1))])


def _bordered(known: Tensor, rows: Tensor) -> Tensor:
    """A Hermitian matrix, from its first block and all its further rows."""
    return torch.cat([torch.cat([known, rows[..., : known.shape[-1]].mH], -1), rows], -2)


def principal(rows: Tensor, smallest: float, further: float = 1.0) -> Tensor:
    """Orthonormal rows that span the directions whose singular values exceed `smallest`. If there
    is any, they go `further` down by that factor."""
    squares, directions = torch.linalg.eigh(rows @ rows.mH)
    keep = (squares > (further * smallest) ** 2) & (squares > smallest**2).any()
    return (directions[:, keep] * squares[keep].rsqrt()).mH @ rows


def _orthonormal(rows: Tensor, known: Tensor) -> Tensor:
    lengths = (torch.view_as_real(rows).flatten(1) if rows.is_complex() else rows).norm(dim=1)
    rows = rows / lengths.clamp(min=1e-300)[:, None]
    for _ in range(2):  # the second pass removes what rounding left of the first
        rows = principal(rows.addmm(rows @ known.mH, known, alpha=-1), 1e-6)
    return rows
