"""ZIP archives, which .npz and .xlsx files are, and the sheets of the latter as lines of text."""

import io
import warnings
import zipfile
from typing import Any

MAX_MEMBERS = 10_000
_ENTRY = b"PK\x01\x02"  # begins each member's entry in the directory
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others without a bound
MAX_UNPACKED_BYTES = 50_000_000
_MAX_CELLS = 3_000_000  # empty ones too, which take no room in the file
_KIND = "an .xlsx spreadsheet"


class _TooLarge(ValueError):
    pass


def unpacked(data: bytes, limit: int, kind: str) -> dict[str, bytes]:
    """Each member by its name, and no more of it than its entry states. Raises ValueError."""
    if data.count(_ENTRY) > MAX_MEMBERS:
        raise ValueError(f"it is past the limit of {MAX_MEMBERS} packed files")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if any(each.compress_type not in _BOUNDED for each in members):
                cause = "it is packed by another method than deflate; save it again"
            elif sum(each.file_size for each in members) > limit:
                cause = f"unpacked, it is past the limit of {limit} bytes"
            else:
                return {each.filename: archive.open(each).read(each.file_size) for each in members}
    except Exception as error:  # ZIP fails in many ways
        raise ValueError(f"not {kind}, or a damaged one") from error
    raise ValueError(cause)


def sheets_of(data: bytes) -> dict[str, list[str]]:
    """The visible ones by name, with tabs between cells. A formula gives its last saved result."""
    import openpyxl  # it is slow to import

    plain = _repacked(unpacked(data, MAX_UNPACKED_BYTES, _KIND))
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            return _sheets(openpyxl.load_workbook(plain, True, data_only=True))
    except _TooLarge:
        raise
    except Exception as error:  # XML fails in many ways
        raise ValueError(f"not {_KIND}, or a damaged one") from error


def _repacked(members: dict[str, bytes]) -> io.BytesIO:
    """Packs the members without compression, so that openpyxl reads only what was checked."""
    texts = [each.replace(b"\0", b"") for each in members.values()]  # also if they are UTF-16
    if any(b"<!ENTITY" in each for each in texts):
        raise ValueError("it defines XML entities, which no spreadsheet needs")
    if sum(each.count(b"<") - each.count(b"</") for each in texts) > 2 * _MAX_CELLS:
        raise ValueError(f"it is past the limit of {2 * _MAX_CELLS} XML elements")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file


def _sheets(book: Any) -> dict[str, list[str]]:
    sheets: dict[str, list[str]] = {}
    cells = characters = 0
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # those that the file states may be wrong
        lines = sheets[sheet.title] = []
        for row in sheet.iter_rows():
            if (cells := cells + len(row) + 1) > _MAX_CELLS:
                raise _TooLarge(f"it is past the limit of {_MAX_CELLS} cells")
            texts = []
            for text in map(_text, row):  # many cells may share one long string
                if (characters := characters + len(text)) > MAX_UNPACKED_BYTES:
                    raise _TooLarge(f"it is past the limit of {MAX_UNPACKED_BYTES} characters")
                texts.append(text)
            lines.append("\t".join(texts))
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
