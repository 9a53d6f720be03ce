"""What a spectrum or mask target measures, from S."""

import math

import torch
from torch import Tensor

from inverse_design.recipe.targets import CurveTarget

# (E_x, E_y) of light that goes down. Right-handed light turns as a screw along its own way does, so
# light that goes up has the conjugate.
_HALF = math.sqrt(0.5)
_JONES = {"x": (1, 0), "y": (0, 1), "right": (_HALF, -1j * _HALF), "left": (_HALF, 1j * _HALF)}
_CROSSED = {"x": "y", "y": "x", "right": "left", "left": "right"}


def measured(curve: CurveTarget, scattering: Tensor, wavelength_nm: Tensor) -> Tensor:
    """With the curve's lights on a new last axis. A phase is the one nearest to what is wanted."""
    waves = amplitudes(curve, scattering)
    if curve.is_phase:
        middle = torch.tensor(sum(curve.bounds(wavelength_nm.numpy(force=True))) / 2)[..., None]
        turned = waves[..., 0] * torch.exp(-1j * middle.deg2rad())
        return middle + (turned + 1e-12).angle().rad2deg()
    power = (waves.real**2 + waves.imag**2).sum(-1)
    return 1 - power if curve.quantity == "absorption" else power


def amplitudes(curve: CurveTarget, scattering: Tensor) -> Tensor:
    """Of the outgoing waves that the curve counts, as (..., lights, waves)."""
    return torch.stack([_outgoing(curve, light, scattering) for light in curve.lights], -2)


def _outgoing(curve: CurveTarget, light: str, scattering: Tensor) -> Tensor:
    outgoing = scattering[..., :2] @ _jones(light)
    if curve.quantity == "absorption":
        return outgoing
    goes_up = curve.quantity.startswith("reflection")
    outgoing = outgoing[..., :2] if goes_up else outgoing[..., 2:]
    if curve.analyzer == "all":
        return outgoing
    passed = _jones({"same": light, "cross": _CROSSED[light]}.get(curve.analyzer, curve.analyzer))
    return (outgoing @ (passed if goes_up else passed.conj()))[..., None]


def _jones(light: str) -> Tensor:
    return torch.tensor(_JONES[light], dtype=torch.complex128)
