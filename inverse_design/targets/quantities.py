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
    return torch.stack([_of(curve, light, scattering, wavelength_nm) for light in curve.lights], -1)


def _of(curve: CurveTarget, light: str, scattering: Tensor, wavelength_nm: Tensor) -> Tensor:
    outgoing = scattering[..., :2] @ _jones(light)
    if curve.quantity == "absorption":
        return 1 - _power(outgoing).sum(-1)
    goes_up = curve.quantity.startswith("reflection")
    outgoing = outgoing[..., :2] if goes_up else outgoing[..., 2:]
    if curve.analyzer == "all":
        return _power(outgoing).sum(-1)
    passed = _jones({"same": light, "cross": _CROSSED[light]}.get(curve.analyzer, curve.analyzer))
    amplitude = outgoing @ (passed if goes_up else passed.conj())
    if not curve.is_phase:
        return _power(amplitude)
    middle = torch.tensor(sum(curve.bounds(wavelength_nm.numpy(force=True))) / 2)
    turned = amplitude * torch.exp(-1j * middle.deg2rad())
    return middle + (turned + 1e-12).angle().rad2deg()


def _jones(light: str) -> Tensor:
    return torch.tensor(_JONES[light], dtype=torch.complex128)


def _power(amplitude: Tensor) -> Tensor:
    return amplitude.real**2 + amplitude.imag**2
