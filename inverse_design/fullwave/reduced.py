"""The small model: the operator projected on a few dozen fields V.

With A(ω) the projected matrix, B the zero orders' rows of the faces, scaled to the ports, and C
what the films reflect (−I without films),

    S(ω) = −2iω B A(ω)⁻¹ Bᵀ + C

which for any V is reciprocal, unitary without loss, and valid at complex ω. S and the poles are
stationary in V, so gradients hold V fixed and never pass through the factorisation.
"""

import math

import torch
from torch import Tensor

from inverse_design.fullwave.operator import Operator

# The Y of an order far from propagating is smooth enough to be a polynomial in ω² through a few
# nodes, so it costs nothing per frequency. These span a fixed width, as low-Q poles lie far from
# even a narrow band. The polynomial is tried further out, and is then good to 1e-7 in the band.
_NODES = 0.35 * ((torch.arange(5, dtype=torch.float64) + 0.5) * math.pi / 5).cos()
_TRIALS, _SMOOTH = torch.tensor([-0.45, -0.5j, 0.45], dtype=torch.complex128), 1e-5
_ENTRIES_AT_ONCE = 2**18  # matrix entries in one batch of frequencies


class ReducedModel:
    """`stiffness` and the `mass` terms are projected on V, and `faces` is (size, rows)."""

    def __init__(self, operator: Operator, stiffness: Tensor, mass: Tensor, faces: Tensor) -> None:
        self.size, self.outside = len(stiffness), operator.media.outside
        self._weights, band = operator.permittivity.weights, operator.band
        self._centre = (band[0] ** 2 + band[1] ** 2) / 2
        powers, far = _far_orders(operator, self._centre)
        near = ~far & operator.row_exists
        self._near = faces[:, near].to(torch.complex128)
        self._near_rows = operator.row_face[near], operator.row_g[near], operator.row_is_tm[near]

        terms = (faces * powers.real[:, None]) @ faces.T + 0j
        if powers.imag.any():
            terms = terms + 1j * ((faces * powers.imag[:, None]) @ faces.T)
        self._terms = torch.cat([terms[:1] + stiffness, terms[1:], mass]).flatten(1)

        face, g, is_tm = self._near_rows
        self.ports = (2 * face + ~is_tm)[g == 0]  # which of the four ports this sector has
        self.port_rows = self._near[:, g == 0]

    def matrix(self, omega: Tensor, sheet: float | None = None) -> Tensor:
        """A(ω), as (frequencies, size, size)."""
        omega = omega.to(torch.complex128)
        powers = torch.linalg.vander(omega**2 / self._centre - 1, N=len(_NODES))
        factors = torch.cat([powers, -(omega**2)[:, None] * self._weights(omega)], 1)
        admittance = self.outside.passage(omega, *self._near_rows, sheet).admittance
        near = (self._near * admittance[:, None]).flatten(0, 1) @ self._near.T
        return torch.addmm(near.view(len(omega), self.size**2), factors, self._terms).view(
            -1, self.size, self.size
        )

    def slope(self, omega: Tensor) -> Tensor:
        """dA/dω. A is analytic, so a central difference is good to ten digits."""
        step = 1e-6
        return (self.matrix(omega + step) - self.matrix(omega - step)) / (2 * step)

    def radiation(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The amplitudes in all four ports of the fields (..., poles, size) at their poles."""
        gain, _ = self.outside.ports(omega.detach().real, self.ports // 2)
        amplitudes = vectors.new_zeros(*vectors.shape[:-1], 4)
        amplitudes[..., self.ports] = vectors @ self.port_rows * gain
        return amplitudes

    def radiated(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The share of each mode's loss that leaves through the ports."""
        kept = omega.real * self.radiation(omega, vectors).abs().square().sum(1)
        loss = self.matrix(omega.real).imag.to(vectors) @ vectors[..., None]
        return kept / kept.maximum(-(vectors.conj() * loss[..., 0]).sum(1).real).clamp(min=1e-300)

    def driven(self, omega: Tensor) -> Tensor:
        """The answers to a unit load on each zero order, as (frequencies, size, ports)."""
        batches = omega.split(max(1, _ENTRIES_AT_ONCE // self.size**2))
        # A is symmetric, and its transpose is already laid out as LAPACK wants it.
        return torch.cat(
            [torch.linalg.solve(self.matrix(w).mT, self.port_rows[None]) for w in batches]
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S between this sector's `ports`."""
        factor, direct = self.outlets(omega)
        return factor * (self.port_rows.T @ self.driven(omega)) + direct

    def outlets(self, omega: Tensor) -> tuple[Tensor, Tensor]:
        """What multiplies the zero orders' answers to give S, and what is then added."""
        gain, direct = self.outside.ports(omega, self.ports // 2)
        return -2j * omega[:, None, None] * gain[..., None] * gain[:, None], direct.diag_embed()


def _far_orders(operator: Operator, centre: float) -> tuple[Tensor, Tensor]:
    """The coefficients of Y as (powers, rows), and the rows for which they hold."""
    places = torch.cat([_NODES, _TRIALS])
    admittance = operator.admittance((centre * (1 + places)).sqrt())
    vander, count = torch.linalg.vander(places, N=len(_NODES)), len(_NODES)
    powers = torch.linalg.solve(vander[:count], admittance[:count])
    error = (vander[count:] @ powers / admittance[count:] - 1).abs().amax(0)
    # A film's own modes may couple too weakly to show in the trial.
    guiding = max((each.middle.real for each in operator.media.outside.film_media), default=0)
    far = (error < _SMOOTH) & (operator.row_g > 1.1 * guiding * operator.band[1])
    return torch.where(far, powers, 0), far
