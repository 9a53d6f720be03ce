"""Fits a network to spectra and poles.

Sharp lines give no gradient until they overlap. So training starts high above the real axis, where
every line is broad, and comes down. Once the lines are nearly placed, the true poles pull on the
predicted ones, and spare modes are pushed out of the band, where a search would take them for real.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.evaluation import distance, evaluate, pair_poles
from surrogate.model import Card, Model
from surrogate.network import Architecture, Network
from surrogate.optimiser import Soap

_BATCH, _RATE = 32, 5e-3
_SPARE_MODES = 5  # for each port of a channel: they shape the background
_POLES_FROM = 0.15  # the share of the training after which poles count
_PULL, _PUSH = 3.0, 0.3  # weights of true and of false poles, beside the spectra's 1


def train(
    data: Dataset,
    test: Dataset,
    steps: int,
    width: int = 64,
    seed: int = 0,
    advance: Callable[[], object] = lambda: None,
) -> Model:
    """Trains on `data`, and writes the errors on `test` in the card. `advance` marks each step."""
    channels, domain = data.description.channels, data.description.domain
    most = int((data.poles != 0).sum(1).max())
    modes = -(-most // len(channels)) + _SPARE_MODES * len(channels[0].ports)
    architecture = Architecture(channels=channels, modes=modes, width=width, depth=3)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(seed)
        network = Network(domain, architecture)
        optimiser = Soap(network.parameters())
        for step in range(steps):
            progress = step / steps
            _loss(network, data[torch.randint(len(data), (_BATCH,))], progress).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimiser.step(_RATE * min(progress / 0.03, 1, (1 - progress) / 0.8))
            advance()
    network.requires_grad_(False).float().double()  # as it will be stored
    card = Card(
        domain=domain,
        architecture=architecture,
        trained_on=f"{len(data)} designs, {data.description.source}; {steps} steps, seed {seed}",
        tested_on=f"{len(test)} other designs, {test.description.source}",
        errors=evaluate(network, test),
    )
    return Model(card, network)


def _loss(network: Network, data: Dataset, progress: float) -> Tensor:
    expansion = network(data.parameters)
    error = torch.view_as_real(network.scattering(expansion, data.omega) - data.scattering)
    error = (error.square().mean((-1, -2, -3)) + 1e-5).sqrt()
    height = data.omega.imag / data.omega.real
    weight = (height + 1e-3) / (0.04 * 0.02 ** min(progress / 0.6, 1))
    weight = weight.clamp(max=1) ** 2
    loss = (weight * error).sum() / weight.sum()
    if progress < _POLES_FROM:
        return loss
    poles = pair_poles(network, expansion.modes().poles, data)
    pull = distance(poles.predicted, poles.true).sum()
    top = data.description.domain.omega[1]
    push = (1 - poles.false.real / top).sum()
    return loss + (_PULL * pull + _PUSH * push) / len(data) / len(network.blocks)
