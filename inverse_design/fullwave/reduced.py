"""The small model: the operator projected on a few dozen fields V.

With B the port rows of the faces, scaled by √n, and A(ω) the projected matrix,

    S(ω) = −2iω B A(ω)⁻¹ Bᵀ − I

which is unitary and reciprocal for any V, and valid at complex ω. S and the poles are stationary in
V, so gradients hold V fixed and never pass through the factorisation.
"""

import math

import torch
from torch import Tensor

from inverse_design.fullwave.operator import Operator

# An order with g² above this many times εω² is far from propagating. Its Y is smooth enough to be
# a polynomial in ω² through a few nodes, to 1e-7, so it costs nothing per frequency.
_FAR = 5.0
_NODES = 5
_ENTRIES_AT_ONCE = 2**18  # matrix entries in one batch of frequencies


class ReducedModel:
    """`stiffness` and `mass` are projected on V, and `faces` is (size, rows)."""

    def __init__(
        self,
        operator: Operator,
        band: tuple[float, float],
        stiffness: Tensor,
        mass: Tensor,
        faces: Tensor,
    ) -> None:
        self.size, self._stack = len(mass), operator.stack
        index = self._stack.half_spaces[operator.row_face]
        far = operator.row_g**2 > _FAR * (index * band[1]) ** 2
        near = ~far & operator.row_exists
        self._near = faces[:, near].to(torch.complex128)
        self._near_rows = operator.row_face[near], operator.row_g[near], operator.row_is_tm[near]

        # The nodes span a fixed width, as low-Q poles lie far from even a narrow band.
        angles = (torch.arange(_NODES, dtype=torch.float64) + 0.5) * math.pi / _NODES
        self._centre = (band[0] ** 2 + band[1] ** 2) / 2
        nodes = 0.35 * angles.cos()
        admittance = operator.admittance((self._centre * (1 + nodes)).sqrt()).real * far
        powers = torch.linalg.solve(torch.linalg.vander(nodes), admittance)
        terms = (faces * powers[:, None]) @ faces.T
        layer = torch.stack([stiffness - self._centre * mass, -self._centre * mass])
        self._terms = torch.cat([terms[:2] + layer, terms[2:]]).flatten(1).to(torch.complex128)

        face, g, is_tm = self._near_rows
        self.ports = (2 * face + ~is_tm)[g == 0]  # which of the four ports this sector has
        self.port_rows = self._near[:, g == 0] * index[near][g == 0].sqrt()

    def matrix(self, omega: Tensor) -> Tensor:
        """A(ω), as (frequencies, size, size)."""
        omega = omega.to(torch.complex128)
        powers = torch.linalg.vander(omega**2 / self._centre - 1, N=_NODES)
        admittance = self._stack.admittance(omega, *self._near_rows)
        near = (self._near * admittance[:, None]).flatten(0, 1) @ self._near.T
        return torch.addmm(near.view(len(omega), self.size**2), powers, self._terms).view(
            -1, self.size, self.size
        )

    def slope(self, omega: Tensor) -> Tensor:
        """dA/dω. A is analytic, so a central difference is good to ten digits."""
        step = 1e-6
        return (self.matrix(omega + step) - self.matrix(omega - step)) / (2 * step)

    def radiation(self, vectors: Tensor) -> Tensor:
        """The amplitudes of fields (..., size) in all four ports."""
        amplitudes = vectors.new_zeros(*vectors.shape[:-1], 4)
        amplitudes[..., self.ports] = vectors @ self.port_rows
        return amplitudes

    def driven(self, omega: Tensor) -> Tensor:
        """A(ω)⁻¹ Bᵀ, as (frequencies, size, ports)."""
        batches = omega.split(max(1, _ENTRIES_AT_ONCE // self.size**2))
        # A is symmetric, and its transpose is already laid out as LAPACK wants it.
        return torch.cat(
            [torch.linalg.solve(self.matrix(w).mT, self.port_rows[None]) for w in batches]
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S between this sector's `ports`."""
        response = self.port_rows.T @ self.driven(omega)
        return -2j * omega[:, None, None] * response - torch.eye(len(self.ports))
