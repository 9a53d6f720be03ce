"""The quasinormal-mode expansion, in the form that a network can learn.

With a real symmetric Hamiltonian H, couplings W of modes to ports and a background K₀,

    K(ω) = K₀ + Wᵀ (H − ω)⁻¹ W          S = I − 2 (I − iK)⁻¹

S is unitary, reciprocal and causal whatever the three hold, and their entries stay smooth where
poles cross. With G = (I − iK₀)⁻¹, the poles Ω are the eigenvalues of H − i W G Wᵀ. For its
eigenvectors V, with C = I − 2G and D = G Wᵀ V, the same S is

    S(ω) = C + D (iω − iΩ)⁻¹ M⁻¹ D† C          M_nl = d_n† d_l / (i (ω_l − ω_n*))

up to the scale of D, the expansion of Lilja, Svärdsby, Gahlmann and Tassin (arXiv:2509.06130).
Time goes as exp(−iωt). Absorption is a negative imaginary part of H, and a positive one of K₀; S is
then passive.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

_OFF_AXIS = 1e-13j  # keeps a frequency that hits an eigenvalue of H finite
_LEAST_DECAY = 1e-12  # rounding may put a dark mode on the axis, or above it
_DEGENERATE = 1e-7  # poles closer than this do not turn each other's eigenvectors


@dataclass(frozen=True)
class Modes:
    poles: Tensor  # (..., modes): the diagonal of Ω
    amplitudes: Tensor  # (..., modes, ports): Dᵀ
    vectors: Tensor  # (..., modes, any): Vᵀ, of unit length


class Form(Protocol):
    """S as a function of frequency, for a batch."""

    def double(self) -> "Form": ...

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (..., frequencies, ports, ports), at real or complex `omega` (..., frequencies)."""

    @property
    def direct(self) -> Tensor:
        """C, the scattering far from every resonance."""

    def modes(self) -> Modes: ...


@dataclass(frozen=True)
class Expansion:
    hamiltonian: Tensor  # (..., modes, modes)
    coupling: Tensor  # (..., modes, ports)
    background: Tensor  # (..., ports, ports)

    def double(self) -> "Expansion":
        parts = vars(self).values()
        return Expansion(
            *(part.cdouble() if part.is_complex() else part.double() for part in parts)
        )

    def scattering(self, omega: Tensor) -> Tensor:
        omega = omega.to(self.hamiltonian.dtype.to_complex())
        resolve = _lossy_reactance if self.hamiltonian.is_complex() else _Reactance.apply
        reactance = resolve(self.hamiltonian, self.coupling, omega)
        return cayley(self.background[..., None, :, :] + reactance)

    @property
    def direct(self) -> Tensor:
        return cayley(self.background)

    def modes(self) -> Modes:
        coupling = self.coupling.to(self.hamiltonian.dtype.to_complex())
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
        poles = torch.complex(poles.real, poles.imag.clamp(max=-_LEAST_DECAY))
        return Modes(poles, vectors.mT @ outward, vectors.mT)


class _Reactance(torch.autograd.Function):
    """Wᵀ (H − ω)⁻¹ W, with the resolvent's derivative, which unlike eigh's survives degeneracy."""

    @staticmethod
    def forward(context: Any, hamiltonian: Tensor, coupling: Tensor, omega: Tensor) -> Tensor:
        energies, basis = torch.linalg.eigh(hamiltonian)
        coupling = (basis.mT @ coupling).to(omega.dtype)
        resolvent = 1 / (energies[..., None, :] - omega[..., None] - _OFF_AXIS)
        context.save_for_backward(basis, coupling, resolvent)
        products = coupling[..., None] * coupling[..., None, :]
        return (resolvent @ products.flatten(-2)).unflatten(-1, products.shape[-2:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        basis, coupling, resolvent = context.saved_tensors
        fields = resolvent[..., None, :] * coupling.mT[..., None, :, :]  # (..., F, ports, modes)
        weights = (gradient + gradient.mT).conj().flatten(-3, -2) / 2
        adjoint = (weights @ coupling.mT).view(fields.shape) * resolvent[..., None, :]
        inner = -(adjoint.flatten(-3, -2).mT @ fields.flatten(-3, -2)).real
        by_omega = (adjoint * fields).sum((-2, -1)).conj() if context.needs_input_grad[2] else None
        return basis @ inner @ basis.mT, basis @ (2 * adjoint.sum(-3).real.mT), by_omega


def _lossy_reactance(hamiltonian: Tensor, coupling: Tensor, omega: Tensor) -> Tensor:
    shifts = (omega + _OFF_AXIS)[..., None, None] * torch.eye(hamiltonian.shape[-1])
    coupling = coupling.to(omega.dtype)[..., None, :, :]
    return coupling.mT @ torch.linalg.solve(hamiltonian[..., None, :, :] - shifts, coupling)


def cayley(reactance: Tensor) -> Tensor:
    """S from K."""
    ports = reactance.shape[-1]
    if ports == 1:
        return 1 - 2 / (1 - 1j * reactance)
    return torch.eye(ports) - 2 * torch.linalg.inv(torch.eye(ports) - 1j * reactance)
