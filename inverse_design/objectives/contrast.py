"""How visible a line is: the swing of T or R within three linewidths on either side of its pole."""

import math

import torch
from torch import Tensor

from inverse_design.physics.response import Response

LINEWIDTHS = 3


def around(wavelength: Tensor, q: Tensor, points: int, linewidths: float = LINEWIDTHS) -> Tensor:
    """Wavelengths, on a new last axis, that follow a resonance in equal steps of its phase."""
    phase = torch.linspace(-1, 1, points, dtype=torch.float64) * math.atan(2 * linewidths)
    return wavelength[..., None] * (1 + phase.tan() / (2 * q[..., None]))


def contrast(response: Response, poles: Tensor, band: tuple[float, float], points: int) -> Tensor:
    """For the poles with the indices (designs, count), each in its own stronger polarisation."""
    wavelength, q, x_share = (
        values.gather(1, poles)
        for values in (response.wavelength_nm, response.poles.q, response.poles.x_share)
    )
    grid = around(wavelength, q, points).clamp(*band)
    powers = response.powers(grid.flatten(1)).view(*grid.shape, 4)
    own = torch.where(x_share[..., None, None] >= 0.5, powers[..., :2], powers[..., 2:])
    return (own.amax(-2) - own.amin(-2)).amax(-1)
