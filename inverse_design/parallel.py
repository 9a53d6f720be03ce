"""Parallel work whose results do not depend on the number of workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import joblib

from inverse_design.hardware import computing

Task = TypeVar("Task")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Executor:
    workers: int | None = None  # processes; None is one for each core
    device: str = "cpu"

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        return 1 if self.device != "cpu" else self.workers or joblib.cpu_count()

    @property
    def for_short_work(self) -> "Executor":
        """For tasks that take less time than a local process does to start."""
        return Executor(1, self.device)

    def here(self) -> AbstractContextManager[None]:
        """For the work of this process itself."""
        return computing(self.device, self.width)

    def map(self, work: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[Answer]:
        """Answers in the order of the tasks. A task that needs a seed carries its own."""
        if self.width == 1:
            return map(work, tasks)
        pool = joblib.Parallel(self.width, return_as="generator")
        return pool(joblib.delayed(_alone)(work, task) for task in tasks)


def _alone(work: Callable[[Task], Answer], task: Task) -> Answer:
    with computing():
        return work(task)
