"""Numbers in the cells of a table, with either decimal mark and with thousands separators."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_NUMERAL = re.compile(
    r"(?P<whole>[-+]?(?:\d*|[1-9]\d{0,2}(?P<group>[., '’\u2009\u202f])\d{3}(?:(?P=group)\d{3})*))"
    r"(?:(?P<mark>[.,])(?P<part>\d*))?(?:[ed](?P<power>[-+]?\d+))? ?%?",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"-?\d{1,20}(\.\d*)?([eE][-+]?\d\d?)?")  # most cells, and quick to tell
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3} ?%?")
_SPOILED = re.compile(
    r"[^\w]*|[-+]?[a-z]?[.,]?\d.*|[a-z]|[-+]?(nan|inf\w*)|#?n/?a|#\w+(/0)?[!?]|null|none|err(or)?",
    re.IGNORECASE,
)
_OTHER = {".": ",", ",": "."}


class Numeral(NamedTuple):
    value: float  # NaN where the cell is no finite number
    mark: str = ""  # the decimal mark that it shows to be in use
    doubt: str = ""  # a mark that was taken as decimal, but may separate thousands


@lru_cache(maxsize=1 << 16)
def numeral(cell: str) -> Numeral:
    text = cell.replace("−", "-").removeprefix("'")  # a spreadsheet's mark for text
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


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell)) or not math.isnan(numeral(cell).value)


def is_word(cell: str) -> bool:
    """Neither a number nor what is left of one, such as "15O0", "n/a" or an empty cell."""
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
