"""What targets ask of poles: wavelengths that follow a line, its contrast, and one pole each."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inverse_design.runtime.deferred import np, torch

if TYPE_CHECKING:
    from torch import Tensor

    from inverse_design.physics.response import Response

_LINEWIDTHS = 3  # on either side of a pole


def around(wavelength: Tensor, q: Tensor, points: int, linewidths: float = _LINEWIDTHS) -> Tensor:
    """Wavelengths, on a new last axis, that follow a resonance in equal steps of its phase."""
    phase = torch.linspace(-1, 1, points, dtype=torch.float64) * math.atan(2 * linewidths)
    return wavelength[..., None] * (1 + phase.tan() / (2 * q[..., None]))


def contrast(response: Response, poles: Tensor, band: tuple[float, float], points: int) -> Tensor:
    """The larger swing of T and R around a pole, in its stronger polarisation. The poles are given
    by their indices, as (designs, count)."""
    from inverse_design.physics.scattering import POWERS  # loads torch

    wavelength, q, x_share = (
        values.gather(1, poles)
        for values in (response.wavelength_nm, response.poles.q, response.poles.x_share)
    )
    grid = around(wavelength, q, points).clamp(*band)
    powers = response.s_matrix(grid.flatten(1)).powers().view(*grid.shape, len(POWERS))
    is_own = torch.tensor([name.endswith("x") for name in POWERS]) == (x_share[..., None] >= 0.5)
    return torch.where(is_own, powers.amax(-2) - powers.amin(-2), -1).amax(-1)


def assign(costs: np.ndarray) -> np.ndarray:
    """From costs as (designs, targets, poles), gives each target a pole of its own, or else −1."""
    from scipy.optimize import linear_sum_assignment  # slow to load

    chosen = np.full(costs.shape[:2], -1)
    for row, cost in zip(chosen, costs, strict=True):
        targets, poles = linear_sum_assignment(cost)
        row[targets] = poles
    return chosen
