"""Work, tasks and answers travel as bytes, so that a scheduler need not import torch for them."""

import pickle
import threading
from typing import Any

import cloudpickle

_IMPORTING = threading.Lock()  # threads that import torch at once can find it half made


def packed(value: Any) -> bytes:
    return cloudpickle.dumps(value)


def unpacked(parcel: bytes) -> Any:
    with _IMPORTING:
        return pickle.loads(parcel)


def answer(work: bytes, task: bytes) -> bytes:
    """Each task has its own copy of the work, so none sees what another did to it."""
    return packed(unpacked(work)(unpacked(task)))
