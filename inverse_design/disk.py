"""Folders that one process writes at a time, files that are whole, and what to say if not."""

import errno
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from inverse_design.errors import InputError
from inverse_design.recipe.files import read_bytes
from surrogate import storage

LOCK = ".lock"
_MAX_BYTES = 300_000_000  # of a record


class InUseError(InputError):
    """Another process holds the folder."""


@contextmanager
def file_errors(path: Path, way_out: str = "") -> Iterator[None]:
    try:
        yield
    except storage.DamagedFileError as error:
        raise InputError(str(error)) from error
    except OSError as error:
        cause = f"it can't be read or written ({error.strerror})"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "the disk is full. Free some space, and the same command goes on"
        raise InputError(f"{path}: {cause}{way_out}") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder. The system frees the lock when its process ends, however it ends."""
    with file_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / LOCK, blocking=False).acquire()
        except filelock.Timeout:
            raise InUseError(f"{folder}: another run is writing here") from None
    with lock:
        yield


def write_whole(path: Path, content: bytes) -> None:
    with file_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(path, content)


def read_record(path: Path, known: int) -> dict[str, Any]:
    """Empty unless the file holds JSON in the `known` format. A newer one is refused."""
    record = None
    with file_errors(path), suppress(ValueError, RecursionError):
        record = json.loads(read_bytes(path, _MAX_BYTES)) if path.is_file() else None
    version = record.get("format") if isinstance(record, dict) else None
    if isinstance(version, int) and version > known:
        raise InputError(storage.too_new(path, version, known))
    return record if isinstance(record, dict) and version == known else {}


def is_intact(path: Path) -> bool:
    """Whether a file, or a folder of files, is as `rebuild` left it."""
    with suppress(OSError):
        return _seal(path).read_bytes() == _digest(path)
    return False


def rebuild(path: Path, save: Callable[[Path], object]) -> None:
    shutil.rmtree(path, ignore_errors=True)
    save(path)
    storage.write_whole(_seal(path), _digest(path))


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _digest(path: Path) -> bytes:
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest().encode()
