"""The small model: the operator projected on a few dozen fields V.

With A(ω) the projected matrix, B the zero orders' rows of the faces, scaled to the ports, and C
what the films reflect (−I without films),

    S(ω) = −2iω B A(ω)⁻¹ Bᵀ + C

which for any V is reciprocal, unitary without loss, and valid at complex ω. S and the poles are
stationary in V, so gradients hold V fixed and never pass through the factorisation.
"""

import functools
import math

import torch
from torch import Tensor

from inverse_design.physics.medium import Band
from inverse_design.physics.scattering import SIDES, ZERO_ORDERS, Port, places
from inverse_design.physics.surroundings import Surroundings
from inverse_design.solver.basis import PlaneBasis, Rows
from inverse_design.solver.operator import Operator
from inverse_design.solver.sweep import sweep_series

# The Y of an order far from propagating is smooth enough to be a polynomial in ω² through a few
# nodes, so it costs nothing per frequency. These span a fixed width, as low-Q poles lie far from
# even a narrow band. The polynomial is tried further out, and is then good to 1e-7 in the band.
_NODES = [0.35 * math.cos((node + 0.5) * math.pi / 5) for node in range(5)]
_TRIALS, _SMOOTH = [-0.45, -0.5j, 0.45], 1e-5
_WORTH_A_SERIES = 60 * 40**2  # frequencies times entries
_ENTRIES_AT_ONCE = 2**18  # matrix entries in one batch of frequencies


class ReducedModel:
    """`stiffness` and the `mass` terms are projected on V, and `faces` is (size, rows)."""

    def __init__(self, operator: Operator, stiffness: Tensor, mass: Tensor, faces: Tensor) -> None:
        self.size, self.outside = len(stiffness), operator.media.outside
        self._weights, self._band = operator.media.weights, operator.band
        self._centre, powers, far = _far_orders(self.outside, operator.plane, self._band)
        plane = operator.plane
        near = ~far & plane.row_exists
        self._near = faces[:, near].to(torch.complex128)
        self._near_rows = Rows(*(each[near] for each in plane.rows))

        terms = (faces * powers.real[:, None]) @ faces.T + 0j
        if powers.imag.any():
            terms = terms + 1j * ((faces * powers.imag[:, None]) @ faces.T)
        self._terms = torch.cat([terms[:1] + stiffness, terms[1:], mass]).flatten(1)

        face, g, is_tm = self._near_rows
        self._faces = face[g == 0]
        pairs = zip(self._faces.tolist(), is_tm[g == 0].tolist(), strict=True)
        self.ports = [Port(SIDES[face], "x" if along_x else "y") for face, along_x in pairs]
        self.port_rows = self._near[:, g == 0]

    def matrix(self, omega: Tensor, sheet: float | None = None) -> Tensor:
        """A(ω), as (frequencies, size, size)."""
        return self._matrix(omega, self._admittance(omega, sheet))

    def _admittance(self, omega: Tensor, sheet: float | None = None) -> Tensor:
        return self.outside.passage(omega, *self._near_rows, sheet).admittance

    def _closed(self, omega: Tensor) -> Tensor:
        return self._matrix(omega, self._admittance(omega) * (self._near_rows.g != 0))

    def _matrix(self, omega: Tensor, admittance: Tensor) -> Tensor:
        omega = omega.to(torch.complex128)
        powers = torch.linalg.vander(omega**2 / self._centre - 1, N=len(_NODES))
        factors = torch.cat([powers, -(omega**2)[:, None] * self._weights(omega)], 1)
        near = (self._near * admittance[:, None]).flatten(0, 1) @ self._near.T
        return torch.addmm(near.view(len(omega), self.size**2), factors, self._terms).view(
            -1, self.size, self.size
        )

    def slope(self, omega: Tensor) -> Tensor:
        """dA/dω. A is analytic, so a central difference is good to ten digits."""
        step = 1e-6
        return (self.matrix(omega + step) - self.matrix(omega - step)) / (2 * step)

    def radiation(self, omega: Tensor, vectors: Tensor) -> Tensor:
        """The amplitudes in every zero order of the fields (..., poles, size) at their poles."""
        gain, _ = self.outside.ports(omega.detach().real, self._faces)
        amplitudes = vectors.new_zeros(*vectors.shape[:-1], len(ZERO_ORDERS))
        amplitudes[..., places(self.ports)] = vectors @ self.port_rows * gain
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
        answers = self._swept(omega)
        return (
            factor * (self.port_rows.T @ self.driven(omega) if answers is None else answers)
            + direct
        )

    def _swept(self, omega: Tensor) -> Tensor | None:
        if omega.is_complex() or len(omega) < 60 or len(omega) * self.size**2 < _WORTH_A_SERIES:
            return None
        if omega.min() < (1 - 1e-9) * self._band[0] or omega.max() > (1 + 1e-9) * self._band[1]:
            return None
        ports = (each[self._near_rows.g == 0] for each in self._near_rows)
        opening = self.outside.passage(omega, *Rows(*ports)).admittance
        return sweep_series(self._closed, self.port_rows, opening, self._band, omega)

    def outlets(self, omega: Tensor) -> tuple[Tensor, Tensor]:
        """What multiplies the zero orders' answers to give S, and what is then added."""
        gain, direct = self.outside.ports(omega, self._faces)
        return -2j * omega[:, None, None] * gain[..., None] * gain[:, None], direct.diag_embed()


@functools.lru_cache(maxsize=16)
def _far_orders(
    outside: Surroundings, plane: PlaneBasis, band: Band
) -> tuple[float, Tensor, Tensor]:
    """The middle ω², the coefficients of Y about it as (powers, rows), and the rows for which they
    hold."""
    centre = (band[0] ** 2 + band[1] ** 2) / 2
    places = torch.tensor(_NODES + _TRIALS, dtype=torch.complex128)
    admittance = outside.passage((centre * (1 + places)).sqrt(), *plane.rows).admittance
    vander, count = torch.linalg.vander(places, N=len(_NODES)), len(_NODES)
    powers = torch.linalg.solve(vander[:count], admittance[:count])
    error = (vander[count:] @ powers / admittance[count:] - 1).abs().amax(0)
    # A film's own modes may couple too weakly to show in the trial.
    guiding = max((each.middle.real for each in outside.film_media), default=0)
    far = (error < _SMOOTH) & (plane.rows.g > 1.1 * guiding * band[1])
    return centre, torch.where(far, powers, 0), far
