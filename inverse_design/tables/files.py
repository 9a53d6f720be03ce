"""Users' text files and tables of numbers, as people, instruments and spreadsheets save them."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from inverse_design.runtime.files import blamed_on, read_bytes

if TYPE_CHECKING:  # the readers of tables load NumPy, so each is imported where it is used
    from inverse_design.tables.columns import Numbers

MAX_TABLE_BYTES, MAX_LINES = 30_000_000, 1_000_000
_LINE_END = re.compile(r"(?<!\r)\r*\n|\r")  # looking behind keeps a long run of \r quick


def read_lines(path: Path, limit: int) -> list[str]:
    """Unicode, or else Windows-1252. A table has too few letters to guess a code page from."""
    data = read_bytes(path, limit)
    try:
        text = data.decode(json.detect_encoding(data))  # which tells UTF-8, 16 and 32 apart
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    with blamed_on(path):
        return lines_of(text)


def lines_of(text: str) -> list[str]:
    lines = _LINE_END.split(text.replace("\N{NO-BREAK SPACE}", " "), MAX_LINES)
    if len(lines) > MAX_LINES and lines[-1]:
        raise ValueError(f"it is past the limit of {MAX_LINES} lines")
    return lines


def read_columns(path: Path) -> Numbers:
    """The columns of numbers in a text file or a spreadsheet, under any title and header."""
    from inverse_design.tables.scanning import scan

    suffix = path.suffix.lower()
    with blamed_on(path):
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError("this kind of spreadsheet is not read; save it as .xlsx or .csv")
        is_workbook = suffix in (".xlsx", ".xlsm")
        table = _workbook(path) if is_workbook else scan(read_lines(path, MAX_TABLE_BYTES))
        if table is None:
            raise ValueError("it holds no table of real numbers with two columns or more")
        return table


def read_numbers(path: Path) -> Numbers:
    """A table whose `rows` are all complete."""
    from inverse_design.tables.columns import require_alike

    table = read_columns(path)
    with blamed_on(path):
        if len({each.block for each in table.columns}) > 1:
            raise ValueError("it holds several tables; keep only one")
        require_alike(table.columns)
        for column in table.columns:
            column.require_whole()
    return table


def _workbook(path: Path) -> Numbers | None:
    """Reads the sheets. Where several have a table, each is a sample of the sheet's name."""
    from inverse_design.tables.archives import sheets_of
    from inverse_design.tables.columns import side_by_side
    from inverse_design.tables.scanning import scan, titled

    tables = {}
    for name, lines in sheets_of(read_bytes(path, MAX_TABLE_BYTES)).items():
        try:
            if table := scan(lines, "\t"):
                tables[name] = table
        except ValueError as error:
            raise ValueError(f"sheet {name!r}: {error}") from error
    if len(tables) < 2:
        return next(iter(tables.values()), None)
    return side_by_side([titled(table, name) for name, table in tables.items()])
