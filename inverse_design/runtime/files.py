"""Opens users' files within a limit, and names the file in any error."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from inverse_design.runtime.errors import InputError


@contextmanager
def blamed_on(path: Path | str) -> Iterator[None]:
    """Turns a ValueError into an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def opened(path: Path, limit: int) -> Iterator[BinaryIO]:
    """An ordinary file of at most `limit` bytes: a pipe or a device could block, or never end."""
    try:
        with blamed_on(path):
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is a folder, a pipe or a device, not a file")
            if status.st_size > limit:
                raise ValueError(f"it is past the limit of {limit} bytes")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_bytes(path: Path, limit: int) -> bytes:
    with opened(path, limit) as file:
        return file.read(limit)
