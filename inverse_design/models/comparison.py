"""A model's answers beside a data set's: the errors of each sample, and the poles."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from surrogate import Dataset, Model
from surrogate.evaluation import Errors, distance, evaluate, listed_poles, squared_errors
from surrogate.model import Prediction
from surrogate.rational import fitted_poles

_FITTED, _POINTS = 200, 600  # samples whose poles are fitted; points of a predicted curve


@dataclass(frozen=True)
class Comparison:
    model: Model
    data: Dataset
    errors: Errors
    rms: np.ndarray  # of each sample
    estimated: np.ndarray  # what the model expects of `rms`
    true_poles: np.ndarray
    predicted_poles: np.ndarray  # the nearest to each

    @staticmethod
    @torch.no_grad()
    def of(model: Model, data: Dataset) -> "Comparison":
        squares = squared_errors(model.network, data)
        expected = torch.cat([_predicted(model, part).error(part.omega) for part in data.batches()])
        expected = expected.where(~squares.isnan(), torch.nan)
        arrays = squares.nanmean(1).sqrt(), expected.nanmean(1).sqrt(), *_poles(model, data)
        rms, estimated, true, predicted = (each.numpy(force=True) for each in arrays)
        errors = evaluate(model.network, data)
        if len(true) and errors.median_q is None:
            errors = errors.model_copy(
                update={
                    "median_frequency": float(np.median(np.abs(predicted.real / true.real - 1))),
                    "median_q": float(np.median(np.abs(quality(predicted) / quality(true) - 1))),
                }
            )
        return Comparison(model, data, errors, rms, estimated, true, predicted)

    @property
    def ranking(self) -> list[int]:
        """The samples, worst first."""
        return np.argsort(-self.rms, kind="stable").tolist()

    @property
    def poles_are_listed(self) -> bool:
        return self.data.description.min_q is not None

    def true_curve(self, sample: int) -> tuple[np.ndarray, np.ndarray]:
        """ω, and S or the powers there."""
        data = self.data[sample : sample + 1]
        kept = data.known.any(-1) & (data.omega.imag == 0)
        return data.omega[kept].real.numpy(force=True), data.scattering[kept].numpy(force=True)

    @torch.no_grad()
    def predicted_curve(self, sample: int) -> tuple[np.ndarray, np.ndarray]:
        """ω, and S there."""
        known = self.true_curve(sample)[0]
        omega = np.union1d(known, np.linspace(known.min(), known.max(), _POINTS))
        form = _predicted(self.model, self.data[sample : sample + 1]).expansion.double()
        return omega, self.model.network.scattering(form, torch.tensor(omega)[None])[0].numpy(
            force=True
        )


def quality(poles: np.ndarray) -> np.ndarray:
    return -poles.real / (2 * poles.imag)


def _predicted(model: Model, data: Dataset) -> Prediction:
    """Also a little outside the domain, where the model itself refuses."""
    return Prediction(model, *model.network.read(data.parameters, data.maps))


def _poles(model: Model, data: Dataset) -> tuple[Tensor, Tensor]:
    if data.description.min_q is not None:
        pairing = listed_poles(model.network, data)
        return pairing.true, pairing.predicted
    true, predicted = [], []
    for sample in range(len(data))[:: len(data) // _FITTED + 1]:
        own = _predicted(model, data[sample : sample + 1]).modes().poles[0]
        true.append(fitted_poles(data, sample))
        predicted.append(own[distance(own, true[-1][:, None]).argmin(-1)])
    return torch.cat(true), torch.cat(predicted)
