"""The version stamp that data sets and models carry, and writes that are never half done."""

import json
import os
from pathlib import Path
from typing import TypeVar

from surrogate.domain import Record

FORMAT = 2  # format 1 is the same, with the later keys at their defaults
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
    raise DamagedFileError(
        f"{path} has format {version}, and this release reads up to {FORMAT}: upgrade qnm-design"
    )


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
