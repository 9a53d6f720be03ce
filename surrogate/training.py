"""Fits a network to spectra and poles.

Sharp lines give no gradient until they overlap. So training starts high above the real axis, where
every line is broad, and comes down. Once the lines are nearly placed, any listed poles pull on the
predicted ones, and spare modes are pushed out of the band, where a search would take them for real.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from surrogate.augmentation import moved
from surrogate.convolutional import MODES
from surrogate.dataset import Dataset
from surrogate.evaluation import distance, evaluate, pair_poles
from surrogate.model import Card, Model, new_network
from surrogate.network import Architecture, Network
from surrogate.optimiser import Soap

_BATCH, _STEPS_PER_CHECKPOINT = 32, 500
_SPARE_MODES = 5  # for each port of a channel: they shape the background
_POLES_FROM = 0.15  # the share of the training after which poles count
_PULL, _PUSH = 3.0, 0.3  # weights of true and of false poles, beside the spectra's 1


@dataclass(frozen=True)
class _Schedule:
    rate: float
    heights: tuple[float, float]  # the first and last Im ω / Re ω below which spectra count less
    descent: float  # the share of the training that comes down


# A map has many more lines, and its narrowest would drown the gradient in noise.
_FOR_SHAPES, _FOR_MAPS = _Schedule(5e-3, (0.04, 8e-4), 0.6), _Schedule(3e-3, (0.1, 0.006), 1.0)
_CORRECTING = _Schedule(1.5e-4, (0.004, 0.004), 1.0)


def train(
    data: Dataset,
    test: Dataset,
    steps: int,
    width: int = 64,
    depth: int = 3,
    seed: int = 0,
    start: Model | None = None,
    checkpoint: Path | None = None,
    advance: Callable[[], object] = lambda: None,
) -> Model:
    """Trains on `data`, and writes the errors on `test` in the card. `advance` marks each step.

    `start` gives the architecture and the first weights. Training that finds its `checkpoint` goes
    on from there, to the same weights as unbroken training.
    """
    domain = data.description.domain
    architecture = start.card.architecture if start else _architecture(data, width, depth)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = new_network(domain, architecture)
        if start:
            weights = network.state_dict()
            for name, known in start.network.state_dict().items():  # it may lack later parameters
                weights[name][tuple(map(slice, known.shape))] = known
        schedule = _FOR_MAPS if architecture.pixels else _FOR_SHAPES
        _fit(network, lambda: _drawn(data, _BATCH), steps, schedule, checkpoint, advance)
    for weight in network.parameters():
        weight.copy_(weight.float())  # as it will be stored
    card = Card(
        domain=domain,
        architecture=architecture,
        trained_on=f"{len(data)} designs, {data.description.source}; {steps} steps, seed {seed}"
        + ("; from another model's weights" if start else ""),
        tested_on=f"{len(test)} other designs, {test.description.source}",
        errors=evaluate(network, test),
    )
    return Model(card, network)


def corrected(model: Model, lessons: Dataset, others: Dataset, steps: int) -> Model:
    """A copy that has learnt a few more designs. On the designs of `others` it is held to its own
    answers, so that it forgets little. The card stays that of the original."""
    with torch.no_grad():
        held = model(others.parameters, others.maps).scattering(others.omega)
    others, network = replace(others, scattering=held), copy.deepcopy(model.network)

    def batch() -> Dataset:
        unmoved = lessons[torch.randint(len(lessons), (_BATCH // 2,), device="cpu")]
        return Dataset.joined([unmoved, _drawn(others, _BATCH // 4)])

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        _fit(network, batch, steps, _CORRECTING, None, lambda: None)
    return Model(model.card, network)


def _architecture(data: Dataset, width: int, depth: int) -> Architecture:
    channels, pixels = data.description.channels, data.maps.shape[-1] or None
    most = int((data.poles != 0).sum(1).max())
    modes = -(-most // len(channels)) + _SPARE_MODES * len(channels[0].ports)
    return Architecture(
        channels=channels,
        modes=len(MODES) if pixels else modes,
        width=width,
        depth=depth,
        pixels=pixels,
    )


def _drawn(data: Dataset, count: int) -> Dataset:
    """By the CPU's generator, whose state a checkpoint holds."""
    some = data[torch.randint(len(data), (count,), device="cpu")]
    return moved(some) if some.maps.numel() else some


def _fit(
    network: Network,
    batch: Callable[[], Dataset],
    steps: int,
    schedule: _Schedule,
    checkpoint: Path | None,
    advance: Callable[[], object],
) -> None:
    optimiser = Soap(network.requires_grad_().parameters())
    state = network.state_dict() | optimiser.state()
    if checkpoint and checkpoint.exists():
        saved = safetensors.torch.load_file(checkpoint)
        torch.set_rng_state(saved.pop("random").clone())
        for name, value in saved.items():
            state[name].copy_(value)
    for step in range(steps):
        if step >= state["steps"]:
            progress = step / steps
            with torch.enable_grad():
                _loss(network, batch(), progress, schedule).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimiser.step(schedule.rate * min(progress / 0.03, 1, (1 - progress) / 0.8))
            if checkpoint and (step + 1) % _STEPS_PER_CHECKPOINT == 0:
                partial = checkpoint.with_suffix(".partial")
                partial.write_bytes(
                    safetensors.torch.save(state | {"random": torch.get_rng_state()})
                )
                partial.replace(checkpoint)
        advance()
    network.requires_grad_(False)


def _loss(network: Network, data: Dataset, progress: float, schedule: _Schedule) -> Tensor:
    expansion = network(data.parameters, data.maps)
    error = torch.view_as_real(network.scattering(expansion, data.omega) - data.scattering)
    error = (error.square().mean((-1, -2, -3)) + 1e-5).sqrt()
    first, last = schedule.heights
    height = first * (last / first) ** min(progress / schedule.descent, 1)
    weight = ((data.omega.imag / data.omega.real + 1e-3) / height).clamp(max=1) ** 2
    loss = (weight * error).sum() / weight.sum()
    if progress < _POLES_FROM or data.description.min_q is None:
        return loss
    poles = pair_poles(network, expansion.modes().poles, data)
    pull = distance(poles.predicted, poles.true).sum()
    top = data.description.domain.omega[1]
    push = (1 - poles.false.real / top).sum()
    return loss + (_PULL * pull + _PUSH * push) / len(data) / len(network.blocks)
