"""Remakes the network of free-form silicon on oxide: `python -m benchmarks.shipped`."""

import hashlib
import itertools
import math
from dataclasses import replace
from pathlib import Path

import torch

from inverse_design.geometry.motif import Motif
from inverse_design.models import cache
from inverse_design.models.data import FAMILY, ON_AXIS, dataset_in_parts
from inverse_design.models.library import train_resumably
from inverse_design.runtime import progress
from inverse_design.runtime.devices import current_device
from inverse_design.runtime.executor import Executor
from surrogate import Dataset, Model, Options, train
from surrogate.domain import Domain
from surrogate.model import PRETRAINED
from surrogate.training import Schedule

FREEFORM_MODEL = "silicon-on-oxide-freeform"
_PART = 500  # designs in one file
_METHOD = 2  # part of the name of stored data; raise it when they change
SILICON_ON_OXIDE = Domain(
    family=FAMILY,
    parameters={
        "thickness": (0.21, 0.29),
        "material": (3.42, 3.53),
        "substrate": (1.43, 1.47),
        "superstrate": (1.0, 1.0),
    },
    omega=(2 * math.pi * 0.49, 2 * math.pi * 0.66),
)
# Each set of data has its number of designs, their plane waves, and their seed.
_TEST, _FIRST, _REFINING = (80, 885, 0), (8000, 221, 1), ((6000, 221, 17), (2500, 441, 101))
_OPTIONS = Options(steps=16000, width=48, depth=6)
_REFINING_STEPS, _REFINING_SCHEDULE = 20000, Schedule(2e-3, (0.012, 0.004), 1.0)


def stored_dataset(
    motif: Motif | None,
    domain: Domain,
    samples: int,
    orders: int,
    seed: int,
    executor: Executor,
    on_axis: int = ON_AXIS,
) -> Dataset:
    """The cache keeps it in parts, whose seeds count up from `seed`."""
    seeds, home = itertools.count(seed), home_of(domain)
    return dataset_in_parts(motif, domain, samples, orders, seeds, executor, home, _PART, on_axis)


def home_of(domain: Domain) -> Path:
    text = f"{_METHOD}{domain.model_dump_json(exclude_defaults=True)}"
    key = hashlib.sha256(text.encode()).hexdigest()[:16]
    device = current_device()  # each has its own rounding and random numbers
    return cache.root() / (f"{domain.family}-{key}" + f"-{device}" * (device != "cpu"))


def refine(model: Model, test: Dataset, executor: Executor) -> Model:
    """Too few plane waves shift every line. So the network learns designs solved with two numbers
    of them, and is told their inverse as one more parameter. It is kept with that at the test's."""
    domain, (_, test_orders, _) = model.card.domain, _TEST
    parts = {
        n: stored_dataset(None, domain, count, n, seed, executor) for count, n, seed in _REFINING
    }
    kept, most = 1 / test_orders, 1 / min(parts)
    # A parameter in the middle of its range adds nothing, so it can be dropped.
    coarseness = {"coarseness": (2 * kept - most, most)}
    wider = domain.model_copy(update={"parameters": domain.parameters | coarseness})

    def told(data: Dataset, orders: int) -> Dataset:
        parameters = torch.nn.functional.pad(data.parameters, (0, 1), value=1 / orders)
        return replace(data.with_description(domain=wider), parameters=parameters)

    data = Dataset.joined([told(part, orders) for orders, part in parts.items()])
    checkpoint = home_of(domain) / "checkpoint-refining"
    with executor.here():
        aware = train_resumably(
            data,
            told(test, test_orders),
            Options(steps=_REFINING_STEPS),
            checkpoint,
            start=model,
            schedule=_REFINING_SCHEDULE,
        )
        final = train(parts[min(parts)], test, Options(steps=0), start=aware)
    checkpoint.unlink(missing_ok=True)
    more = " and ".join(f"{len(part)} with {orders}" for orders, part in parts.items())
    history = f"{model.card.trained_on}; then {more}, for {_REFINING_STEPS} steps"
    return replace(final, card=final.card.model_copy(update={"trained_on": history}))


def remake(executor: Executor) -> None:
    """The cache keeps the data and the training as they go, so a build can resume."""
    test, data = (stored_dataset(None, SILICON_ON_OXIDE, *e, executor) for e in (_TEST, _FIRST))
    checkpoint = home_of(SILICON_ON_OXIDE) / "checkpoint"
    with executor.here():
        model = train_resumably(data, test, _OPTIONS, checkpoint)
    model = refine(model, test, executor)
    model.save(PRETRAINED / FREEFORM_MODEL)
    checkpoint.unlink(missing_ok=True)
    progress.say(f"{FREEFORM_MODEL}: {model.card.errors}")


if __name__ == "__main__":
    remake(Executor())
