"""The small model: the operator projected on a few dozen fields V.

With A(ω) the projected matrix, B the rows of the faces that reach the ports, scaled to them, and C
what the films reflect (−I without films),

    S(ω) = −2iω B A(ω)⁻¹ Bᴴ + C

which for any V is unitary without loss, and valid at complex ω. V spans the answers of A and of its
adjoint, so S and the poles are stationary in it. Gradients therefore hold V fixed, and never pass
through the factorisation.
"""

import torch
from torch import Tensor

from inverse_design.solver.boundary import ENTRIES_AT_ONCE
from inverse_design.solver.operator import Operator
from inverse_design.solver.sweep import sweep_series

_WORTH_A_SERIES = 60 * 40**2  # frequencies times entries
_MOST_ROUGH = 0.5  # rows that it leaves out, over the fields
_STEP = 1e-6  # A is analytic, so a central difference is good to ten digits


class ReducedModel:
    """The terms of `stiffness` and `mass` are projected on V, and `faces` is (size, rows)."""

    def __init__(self, operator: Operator, stiffness: Tensor, mass: Tensor, faces: Tensor) -> None:
        self.size, self.outside, self._operator = len(faces), operator.media.outside, operator
        self.is_symmetric, self.has_mirror = operator.frame.is_real, any(operator.plane.parity_x)
        self._far, self.outlets = operator.edge.far, operator.edge.outlets
        self.ports = operator.lighting.ports
        self._near, self.port_rows, self._inlets = (
            faces[:, each.rows].to(torch.complex128)
            for each in (self._far.near, self.outlets.boundary, self.outlets.inlets)
        )
        far = operator.boundary.project(self._far.terms, faces)
        self._terms = torch.cat([far, stiffness, mass]).flatten(1)

    def matrix(self, omega: Tensor, sheet: float | None = None, k: Tensor | None = None) -> Tensor:
        """A(ω), as (frequencies, size, size). The arguments are those of `Boundary.admittance`."""
        return self._sum(self._factors(omega, k), self._far.near.admittance(omega, sheet, k))

    def _closed(self, omega: Tensor) -> Tensor:
        admittance = self._far.near.admittance(omega) * ~self._operator.edge.rough
        return self._sum(self._factors(omega, None), admittance)

    def _factors(self, omega: Tensor, k: Tensor | None) -> Tensor:
        omega = omega.to(torch.complex128)
        return torch.cat([self._far.factors(omega, k), *self._operator.factors(omega, k)], 1)

    def _sum(self, factors: Tensor, admittance: Tensor) -> Tensor:
        near = self._far.near.project(admittance, self._near)
        return torch.addmm(near.flatten(1), factors, self._terms).view_as(near)

    def with_slope(self, omega: Tensor, sheet: float | None = None) -> tuple[Tensor, Tensor]:
        """A and dA/dω, under the model's light."""
        own, slope = self._with_slopes(omega, (0, _STEP, -_STEP), sheet=sheet)
        return own, slope

    def at_real_k(self, omega: Tensor) -> Tensor:
        """A at the real wave vector that the light has at Re ω."""
        return self.matrix(omega, k=self._operator.real_wave_vector(omega))

    def at_poles(self, omega: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`at_real_k` and its slopes: by ω at a fixed wave vector, and by Re ω through that."""
        if not self._operator.tilt.follows:
            own, slope = self.with_slope(omega)
            return own, slope, torch.zeros_like(slope)
        k = torch.cat([self._operator.tilt(omega.real + by) for by in (0, 0, 0, _STEP, -_STEP)])
        own, slope, follow = self._with_slopes(omega, (0, _STEP, -_STEP, 0, 0), k=k + 0j)
        return own, slope, follow

    def _with_slopes(
        self,
        omega: Tensor,
        steps: tuple[float, ...],
        sheet: float | None = None,
        k: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """A at the first step, and its central difference across each further pair."""

        def differenced(values: Tensor) -> Tensor:
            values = values.unflatten(0, (len(steps), len(omega)))
            slopes = (values[1::2] - values[2::2]) / (2 * _STEP)
            return torch.cat([values[:1], slopes]).flatten(0, 1)

        every = torch.cat([omega + step for step in steps])
        parts = self._factors(every, k), self._far.near.admittance(every, sheet, k)
        matrices = self._sum(*map(differenced, parts))
        return matrices.unflatten(0, (len(steps) // 2 + 1, len(omega))).unbind()

    def radiation(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The amplitudes in every port of the fields (..., poles, size) at their poles."""
        gain, _ = self.outlets.boundary.ports(omega.detach().real)
        return self.outlets.leaving(gain, vectors @ self.port_rows)

    def radiated(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The share of each mode's loss that leaves through the ports."""
        kept = omega.real * self.radiation(omega, vectors).abs().square().sum(1)
        matrix = self.matrix(omega.real)
        loss = (vectors.conj() * ((matrix.mH - matrix) @ vectors[..., None])[..., 0]).sum(
            1
        ).imag / 2
        return kept / kept.maximum(loss).clamp(min=1e-300)

    def driven(self, omega: Tensor) -> Tensor:
        """The answers to a unit load on each inlet, as (frequencies, size, inlets)."""
        return self._solved(omega, self._inlets.conj(), False)

    def observed(self, omega: Tensor) -> Tensor:
        """The rows that turn a load into the field on `port_rows`, as (frequencies, rows, size)."""
        return self._solved(omega, self.port_rows, True).mT

    def _solved(self, omega: Tensor, loads: Tensor, transposed: bool) -> Tensor:
        # The transpose is already laid out as LAPACK wants it.
        batches = map(self.matrix, omega.split(max(1, ENTRIES_AT_ONCE // self.size**2)))
        flips = transposed or self.is_symmetric
        return torch.cat([torch.linalg.solve(e.mT if flips else e, loads[None]) for e in batches])

    def scattering(self, omega: Tensor) -> Tensor:
        """This sector's part of S."""
        answers = self._swept(omega)
        if answers is None:
            answers = self.port_rows.T @ self.driven(omega)
        return self.outlets.scattering(self.outlets.factors(omega), answers)

    def _swept(self, omega: Tensor) -> Tensor | None:
        band = self._operator.band
        if omega.is_complex() or len(omega) < 60 or len(omega) * self.size**2 < _WORTH_A_SERIES:
            return None
        if omega.min() < (1 - 1e-9) * band[0] or omega.max() > (1 + 1e-9) * band[1]:
            return None
        is_rough = self._operator.edge.rough
        if is_rough.sum() > _MOST_ROUGH * self.size:
            return None
        rough, loads = self._far.near.part(is_rough), self._near[:, is_rough].conj().resolve_conj()
        ports, inlets = (
            torch.searchsorted(rough.rows, each.rows)
            for each in (self.outlets.boundary, self.outlets.inlets)
        )

        def opened(omega: Tensor, matrices: Tensor) -> Tensor:
            return rough.apply(rough.admittance(omega)[:, None], matrices)

        answers = sweep_series(self._closed, loads, opened, inlets, band, omega, self.is_symmetric)
        return None if answers is None else answers[:, ports]
