"""Where torch computes: on which device, and on how many threads.

Threads inside one operation change the order of its sums, and so the last digits that a search then
magnifies. So each operation keeps to one thread, and whole operations run side by side.
"""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import torch

from inverse_design.runtime.errors import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
GPU = "cuda"  # the device that "cuda" and "auto" choose
_KEPT_BYTES = 12 << 20
_THREADS = contextvars.ContextVar("threads", default=1)
_DEVICE = contextvars.ContextVar("device", default="cpu")


def chosen_device(name: str) -> str:
    """Turns "auto", "cpu" or "cuda" into the device that torch is to use."""
    name, has_gpu = name.strip().lower(), torch.cuda.is_available()
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device: must be one of auto, cpu, cuda, not {name!r}")
    if name == "cuda" and not has_gpu:
        raise InputError("device: torch finds no CUDA GPU; install its CUDA build, or use cpu")
    return GPU if has_gpu and name != "cpu" else "cpu"


@contextlib.contextmanager
def computing(device: str = "cpu", threads: int = 1) -> Iterator[None]:
    """New tensors go to the device, and `side_by_side` may use the threads."""
    _keep_freed_memory()
    with contextlib.ExitStack() as undo:
        undo.callback(_THREADS.reset, _THREADS.set(threads if device == "cpu" else 1))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if device != _DEVICE.get():
            undo.callback(_DEVICE.reset, _DEVICE.set(device))
            undo.enter_context(torch.device(device))
        undo.enter_context(pin_arithmetic(device))
        yield


def pin_arithmetic(device: str) -> contextlib.ExitStack:
    """Gives full precision and repeatable sums, whatever the caller has set. Closing undoes it.

    By default cuDNN convolves in TF32, which keeps 10 bits of a float's 23, and timing its
    algorithms picks different ones from run to run. See torch's notes on CUDA semantics and on
    reproducibility.
    """
    undo, backends = contextlib.ExitStack(), cast(Any, torch.backends)

    def pin(owner: object, name: str, value: object) -> None:
        undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    operations = [backends.mkldnn.matmul, backends.mkldnn.conv]
    if device != "cpu":
        operations += [backends.cuda.matmul, backends.cudnn.conv]
        pin(backends.cudnn, "benchmark", False)
        if not torch.are_deterministic_algorithms_enabled():
            undo.callback(torch.set_deterministic_debug_mode, "default")
            torch.set_deterministic_debug_mode("warn")
    for each in operations:
        if each.fp32_precision not in ("ieee", "none"):
            pin(each, "fp32_precision", "ieee")
    return undo


@contextlib.contextmanager
def without_subnormals() -> Iterator[None]:
    """On this thread, numbers too small for their type become zero. A processor takes a hundred
    times as long over them, and products of rounding errors make many in single precision."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@functools.cache
def _keep_freed_memory() -> None:
    """glibc gives each large block back to the system, at a sixth of a small solve's time, until it
    has seen a larger one freed (mallopt(3), M_MMAP_THRESHOLD)."""
    torch.empty(_KEPT_BYTES, dtype=torch.uint8, device="cpu")


def current_device() -> str:
    return _DEVICE.get()


def seeded(seed: int) -> torch.Generator:
    return torch.Generator(current_device()).manual_seed(seed)


def running_sum(values: torch.Tensor) -> torch.Tensor:
    """Along the last axis. On a GPU, `cumsum` of floats differs from run to run."""
    return values.to(device="cpu", copy=True).cumsum(-1).to(values)


def cached(make: Callable[..., Answer]) -> Callable[..., Answer]:
    """Keeps the tensors that a function makes, with one copy for each device."""
    kept = functools.lru_cache(maxsize=32)(lambda _, *arguments: make(*arguments))
    return lambda *arguments: kept(current_device(), *arguments)


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Answers in the order of the items. A call to this from inside `work` keeps to its thread."""
    items, threads, gradients = list(items), _THREADS.get(), torch.is_grad_enabled()
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    return list(_pool(threads).map(torch.set_grad_enabled(gradients)(work), items))


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
