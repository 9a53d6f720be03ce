"""Reads files within a limit, and names the file in any error."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from inverse_design.runtime.errors import InputError

_MAX_RECORD_BYTES, _MAX_VALUES = 300_000_000, 10_000_000  # result.json lists every target spectrum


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


def read_record(path: Path, known: int) -> dict[str, Any]:
    """Reads one of our JSON files: empty if it is missing or damaged, and refused if newer."""
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it takes any name)
        return {}
    content = read_bytes(path, _MAX_RECORD_BYTES)
    if sum(map(content.count, b",[{")) > _MAX_VALUES:
        raise InputError(f"{path}: it is past the limit of {_MAX_VALUES} values")
    try:
        version = (record := json.loads(content))["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}
    if isinstance(version, int) and version > known:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {known}: upgrade qnm-design"
        )
    return record if version in range(1, known + 1) else {}
