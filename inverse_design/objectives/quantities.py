"""What a spectrum or mask target measures, from S."""

import torch
from torch import Tensor

from inverse_design.objectives.targets import CurveTarget
from inverse_design.physics.scattering import Incidence, SMatrix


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
    matrix, quantity = SMatrix(scattering), curve.quantity.removesuffix("-phase")
    waves = [matrix.waves(quantity, Incidence(light), curve.analyzer) for light in curve.lights]
    return torch.stack(waves, -2)
