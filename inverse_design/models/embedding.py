"""From the prediction for a core to that for the whole stack.

Absorption moves every frequency off the axis by the same share. Films beyond the core reflect each
port's wave back with R, and pass it on with T, so that

    S = R′ + T S₀ (I − R S₀)⁻¹ T

Near a pole S₀ = C + 2i d dᵀ / (ω − Ω), and the echo moves the pole by 2i dᵀ R (I − C R)⁻¹ d.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from inverse_design.models.core import Core
from inverse_design.physics.scattering import ZERO_ORDERS, Poles
from surrogate.model import Prediction

_PORTS = len(ZERO_ORDERS)


@dataclass(frozen=True)
class Embedded:
    prediction: Prediction
    core: Core
    period_nm: Tensor

    def scattering(self, omega: Tensor) -> Tensor:
        """An imaginary part of `omega` only blurs the lines: the loss that it adds is undone."""
        omega = omega + 0j
        absorbed = self.core.damping * omega.real
        height = omega.imag.maximum(absorbed)
        inner = self.prediction.scattering(torch.complex(omega.real, height)).to(torch.cdouble)
        if (height > absorbed).any():
            kept = (inner.real**2 + inner.imag**2).sum(-2, keepdim=True)
            inner = inner * ((1 - (1 - kept) * (absorbed / height)[..., None, None]) / kept).sqrt()
        if not self._has_echoes:
            return inner
        back, through, direct = self._beyond(omega.real)
        loops = torch.eye(_PORTS) - inner * back[..., None, :]
        passed = through[..., None] * torch.linalg.solve(loops, inner) * through[..., None, :]
        return passed + direct.diag_embed()

    def error(self, omega: Tensor) -> Tensor:
        """That of the core."""
        return self.prediction.error(omega + 0j)

    def poles(self) -> Poles:
        modes = self.prediction.modes()
        omega, radiation = modes.poles.to(torch.cdouble), modes.amplitudes.to(torch.cdouble)
        if self._has_echoes:
            residue = radiation / (modes.vectors**2).sum(-1, keepdim=True).sqrt()
            others = (1 - torch.eye(omega.shape[1])) * 2j / (omega.real[..., None] - omega[:, None])
            terms = (residue[..., None] * residue[..., None, :]).flatten(2)
            around = self.prediction.direct[:, None] + (others @ terms).unflatten(
                2, (_PORTS, _PORTS)
            )
            back, through, _ = self._beyond(
                omega.real.clamp(*self.prediction.model.card.domain.omega)
            )
            inside = torch.linalg.solve(
                torch.eye(_PORTS) - around * back[..., None, :], residue[..., None]
            )
            omega = omega + 2j * (residue * back * inside[..., 0]).sum(-1)
            omega, radiation = (
                torch.complex(omega.real, -omega.imag.abs()),
                through * inside[..., 0],
            )
        return Poles(omega - 1j * self.core.damping * omega.real.abs(), radiation, modes.vectors)

    @property
    def _has_echoes(self) -> bool:
        return any(self.core.beyond.films)

    def _beyond(self, omega: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """R, T and R′ for each port, at real frequencies (designs, any)."""
        wavenumber = (omega / self.period_nm[:, None]).flatten() + 0j
        outside, zero = self.core.outside, torch.zeros(_PORTS)
        faces = torch.tensor([int(port.side == "substrate") for port in ZERO_ORDERS])
        admittance = outside.passage(wavenumber, faces, zero, faces < 0).admittance
        gain, direct = outside.ports(wavenumber, faces)
        own = torch.tensor([self.core.indices[port.side] for port in ZERO_ORDERS])
        answer = -2j * wavenumber[:, None] / (admittance - 1j * wavenumber[:, None] * own)
        parts = own * answer - 1, own.sqrt() * gain * answer, direct + gain**2 * answer
        back, through, outward = (each.view(*omega.shape, _PORTS) for each in parts)
        return back, through, outward
