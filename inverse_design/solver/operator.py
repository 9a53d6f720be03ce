"""Maxwell's equations in the layer, by Galerkin's method on ∫ curl E · curl F − ω² ∫ ε E · F.

Depth mode m, with TE, TM and E_z amplitudes a, b and c, has the energy

    (k_m² + g²) a² + (k_m b − g c)² − ω² ([a b] ε_t [a b]ᵀ + c ε_z c)

and the modes couple only through the surroundings' term Y(ω) on the two faces. Fields are arrays of
(count, depth modes, amplitudes), the amplitudes being a, b and c in turn.
"""

import functools

import torch
from torch import Tensor

from inverse_design.geometry.structure import Structure
from inverse_design.physics.medium import Band
from inverse_design.physics.surroundings import Surroundings
from inverse_design.runtime.devices import side_by_side
from inverse_design.solver.basis import DepthBasis, PlaneBasis
from inverse_design.solver.permittivity import LayerSeries, Masses, Permittivity, fixed_contrast

# Larger inverses are in single precision, at half the time and memory. They only suggest fields:
# the small model and its residuals stay in double, and so do the answers.
_DOUBLE_UP_TO, CAREFUL_UP_TO = 400, 2000
_AT_ONCE = 2**18  # entries in a batch of inverses
_KEPT_UP_TO = 600  # transverse amplitudes
_LEAF = 80  # a larger matrix is inverted by halves


class Operator:
    """A(ω) = stiffness − ω² mass + facesᵀ Y(ω) faces, for one sector and one band."""

    def __init__(
        self,
        structure: Structure,
        layer: LayerSeries,
        plane: PlaneBasis,
        depth: DepthBasis,
        band: Band,
    ) -> None:
        self.structure, self.layer, self.plane, self.depth = structure, layer, plane, depth
        self.band, self.media = band, structure.over(band)
        thickness = structure.patterned.thickness
        self.k, self.face_values = depth.k[:, None] / thickness, depth.faces / thickness**0.5
        self.contrast = fixed_contrast(self.media)
        self.is_differentiable = self.k.requires_grad or layer.density.requires_grad
        if self.is_differentiable:  # made now, as the first use may not record gradients
            _ = self.masses
        self.te_count, self.transverse_count = len(plane.te), len(plane.g)
        self.g_te, self.g_tm = plane.g[: self.te_count], plane.g[self.te_count :]

    @functools.cached_property
    def masses(self) -> list[Masses]:
        return Permittivity(self.layer, self.plane, self.media).terms()

    @functools.cached_property
    def inertia_at_ends(self) -> Tensor:
        """ω² times the weights of the mass, at both ends of the band."""
        ends = torch.tensor(self.band, dtype=torch.complex128)
        return ends[:, None] ** 2 * self.media.weights(ends)

    def release(self) -> None:
        """Once it has been projected. Large matrices are made again if they are needed, so that a
        solution's memory does not grow with its windows."""
        if self.transverse_count > _KEPT_UP_TO and not self.is_differentiable:
            vars(self).pop("masses", None)

    def stiffness(self, fields: Tensor) -> Tensor:
        a, b, c = fields.tensor_split([self.te_count, self.transverse_count], -1)
        curl = self.k * b - self.g_tm * c
        return torch.cat([(self.k**2 + self.g_te**2) * a, self.k * curl, -self.g_tm * curl], -1)

    def mass(self, fields: Tensor) -> Tensor:
        """Each term's, as (terms, count, all amplitudes)."""
        transverse, normal = fields.flatten(0, 1).tensor_split([self.transverse_count], -1)
        terms = [torch.cat([transverse @ t, normal @ n], -1) for t, n in self.masses]
        return torch.stack(terms).view(len(terms), *fields.shape).flatten(2)

    def apply(self, omega: Tensor, fields: Tensor) -> Tensor:
        """A(ω) on one complex field for each frequency."""
        mass = torch.complex(self.mass(fields.real), self.mass(fields.imag))
        inertia = omega[:, None] ** 2 * self.media.weights(omega + 0j)
        outside = self.face_load(self.faces(fields) * self.admittance(omega))
        inside = self.stiffness(fields) - (inertia.T[..., None] * mass).sum(0).view_as(fields)
        return inside + torch.nn.functional.pad(outside, (0, len(self.g_tm)))

    @property
    def exists(self) -> Tensor:
        """Which amplitudes (modes, amplitudes) stand for a field. The others are only padding."""
        plane = self.plane
        upright = plane.exists(plane.parity_z)[plane.tm] & (self.depth.k[:, None] > 0)
        return torch.cat([plane.row_exists[: len(plane.g)].expand(len(upright), -1), upright], 1)

    def faces(self, fields: Tensor) -> Tensor:
        """The values on the faces, (count, rows)."""
        return (self.face_values.to(fields) @ fields[..., : self.transverse_count]).flatten(1)

    def face_load(self, currents: Tensor) -> Tensor:
        """The transpose of `faces`, without E_z."""
        return self.face_values.T.to(currents) @ currents.unflatten(1, (2, -1))

    def admittance(self, omega: Tensor) -> Tensor:
        """Y(ω) as (frequencies, rows). On the real axis its real part leaves out what is lost."""
        return self.media.outside.passage(omega, *self.plane.rows).admittance

    def admittance_at(self, *omega: float) -> Tensor:
        return _admittance_at(self.media.outside, self.plane, omega)


