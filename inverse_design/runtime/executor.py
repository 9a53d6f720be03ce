"""Parallel work, here or on a cluster, whose results do not depend on the workers."""

import functools
import importlib
import itertools
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import joblib
import threadpoolctl
import torch

from inverse_design.runtime.devices import chosen_device, computing, pin_arithmetic
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.workers import Cluster, Processes, pack, unpack

MAX_WORKERS = 1024
Task = TypeVar("Task")
Answer = TypeVar("Answer")
_RECOUNT_SECONDS = 2.0  # workers join and leave a cluster


@dataclass(frozen=True)
class Executor:
    workers: int | None = None  # this machine's cores to use; None is all
    device: str = "cpu"
    scheduler: str | None = None  # the address of a Dask cluster, which then runs the tasks

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        return self._pool.width if self.scheduler else self._cores

    @property
    def for_short_work(self) -> "Executor":
        """The executor for tasks that take less time than a local process does to start."""
        return self if self.scheduler else Executor(1, self.device)

    @contextmanager
    def here(self) -> Iterator[None]:
        """Sets the device and the threads for the work of this process itself."""
        with computing(self.device, self._cores), _blas().limit(limits=1):
            yield

    def warm_up(self, *modules: str) -> None:
        """Has local workers start and import the modules, without waiting for them."""
        if isinstance(self._pool, Processes) and self.width > 1:
            self._pool.preload(modules)

    def map(
        self, work: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Generator[Answer, None, None]:
        """Answers in the order of the tasks. A task that needs a seed carries its own.

        Closing or dropping the answers cancels the tasks that are left.
        """
        if self.scheduler or self.width > 1:
            return _in_order(self._pool, functools.partial(_on_worker, self.device, work), tasks)
        return (_alone(self.device, work, task) for task in tasks)

    def rest(self) -> None:
        """Frees the memory of local workers. They start again if they are needed."""
        if not self.scheduler:
            self.close()

    def close(self) -> None:
        """Ends the local workers, or leaves the cluster."""
        if pool := vars(self).pop("_pool", None):
            pool.close()

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        """A copy that reaches a worker keeps to that worker."""
        return Executor, (1, self.device)

    @property
    def _cores(self) -> int:
        return 1 if self.device != "cpu" else self.workers or joblib.cpu_count()

    @functools.cached_property
    def _pool(self) -> Processes | Cluster:
        return Cluster(self.scheduler) if self.scheduler else Processes(self._cores)


@contextmanager
def executing(
    workers: int | None = None, device: str = "cpu", scheduler: str | None = None
) -> Iterator[Executor]:
    """The executor that a user asks for, until the block ends. Raises InputError."""
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= MAX_WORKERS):
        raise InputError(
            f"workers: must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}"
        )
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(
            f"scheduler: must be an address such as tcp://host:8786, not {scheduler!r}"
        )
    executor = Executor(
        workers and int(workers), chosen_device(str(device)), scheduler and scheduler.strip()
    )
    with warnings.catch_warnings(), closing(executor):
        # loky replaces a worker whose memory has grown, and loses no task.
        warnings.filterwarnings("ignore", "A worker stopped while", UserWarning)
        _ = executor.width  # refuses a cluster that is out of reach or has no workers
        yield executor


def _in_order(
    pool: Processes | Cluster, work: Callable[[Task], Answer], tasks: Iterable[Task]
) -> Generator[Answer, None, None]:
    """Keeps two tasks under way for each worker, however long the earliest one takes."""
    tasks, width, counted = iter(tasks), pool.width, time.monotonic()
    futures: deque[Any] = deque()
    running: list[Any] = []
    with pool.doing(pack(work)) as submit:
        try:
            while True:
                if time.monotonic() - counted > _RECOUNT_SECONDS:
                    width, counted = pool.width, time.monotonic()
                running = [each for each in running if not each.done()]
                for task in itertools.islice(tasks, max(2 * width - len(running), 0)):
                    futures.append(submit(pack(task)))
                    running.append(futures[-1])
                if not futures:
                    return
                if futures[0].done():
                    yield unpack(futures.popleft().result())
                elif running:
                    pool.wait_for_one(running)
        finally:
            if not all(each.done() for each in futures):
                pool.cancel(futures)


def _alone(device: str, work: Callable[[Task], Answer], task: Task) -> Answer:
    with Executor(1, device).here(), torch.enable_grad():
        return work(task)


def _on_worker(device: str, work: Callable[[Task], Answer], task: Task) -> Answer:
    """Sets up for good: else a task that ends would undo the settings under its neighbours."""
    device = device if device == "cpu" else chosen_device(device)
    pin_arithmetic(device)
    torch.set_num_threads(1)
    _blas().limit(limits=1)
    return _alone(device, work, task)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # only a library that is loaded can be limited
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
