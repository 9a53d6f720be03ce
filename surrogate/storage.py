"""The version stamp that data sets and models carry."""

import json
from pathlib import Path
from typing import TypeVar

from surrogate.domain import Record

FORMAT = 1
R = TypeVar("R", bound=Record)


class DamagedFileError(ValueError):
    """A data set or model that can't be read."""


def read_record(kind: type[R], text: str, path: Path) -> R:
    """Parses JSON, and refuses a newer format by name before looking at anything else."""
    try:
        fields = json.loads(text)
        version = fields["format"]
        if version == FORMAT:
            return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(f"{path}: its description is damaged ({error})") from error
    raise DamagedFileError(
        f"{path} has format {version}, and this release reads format {FORMAT}: upgrade qnm-design"
    )
