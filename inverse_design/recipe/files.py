"""Users' text files and tables of numbers, as people and spreadsheets save them."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from inverse_design.errors import InputError

MAX_TABLE_BYTES = 30_000_000
_SEPARATORS = ";\t, "
_SAMPLE = 300  # lines that decide the separator


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path}: it is past the limit of {limit} bytes")
    return data


def read_lines(path: Path, limit: int) -> list[str]:
    decoded = charset_normalizer.from_bytes(read_bytes(path, limit)).best()
    if decoded is None:
        raise InputError(f"{path}: not a text file")
    return re.split(r"\r*\n|\r", str(decoded).replace("\N{NO-BREAK SPACE}", " "))


@dataclass(frozen=True)
class Numbers:
    names: list[str]  # of the columns; empty where the file gives none
    places: list[int]  # of the columns in the file, from 1: columns of text are left out
    rows: list[list[float]]


def read_numbers(path: Path) -> Numbers:
    """The columns of numbers under any title and header. A damaged row is never skipped."""
    lines = [(n, line.strip(" ")) for n, line in enumerate(read_lines(path, MAX_TABLE_BYTES), 1)]
    lines = [(n, line) for n, line in lines if line.strip(_SEPARATORS + '"')]
    sample = [line for _, line in lines[:_SAMPLE]]
    separator = max(_SEPARATORS, key=lambda by: sum(_count(_row(s, by)) > 1 for s in sample))
    start = next(
        (at for at, (_, line) in enumerate(lines) if _is_data(line, separator)), len(lines)
    )
    body = [
        (n, line, _row(line, separator))
        for n, line in lines[start:]
        if line[0] not in "#%" or _is_data(line, separator)
    ]
    width = max((len(row) for *_, row in body), default=0)
    columns = [i for i in range(width) if any(_count(row[i : i + 1]) for *_, row in body)]
    if len(columns) < 2:
        raise InputError(f"{path}: it holds no table of numbers with two columns or more")
    for number, line, row in body:
        if _count(row) < len(columns):
            wanted = f"a row of {len(columns)} finite numbers"
            raise InputError(f"{path}: line {number} is not {wanted}: {line[:60]!r}")

    # Units in brackets stay with their name, even where spaces separate the columns.
    above = [re.sub(r" +([(\[])", r"\1", line.lstrip("#% ")) for _, line in lines[:start][-2:]]
    headers = [_cells(line, separator) for line in above]
    fitting = [
        cells
        for cells in headers
        if len(cells) >= width and (separator != " " or len(cells) == width)
    ]
    if headers and not fitting and len(headers[-1]) > 1 and separator != " ":
        raise InputError(f"{path}: the header {above[-1][:60]!r} does not fit the columns under it")
    names = [" ".join(cells[i] for cells in fitting) for i in columns if fitting]
    return Numbers(names, [i + 1 for i in columns], [[row[i] for i in columns] for *_, row in body])


def _is_data(line: str, separator: str) -> bool:
    """A title may hold a number or two, but it neither starts with one nor is mostly numbers."""
    row = _row(line, separator)
    mostly = _count(row) > (len(row) / 2 if separator == " " else 1)
    return len(row) > 1 and (
        mostly or (_count(row[:1]) == 1 and (separator != " " or len(row) == 2))
    )


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(
            csv.reader([line.rstrip(separator)], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:  # a cell past the reader's limit
        return [line]
    return [cell.strip() for cell in cells]


def _row(line: str, separator: str) -> list[float]:
    """NaN for each cell that is no number."""
    return [_number(cell) for cell in _cells(line, separator)]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def _count(row: list[float]) -> int:
    return sum(map(math.isfinite, row))
