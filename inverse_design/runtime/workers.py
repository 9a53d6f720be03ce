"""The workers that run tasks: processes on this machine, or a Dask cluster.

Work, tasks and answers travel as bytes, so that a scheduler need not import torch for them.
"""

import importlib
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from multiprocessing import connection
from pathlib import Path
from typing import Any

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor

from inverse_design.runtime import progress
from inverse_design.runtime.deferred import distributed
from inverse_design.runtime.errors import InputError

ANSWER_SECONDS = 5
PATIENCE_SECONDS = 600  # with no workers: a batch system may still be starting them
_IMPORTING = threading.Lock()  # threads that import torch at once can find it half made
_ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")
}


def pack(value: Any) -> bytes:
    return cloudpickle.dumps(value)


def unpack(parcel: bytes) -> Any:
    with _IMPORTING:
        return pickle.loads(parcel)


def answer(work: bytes, task: bytes) -> bytes:
    """Each task has its own copy of the work, so none sees what another did to it."""
    return pack(unpack(work)(unpack(task)))


class Processes:
    """Workers on this machine, which start when they are first needed."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._pool: ProcessPoolExecutor | None = None
        self._pending: list[Future] = []
        self._users = 0
        # Nothing is sent: the workers see this pipe close when their parent has gone.
        self._lifeline, self._held = connection.Pipe(duplex=False)

    def preload(self, modules: Sequence[str]) -> None:
        for _ in range(self.width):
            self._submit(_import, modules)

    @contextmanager
    def doing(self, work: bytes) -> Iterator[Callable[[bytes], Future]]:
        """Yields a function that submits a task. The work is left in a file for them all."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            (file := Path(folder, "work")).write_bytes(work)
            self._users += 1
            try:
                yield lambda task: self._submit(_answer, file, task)
            except BrokenExecutor as error:
                raise InputError(
                    "workers: one was killed, perhaps for want of memory. "
                    "Give the command again with fewer --workers, and it goes on"
                ) from error
            finally:
                self._users -= 1

    def wait_for_one(self, futures: Sequence[Future]) -> None:
        wait(futures, return_when=FIRST_COMPLETED)

    def cancel(self, futures: Sequence[Future]) -> None:
        """A task that has begun stops only with its process, which other work may still need."""
        if self._users == 1:
            self.close()

    def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            while not all(each.running() or each.done() for each in self._pending):
                time.sleep(0.001)
            pool.shutdown(kill_workers=True)

    def _submit(self, *call: Any) -> Future:
        """Gives loky no more tasks than it queues for the workers at once, which is two for each.

        A task that it still holds back makes it fail when it is told to kill the workers.
        """
        self._pending = [each for each in self._pending if not each.done()]
        if len(self._pending) >= 2 * self.width:
            self.wait_for_one(self._pending)
        self._pool = self._pool or ProcessPoolExecutor(
            self.width, initializer=_serve, initargs=(self._lifeline,), env=_ONE_THREAD
        )
        self._pending.append(self._pool.submit(*call))
        return self._pending[-1]


def _serve(lifeline: connection.Connection) -> None:
    """Leaves Ctrl-C to the parent, and ends with it even if it is killed."""

    def watch() -> None:
        connection.wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _import(modules: Sequence[str]) -> None:
    for name in modules:
        importlib.import_module(name)


def _answer(work: Path, task: bytes) -> bytes:
    return answer(work.read_bytes(), task)


class Cluster:
    """The workers of the Dask scheduler at an address."""

    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=ANSWER_SECONDS, set_as_default=False)
        except ImportError as error:
            raise InputError(
                'scheduler: a cluster needs Dask; pip install "dask[distributed]"'
            ) from error
        except ValueError as error:
            raise self._refusal("not an address such as tcp://host:8786") from error
        except (OSError, RuntimeError, TypeError) as error:
            raise self._refusal(f"no Dask scheduler answers there ({error})") from error

    @property
    def width(self) -> int:
        """The workers' threads, once there are any."""
        if not (threads := self._threads()):
            progress.say(f"Waiting for workers to join {self._address}")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not threads:
            if time.monotonic() > deadline:
                raise self._refusal(
                    f"it has had no workers for {PATIENCE_SECONDS} s; start some with dask worker"
                )
            time.sleep(0.2)
            threads = self._threads()
        return threads

    @contextmanager
    def doing(self, work: bytes) -> Iterator[Callable[[bytes], Any]]:
        """Yields a function that submits a task. The work is sent once, as a task of its own:
        unlike scattered data, that outlives the workers that hold it."""
        sent = self._client.submit(bytes, work, pure=False)
        try:
            yield lambda task: self._client.submit(answer, sent, task, pure=False)
        except distributed.KilledWorker as error:
            raise self._refusal("one task's workers keep dying; give them more memory") from error
        except CancelledError as error:
            raise self._refusal("it has stopped, or cancelled the work") from error
        finally:
            sent.release()

    def wait_for_one(self, futures: Sequence[Any]) -> None:
        """Or for a few seconds, so that the caller can see whether workers are left."""
        with suppress(TimeoutError), self._client.as_current():
            distributed.wait(futures, timeout=ANSWER_SECONDS, return_when="FIRST_COMPLETED")

    def cancel(self, futures: Sequence[Any]) -> None:
        """Dask drops a task that nobody wants, but can't stop one that has begun."""
        for future in futures:
            future.release()

    def close(self) -> None:
        self._client.close()

    def _threads(self) -> int:
        if self._client.status == "running":
            with suppress(OSError):
                return sum(self._client.nthreads().values())
        raise self._refusal("it has stopped answering")

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"scheduler: {self._address}: {cause}")
