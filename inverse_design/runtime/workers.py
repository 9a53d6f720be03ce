"""Worker processes on this machine."""

import importlib
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from multiprocessing import connection
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor

from inverse_design.runtime.errors import InputError
from inverse_design.runtime.parcels import answer

_ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")
}


class Processes:
    """They start when they are first needed."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._pool: ProcessPoolExecutor | None = None
        self._users = 0
        # Nothing is sent: the workers see this pipe close when their parent has gone.
        self._lifeline, self._held = connection.Pipe(duplex=False)

    def preload(self, modules: Sequence[str]) -> None:
        for _ in range(self.width):
            self._started().submit(_import, modules)

    @contextmanager
    def doing(self, work: bytes) -> Iterator[Callable[[bytes], Future]]:
        """Yields a function that submits a task. The work is left in a file for them all."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            (file := Path(folder, "work")).write_bytes(work)
            self._users += 1
            try:
                yield lambda task: self._started().submit(_answer, file, task)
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
            pool._work_ids.queue.clear()  # loky would look up these tasks after dropping them
            pool.shutdown(kill_workers=True)

    def _started(self) -> ProcessPoolExecutor:
        self._pool = self._pool or ProcessPoolExecutor(
            self.width, initializer=_serve, initargs=(self._lifeline,), env=_ONE_THREAD
        )
        return self._pool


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
