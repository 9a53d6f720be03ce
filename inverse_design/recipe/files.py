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
    rows: list[list[float]]


def read_numbers(path: Path) -> Numbers:
    """The block of numbers under any title and header. A damaged row is an error, never skipped."""
    lines = [(n, line.strip()) for n, line in enumerate(read_lines(path, MAX_TABLE_BYTES), 1)]
    lines = [(n, line) for n, line in lines if line.strip(_SEPARATORS + '"')]
    sample = [line for _, line in lines[:_SAMPLE]]
    separator = max(_SEPARATORS, key=lambda by: sum(len(_numbers(s, by)) > 1 for s in sample))
    above: list[str] = []
    rows: list[list[float]] = []
    for number, line in lines:
        row, cells = _numbers(line, separator), _cells(line, separator)
        if len(row) > 1 and (not rows or len(row) == len(rows[0])):
            rows.append(row)
        elif (len(cells) > 1 and _numbers(cells[0], ";")) or (rows and line[0] not in "#%"):
            wanted = f"{len(rows[0])} finite numbers" if rows else "finite numbers"
            raise InputError(f"{path}: line {number} is not a row of {wanted}: {line[:60]!r}")
        elif not rows:
            above.append(line.lstrip("#% "))
    if not rows:
        raise InputError(f"{path}: it holds no table of numbers with two columns or more")
    # Units in brackets stay with their name, even where spaces separate the columns.
    headers = (_cells(re.sub(r" +([(\[])", r"\1", line), separator) for line in above[-2:])
    fitting = [cells for cells in headers if len(cells) == len(rows[0])]
    if above and not fitting and len(_cells(above[-1], separator)) > 1 and separator != " ":
        raise InputError(f"{path}: the header {above[-1][:60]!r} does not fit the columns under it")
    return Numbers([" ".join(column) for column in zip(*fitting, strict=True)], rows)


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ") if separator == " " else line
    try:
        cells = next(
            csv.reader([line.rstrip(separator)], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:  # a cell past the reader's limit
        return [line]
    return [cell.strip() for cell in cells]


def _numbers(line: str, separator: str) -> list[float]:
    """Empty unless every cell is a finite number."""
    try:
        row = [float(cell.replace(",", ".").replace("−", "-")) for cell in _cells(line, separator)]
    except ValueError:
        return []
    return row if all(map(math.isfinite, row)) else []
