"""The version stamp that data sets and models carry, and writes that are never half done."""

import glob
import json
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from surrogate.domain import Record

FORMAT = 2  # format 1 is the same, with the later keys at their defaults
PARTIAL = ".partial"
R = TypeVar("R", bound=Record)


class DamagedFileError(ValueError):
    """A data set or model that can't be read."""


def read_record(kind: type[R], text: str, path: Path) -> R:
    """Parses JSON, and refuses a newer format by name before looking at anything else."""
    try:
        fields = json.loads(text)
        version = fields["format"]
        if version in range(1, FORMAT + 1):
            return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(f"{path}: its description is damaged ({error})") from error
    raise DamagedFileError(too_new(path, version, FORMAT))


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
