"""Port delays, and a background that changes with frequency.

    S(ω) = U(ω) S₀(ω) U(ω)ᵀ          U = exp(i (φ + δ τ)) (I + iδB) (I − iδB)⁻¹          δ = ω − ω₀

φ and τ are diagonal, and B is real and symmetric. So U is unitary: S keeps the poles, the energy
balance and the reciprocity of S₀, and its background is U C Uᵀ.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.expansion import Form, Modes, cayley

_FAINT = 0.02  # an amplitude whose phase may be that of noise


@dataclass(frozen=True)
class Delayed:
    inner: Form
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


def typical_delays(data: Dataset) -> Tensor:
    """For each port, to begin training from: between lines, S_pq turns at the rate τ_p + τ_q."""
    scattering, steps = data.scattering, data.omega.real.diff()[..., None, None]
    turned = scattering[:, 1:] * scattering[:, :-1].conj()
    on_axis = (data.omega.imag == 0)[..., None, None]
    pairs = (steps > 0) & on_axis[:, 1:] & on_axis[:, :-1]
    usable = pairs & (turned.abs() > _FAINT**2)
    rates = torch.where(usable, turned.angle() / steps, torch.nan).flatten(0, 1).nanmedian(0).values
    seen = 2 * usable.sum((0, 1)) > pairs.sum()  # the others show only on the lines
    ports = torch.eye(len(rates), dtype=rates.dtype)
    return torch.linalg.pinv((ports[:, None] + ports)[seen]) @ rates[seen]
