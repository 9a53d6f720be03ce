"""A model's answer for designs in nanometres."""

import torch

from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import Poles
from inverse_design.geometry.holes import Hole
from inverse_design.geometry.space import Designs
from inverse_design.recipe.schema import Device
from surrogate.model import Model


def predict(model: Model, hole: Hole, device: Device, designs: Designs) -> Response:
    """Raises OutsideDomainError for a design, and later a frequency, that the model never saw."""
    named = dict(zip(hole.parameters, hole.scaled(designs.hole, 1 / designs.period).T, strict=True))
    named["thickness"] = designs.thickness / designs.period
    for name in ("material", "substrate", "superstrate"):
        named[name] = torch.full_like(designs.period, getattr(device, name).n)
    parameters = torch.stack([named[name] for name in model.card.domain.parameters], 1)
    modes = model.modes(parameters)
    poles = Poles(modes.poles, modes.amplitudes, modes.vectors)
    return Response(designs.period, poles, lambda omega: model.scattering(parameters, omega))
