"""designs.csv: a row for each sample, with its spectrum's file, any map, and its parameters."""

import csv
import itertools
import math
import re
import statistics
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import blamed_on
from inverse_design.tables.cells import (
    Row,
    cells_of,
    decimal_marks,
    is_number,
    is_word,
    numeral,
    row_of,
    settled,
)
from inverse_design.tables.columns import MAX_CELLS, MAX_COLUMNS
from inverse_design.tables.files import MAX_TABLE_BYTES, read_lines

NAME = "designs.csv"
MAX_SAMPLES, MAX_PARAMETERS = 100_000, 1000
_FILES = ("file", "map")
_MAX_TITLE = 300  # lines
_LISTED = 3  # faults of a row
_SERIAL = re.compile(
    r"\w*_id|(_?(id|no|nr|num|number|index|idx|serial|run|sample|case|design|row|unnamed)|_0)+|s_?n"
)
_UNIT = re.compile(r"[(\[/]\s*[^\W_]|[%°]|[\W_](nm|[uµμ]m|mm|deg|percent|[kcv]|count)$")
_SPELT = {"μm": "um", "%": " percent ", "°": " deg "}


@dataclass(frozen=True)
class Listed:
    line: int
    file: str
    map: str | None  # None if the manifest has no such column
    parameters: dict[str, float]
    fault: str  # of the row itself, if it has one

    def __str__(self) -> str:
        return f"{self.file or 'no file'} (line {self.line})"


def manifest_in(folder: Path) -> Path:
    if found := sorted(each for each in folder.glob("*") if each.name.lower() == NAME):
        return found[0]
    raise InputError(
        f"{folder}: it holds no {NAME}; list the samples there, with a column named file for "
        "the spectrum, and a column for each parameter or one named map"
    )


def read_manifest(path: Path) -> tuple[list[Listed], list[str]]:
    """The samples, and a note on each column that is no parameter."""
    lines = read_lines(path, MAX_TABLE_BYTES)
    with blamed_on(path):
        header, separator = _header(lines)
        names, rows = _names(header), _rows(lines, header, separator, path.parent)
        if len(rows) * len(names) > MAX_CELLS:
            raise ValueError(f"it is past the limit of {MAX_CELLS} cells")
        cells = {n: [row.cell(at) for row in rows] for at, n in enumerate(names) if n}
        others = {
            name: list(map(_plain, column)) for name, column in cells.items() if name not in _FILES
        }
        numbers = _numbers({name: each for name, each in others.items() if _is_numeric(each)})
    notes = [f"The column {n} holds text, and was not read." for n in others if n not in numbers]
    headers = dict(zip(names, header.cells, strict=True))
    for name in _serial_numbers(numbers, cells.get("map"), headers):
        del numbers[name]
        notes.append(
            f"The column {name} holds serial numbers, and was not read. If it is a parameter, "
            f"give its header a unit, such as {name} (count)."
        )
    listed = []
    for at, row in enumerate(rows):
        values = {name: column[at] for name, column in numbers.items()}
        spoiled = [name for name, value in values.items() if math.isnan(value)][:_LISTED]
        faults = [f"its {name} is no number: {cells[name][at][:30]!r}" for name in spoiled]
        # The first column may be an index without a name, as pandas and R write.
        if any(cell and not any(names[n : n + 1]) for n, cell in enumerate(row.cells) if n):
            faults = ["it has a cell under no header; do its numbers hold commas?"]
        pixels = cells["map"][at] if "map" in cells else None
        listed.append(Listed(row.line, cells["file"][at], pixels, values, "; ".join(faults)))
    return listed, notes


def _serial_numbers(
    numbers: dict[str, list[float]], maps: list[str] | None, headers: dict[str, str]
) -> list[str]:
    """The columns that only number the rows, with a whole number of its own for nearly each. Either
    the name says so, or they count in ones and the other columns tell most designs apart."""
    named, counting = [], []
    for name, column in numbers.items():
        values = sorted({each for each in column if not math.isnan(each)})
        if len(values) <= len(column) / 2 or not all(float(each).is_integer() for each in values):
            continue
        if _SERIAL.fullmatch(name):
            named.append(name)
        elif len(values) == len(column) > 2 and not _UNIT.search(headers[name].lower()):
            steps = [after - before for before, after in itertools.pairwise(values)]
            counting += [name] * (statistics.median(steps) == 1)
    rest = [each for name, each in numbers.items() if name not in (*named, *counting)]
    designs = list(zip(*rest, *([maps] if maps else []), strict=True))
    return named + (counting if len(set(designs)) > len(designs) / 2 else [])


def _header(lines: list[str]) -> tuple[Row, str]:
    """The widest row at the top with a cell "file": a title may have one too."""
    rows = (
        (row_of(line, text, separator), separator)
        for line, text in enumerate(lines[:_MAX_TITLE], 1)
        for separator in ",;\t|"
    )
    headers = [(row, by) for row, by in rows if "file" in map(_name, row.cells[:MAX_COLUMNS])]
    if not headers:
        raise ValueError("it has no header with a column named file, such as: file,radius_nm")
    return max(headers, key=lambda each: len(each[0].cells))


def _plain(cell: str) -> str:
    """East Asian keyboards type wide digits and letters. But 10² is not 102."""
    is_wide = not cell.isascii() and "F" in map(unicodedata.east_asian_width, cell)
    return unicodedata.normalize("NFKC", cell) if is_wide else cell


def _name(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).lower()
    for sign, word in _SPELT.items():
        text = text.replace(sign, word)
    return re.sub(r"[\W_]+", "_", text).strip("_")


def _names(header: Row) -> list[str]:
    if len(header.cells) > MAX_PARAMETERS + len(_FILES):
        raise ValueError(f"it is past the limit of {MAX_PARAMETERS} parameters")
    names = list(map(_name, header.cells))
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two of its columns are named {twice[0]}")
    if "omega" in names:
        raise ValueError("omega is the name of the frequency; give that column another")
    return names


def _rows(lines: list[str], header: Row, separator: str, folder: Path) -> list[Row]:
    """Without empty ones, comments, and the header where it comes again."""
    rows = []
    marked = {each.name for each in folder.glob("[#%!]*")}  # files that look like comments
    for line, text in _records(lines, header.line, separator):
        plain, cells = row_of(line, text, separator), cells_of(text, separator)
        if cells and plain.cells != header.cells and (not plain.is_comment or cells[0] in marked):
            rows.append(Row(line, text, cells, False))
        if len(rows) > MAX_SAMPLES:
            raise ValueError(f"it is past the limit of {MAX_SAMPLES} samples")
    if not rows:
        raise ValueError("it lists no sample")
    return rows


def _records(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, str]]:
    """Each with its first line, from 1. A quoted cell may run over several."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    first = start
    try:
        for _ in reader:
            yield first + 1, " ".join(lines[first : start + reader.line_num])
            first = start + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {first + 1} has a stray quote, or a huge cell") from error


def _is_numeric(cells: list[str]) -> bool:
    return any(cells) and sum(map(is_number, cells)) >= sum(map(is_word, cells))


def _numbers(columns: dict[str, list[str]]) -> dict[str, list[float]]:
    """NaN where a cell holds none. 25% is 0.25, unless the header says percent too."""
    numerals = {name: list(map(numeral, cells)) for name, cells in columns.items()}
    marks = decimal_marks(each for column in numerals.values() for each in column)
    return {
        name: [
            value / (100 if cell.endswith("%") and "percent" not in name else 1)
            for value, cell in zip(settled(numerals[name], marks), cells, strict=True)
        ]
        for name, cells in columns.items()
    }
