"""What the studies share: trainings that are kept, the spread over seeds, and the figure."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.studies.families import FAMILIES, spectra_alone
from inverse_design.runtime.executor import Executor
from surrogate import Dataset, Model, Options, train
from surrogate.domain import channels_of
from surrogate.storage import write_whole

SEEDS = range(3)


@dataclass(frozen=True)
class Job:
    """One training of ours. `sees` is "all" that the solver gives, "spectra" or "powers"."""

    family: str
    samples: int
    options: Options
    sees: str = "all"
    noise: float = 0.0  # rms, of each entry of S

    def seeded(self) -> list["Job"]:
        return [replace(self, options=self.options.model_copy(update={"seed": s})) for s in SEEDS]

    def __call__(self, home: Path) -> dict[str, Any]:
        family, seed = FAMILIES[self.family], self.options.seed
        data, test = family.training(self.samples, seed), family.test
        if self.sees != "all":
            data, generator = spectra_alone(data), torch.Generator().manual_seed(seed)
            noise = torch.randn(data.scattering.shape, dtype=torch.cdouble, generator=generator)
            data = replace(data, scattering=data.scattering + self.noise * noise)
        if self.sees == "powers":
            data, test = _powers(data), _powers(spectra_alone(test))
        model = train(data, test, self.options)
        model.save(home)
        return model.card.errors.model_dump()


class Study:
    def __init__(self, folder: Path) -> None:
        self._folder, self.figure = folder / ".jobs", Figure(layout="constrained")

    def panels(self, count: int) -> Sequence[Axes]:
        self.figure.set_size_inches(6.4 if count == 1 else 4.4 * count, 4)
        return self.figure.subplots(1, count, squeeze=False)[0]

    def done(self, jobs: Iterable[Callable[[Path], dict[str, Any]]]) -> list[dict[str, Any]]:
        """Each job's figures, with its `seconds`. Those not yet kept run side by side."""
        homes = [(job, self._home(job)) for job in jobs]
        missing = [each for each in homes if not (each[1] / "figures.json").exists()]
        for family in {job.family for job, _ in missing}:  # solved once, not by every worker
            _ = FAMILIES[family].pool, FAMILIES[family].test
        list(Executor().map(_run, missing))
        return [json.loads((home / "figures.json").read_text()) for _, home in homes]

    def errors(self, job: Any, name: str = "scattering_mse") -> np.ndarray:
        """For each seed."""
        return np.array([figures[name] for figures in self.done(job.seeded())])

    def models(self, job: Job) -> list[Model]:
        self.done(job.seeded())
        return [Model.load(self._home(each)) for each in job.seeded()]

    def _home(self, job: object) -> Path:
        return self._folder / hashlib.sha256(repr(job).encode()).hexdigest()[:16]


def _run(task: tuple[Callable[[Path], dict[str, Any]], Path]) -> None:
    (job, home), start = task, time.process_time()
    home.mkdir(parents=True, exist_ok=True)
    figures = job(home) | {"seconds": time.process_time() - start}
    write_whole(home / "figures.json", json.dumps(figures).encode())


def _powers(data: Dataset) -> Dataset:
    """T and R for light along x, as a two-port."""
    own, changes = data.scattering[..., ::2, ::2], {"powers": True, "channels": channels_of(2, ())}
    described = data.description.model_copy(update=changes)
    return replace(data, description=described, scattering=own * own.conj())


def spread(values: Sequence[float] | np.ndarray, form: str = ".1e") -> str:
    """The median, and the range."""
    texts = (
        format(each, form).replace("e-0", "e-") for each in np.percentile(values, [50, 0, 100])
    )
    return "{} ({} to {})".format(*texts)


def draw(axes: Axes, label: str, rows: dict[Any, np.ndarray], **style: Any) -> None:
    """The median and the range at each place."""
    low, middle, high = np.percentile(list(rows.values()), [0, 50, 100], axis=1)
    bars = middle - low, high - middle
    axes.errorbar(list(rows), middle, bars, label=label, marker="o", capsize=3, **style)
    axes.set(yscale="log", ylabel="Mean squared error of S")
    axes.legend(fontsize="small")
