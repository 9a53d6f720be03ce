"""A model's answer for designs in nanometres."""

import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import Poles
from inverse_design.geometry.holes import Hole
from inverse_design.geometry.space import Designs
from inverse_design.recipe.schema import Device
from surrogate.model import Model


def predict(model: Model, hole: Hole, device: Device, designs: Designs) -> Response:
    """Raises OutsideDomainError for a design, and later a frequency, that the model never saw."""
    shape = dict(zip(hole.parameters, hole.scaled(designs.hole, 1 / designs.period).T, strict=True))
    named = shape | conditions(device, designs.period, designs.thickness)
    return _response(model, named, designs.period, None)


def predict_maps(
    model: Model, device: Device, period: Tensor, thickness: Tensor, maps: Tensor
) -> Response:
    """Likewise, for maps on the network's own grid."""
    return _response(model, conditions(device, period, thickness), period, maps)


def conditions(device: Device, period: Tensor, thickness: Tensor) -> dict[str, Tensor]:
    names = ("material", "substrate", "superstrate")
    indices = {name: torch.full_like(period, getattr(device, name).n) for name in names}
    return {"thickness": thickness / period} | indices


def _response(
    model: Model, named: dict[str, Tensor], period: Tensor, maps: Tensor | None
) -> Response:
    prediction = model(torch.stack([named[name] for name in model.card.domain.parameters], 1), maps)

    def poles() -> Poles:
        modes = prediction.modes()
        return Poles(
            modes.poles.to(torch.cdouble), modes.amplitudes.to(torch.cdouble), modes.vectors
        )

    return Response(
        period, poles, lambda omega: prediction.scattering(omega).to(torch.cdouble), "even"
    )
