"""Maxwell's equations in the layer, by Galerkin's method on ∫ curl E · curl F − ω² ∫ ε E · F.

Depth mode m, with TE, TM and E_z amplitudes a, b and c, has the energy

    (k_m² + g²) a² + (k_m b − g c)² − ω² ([a b] ε_t [a b]ᵀ + c ε_z c)

and the modes couple only through the surroundings' term Y(ω) on the two faces. Fields are arrays of
(count, depth modes, amplitudes), the amplitudes being a, b and c in turn.
"""

import torch
from torch import Tensor

from inverse_design.fullwave.basis import DepthBasis, PlaneBasis
from inverse_design.fullwave.medium import Band
from inverse_design.fullwave.permittivity import Layer, Permittivity
from inverse_design.fullwave.structure import Structure

# Larger inverses are in single precision, at half the time and memory. They only suggest fields:
# the small model and its residuals stay in double, and so do the answers.
_DOUBLE_UP_TO = 400


class Operator:
    """A(ω) = stiffness − ω² mass + facesᵀ Y(ω) faces, for one sector and one band.

    A face row is one transverse amplitude on the top face or, after all those, on the bottom face.
    """

    def __init__(
        self, structure: Structure, layer: Layer, plane: PlaneBasis, depth: DepthBasis, band: Band
    ) -> None:
        self.structure, self.layer, self.plane, self.depth = structure, layer, plane, depth
        self.band, self.media = band, structure.stack.over(band)
        self.k = depth.k[:, None] / structure.thickness
        self.face_values = depth.faces / structure.thickness.sqrt()
        self.permittivity = Permittivity(layer, plane, self.media, band)
        self.is_differentiable = self.k.requires_grad or layer.density.requires_grad
        self.te_count, self.transverse_count = len(plane.te), len(plane.g)
        self.g_te, self.g_tm = plane.g[: self.te_count], plane.g[self.te_count :]
        self.row_face = torch.arange(2).repeat_interleave(self.transverse_count)
        self.row_g, self.row_is_tm = plane.g.repeat(2), plane.is_tm.repeat(2)
        self.row_exists = plane.exists.repeat(2)

    def stiffness(self, fields: Tensor) -> Tensor:
        a, b, c = fields.tensor_split([self.te_count, self.transverse_count], -1)
        curl = self.k * b - self.g_tm * c
        return torch.cat([(self.k**2 + self.g_te**2) * a, self.k * curl, -self.g_tm * curl], -1)

    def mass(self, fields: Tensor) -> Tensor:
        """Each term's, as (terms, count, all amplitudes)."""
        transverse, normal = fields.flatten(0, 1).tensor_split([self.transverse_count], -1)
        terms = [torch.cat([transverse @ t, normal @ n], -1) for t, n in self.permittivity.terms]
        return torch.stack(terms).view(len(terms), *fields.shape).flatten(2)

    def faces(self, fields: Tensor) -> Tensor:
        """The values on the faces, (count, rows)."""
        return (self.face_values.to(fields) @ fields[..., : self.transverse_count]).flatten(1)

    def face_load(self, currents: Tensor) -> Tensor:
        """The transpose of `faces`."""
        load = self.face_values.T.to(currents) @ currents.unflatten(1, (2, -1))
        return torch.nn.functional.pad(load, (0, len(self.g_tm)))

    def admittance(self, omega: Tensor) -> Tensor:
        """Y(ω) as (frequencies, rows). On the real axis its real part leaves out what is lost."""
        rows = self.row_face, self.row_g, self.row_is_tm
        return self.media.outside.passage(omega, *rows).admittance


class Factorisation:
    """Nearly the inverse of A at one real frequency. The ports are closed and weak loss is left
    out, so that all stays real unless the pattern absorbs strongly."""

    def __init__(self, operator: Operator, omega: float) -> None:
        self._operator = operator
        g, te, size = operator.g_tm, operator.te_count, operator.transverse_count
        masses = operator.permittivity.middle
        fill = operator.media.fill.middle**2
        inertia = omega**2 * (fill if masses.normal.is_complex() else fill.real)
        # E_z drops out of every depth mode at once.
        self._normal = torch.linalg.inv(torch.diag(g**2) - inertia * masses.normal)
        curl = torch.block_diag(torch.eye(te), torch.eye(len(g)) - g[:, None] * self._normal * g)
        rest = -inertia * masses.transverse
        rest.diagonal()[:te] += operator.g_te**2
        if size > _DOUBLE_UP_TO:
            single = torch.complex64 if rest.is_complex() else torch.float32
            rest, curl = rest.to(single), curl.to(single)
        self._modes = rest.new_empty(len(operator.k), size, size)
        for inverse, k in zip(self._modes, operator.k[:, 0].tolist(), strict=True):
            inverse.copy_(torch.linalg.inv(rest.add(curl, alpha=k**2)).T)

        # The faces answer a load on the faces with R = Σ φ_m(face) φ_m(face′) T_m.
        self._admittance = operator.admittance(torch.tensor([omega], dtype=torch.float64))[0].real
        top, bottom = operator.face_values
        same, other = torch.tensordot(
            torch.stack([top * top, top * bottom]).to(rest), self._modes, 1
        )
        coupling = torch.cat([torch.cat([same, other], 1), torch.cat([other, same], 1)])
        coupling *= self._admittance
        coupling.diagonal().add_(1)
        self._faces = torch.linalg.lu_factor(coupling)

    def solve(self, loads: Tensor) -> Tensor:
        """Real fields that span the answers."""
        operator, loads = self._operator, loads.to(self._normal)
        te, size = operator.te_count, operator.transverse_count
        coupling = operator.k * operator.g_tm
        normal = loads[..., size:] @ self._normal
        transverse = loads[..., :size].clone()
        transverse[..., te:] += coupling * normal
        transverse = self._each_mode(transverse)
        faces = torch.linalg.lu_solve(*self._faces, operator.faces(transverse).T.to(self._modes)).T
        transverse -= self._each_mode(operator.face_load(faces * self._admittance)[..., :size])
        normal += (coupling * transverse[..., te:]) @ self._normal
        fields = torch.cat([transverse, normal], -1)
        return torch.cat([fields.real, fields.imag]) if fields.is_complex() else fields

    def _each_mode(self, loads: Tensor) -> Tensor:
        return (
            (loads.to(self._modes).transpose(0, 1) @ self._modes).transpose(0, 1).to(self._normal)
        )
