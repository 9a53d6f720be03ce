"""The one place that knows what earlier releases wrote. Files are brought up to date on reading."""

from pathlib import Path
from typing import Any

from inverse_design.runtime.disk import read_record

RESULT_FORMAT = 1  # of result.json
STATE_FORMAT = 1  # of run.json


def read_state(path: Path) -> dict[str, Any]:
    """Reads a run.json as today's format. It is empty if the file is missing or damaged."""
    return read_record(path, STATE_FORMAT)


def read_result(path: Path) -> dict[str, Any]:
    """Reads a result.json as today's format. It is empty if the file is missing or damaged."""
    result = read_record(path, RESULT_FORMAT)
    if "period_nm" in result:  # at first, every cell was square
        result.setdefault("period_y_nm", result["period_nm"])
    return result
