"""Lines of text as rows of cells, and cells as numbers with either decimal mark."""

import cmath
import csv
import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_SEPARATORS = ";\t,| "
_SAMPLE = 100  # lines that decide the separator, from the start and from all over
_SAMPLE_WIDTH = 1000  # characters of each
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
# But #REF! is a damaged cell, and %T a scale.
_COMMENT = re.compile(r'\s*"?(#(?!N/A|\w+(/0)?[!?])|%(?![TR]\b)|!|//)+\s*', re.IGNORECASE)
_NUMERAL = re.compile(
    r"(?P<whole>[-+]?(?:\d*|[1-9]\d{0,2}(?P<group>[., '’\u2009\u202f])\d{3}(?:(?P=group)\d{3})*))"
    r"(?:(?P<mark>[.,])(?P<part>\d*))?(?:[ed](?P<power>[-+]?\d+))? ?%?",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"-?\d{1,20}(\.\d*)?([eE][-+]?\d\d?)?")  # most cells, and quick to tell
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3} ?%?")
_SPOILED = re.compile(
    r"[^\w]*|[-+]?[a-z]?[.,]?\d.*|[a-z]|[-+]?(nan|inf\w*)|#?n/?a|#\w+(/0)?[!?]|null|none|err(or)?"
    r"|(over|under)(flow|range)?|sat(urated)?|out of range|[<>] ?[\d.,]+|-?nan\(\w*\)",
    re.IGNORECASE,
)
_REAL = r"[-+]?[\d.,]{1,30}(?:e[-+]?\d{1,3})?"
_COMPLEX = re.compile(
    rf"\(?(?P<real>{_REAL}) ?(?:∠ ?(?P<angle>{_REAL})°?"
    rf"|(?P<sign>[-+]) ?(?:(?P<imag>{_REAL}) ?\*?[ij]|[ij]\*?(?P<after>{_REAL})))\)?",
    re.IGNORECASE,
)
_SPACED_SIGN = re.compile(rf"(?<=\d) {{1,9}}([-+]) ?(?={_REAL}[ij]\b|[ij]\*?\d)", re.IGNORECASE)
_NO_PHASE = 1e-6  # an imaginary part below this share of the real one is rounding
_OTHER = {".": ",", ",": "."}


class Row(NamedTuple):
    line: int  # from 1
    text: str  # without the mark of a comment
    cells: list[str]  # without empty ones at the end
    is_comment: bool

    @property
    def numbers(self) -> int:
        return sum(map(is_number, self.cells))

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


def row_of(line: int, text: str, separator: str) -> Row:
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    if mark := _COMMENT.match(text):
        text = '"' * mark[0].count('"') + text[mark.end() :]
    return Row(line, text, cells_of(text, separator), bool(mark))


def cells_of(text: str, separator: str) -> list[str]:
    if separator == " ":
        text = _SPACED_SIGN.sub(r"\1", text.replace("\t", " ").strip())  # 3.48 + 0.01i is one cell
    try:
        cut = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell past the reader's limit
        cut = [text]
    cells = [cell.strip() for cell in cut]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def separator_of(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    sample = filled[:_SAMPLE] + filled[_SAMPLE :: len(filled) // _SAMPLE + 1]

    def share_of_numbers(text: str, separator: str) -> float:
        row = row_of(0, text[:_SAMPLE_WIDTH], separator)
        if row.is_comment or row.numbers < 2:
            return 0
        pieces = sum(1 + bool(re.search(r"\d[;\t]", cell)) for cell in row.cells if cell)
        return row.numbers / pieces

    scores = {by: sum(share_of_numbers(text, by) for text in sample) for by in _SEPARATORS}
    # Spaces also cut what another separator does, and some of the titles.
    scores[" "] *= 0.9
    return max(scores, key=scores.__getitem__)


class Numeral(NamedTuple):
    value: float  # NaN where the cell is no finite, real number
    mark: str = ""  # the decimal mark that it shows to be in use
    doubt: str = ""  # a mark that was taken as decimal, but may separate thousands
    complex_value: complex | None = None  # where it is written as one


@lru_cache(maxsize=1 << 16)
def numeral(cell: str) -> Numeral:
    text = cell.replace("−", "-").removeprefix("'")  # a spreadsheet's mark for text
    if parts := _COMPLEX.fullmatch(text):
        return _complex(parts)
    found = _NUMERAL.fullmatch(text)
    if not found or (found["mark"] and found["mark"] == found["group"]):
        return Numeral(math.nan)
    whole = found["whole"].replace(found["group"] or " ", "")
    if not (whole.strip("+-") or found["part"]):
        return Numeral(math.nan)
    value = float(f"{whole}.{found['part'] or ''}e{found['power'] or 0}")
    if not math.isfinite(value):
        return Numeral(math.nan)
    if _EITHER_WAY.fullmatch(text):
        return Numeral(value, doubt=found["mark"])
    return Numeral(value, found["mark"] or _OTHER.get(found["group"], ""))


def _complex(parts: re.Match[str]) -> Numeral:
    real, other = numeral(parts["real"]), numeral(parts["angle"] or parts["imag"] or parts["after"])
    if parts["angle"]:
        z = cmath.rect(real.value, math.radians(other.value))
    else:
        z = complex(real.value, -other.value if parts["sign"] == "-" else other.value)
    if cmath.isnan(z):
        return Numeral(math.nan)
    if abs(z.imag) <= _NO_PHASE * max(abs(z.real), _NO_PHASE):
        return real._replace(value=z.real, complex_value=z)
    return Numeral(math.nan, real.mark or other.mark, complex_value=z)


def is_number(cell: str) -> bool:
    """Whether it is a finite number, real or complex."""
    if _PLAIN.fullmatch(cell):
        return True
    return not math.isnan(numeral(cell).value) or numeral(cell).complex_value is not None


def is_word(cell: str) -> bool:
    """Whether it is neither a number nor what is left of one, as "15O0", "n/a" or "" are."""
    return not (is_number(cell) or _SPOILED.fullmatch(cell))


def decimal_marks(numerals: Iterable[Numeral]) -> set[str]:
    return {each.mark for each in numerals} - {""}


def settled(column: list[Numeral], marks_in_table: set[str]) -> list[float]:
    """1,550 and 1.550 follow the other numbers of their column, or else those of the table."""
    marks = decimal_marks(column) or marks_in_table
    for each in column:
        if each.doubt and len(marks or {".", each.doubt}) > 1:
            written = f"{each.value:.3f}".replace(".", each.doubt)
            raise ValueError(
                f"{written} may mean {each.value:g} or {1000 * each.value:.0f}, and its other "
                "numbers don't say which; save it with decimal points and no thousands separators"
            )
    thousands = {_OTHER[mark] for mark in marks}
    return [round(1000 * each.value) if each.doubt in thousands else each.value for each in column]
