"""The sheets of an .xlsx file, as lines of text."""

import io
import warnings
import zipfile
from typing import Any

import openpyxl

MAX_UNPACKED_BYTES = 50_000_000
_MAX_CELLS = 3_000_000  # empty ones too, which take no room in the file


class _TooLarge(ValueError):
    pass


def sheets_of(data: bytes) -> dict[str, list[str]]:
    """The visible ones by name, with tabs between cells. A formula gives its last saved result."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _TooLarge(f"unpacked, it is past the limit of {MAX_UNPACKED_BYTES} bytes")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            return _sheets(openpyxl.load_workbook(io.BytesIO(data), True, data_only=True))
    except _TooLarge:
        raise
    except Exception as error:  # the layers of ZIP and XML fail in many ways
        raise ValueError("not an .xlsx spreadsheet, or a damaged one") from error


def _sheets(book: Any) -> dict[str, list[str]]:
    sheets: dict[str, list[str]] = {}
    cells = 0
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # those that the file states may be wrong
        lines = sheets[sheet.title] = []
        for row in sheet.iter_rows():
            cells += len(row) + 1
            if cells > _MAX_CELLS:
                raise _TooLarge(f"it is past the limit of {_MAX_CELLS} cells")
            lines.append("\t".join(map(_text, row)))
    return sheets


def _text(cell: Any) -> str:
    """A fraction that is shown as a percentage keeps the sign, whatever its header says."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else " ".join(str(value).replace('"', " ").split())
    shown = cell.number_format
    if "%" in shown.replace('"%"', "").replace("\\%", ""):
        return f"{100 * value:.14e}%"
    return str(value) if isinstance(value, int) else f"{value:.16e}"  # never like 1.550
