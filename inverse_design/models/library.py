"""The models that learn from our solver: the shipped ones, and those trained into the cache."""

import functools
import hashlib
import itertools
import math
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch

from inverse_design.analysis.problem import Problem
from inverse_design.fabrication.space import HoleSpace, sizes_at
from inverse_design.geometry.motif import Motif
from inverse_design.models import cache
from inverse_design.models.core import Core
from inverse_design.models.data import FAMILY, ON_AXIS, dataset_in_parts, motif_of
from inverse_design.objectives.target import Wavelengths
from inverse_design.runtime import progress
from inverse_design.runtime.devices import current_device
from inverse_design.runtime.disk import file_errors, is_intact, rebuild
from inverse_design.runtime.executor import Executor
from surrogate.dataset import Dataset
from surrogate.domain import Domain, Interval
from surrogate.model import CARD, PRETRAINED, WEIGHTS, Card, Model, shipped_models
from surrogate.options import Options
from surrogate.storage import DamagedFileError
from surrogate.training import train

_PART = 500  # designs in one file
_METHOD = 2  # part of a cached model's name; raise it when data or training change


@dataclass(frozen=True)
class Plan:
    """How many designs to solve, with how many plane waves, and what network to train."""

    samples: int
    orders: int
    steps: int
    width: int = 64
    test_samples: int = 24
    test_orders: int = 441
    depth: int = 3


FREEFORM_MODEL = "silicon-on-oxide-freeform"  # other stacks start from its weights
FREEFORM_PLAN = Plan(samples=2000, orders=121, steps=1500)


def model_for(problem: Problem, band: Wavelengths, executor: Executor) -> Model:
    """Which model serves depends on the problem alone, never on what else the cache holds."""
    shipped = shipped_model(problem, band)
    return shipped or _cached(motif_of(problem.device), domain_of(problem, band), executor)


def shipped_model(problem: Problem, band: Wavelengths) -> Model | None:
    domain, folders = domain_of(problem, band), shipped_models().values()
    return next((load_model(f) for f in folders if _shipped_domain(f).covers(domain)), None)


@functools.cache
def _shipped_domain(folder: Path) -> Domain:
    return Card.load(folder).domain


def load_model(folder: Path) -> Model:
    """A process reads it once, and again if its files change. Callers must not alter it."""
    try:
        files = [(folder / name).stat() for name in (CARD, WEIGHTS)]
    except OSError:
        return Model.load(folder)  # which says what is missing
    stamp = tuple((each.st_dev, each.st_ino, each.st_size, each.st_ctime_ns) for each in files)
    return _loaded(folder, (stamp, torch.get_default_device(), torch.get_default_dtype()))


@functools.lru_cache(maxsize=8)
def _loaded(folder: Path, state: object) -> Model:
    with torch.inference_mode(False):  # a later caller may want gradients
        return Model.load(folder)


def domain_of(problem: Problem, band: Wavelengths) -> Domain:
    """All that the search can reach, in units of the period, and a little more."""
    device, core, (short, long) = problem.device, Core.of(problem), problem.device.periods

    def in_periods(low: float, high: float) -> Interval:
        return _outward(low / long, high / short)

    space = HoleSpace(problem.device, problem.fabrication) if device.kind == "phc" else None
    named = _shape_ranges(space, problem.fabrication.edge_error_nm) if space else {}
    named["thickness"] = in_periods(*device.thicknesses)
    named |= {name: (index, index) for name, index in core.indices.items()}
    named |= {name: in_periods(nm, nm) for name, nm in core.thicknesses_nm.items()}
    widest = math.sqrt(0.75) if device.lattice == "hexagonal" else 1.0  # the rows' spacing
    if not device.tied_aspect:
        named["aspect"] = in_periods(*device.periods_y)
    low, high = _outward(short / band[1], long / band[0])
    outer = max(core.indices["substrate"], core.indices["superstrate"])
    high = min(high, max(0.9995 / outer / widest, long / band[0]))
    family = space.motif.family if space else FAMILY
    omega = 2 * math.pi * low, 2 * math.pi * high
    return Domain(family=family, parameters=named, omega=omega, lattice=device.lattice)


