"""How wrong a prediction is likely to be, at each frequency.

An error in the modes shows most where S changes fast, and is largest for designs unlike those that
were learnt. So the expected squared error is

    scale · novelty^a · (sharpness + floor)^b

Novelty is the leverage of the network's last features among those of the training designs.
Sharpness is how much S changes a little way above the real axis. The four constants are fitted to
designs that the weights were not fitted to.
"""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.domain import Record
from surrogate.evaluation import squared_errors
from surrogate.expansion import Form
from surrogate.network import Network

_HEIGHT = 0.03  # of half the band
_RIDGE = 1e-4  # of the features' mean square
_MOST_DESIGNS = 2000


class Calibration(Record):
    scale: float
    by_novelty: float = 0.0
    by_sharpness: float = 0.0
    floor: float = 1.0


@dataclass(frozen=True)
class ErrorEstimator:
    calibration: Calibration
    whitening: Tensor  # (features + 1, features + 1)

    @staticmethod
    @torch.no_grad()
    def fit(network: Network, learnt: Dataset, unseen: Dataset) -> "ErrorEstimator":
        learnt, unseen = learnt[:_MOST_DESIGNS], unseen[:_MOST_DESIGNS]
        features = torch.cat([network.read(p.parameters, p.maps)[1] for p in learnt.batches()])
        moments = _padded(features).T @ _padded(features) / len(features)
        values, vectors = torch.linalg.eigh(moments)
        whitening = (vectors / (values + _RIDGE * values.mean()).sqrt()).float()
        signs = [
            torch.stack(_signs(network, *network.read(p.parameters, p.maps), p.omega, whitening))
            for p in unseen.batches()
        ]
        errors = squared_errors(network, unseen)
        known = ~errors.isnan()
        rows = (each.numpy(force=True) for each in (*torch.cat(signs, 1)[:, known], errors[known]))
        return ErrorEstimator(_likeliest(*rows), whitening)

    def __call__(self, network: Network, form: Form, features: Tensor, omega: Tensor) -> Tensor:
        novelty, sharpness = _signs(network, form, features, omega, self.whitening)
        fit = self.calibration
        return fit.scale * novelty**fit.by_novelty * (sharpness + fit.floor) ** fit.by_sharpness


def _padded(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features.double(), (0, 1), value=1.0)


def _signs(
    network: Network, form: Form, features: Tensor, omega: Tensor, whitening: Tensor
) -> tuple[Tensor, Tensor]:
    """Novelty and sharpness, as (designs, frequencies)."""
    novelty = (_padded(features) @ whitening.double()).square().mean(1, keepdim=True)
    both = network.scattering(form, torch.cat([omega, omega + 1j * _HEIGHT * network.scale], 1))
    sharpness = torch.sub(*both.chunk(2, 1)).abs().square().mean((-2, -1)).double()
    return novelty.expand_as(sharpness), sharpness


def _likeliest(novelty: np.ndarray, sharpness: np.ndarray, errors: np.ndarray) -> Calibration:
    """The shape is fitted to the errors' logarithms, which no outlier sways, and the scale to their
    mean."""
    logs = np.log(errors + 1e-14)

    def shape(fit: np.ndarray) -> np.ndarray:
        return fit[0] * np.log(novelty) + fit[1] * np.log(sharpness + np.exp(fit[2]))

    def residuals(fit: np.ndarray) -> np.ndarray:
        return (apart := logs - shape(fit)) - apart.mean()

    fit = scipy.optimize.least_squares(residuals, [1, 1, -6], bounds=([0, 0, -14], [2, 2, 0])).x
    scale = errors.mean() / np.exp(shape(fit)).mean()
    return Calibration(scale=scale, by_novelty=fit[0], by_sharpness=fit[1], floor=np.exp(fit[2]))
