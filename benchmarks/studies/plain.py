"""The baselines: networks that give the spectrum itself, with no modes.

They get what ours get: the optimiser and its schedule, the loss, the symmetry of the ports,
reciprocity, and shifted and turned copies of each map.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.studies.families import FAMILIES, spectra_alone
from benchmarks.studies.jobs import SEEDS, Study
from surrogate import Dataset
from surrogate.dataset import augmented
from surrogate.dense import DenseNet, perceptron
from surrogate.optimiser import Soap
from surrogate.training import BATCH, rate_at

RATES = 1e-3, 3e-3, 1e-2, 3e-2, 1e-1
_KNOTS = {"holes": 256, "free form": 48}  # frequencies, between which S is linear
_TUNING_SHARE, _HELD_OUT = 4, 200


@dataclass(frozen=True)
class Plain:
    family: str
    samples: int
    width: int
    depth: int
    steps: int
    densenet: bool = False
    rate: float = 0.0
    seed: int = 0

    def seeded(self) -> list["Plain"]:
        return [replace(self, seed=seed) for seed in SEEDS]

    def tuned(self, study: Study) -> "Plain":
        """With the learning rate that does best on other training designs, in shorter runs."""
        trials = [replace(self, steps=self.steps // _TUNING_SHARE, rate=rate) for rate in RATES]
        errors = [figures["validation"] for figures in study.done(trials)]
        return replace(self, rate=RATES[int(np.nanargmin(errors))])

    def __call__(self, home: Path) -> dict[str, float]:
        family = FAMILIES[self.family]
        data = spectra_alone(family.training(self.samples, self.seed))
        torch.manual_seed(self.seed)
        network = _Network(self, data)
        optimiser = Soap(network.parameters())
        for step in range(self.steps):
            batch = data[torch.randint(len(data), (BATCH,))]
            squares = network.squared_errors(augmented(batch) if batch.maps.numel() else batch)
            (squares.mean(1) + 1e-5).sqrt().mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.1)
            optimiser.step(self.rate * rate_at(step / self.steps))
        scored = {"scattering_mse": family.test, "validation": family.pool[-_HELD_OUT:]}
        with torch.no_grad():
            return {
                n: float(network.squared_errors(spectra_alone(d)).mean()) for n, d in scored.items()
            }


class _Network(nn.Module):
    def __init__(self, job: Plain, data: Dataset) -> None:
        super().__init__()
        described, self._knots = data.description, _KNOTS[job.family]
        self._band, self._has_densenet = described.domain.omega, job.densenet
        self._middle, self._spread = data.parameters.mean(0), data.parameters.std(0) + 1e-9
        inputs = data.parameters.shape[1]
        self.body = (
            DenseNet(inputs, job.width, job.depth, periodic=True)
            if job.densenet
            else perceptron(inputs + data.maps[0].numel(), job.width, job.depth)
        )
        # Each independent entry of S, as the matrix that it stands for.
        entries: dict[tuple[int, int, int], Tensor] = {}
        for channel in described.channels:
            ports = torch.tensor(channel.ports)
            for i, j in torch.tril_indices(len(ports), len(ports)).T.tolist():
                own, key = ports[i, :, None] * ports[j], (channel.block, i, j)
                entries[key] = entries.get(key, 0) + own + own.T * (i != j)
        self._entries = torch.stack(list(entries.values())).flatten(1)
        self.head = nn.Linear(
            job.width * (4 if job.densenet else 1), 2 * len(entries) * self._knots
        )

    def squared_errors(self, data: Dataset) -> Tensor:
        """As (designs, frequencies)."""
        inputs = ((data.parameters - self._middle) / self._spread).float()
        seen = (
            [inputs, data.maps]
            if self._has_densenet
            else [torch.cat([inputs, 2 * data.maps.flatten(1) - 1], 1)]
        )
        knots = self.head(self.body(*seen).float()).view(len(data), self._knots, 2, -1)
        low, high = self._band
        places = ((data.omega.real - low) / (high - low) * (self._knots - 1)).float()
        rows, below = torch.arange(len(data))[:, None], places.long().clamp(max=self._knots - 2)
        values = knots[rows, below].lerp(knots[rows, below + 1], (places - below)[..., None, None])
        true = torch.view_as_real(data.scattering.flatten(2)).mT.float()
        return (values @ self._entries - true).square().sum(2).mean(-1)
