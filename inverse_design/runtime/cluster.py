"""The workers of a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from distributed import Client, Future, KilledWorker, wait

from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.parcels import answer

ANSWER_SECONDS = 5
PATIENCE_SECONDS = 600  # with no workers: a batch system may still be starting them


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = Client(address, timeout=ANSWER_SECONDS, set_as_default=False)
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
    def doing(self, work: bytes) -> Iterator[Callable[[bytes], Future]]:
        """Yields a function that submits a task. The work is sent once, as a task of its own:
        unlike scattered data, that outlives the workers that hold it."""
        sent = self._client.submit(bytes, work, pure=False)
        try:
            yield lambda task: self._client.submit(answer, sent, task, pure=False)
        except KilledWorker as error:
            raise self._refusal("one task's workers keep dying; give them more memory") from error
        except CancelledError as error:
            raise self._refusal("it has stopped, or cancelled the work") from error
        finally:
            sent.release()

    def wait_for_one(self, futures: Sequence[Future]) -> None:
        """Or for a few seconds, so that the caller can see whether workers are left."""
        with suppress(TimeoutError), self._client.as_current():
            wait(futures, timeout=ANSWER_SECONDS, return_when="FIRST_COMPLETED")

    def cancel(self, futures: Sequence[Future]) -> None:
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
