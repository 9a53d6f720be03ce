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

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

_OFF_AXIS = 1e-13j  # keeps a frequency that hits an eigenvalue of H finite
_LEAST_DECAY = 1e-12  # rounding may put a dark mode on the axis, or above it
_DEGENERATE = 1e-7  # poles closer than this do not turn each other's eigenvectors
_FEW = 4  # frequencies, for which solving is quicker than an eigendecomposition
_RIDGE = 1e-11  # keeps M regular where two modes coincide


@dataclass(frozen=True)
class Modes:
    poles: Tensor  # (..., modes): the diagonal of Ω
    amplitudes: Tensor  # (..., modes, ports): Dᵀ
    vectors: Tensor  # (..., modes, any): Vᵀ, of unit length


@dataclass(frozen=True)
class Expansion:
    """S as a function of frequency for a batch, from H, W and K₀."""

    hamiltonian: Tensor  # (..., modes, modes)
    coupling: Tensor  # (..., modes, ports)
    background: Tensor  # (..., ports, ports)

    def double(self) -> "Expansion":
        parts = vars(self).values()
        return Expansion(
            *(part.cdouble() if part.is_complex() else part.double() for part in parts)
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (..., frequencies, ports, ports), at real or complex `omega` (..., frequencies)."""
        omega = omega.to(self.hamiltonian.dtype.to_complex())
        resolve = _lossy_reactance if self.hamiltonian.is_complex() else _Reactance.apply
        reactance = resolve(self.hamiltonian, self.coupling, omega)
        return cayley(self.background[..., None, :, :] + reactance)

    @property
    def direct(self) -> Tensor:
        """C, the scattering far from every resonance."""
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


def reactance(
    hamiltonian: Tensor, left: Tensor, right: Tensor, omega: Tensor, is_hermitian: bool
) -> Tensor:
    """L (H − ω)⁻¹ R for any H, as (..., frequencies, rows, columns)."""
    if omega.is_cpu and omega.shape[-1] > _FEW:
        return _Resolvent.apply(hamiltonian, left, right, omega, is_hermitian)
    shifted = hamiltonian[..., None, :, :] - omega[..., None, None] * torch.eye(right.shape[-2])
    right = right.to(shifted)[..., None, :, :].expand(*shifted.shape[:-1], -1)
    return left.to(shifted)[..., None, :, :] @ torch.linalg.solve_ex(shifted, right).result


class _Resolvent(torch.autograd.Function):
    """`reactance` from one eigendecomposition, with a derivative that survives degeneracy."""

    @staticmethod
    def forward(
        context: Any,
        hamiltonian: Tensor,
        left: Tensor,
        right: Tensor,
        omega: Tensor,
        hermitian: bool,
    ) -> Tensor:
        finite = hamiltonian.nan_to_num(0, 0, 0)
        energies, basis = torch.linalg.eigh(finite) if hermitian else torch.linalg.eig(finite)
        dual = basis.mH if hermitian else torch.linalg.inv_ex(basis).inverse
        left, right = left @ basis, dual @ right
        resolvent = 1 / (energies[..., None, :] - omega[..., None])
        context.save_for_backward(basis, dual, left, right, resolvent)
        context.is_on_axis = not omega.is_complex()
        products = left.mT[..., None] * right[..., None, :]
        if products.is_complex() and not resolvent.is_complex():
            parts = resolvent @ torch.view_as_real(products).flatten(-3)
            return torch.view_as_complex(parts.unflatten(-1, (*products.shape[-2:], 2)))
        return (resolvent @ products.to(resolvent).flatten(-2)).unflatten(-1, products.shape[-2:])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        is_real = not context.saved_tensors[0].is_complex()
        basis, dual, left, right, resolvent = (e.to(gradient).conj() for e in context.saved_tensors)
        outward = resolvent[..., None, :] * left[..., None, :, :]
        inward = (gradient.flatten(-3, -2) @ right.mT).view(outward.shape) * resolvent[..., None, :]
        inner = -outward.flatten(-3, -2).mT @ inward.flatten(-3, -2)
        by_right = outward.flatten(-3, -2).mT @ gradient.flatten(-3, -2)
        parts = dual.mT @ inner @ basis.mT, inward.sum(-3) @ basis.mT, dual.mT @ by_right
        by_omega = (inward * outward).sum((-2, -1)) if context.needs_input_grad[3] else None
        if by_omega is not None and context.is_on_axis:
            by_omega = by_omega.real
        return *(each.real if is_real else each for each in parts), by_omega, None


def cayley(reactance: Tensor) -> Tensor:
    """S from K."""
    ports = reactance.shape[-1]
    if ports == 1:
        return 1 - 2 / (1 - 1j * reactance)
    return torch.eye(ports) - 2 * torch.linalg.inv(torch.eye(ports) - 1j * reactance)


@dataclass(frozen=True)
class IndependentPoles:
    """The expansion in its published form, whose poles and amplitudes are given one by one. It is
    unitary and causal for any D, but not reciprocal."""

    frequencies: Tensor  # (..., modes)
    amplitudes: Tensor  # (..., modes, ports): Dᵀ, where |d|² is a mode's rate of radiation
    background: Tensor  # (..., ports, ports): K₀
    absorption: Tensor | float = 0.0  # (..., 1): one rate for all modes, which keeps S passive

    def double(self) -> "IndependentPoles":
        """M is too ill-conditioned for anything less, so it always is."""
        return self

    def scattering(self, omega: Tensor) -> Tensor:
        d, poles = self.amplitudes.mT, self._radiative
        overlap = d.mH @ d / (1j * (poles[..., None, :] - poles.conj()[..., None]))
        inward = torch.linalg.solve(
            overlap + _RIDGE * torch.eye(poles.shape[-1]), d.mH @ self.direct
        )
        detuning = (omega + 1j * self.absorption)[..., None] - poles[..., None, :]
        products = self.amplitudes[..., None] * inward[..., None, :]
        resonant = (-1j / detuning) @ products.flatten(-2)
        return self.direct[..., None, :, :] + resonant.unflatten(-1, products.shape[-2:])

    @property
    def direct(self) -> Tensor:
        return cayley(self.background)

    def modes(self) -> Modes:
        poles = self._radiative - 1j * self.absorption
        return Modes(poles, self.amplitudes, torch.ones_like(poles).diag_embed())

    @property
    def _radiative(self) -> Tensor:
        rate = torch.view_as_real(self.amplitudes).square().sum((-2, -1))
        return torch.complex(self.frequencies, -rate - _LEAST_DECAY)


@dataclass(frozen=True)
class Delayed:
    """Port delays, and a background that changes with frequency.

        S(ω) = U(ω) S₀(ω) U(ω)ᵀ      U = exp(i (φ + δ τ)) (I + iδB) (I − iδB)⁻¹      δ = ω − ω₀

    φ and τ are diagonal, and B is real and symmetric. So U is unitary: S keeps the poles, the
    energy balance and the reciprocity of S₀, and its background is U C Uᵀ.
    """

    inner: "Form"
    centre: float  # ω₀
    phase: Tensor  # (..., ports)
    delay: Tensor  # (..., ports)
    slope: Tensor  # (..., ports, ports): B

    def double(self) -> "Delayed":
        parts = (each.double() for each in (self.phase, self.delay, self.slope))
        return Delayed(self.inner.double(), self.centre, *parts)

    def scattering(self, omega: Tensor) -> Tensor:
        passage, inner = self._passage(omega), self.inner.scattering(omega)
        return passage @ inner.to(passage.dtype) @ passage.mT

    @property
    def direct(self) -> Tensor:
        """At ω₀."""
        turn = torch.exp(1j * self.phase)
        return turn[..., None] * self.inner.direct * turn[..., None, :]

    def modes(self) -> Modes:
        modes = self.inner.modes()
        passed = self._passage(modes.poles.real) * modes.amplitudes[..., None, :]
        return replace(modes, amplitudes=passed.sum(-1))

    def _passage(self, omega: Tensor) -> Tensor:
        offset = (omega - self.centre)[..., None]
        turn = torch.exp(1j * (self.phase[..., None, :] + offset * self.delay[..., None, :]))
        return -turn[..., None] * cayley(offset[..., None] * self.slope[..., None, :, :])


Form = Expansion | IndependentPoles | Delayed  # all have the same methods
