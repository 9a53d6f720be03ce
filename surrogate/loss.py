"""What training minimises.

Sharp lines give no gradient until they overlap. So training starts with every line made broad, and
sharpens them. Data above the real axis are broad already; other spectra are blurred, along with the
prediction. Once the lines are nearly placed, any listed poles pull on the predicted ones, and spare
modes are pushed out of the band, where a search would take them for real.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.evaluation import distance, pair_poles, residuals
from surrogate.network import Network

_POLES_FROM = 0.15  # the share of the training after which poles count
_PULL, _PUSH = 3.0, 0.07  # weights of true and of false poles, beside the spectra's 1
_BLURS = 0.25, 0.004  # the first and last width, in halves of the band
_WINDOWS = 48  # places at which a blurred spectrum is compared


@dataclass(frozen=True)
class Schedule:
    rate: float
    heights: tuple[float, float]  # the first and last Im ω / Re ω below which spectra count less
    descent: float  # the share of the training that comes down
    poles_until: float = 1.0  # rough poles only guide the first part

    def between(self, ends: tuple[float, float], progress: float) -> float:
        return ends[0] * (ends[1] / ends[0]) ** min(progress / self.descent, 1)


def loss(network: Network, data: Dataset, progress: float, schedule: Schedule) -> Tensor:
    expansion = network(data.parameters, data.maps)
    misses, known = residuals(network.scattering(expansion, data.omega), data)
    if data.omega.imag.any():
        height = schedule.between(schedule.heights, progress)
        weight = ((data.omega.imag / data.omega.real + 1e-3) / height).clamp(max=1) ** 2
    elif progress < schedule.descent:
        width = network.scale * schedule.between(_BLURS, progress)
        misses, weight = _blurred(misses, known, data.omega.real, width)
    else:
        weight = known.any(-1)
    error = (torch.view_as_real(misses).square().mean((-1, -2)) + 1e-5).sqrt()
    total = (weight * error).sum() / weight.sum()
    if not _POLES_FROM <= progress < schedule.poles_until or data.description.min_q is None:
        return total
    poles = pair_poles(network, expansion.modes().poles, data)
    pull = _PULL * distance(poles.predicted, poles.true).sum()
    push = _PUSH * (data.description.domain.omega[1] - poles.false.real).sum() / network.scale
    return total + (pull + push) / len(data) / len(network.blocks)


def _blurred(misses: Tensor, known: Tensor, omega: Tensor, width: float) -> tuple[Tensor, Tensor]:
    """Lorentzian means around some of each design's own frequencies, and equal weights."""
    present = known.any(-1)
    places = torch.arange(_WINDOWS) + torch.rand(len(omega), 1, device="cpu").to(omega)
    centres = omega.gather(1, (places / _WINDOWS * present.sum(1, keepdim=True)).long())
    kernel = present[:, None] / ((centres[..., None] - omega[:, None]).square() + width**2)
    kernel = kernel / kernel.sum(-1, keepdim=True)
    means = kernel @ torch.view_as_real(misses).flatten(2).to(kernel.dtype)
    return torch.view_as_complex(means.unflatten(2, (-1, 2))), torch.ones_like(centres)
