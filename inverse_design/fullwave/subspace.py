"""Chooses the fields on which the operator is projected, from one factorisation.

The space starts from the answers to currents on the faces. Then the small model is solved at the
ends of the band, and for its poles; whatever residual those solutions leave in the full operator
goes through the factorisation and joins the space. A false pole of the small model has a large
residual, so the same step drives it out.
"""

import math
from dataclasses import dataclass

import scipy.optimize
import torch
from torch import Tensor

from inverse_design.fullwave.operator import Factorisation, Operator
from inverse_design.fullwave.poles import find_poles
from inverse_design.fullwave.reduced import ReducedModel

# Errors go as the square of these: about 1e-5 in S, and 1e-7 in a pole.
_DRIVEN_RESIDUAL = 0.2
_POLE_RESIDUAL = 0.003
_MAX_STEPS = 30


class Subspace:
    """Orthonormal fields, flattened to rows, and the operator's parts applied to them."""

    def __init__(self, operator: Operator, band: tuple[float, float], fields: Tensor) -> None:
        self.operator, self.band, self.fields = operator, band, fields
        self.stiffness = operator.stiffness(fields).flatten(1)
        self.mass = operator.mass(fields).flatten(1)
        self.faces = operator.faces(fields)

    def extend(self, fields: Tensor) -> None:
        fields = _orthonormal(fields.flatten(1), self.fields.flatten(1)).view(-1, *fields.shape[1:])
        new = Subspace(self.operator, self.band, fields)
        self.fields = torch.cat([self.fields, fields])
        self.stiffness = torch.cat([self.stiffness, new.stiffness])
        self.mass = torch.cat([self.mass, new.mass])
        self.faces = torch.cat([self.faces, new.faces])

    def model(self) -> ReducedModel:
        rows = self.fields.flatten(1)
        stiffness, mass = (rows @ part.T for part in (self.stiffness, self.mass))
        return ReducedModel(self.operator, self.band, stiffness, mass, self.faces)

    def driven_residuals(self, omega: float, currents: Tensor) -> Tensor:
        """What is left of face currents by the best fields in the space, with the ports closed."""
        admittance = self.operator.admittance(torch.tensor([omega], dtype=torch.float64)).real
        layer, outside = self.stiffness.add(self.mass, alpha=-(omega**2)), self.faces * admittance
        matrix = layer @ self.fields.flatten(1).T + outside @ self.faces.T
        vectors = torch.linalg.solve(matrix, self.faces @ currents.T).T
        return vectors @ layer + self.operator.face_load(vectors @ outside - currents).flatten(1)

    def pole_residuals(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """A(ω) on each mode, relative to its mass term: the real parts, then the imaginary."""

        def parts(values: Tensor) -> Tensor:
            return torch.cat([values.real, values.imag])

        inertia = parts(omega[:, None] ** 2 * vectors) @ self.mass
        outside = (vectors @ self.faces.to(vectors.dtype)) * self.operator.admittance(omega)
        residuals = parts(vectors) @ self.stiffness - inertia
        residuals += self.operator.face_load(parts(outside)).flatten(1)
        shape = (2, len(omega), self.mass.shape[1])
        return residuals / inertia.view(shape).norm(dim=(0, 2)).repeat(2)[:, None]


@dataclass(frozen=True)
class Reduction:
    fields: Tensor
    model: ReducedModel
    poles: Tensor
    vectors: Tensor  # (poles, size)


@torch.no_grad()
def reduce(operator: Operator, band: tuple[float, float], min_q: float | None) -> Reduction:
    """A small model that holds across the band and, unless `min_q` is None, its poles."""
    # Off the exact middle, where a user may well have put a resonance of the closed layer.
    inverse = Factorisation(operator, band[0] + 0.5137 * (band[1] - band[0]))
    currents = _face_currents(operator, band[1])
    loads = operator.face_load(currents)
    space = Subspace(operator, band, loads[:0])
    for _ in range(_MAX_STEPS):
        space.extend(inverse.solve(loads))
        residuals = torch.cat([space.driven_residuals(omega, currents) for omega in band])
        residuals = _principal(residuals, _DRIVEN_RESIDUAL * math.sqrt(band[0]))
        if not len(residuals):
            model = space.model()
            if min_q is None:
                none = torch.zeros(0, model.size, dtype=torch.complex128)
                return Reduction(space.fields, model, none[:, 0], none)
            poles, vectors = find_poles(model, band, min_q, operator.threshold)
            residuals = _principal(space.pole_residuals(poles, vectors), _POLE_RESIDUAL)
            if not len(residuals):
                return Reduction(space.fields, model, poles, vectors)
        loads = residuals.view(-1, *loads.shape[1:])
    raise ArithmeticError("the solver's small model did not converge")


def _face_currents(operator: Operator, omega: float) -> Tensor:
    """A unit current on each face row of the ports, the first shell, and any order that the
    averaged film guides: a weak pattern hardly couples those, and their lines would be missed."""
    core, cladding = operator.layer.mean_permittivity, float(operator.stack.half_spaces.max()) ** 2
    thickness = float(operator.thickness)
    half_phase = omega * thickness / 2 * math.sqrt(max(core - cladding, 1e-9))
    inside = scipy.optimize.brentq(lambda u: u - half_phase * math.cos(u), 0, math.pi / 2)
    guided = math.sqrt(max(core * omega**2 - (2 * inside / thickness) ** 2, 0))  # lowest TE mode
    driven = operator.row_exists & (operator.row_g <= 1.05 * max(guided, operator.first_shell))
    return torch.nn.functional.one_hot(torch.where(driven)[0], len(driven)).double()


def _principal(rows: Tensor, smallest: float) -> Tensor:
    """Orthonormal rows that span the directions whose singular values exceed `smallest`."""
    squares, directions = torch.linalg.eigh(rows @ rows.T)
    keep = squares > smallest**2
    return (directions[:, keep] * squares[keep].rsqrt()).T @ rows


def _orthonormal(rows: Tensor, known: Tensor) -> Tensor:
    rows = rows / rows.norm(dim=1, keepdim=True)
    for _ in range(2):  # the second pass removes what rounding left of the first
        rows = _principal(rows - (rows @ known.T) @ known, 1e-6)
    return rows
