"""A model's answers beside a data set's, once that is put in the model's own units."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from inverse_design.models.stored import describe_band
from inverse_design.runtime.errors import InputError
from surrogate.dataset import Dataset
from surrogate.domain import Domain, Interval
from surrogate.evaluation import Errors, distance, evaluate, listed_poles, squared_errors
from surrogate.model import Card, Model, Prediction
from surrogate.rational import fitted_poles

_FITTED, _POINTS = 200, 600  # samples whose poles are fitted; points of a predicted curve
_MARGIN = 0.05  # of a range: two draws from one range never have quite the same ends


@dataclass(frozen=True)
class Comparison:
    """The errors of each sample, and the true and the predicted poles."""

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
            frequency = float(np.median(np.abs(predicted.real / true.real - 1)))
            q = float(np.median(np.abs(quality(predicted) / quality(true) - 1)))
            errors = errors.model_copy(update={"median_frequency": frequency, "median_q": q})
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
        scattering = self.model.network.scattering(form, torch.tensor(omega)[None])
        return omega, scattering[0].numpy(force=True)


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


@dataclass(frozen=True)
class Signature:
    """What a model takes and gives."""

    name: str  # in a sentence
    domain: Domain
    ports: int
    pixels: int
    powers: bool

    @staticmethod
    def of_model(card: Card) -> "Signature":
        ports, pixels = len(card.architecture.channels[0].ports[0]), card.architecture.pixels
        return Signature("the model", card.domain, ports, pixels or 0, card.errors.of_powers)

    @staticmethod
    def of_data(data: Dataset) -> "Signature":
        domain, powers = data.description.domain, data.description.powers
        return Signature("the training data", domain, data.ports, data.maps.shape[-1], powers)

    def convert(self, data: Dataset, source: Path) -> Dataset:
        """Puts data in these units and this order of parameters, or says why they don't fit."""
        for own, wanted in zip(Signature.of_data(data)._traits, self._traits, strict=True):
            if own != wanted:
                raise InputError(f"{source}: it has {own}, against {wanted} in {self.name}")
        given = data.description.domain
        scale = (self.domain.unit_nm or 1) / (given.unit_nm or 1)
        order = [list(given.parameters).index(name) for name in self.domain.parameters]
        omega = scale * given.omega[0], scale * given.omega[1]
        domain, powers = self.domain.model_copy(update={"omega": omega}), data.description.powers
        data = replace(data, parameters=data.parameters[:, order], omega=scale * data.omega)
        if self.powers and not powers:  # the model knows no phases
            data, powers = replace(data, scattering=data.scattering * data.scattering.conj()), True
        self._require_inside(data, omega, source)
        return data.with_description(domain=domain, powers=powers)

    @property
    def _traits(self) -> list[str]:
        domain, names = self.domain, ", ".join(sorted(self.domain.parameters))
        solved = f"solved designs ({domain.family}, {domain.lattice} lattice)"
        return [
            "imported samples" if domain.is_imported else solved,
            f"the parameters {names}" if names else "no parameters",
            f"{self.ports} ports",
            f"maps of {self.pixels} pixels a side" if self.pixels else "no maps",
        ]

    def _require_inside(self, data: Dataset, omega: Interval, source: Path) -> None:
        low, high = _widened(self.domain.omega)
        if omega[0] < low or omega[1] > high:
            own, wanted = (describe_band(each, self.domain) for each in (omega, self.domain.omega))
            raise InputError(f"{source}: its band, {own}, passes that of {self.name}, {wanted}")
        for (name, ends), values in zip(
            self.domain.parameters.items(), data.parameters.T, strict=True
        ):
            low, high = _widened(ends)
            if outside := ((values < low) | (values > high)).nonzero().flatten().tolist():
                raise InputError(
                    f"{source}: {name} is outside the range of {self.name}, {ends[0]:.6g} to "
                    f"{ends[1]:.6g}, in {len(outside)} of its samples; "
                    f"{data.name(outside[0])} has {float(values[outside[0]]):.6g}"
                )


def _widened(ends: Interval) -> Interval:
    margin = _MARGIN * (ends[1] - ends[0]) + 1e-9 * abs(ends[1])
    return ends[0] - margin, ends[1] + margin
