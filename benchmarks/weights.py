"""Remakes the general model's weights: `python -m benchmarks.weights`.

The cores solve the labels, and the network is trained on the `--device`. Both are saved as they go,
so an interrupted build goes on.
"""

import argparse
import contextlib
import io
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch

from benchmarks.cases import Kind, draw
from inverse_design.geometry.lattice import HEXAGONAL, LINES, Lattice
from inverse_design.models.general.fitting import Labels, Schedule, fit
from inverse_design.models.general.plan import Plan
from inverse_design.models.general.stack import Stack
from inverse_design.runtime import progress
from inverse_design.runtime.disk import is_intact, rebuild, write_whole
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.executor import executing
from surrogate.general import GeneralCard, GeneralModel
from surrogate.model import GENERAL

_LARGE, _LARGEST = (13.3, 19.0), (19.0, 24.0)
# What the network corrects is local, so most labels have mirrors, which make them cheap.
# Each family has its kind, its number of labels in a round, and the solver's plane waves.
FAMILIES = [
    (Kind(), 26, 885),
    (Kind(diffracts=True), 7, 885),
    (Kind(HEXAGONAL), 8, 885),
    (Kind(Lattice(1.35)), 4, 885),
    (Kind(Lattice(0.7)), 4, 885),
    (Kind(layers="pf"), 6, 885),
    (Kind(layers="pp"), 7, 800),
    (Kind(layers="pfp"), 3, 800),
    (Kind(size=_LARGE, diffracts=True), 5, 1200),
    (Kind(size=_LARGEST, diffracts=True), 1, 1500),
    (Kind(symmetry="mirror-y"), 10, 600),
    (Kind(symmetry="none"), 6, 500),
    (Kind(azimuth="plane"), 5, 500),
    (Kind(LINES, "mirror-y", diffracts=True), 4, 81),
    (Kind(LINES, "mirror-y", "pf", "conical"), 2, 81),
    (Kind(LINES, "mirror-y", "pp", "plane", (13.3, 26.0), diffracts=True), 2, 81),
]
ROUNDS = 90
SCHEDULE = Schedule(steps=5000, batch=32, rate=6e-3, growth=(0.85, 1, 1, 1, 1.25))
_GROUP = 80  # labels that share a plan

Part = tuple[Labels, list[tuple]]  # and for each label, the size of the operator that it needs


def seed_of(family: int, number: int) -> int:
    """The test's seeds are all below the first of these."""
    return (family + 1) * 100_000 + number


def reach_of(kind: Kind) -> tuple[int, int]:
    """Enough orders of a pattern for any basis that training uses."""
    if kind.lattice.lines:
        return 80, 0
    reach = 18 if kind.size[1] < 14 else 28
    return reach, round(reach * kind.lattice.aspect)


def part(task: tuple[int, int, Path]) -> Part | None:
    """One family's labels of one round, but for those whose solve fails. Their stacks follow from
    the seeds, so only S is stored."""
    turn, family, folder = task
    (kind, count, orders), path = FAMILIES[family], folder / f"{family}-{turn}.safetensors"
    cases = {n: draw(kind, n) for n in (seed_of(family, turn * count + n) for n in range(count))}
    if not is_intact(path):
        solved = {}
        for seed, case in cases.items():
            with contextlib.suppress(SolverError):
                solved[seed] = Labels.of(case, orders, reach_of(kind), seed)
        if not solved:
            return None
        labels = Labels.joined(list(solved.values()))
        arrays = {
            name: torch.view_as_real(getattr(labels, name)) for name in ("omega", "scattering")
        }
        content = safetensors.torch.save(arrays | {"seeds": torch.tensor(list(solved))})
        rebuild(path, lambda path: write_whole(path, content))
    stored = safetensors.torch.load_file(path)
    stacks = [cases[seed].stack(reach_of(kind)) for seed in stored.pop("seeds").tolist()]
    sizes = [(round(4 * math.log(e.waves.count)), e.degrees) for e in map(Plan.of, stacks)]
    arrays = {name: torch.view_as_complex(each) for name, each in stored.items()}
    return Labels(Stack.joined(stacks), **arrays), sizes


def grouped(parts: Sequence[Part]) -> list[Labels]:
    """A family in groups of like size, so that each is learnt with the operator that serves it."""
    labels, sizes = Labels.joined([e for e, _ in parts]), [size for _, e in parts for size in e]
    order = torch.tensor(sorted(range(len(labels)), key=sizes.__getitem__))
    return [labels[rows] for rows in order.tensor_split(math.ceil(len(labels) / _GROUP))]


def solved_groups(folder: Path, rounds: int) -> list[Labels]:
    tasks = list(itertools.product(range(rounds), range(len(FAMILIES)), [folder]))
    families: dict[int, list[Part]] = {}
    with executing() as executor, progress.bar("Solving", len(tasks)) as advance:
        for (_, family, _), found in zip(tasks, executor.map(part, tasks), strict=True):
            if found:
                families.setdefault(family, []).append(found)
            advance()
    return [group for parts in families.values() for group in grouped(parts)]


def moved(groups: list[Labels]) -> list[Labels]:
    """To the device that is in use."""
    torch.save(groups, saved := io.BytesIO())
    saved.seek(0)
    return torch.load(saved, torch.get_default_device(), weights_only=False)


def remake(folder: Path, device: str, rounds: int, schedule: Schedule, out: Path) -> None:
    steps, checkpoint = schedule.steps, folder / f"checkpoint-{rounds}-{schedule.steps}.safetensors"
    with executing(None, device) as executor:
        groups = solved_groups(folder, rounds)
        history = f"{sum(map(len, groups))} solves of random stacks, for {steps} steps"
        with executor.here(), progress.bar("Training", steps) as advance:
            model = GeneralModel.new(GeneralCard(trained_on=history))
            fit(model.network, moved(groups), schedule, checkpoint, advance)
    for name, content in model.files().items():
        write_whole(out / name, content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.weights", description=__doc__)
    parser.add_argument("--folder", type=Path, default="build/weights", help="for the saved work")
    parser.add_argument("--out", type=Path, default=GENERAL, help="for the model")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of 100 labels")
    parser.add_argument("--steps", type=int, default=SCHEDULE.steps)
    given = parser.parse_args()
    remake(
        given.folder, given.device, given.rounds, replace(SCHEDULE, steps=given.steps), given.out
    )
