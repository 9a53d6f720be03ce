"""Finds the surrogate for a recipe: a shipped one, a cached one, or a newly trained one."""

import hashlib
import math
import os
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs
import torch

from inverse_design import progress
from inverse_design.errors import InputError
from inverse_design.geometry.holes import Hole
from inverse_design.geometry.space import HoleSpace
from inverse_design.models.data import make_dataset
from inverse_design.parallel import Executor, one_thread
from inverse_design.recipe.limits import Wavelengths
from inverse_design.recipe.schema import Recipe
from surrogate.dataset import Dataset
from surrogate.domain import Domain, Interval
from surrogate.model import PRETRAINED, Card, Model
from surrogate.storage import DamagedFileError
from surrogate.training import train

CACHE_VARIABLE = "QNM_DESIGN_CACHE"
_METHOD = 1  # part of a cached model's name; raise it when data or training change


@dataclass(frozen=True)
class Effort:
    samples: int
    orders: int
    steps: int
    width: int = 64
    test_samples: int = 24
    test_orders: int = 441


def model_for(recipe: Recipe, band: Wavelengths, executor: Executor) -> Model:
    """Which model serves depends on the recipe alone, never on what else the cache holds."""
    space = HoleSpace(recipe)
    domain = domain_of(recipe, space, band)
    for folder in sorted(PRETRAINED.glob("*/")):
        if Card.load(folder).domain.covers(domain):
            return Model.load(folder)
    return _cached(space.hole, domain, executor)


def domain_of(recipe: Recipe, space: HoleSpace, band: Wavelengths) -> Domain:
    """All that the search can reach, in units of the period, and a little more."""
    device, (short, long) = recipe.device, space.periods
    periods = torch.tensor(space.periods, dtype=torch.float64)[:, None]
    limits = space.limits(periods[:, 0])
    tightest = (limits.convex_radius / periods).aminmax()
    reach = float((limits.reach / periods).max())
    lengths = space.hole.ranges(
        _outward(float(tightest.min), float(tightest.max)), _outward(reach, reach)[1]
    )
    lengths["thickness"] = _outward(space.thicknesses[0] / long, space.thicknesses[1] / short)
    indices = {
        name: (getattr(device, name).n,) * 2 for name in ("material", "substrate", "superstrate")
    }
    low, high = _outward(short / band[1], long / band[0])
    high = min(high, 0.9995 / max(device.substrate.n, device.superstrate.n))
    omega = 2 * math.pi * low, 2 * math.pi * high
    return Domain(family=space.hole.family, parameters=lengths | indices, omega=omega)


def build(hole: Hole, domain: Domain, effort: Effort, executor: Executor) -> Model:
    """Makes the data, which the cache keeps so that an interrupted build goes on, and trains."""

    def dataset(samples: int, orders: int, seed: int) -> Dataset:
        path = _home(domain) / f"{samples}-designs-{orders}-waves-seed-{seed}.safetensors"
        if not path.exists():
            partial = path.with_suffix(".partial")
            make_dataset(hole, domain, samples, orders, seed, executor).save(partial)
            partial.replace(path)
        return Dataset.load(path)

    _home(domain).mkdir(parents=True, exist_ok=True)
    data = dataset(effort.samples, effort.orders, seed=0)
    test = dataset(effort.test_samples, effort.test_orders, seed=1)
    with one_thread(), progress.bar("Training the surrogate", effort.steps) as advance:
        return train(data, test, effort.steps, effort.width, advance=advance)


def _home(domain: Domain) -> Path:
    cache = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("qnm-design")
    key = hashlib.sha256(f"{_METHOD}{domain.model_dump_json()}".encode()).hexdigest()[:16]
    return Path(cache, f"{domain.family}-{key}")


def _cached(hole: Hole, domain: Domain, executor: Executor) -> Model:
    home = _home(domain)
    folder = home / "model"
    try:
        if not folder.exists():
            home.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(home / "lock"):
                _train_into(folder, hole, domain, executor)
        return Model.load(folder)
    except OSError as error:
        raise InputError(
            f"{home}: the model cache can't be written ({error.strerror}); "
            f"set {CACHE_VARIABLE} to a folder that can"
        ) from error
    except DamagedFileError as error:
        raise InputError(f"{error}. Delete {home} to train the model again") from error


def _train_into(folder: Path, hole: Hole, domain: Domain, executor: Executor) -> None:
    if folder.exists():  # another run made it while this one waited
        return
    progress.say(f"No model covers this stack and range yet. Training one, once, into {folder}")
    model = build(hole, domain, _effort(hole), executor)
    partial = folder.with_suffix(".partial")
    model.save(partial)
    partial.rename(folder)


def _effort(hole: Hole) -> Effort:
    """Enough to guide a search, which the solver then corrects."""
    axes = hole.dimension + 1
    orders = 221 if hole.symmetry.mirror_x and hole.symmetry.mirror_y else 121
    return Effort(samples=min(100 * axes, 600), orders=orders, steps=min(500 + 500 * axes, 2500))


def _outward(low: float, high: float) -> Interval:
    """Rounded, so that recipes that differ a little share a model."""
    return max(math.floor(200 * low + 1e-6) / 200, min(low, 0.005)), math.ceil(
        200 * high - 1e-6
    ) / 200
