"""The quasinormal-mode expansion, in the form that a network can learn.

With a real symmetric Hamiltonian H, couplings W of modes to ports and a background K₀,

    K(ω) = K₀ + Wᵀ (H − ω)⁻¹ W          S = I − 2 (I − iK)⁻¹

S is unitary, reciprocal and causal whatever the three hold, and their entries stay smooth where
poles cross. With G = (I − iK₀)⁻¹, the poles Ω are the eigenvalues of H − i W G Wᵀ. For its
eigenvectors V, with C = I − 2G and D = G Wᵀ V, the same S is

    S(ω) = C + D (iω − iΩ)⁻¹ M⁻¹ D† C          M_nl = d_n† d_l / (i (ω_l − ω_n*))

up to the scale of D, the expansion of Lilja, Svärdsby, Gahlmann and Tassin (arXiv:2509.06130).
Time goes as exp(−iωt).
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_OFF_AXIS = 1e-13j  # keeps a frequency that hits an eigenvalue of H finite
_DEGENERATE = 1e-7  # poles closer than this do not turn each other's eigenvectors


@dataclass(frozen=True)
class Modes:
    poles: Tensor  # (..., modes): the diagonal of Ω
    amplitudes: Tensor  # (..., modes, ports): Dᵀ
    vectors: Tensor  # (..., modes, any): Vᵀ, of unit length


@dataclass(frozen=True)
class Expansion:
    hamiltonian: Tensor  # (..., modes, modes)
    coupling: Tensor  # (..., modes, ports)
    background: Tensor  # (..., ports, ports)

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (..., frequencies, ports, ports), at real or complex `omega` (..., frequencies)."""
        energies, basis = torch.linalg.eigh(self.hamiltonian.detach())
        coupling = basis.mT @ self.coupling
        resolvent = 1 / (energies[..., None, :] - omega[..., None] - _OFF_AXIS)
        fields = resolvent[..., None, :] * coupling.mT[..., None, :, :]  # (..., F, ports, modes)
        rows = fields.flatten(-3, -2)
        reactance = (rows @ coupling.to(rows.dtype)).unflatten(-2, fields.shape[-3:-1])
        if self.hamiltonian.requires_grad:
            # Zero, but with the resolvent's derivative, which unlike eigh's survives degeneracy.
            change = basis.mT @ (self.hamiltonian - self.hamiltonian.detach()) @ basis
            moved = (rows.detach() @ change.to(rows.dtype)).view_as(fields)
            reactance = reactance - moved @ fields.detach().mT
        return _cayley(self.background[..., None, :, :] + reactance)

    @property
    def direct(self) -> Tensor:
        """C, the scattering far from every resonance."""
        return _cayley(self.background)

    def modes(self) -> Modes:
        coupling = self.coupling.to(torch.complex128)
        outward = coupling @ (torch.eye(coupling.shape[-1]) - self.direct) / 2  # W G
        damped = self.hamiltonian - 1j * outward @ coupling.mT
        poles, vectors = torch.linalg.eig(damped.detach())
        if damped.requires_grad:  # first-order perturbation, finite at degenerate poles
            change = torch.linalg.solve(vectors, (damped - damped.detach()) @ vectors)
            gaps = poles[..., None, :] - poles[..., None]
            vectors = vectors + vectors @ (
                change * gaps.conj() / (gaps.abs() ** 2 + _DEGENERATE**2)
            )
            poles = poles + change.diagonal(dim1=-2, dim2=-1)
        return Modes(poles, vectors.mT @ outward, vectors.mT)


def _cayley(reactance: Tensor) -> Tensor:
    ports = reactance.shape[-1]
    if ports == 1:
        return 1 - 2 / (1 - 1j * reactance)
    return torch.eye(ports) - 2 * torch.linalg.inv(torch.eye(ports) - 1j * reactance)