@functools.lru_cache(maxsize=32)
def _admittance_at(outside: Surroundings, plane: PlaneBasis, omega: tuple[float, ...]) -> Tensor:
    """It is the same for every pattern."""
    return outside.passage(torch.tensor(omega, dtype=torch.float64), *plane.rows).admittance


class Factorisation:
    """Nearly the inverse of A at one real frequency. The ports are closed and weak loss is left
    out, so that all stays real unless the pattern absorbs strongly."""

    def __init__(self, operator: Operator, omega: float, careful: bool = False) -> None:
        self._operator, self._double_up_to = operator, CAREFUL_UP_TO if careful else _DOUBLE_UP_TO
        (*material, masses), fill = operator.masses, operator.media.fill.middle**2
        if material:
            masses = masses.plus(material[0], operator.contrast)
        inertia = omega**2 * (fill if masses.eps_zz.is_complex() else fill.real)
        # E_z drops out of every depth mode at once.
        self._normal = torch.linalg.inv(torch.diag(operator.g_tm**2) - inertia * masses.eps_zz)
        self._order = operator.plane.g.argsort(descending=True, stable=True)
        self._back = self._order.argsort()
        parts = self._parts(-inertia * masses.eps_t)
        del masses
        self._modes = self._inverses(*parts)
        del parts
        self._admittance = operator.admittance_at(omega)[0].real
        coupling = self._coupling()
        pivots = torch.empty(len(coupling), dtype=torch.int32)
        self._faces = torch.linalg.lu_factor(coupling, out=(coupling, pivots))

    def _parts(self, rest: Tensor) -> tuple[Tensor, Tensor]:
        """Depth mode m has the matrix rest + k_m² curl, with its rows by falling g."""
        operator, g, te = self._operator, self._operator.g_tm, self._operator.te_count
        rest.diagonal()[:te] += operator.g_te**2
        if len(rest) > self._double_up_to:
            rest = rest.to(torch.complex64 if rest.is_complex() else torch.float32)
        curl = torch.eye(len(rest), dtype=rest.dtype)
        curl[te:, te:] = torch.eye(len(g)) - g[:, None] * self._normal * g
        return rest[self._order][:, self._order], curl[self._order][:, self._order]

    def _inverses(self, rest: Tensor, curl: Tensor) -> Tensor:
        squares = (self._operator.k[..., None] ** 2).to(rest)
        inverses, few = rest.new_empty(len(squares), *rest.shape), max(1, _AT_ONCE // rest.numel())

        def invert(modes: slice) -> None:
            _invert(torch.addcmul(rest, squares[modes], curl), inverses[modes])

        side_by_side(invert, (slice(at, at + few) for at in range(0, len(squares), few)))
        return inverses

    def _coupling(self) -> Tensor:
        """I + R Y, laid out for LAPACK. The faces answer a load on the faces with
        R = Σ φ_m(face) φ_m(face′) T_m."""
        (top, bottom), size = self._operator.face_values, self._operator.transverse_count
        coupling = self._modes.new_empty(2 * size, 2 * size).T
        blocks = coupling.unflatten(0, (2, size)).unflatten(2, (2, size))
        for other, values in enumerate((top, bottom)):
            block = torch.tensordot((top * values).to(coupling), self._modes, 1)
            blocks[0, :, other] = blocks[1, :, 1 - other] = block[self._back][:, self._back]
        coupling *= self._admittance.to(coupling)
        coupling.diagonal().add_(1)
        return coupling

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
        transverse -= self._each_mode(operator.face_load(faces * self._admittance))
        # A zero order that the parity forbids has false resonances, which rounding would excite.
        transverse *= operator.plane.row_exists[:size]
        normal += (coupling * transverse[..., te:]) @ self._normal
        fields = torch.cat([transverse, normal], -1)
        return torch.cat([fields.real, fields.imag]) if fields.is_complex() else fields

    def _each_mode(self, loads: Tensor) -> Tensor:
        answers = loads.to(self._modes)[..., self._order].transpose(0, 1) @ self._modes
        return answers.transpose(0, 1)[..., self._back].to(self._normal)


def _invert(matrices: Tensor, out: Tensor) -> None:
    """Of symmetric matrices, by products alone, which run twice as fast as LAPACK's inverse.

    The rows go by falling g. Those of high orders are definite, TE one way and TM the other, so
    they are eliminated safely without pivots. That does not hold in a metal.
    """
    size = matrices.shape[-1]
    if size <= _LEAF or matrices.is_complex():
        out.copy_(torch.linalg.inv(matrices))
        return
    high, low = slice(size // 2), slice(size // 2, None)
    _invert(matrices[:, high, high], out[:, high, high])
    driven = matrices[:, low, high] @ out[:, high, high]
    _invert(
        matrices[:, low, low].baddbmm(driven, matrices[:, high, low], alpha=-1), out[:, low, low]
    )
    out[:, low, high] = -(out[:, low, low] @ driven)
    out[:, high, low] = out[:, low, high].mT
    out[:, high, high] -= driven.mT @ out[:, low, high]
