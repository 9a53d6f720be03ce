"""The version stamp that data sets and models carry, and writes that are never half done."""

import glob
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

FORMAT = 2
PARTIAL = ".partial"


class DamagedFileError(ValueError):
    """A data set or model that can't be read."""


class NewerFormatError(ValueError):
    """Its argument is the format that a file states."""


@contextmanager
def reading(path: Path, fault: str) -> Iterator[None]:
    """Turns whatever a damaged file raises into one error that names it."""
    try:
        yield
    except NewerFormatError as error:
        raise DamagedFileError(too_new(path, error.args[0], FORMAT)) from None
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise DamagedFileError(f"{path} {fault} ({cause})") from error


def too_new(path: Path, version: object, known: int) -> str:
    return f"{path} has format {version}, and this release reads up to {known}: upgrade qnm-design"


def write_whole(path: Path, content: bytes) -> None:
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes], outdated: Iterable[Path] = ()) -> None:
    """Nothing is removed or replaced until all are on the disk. They then appear in their order."""
    partials = {
        path: path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}") for path in contents
    }
    try:
        for path, partial in partials.items():
            with partial.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path in outdated:
            path.unlink(missing_ok=True)
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for path in contents:  # also what a killed process left
            for partial in path.parent.glob(f".{glob.escape(path.name)}.????????{PARTIAL}"):
                partial.unlink(missing_ok=True)


def require_file(path: Path, limit: int) -> int:
    """Returns its size, or raises ValueError. A pipe or a device could block, or never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is a folder, a pipe or a device, not a file")
    if status.st_size > limit:
        raise ValueError(f"it is past the limit of {limit} bytes")
    return status.st_size
