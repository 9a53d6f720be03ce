"""Chooses the fields on which the operator is projected, from one factorisation.

The space starts from the answers to currents on the faces. Then the small model is solved at the
ends of the band, and for its poles; whatever residual those solutions leave in the full operator
goes through the factorisation and joins the space. A false pole of the small model has a large
residual, so the same step drives it out.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import scipy.optimize
import torch
from torch import Tensor

from inverse_design.runtime.errors import SolverError
from inverse_design.solver.operator import Factorisation, Operator
from inverse_design.solver.poles import find_poles
from inverse_design.solver.reduced import ReducedModel

# Errors go as the square of these: about 1e-5 in S, and 1e-7 in a pole.
_DRIVEN_RESIDUAL = 0.2
_POLE_RESIDUAL = 0.003
# Where to factor, down the band. Near a resonance of the closed layer rounding spoils the inverse,
# so a slow one is given up, and none is at the exact middle, where a user may have put a resonance.
_PLACES, _STEPS_PER_PLACE = (0.4863, 0.27, 0.71, 0.4, 0.6, 0.15), 5
# A truncated metal has a swarm of false modes on its edges, which hardly radiate. So there a mode
# counts only if this share of its loss leaves through the ports.
_SEEN_IN_METAL = 0.01
_SHELLS = 40  # of orders, among which a threshold may lie near the band


class Subspace:
    """Orthonormal fields, flattened to rows, and the operator's parts applied to them."""

    def __init__(self, operator: Operator, fields: Tensor) -> None:
        self.operator, self.fields = operator, fields
        self.stiffness = operator.stiffness(fields).flatten(1)
        self.mass = operator.mass(fields)
        self.faces = operator.faces(fields)

    def extended(self, fields: Tensor) -> "Subspace":
        fields = _orthonormal(fields.flatten(1), self.fields.flatten(1)).view(-1, *fields.shape[1:])
        new = Subspace(self.operator, fields)
        new.fields = torch.cat([self.fields, fields])
        new.stiffness = torch.cat([self.stiffness, new.stiffness])
        new.mass = torch.cat([self.mass, new.mass], 1)
        new.faces = torch.cat([self.faces, new.faces])
        stiffness, mass = map(_bordered, self._projected, new._against(fields))
        new._projected = stiffness, mass
        return new

    @cached_property
    def _projected(self) -> tuple[Tensor, Tensor]:
        return self._against(self.fields)

    def _against(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        return self.stiffness @ fields.flatten(1).T, self.mass @ fields.flatten(1).T

    def model(self) -> ReducedModel:
        return ReducedModel(self.operator, *self._projected, self.faces)

    def matrix(self, omega: Tensor) -> Tensor:
        """The projected A(ω), with no approximation of the far orders."""
        inertia = omega[:, None] ** 2 * self.operator.media.weights(omega + 0j)
        return self._matrix(inertia, self.operator.admittance(omega))

    def _matrix(self, inertia: Tensor, admittance: Tensor) -> Tensor:
        (stiffness, mass), faces = self._projected, self.faces.to(inertia)
        outside = (faces * admittance[:, None]) @ faces.T
        return stiffness - torch.tensordot(inertia, mass.to(inertia), 1) + outside

    def driven_residuals(self, currents: Tensor) -> Tensor:
        """What the best fields in the space leave of face currents, at both ends of the band. If
        nothing absorbs, the ports are closed so that all stays real."""
        operator = self.operator
        admittance, inertia = operator.admittance_at(*operator.band), operator.inertia_at_ends
        if not operator.media.absorbs:
            admittance, inertia = admittance.real, inertia.real
        faces, matrices = self.faces.to(inertia), self._matrix(inertia, admittance)
        vectors = torch.linalg.solve(matrices, (faces @ currents.T.to(faces))[None]).mT
        on_faces = (vectors @ faces * admittance[:, None] - currents).flatten(0, 1)
        inertia = inertia.repeat_interleave(len(currents), 0)
        return self._residuals(vectors.flatten(0, 1), inertia, on_faces)[0]

    def pole_residuals(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """A(ω) on each mode, relative to its mass term."""
        inertia = omega[:, None] ** 2 * self.operator.media.weights(omega)
        outside = (vectors @ self.faces.to(vectors)) * self.operator.admittance(omega)
        residuals, masses = self._residuals(vectors, inertia, outside)
        sizes = masses.view(2, len(omega), masses.shape[1]).norm(dim=(0, 2))
        return residuals / sizes.repeat(2)[:, None]

    def _residuals(
        self, vectors: Tensor, inertia: Tensor, on_faces: Tensor
    ) -> tuple[Tensor, Tensor]:
        """And their mass terms: the real parts, then any imaginary ones."""

        def parts(values: Tensor) -> Tensor:
            return torch.cat([values.real, values.imag]) if values.is_complex() else values

        masses = parts((inertia[..., None] * vectors[:, None]).flatten(1)) @ self.mass.flatten(0, 1)
        residuals = torch.addmm(masses, parts(vectors), self.stiffness, beta=-1)
        transverse = residuals.view(-1, *self.fields.shape[1:])[
            ..., : self.operator.transverse_count
        ]
        transverse += self.operator.face_load(parts(on_faces))
        return residuals, masses


@dataclass(frozen=True)
class Reduction:
    fields: Tensor
    model: ReducedModel
    poles: Tensor
    vectors: Tensor  # (poles, size)


@torch.no_grad()
def reduce(operator: Operator, min_q: float | None, residual: float) -> Reduction:
    """A small model that holds across the band and, unless `min_q` is None, its poles."""
    band = operator.band
    currents = _face_currents(operator, band[1])
    loads = torch.nn.functional.pad(operator.face_load(currents), (0, len(operator.g_tm)))
    space = Subspace(operator, loads[:0])
    inverses: list[Factorisation] = []
    for step in range(_STEPS_PER_PLACE * len(_PLACES)):
        if step % _STEPS_PER_PLACE == 0:
            place, width = _PLACES[step // _STEPS_PER_PLACE], max(band[1] - band[0], 1e-3 * band[1])
            inverses.clear()  # frees the last one first
            inverses.append(Factorisation(operator, band[1] - place * width, careful=step > 0))
        space = space.extended(inverses[0].solve(loads))
        residuals = principal(
            space.driven_residuals(currents), residual * _DRIVEN_RESIDUAL * math.sqrt(band[0])
        )
        if not len(residuals):
            model = space.model()
            if min_q is None:
                none = torch.zeros(0, model.size, dtype=torch.complex128)
                return Reduction(space.fields, model, none[:, 0], none)
            thresholds = operator.media.outside.thresholds(operator.plane.shells[:_SHELLS], band)
            poles, vectors = find_poles(model, band, min_q, thresholds)
            if operator.media.has_metal:
                seen = model.radiated(poles, vectors) > _SEEN_IN_METAL
                poles, vectors = poles[seen], vectors[seen]
            residuals = principal(space.pole_residuals(poles, vectors), residual * _POLE_RESIDUAL)
            if not len(residuals):
                return Reduction(space.fields, model, poles, vectors)
        loads = residuals.view(-1, *loads.shape[1:])
    raise SolverError("the solver's small model did not converge")


def _face_currents(operator: Operator, omega: float) -> Tensor:
    """A unit current on each face row of the ports, the first shell, and any order that the
    averaged layer or a film guides: a weak pattern hardly couples those, and their lines would be
    missed."""
    media, thickness = operator.media, float(operator.structure.patterned.thickness)
    fill, material = ((each.middle**2).real for each in (media.fill, media.material))
    core = fill + (material - fill) * operator.layer.filling
    cladding = max(1, *((each.middle**2).real for each in media.outside.adjacent))
    half_phase = omega * thickness / 2 * math.sqrt(max(core - cladding, 1e-9))
    inside = scipy.optimize.brentq(lambda u: u - half_phase * math.cos(u), 0, math.pi / 2)
    guided = math.sqrt(max(core * omega**2 - (2 * inside / thickness) ** 2, 0))  # lowest TE mode
    lattice, films = operator.structure.lattice, media.outside.film_media
    first_shell = max(lattice.reciprocal[0], lattice.reciprocal[1] * (1 + lattice.centred))
    farthest = max(guided, first_shell, *(each.middle.real * omega for each in films))
    driven = operator.plane.row_exists & (operator.plane.rows.g <= 1.05 * farthest)
    return torch.nn.functional.one_hot(torch.where(driven)[0], len(driven)).double()


def _bordered(known: Tensor, columns: Tensor) -> Tensor:
    """A symmetric matrix, from its first block and all its further columns."""
    return torch.cat([torch.cat([known, columns[..., : known.shape[-1], :].mT], -2), columns], -1)


def principal(rows: Tensor, smallest: float) -> Tensor:
    """Orthonormal rows that span the directions whose singular values exceed `smallest`."""
    squares, directions = torch.linalg.eigh(rows @ rows.T)
    keep = squares > smallest**2
    return (directions[:, keep] * squares[keep].rsqrt()).T @ rows


def _orthonormal(rows: Tensor, known: Tensor) -> Tensor:
    rows = torch.nn.functional.normalize(rows, eps=1e-300)
    for _ in range(2):  # the second pass removes what rounding left of the first
        rows = principal(rows - (rows @ known.T) @ known, 1e-6)
    return rows