def _shape_ranges(space: HoleSpace, edge_error: float) -> dict[str, Interval]:
    corners = torch.cartesian_prod(*3 * [torch.tensor([0.0, 1.0], dtype=torch.float64)])
    cells = sizes_at(space.device, corners)[:, ::2]
    limits, slack = space.limits(cells), edge_error / space.device.periods[0]
    ranges = space.motif.ranges(limits / cells[:, :1])
    pairs = zip(ranges.items(), space.motif.is_length, strict=True)
    return {
        name: _outward(low - slack, high + slack) if is_length else (low, high)
        for (name, (low, high)), is_length in pairs
    }


def build(
    motif: Motif | None, domain: Domain, plan: Plan, executor: Executor, start: Model | None = None
) -> Model:
    """Makes the data and trains. The cache keeps both as they go, so a build can resume."""
    data = stored_dataset(motif, domain, plan.samples, plan.orders, 1, executor)
    test = stored_dataset(motif, domain, plan.test_samples, plan.test_orders, 0, executor)
    options = Options(steps=plan.steps, width=plan.width, depth=plan.depth)
    checkpoint = home_of(domain) / ("checkpoint-" + "-".join(map(str, astuple(plan))))
    with executor.here():
        model = train_resumably(data, test, options, checkpoint, start=start)
    checkpoint.unlink(missing_ok=True)
    return model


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


def _cached(motif: Motif | None, domain: Domain, executor: Executor) -> Model:
    home, limit = home_of(domain), cache.limit_mb()
    folder = home / cache.MODEL
    with suppress(DamagedFileError):  # another run may be removing it
        if is_intact(folder):
            cache.mark_used(home)
            return load_model(folder)
    with file_errors(home, f". {cache.PLACE_VARIABLE} names the cache's folder"), cache.held(home):
        if not is_intact(folder):  # else another run made it while this one waited
            rebuild(folder, _train(folder, motif, domain, executor).save)
            cache.trim(limit)
        return load_model(folder)


def _train(folder: Path, motif: Motif | None, domain: Domain, executor: Executor) -> Model:
    why = "The cached model is damaged" if folder.exists() else "No model covers this stack yet"
    progress.say(f"{why}. Training one, once, into {folder}")
    if motif:
        return build(motif, domain, plan_for(motif), executor)
    progress.say("This takes about five minutes.")
    return build(None, domain, FREEFORM_PLAN, executor, Model.load(PRETRAINED / FREEFORM_MODEL))


def plan_for(motif: Motif) -> Plan:
    """Enough to guide a search, which the solver then corrects."""
    axes = motif.dimension + 1
    orders = 221 if motif.symmetry.mirror_x and motif.symmetry.mirror_y else 121
    return Plan(samples=min(100 * axes, 600), orders=orders, steps=min(500 + 500 * axes, 2500))


def _outward(low: float, high: float) -> Interval:
    """Rounded, so that recipes that differ a little share a model."""
    below, above = math.floor(200 * low + 1e-6) / 200, math.ceil(200 * high - 1e-6) / 200
    return max(below, min(low, 0.005)), above


def train_resumably(
    data: Dataset, test: Dataset, options: Options, checkpoint: Path, **keywords: Any
) -> Model:
    """Shows progress, and goes on from a checkpoint. The keywords are `surrogate.train`'s."""
    if checkpoint.exists():
        progress.say(f"Going on from {checkpoint}")
    fit = functools.partial(train, data, test, options, checkpoint=checkpoint, **keywords)
    with progress.bar("Training the surrogate", options.steps) as advance:
        try:
            return fit(advance=advance)
        except DamagedFileError as error:
            progress.say(f"{error}, so training starts afresh")
            checkpoint.unlink()
            return fit(advance=advance)
