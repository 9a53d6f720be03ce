"""Parallel work whose results do not depend on the number of workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import joblib
import torch

Task = TypeVar("Task")
Answer = TypeVar("Answer")


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads change the order of sums, and so the last digits that a search then magnifies."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Executor:
    workers: int | None = None  # processes; None is one for each core

    def map(self, work: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[Answer]:
        """Answers in the order of the tasks. A task that needs a seed carries its own."""
        pool = joblib.Parallel(self.workers or -1, return_as="generator")
        return pool(joblib.delayed(_alone)(work, task) for task in tasks)


def _alone(work: Callable[[Task], Answer], task: Task) -> Answer:
    with one_thread():
        return work(task)
