"""The expansion in its published form, whose poles and amplitudes are given one by one.

    S(ω) = C + D (iω − iΩ)⁻¹ M⁻¹ D† C          M_nl = d_n† d_l / (i (ω_l − ω_n*))

It is unitary and causal for any D, but not reciprocal.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from surrogate.expansion import Modes, cayley

_LEAST_DECAY, _RIDGE = 1e-12, 1e-11  # for a dark mode, and for two modes that coincide


@dataclass(frozen=True)
class IndependentPoles:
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
