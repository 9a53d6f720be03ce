"""Fits a network to spectra, and to poles where the data list them."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from surrogate.augmentation import moved
from surrogate.dataset import Dataset
from surrogate.delays import typical_delays
from surrogate.doubt import ErrorEstimator
from surrogate.evaluation import evaluate, squared_errors
from surrogate.loss import Schedule, loss
from surrogate.model import Card, Model, new_network, seeded_generators
from surrogate.network import Network
from surrogate.optimiser import Soap
from surrogate.options import Options
from surrogate.rational import with_fitted_poles
from surrogate.storage import DamagedFileError, write_whole

BATCH, _FREQUENCIES, _STEPS_PER_CHECKPOINT = 32, 64, 500
_WATCHED = 200  # designs
_LOOKS, _PATIENCE = 40, 12  # at the validation error: in all, and in a row without a gain
# A map has many more lines, and its narrowest would drown the gradient in noise.
_FOR_SHAPES, _FOR_MAPS = Schedule(5e-3, (0.04, 8e-4), 0.6), Schedule(3e-3, (0.1, 0.006), 1.0)
_CORRECTING = Schedule(1.5e-4, (0.004, 0.004), 1.0)


def train(
    data: Dataset,
    test: Dataset,
    options: Options | None = None,
    *,
    validation: Dataset | None = None,
    start: Model | None = None,
    schedule: Schedule | None = None,
    checkpoint: Path | None = None,
    advance: Callable[[], object] = lambda: None,
) -> Model:
    """Trains on `data`, and writes the errors on `test` in the card. `advance` marks each step.

    With `validation`, training stops once its error no longer falls, and keeps the best weights.
    `start` gives the architecture and the first weights. Training that finds its `checkpoint` goes
    on from there, to the same weights as unbroken training.
    """
    domain, options = data.description.domain, options or Options()
    if not (options.steps or start):
        raise ValueError("steps: must be at least 1, or the model would be untrained")
    architecture = start.card.architecture if start else options.architecture(data)
    schedule = schedule or (_FOR_MAPS if architecture.pixels else _FOR_SHAPES)
    mixes_channels = data.description.powers and len(architecture.channels) > 1
    if data.description.min_q is None and not (architecture.pixels or mixes_channels):
        data, exact = with_fitted_poles(data, architecture.channels)
        schedule = schedule if exact else replace(schedule, poles_until=schedule.descent)
    with seeded_generators(options.seed):
        network = new_network(domain, architecture)
        if start:
            weights = network.state_dict()
            for (
                name,
                known,
            ) in start.network.state_dict().items():  # either may have more parameters
                shared = tuple(map(slice, map(min, known.shape, weights[name].shape)))
                weights[name][shared] = known[shared]
        elif architecture.delays and not data.description.powers:
            network.begin_with(typical_delays(data))
        # A few designs to validate on may, by luck, favour weights that have learnt little.
        watched = [validation[:_WATCHED], data[:_WATCHED]] if validation else []
        fit = _Fit(network, schedule, options.steps, watched)
        fit.run(lambda: drawn(data, BATCH), checkpoint, advance)
    for weight in network.parameters():
        weight.copy_(weight.float())  # as it will be stored
    doubt = ErrorEstimator.fitted(network, data, validation or test)
    card = Card(
        domain=domain,
        architecture=architecture,
        trained_on=f"{len(data)} designs, {data.description.source}; {fit.done} steps"
        + f" of {options.steps}" * (fit.done < options.steps)
        + f", seed {options.seed}"
        + "; from another model's weights" * bool(start),
        tested_on=f"{len(test)} other designs, {test.description.source}",
        errors=evaluate(network, test),
        unlearnt=tuple(data.scattering.isnan().all(0).all(0).nonzero().tolist()),
        calibration=doubt.calibration,
    )
    return Model(card, network, doubt)


def corrected(model: Model, lessons: Dataset, others: Dataset, steps: int) -> Model:
    """A copy that has learnt a few more designs. On the designs of `others` it is held to its own
    answers, so that it forgets little. The card stays that of the original."""
    with torch.no_grad():
        held = model(others.parameters, others.maps).scattering(others.omega)
    others, network = replace(others, scattering=held), copy.deepcopy(model.network)

    def batch() -> Dataset:
        unmoved = lessons[torch.randint(len(lessons), (BATCH // 2,), device="cpu")]
        return Dataset.joined([unmoved, drawn(others, BATCH // 4)])

    with seeded_generators(0):
        _Fit(network, _CORRECTING, steps, []).run(batch, None, lambda: None)
    return replace(model, network=network)


def drawn(data: Dataset, count: int) -> Dataset:
    """By the CPU's generator, whose state a checkpoint holds."""
    some = data[torch.randint(len(data), (count,), device="cpu")]
    if some.omega.shape[1] > _FREQUENCIES:
        places = torch.arange(_FREQUENCIES) + torch.rand(count, _FREQUENCIES, device="cpu").to(
            some.parameters
        )
        rows = torch.arange(count)[:, None]
        kept = (places / _FREQUENCIES * some.known.any(-1).sum(1, keepdim=True)).long()
        some = replace(some, omega=some.omega[rows, kept], scattering=some.scattering[rows, kept])
    return moved(some) if some.maps.numel() else some


def rate_at(progress: float) -> float:
    """The share of the highest learning rate."""
    return min(progress / 0.03, 1, (1 - progress) / 0.8)


class _Fit:
    def __init__(
        self, network: Network, schedule: Schedule, steps: int, watched: list[Dataset]
    ) -> None:
        self._network, self._schedule, self._steps = network, schedule, steps
        self._optimiser, self._watched = Soap(network.parameters()), watched
        self._weights = network.state_dict()
        self._best = {name: weight.clone() for name, weight in self._weights.items() if watched}
        self._least, self._waited = torch.tensor(torch.inf).double(), torch.tensor(0)
        self._state = self._weights | self._optimiser.state()
        self._state |= {f"best.{name}": weight for name, weight in self._best.items()}
        self._state |= {"least": self._least, "waited": self._waited}

    @property
    def done(self) -> int:
        return int(self._state["steps"])

    def run(
        self, batch: Callable[[], Dataset], checkpoint: Path | None, advance: Callable[[], object]
    ) -> None:
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        for _ in range(self.done):
            advance()
        self._network.requires_grad_()
        while self.done < self._steps and self._waited < _PATIENCE:
            self._step(batch())
            if (self._steps - self.done) % -(-self._steps // _LOOKS) == 0:
                self._look()
            if checkpoint and self.done % _STEPS_PER_CHECKPOINT == 0:
                state = self._state | {"random": torch.get_rng_state()}
                write_whole(checkpoint, safetensors.torch.save(state | {"digest": _digest(state)}))
            advance()
        self._network.requires_grad_(False)
        for name, weight in self._best.items():
            self._weights[name].copy_(weight)

    def _step(self, data: Dataset) -> None:
        progress = self.done / self._steps
        with torch.enable_grad():
            loss(self._network, data, progress, self._schedule).backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 0.1)
        self._optimiser.step(self._schedule.rate * rate_at(progress))

    def _look(self) -> None:
        """While the lines are still broad and the rate high, a pause in the gains says nothing."""
        if not self._watched:
            return
        unseen, learnt = (
            squared_errors(self._network, each).sqrt().nanmean() for each in self._watched
        )
        error = unseen + learnt / 2
        self._waited += self.done > self._steps / 2
        if error < self._least:
            self._least.copy_(error)
            self._waited.zero_()
            for name, weight in self._best.items():
                weight.copy_(self._weights[name])

    def _restore(self, checkpoint: Path) -> None:
        try:
            saved: dict[str, Tensor] = safetensors.torch.load_file(checkpoint)
            if "digest" in saved and not saved.pop("digest").equal(_digest(saved)):
                raise DamagedFileError(f"{checkpoint} is damaged")
            torch.set_rng_state(saved.pop("random").clone())
            for name, value in saved.items():
                self._state[name].copy_(value)
        except (KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise DamagedFileError(f"{checkpoint} is no checkpoint of this training") from error


def _digest(state: dict[str, Tensor]) -> Tensor:
    digest = hashlib.sha256(safetensors.torch.save(state)).digest()
    return torch.tensor(list(digest), dtype=torch.uint8, device="cpu")
