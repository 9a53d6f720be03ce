"""Finds the table among a file's lines. No damaged row is passed over."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from inverse_design.tables.cells import (
    Numeral,
    Row,
    decimal_marks,
    is_number,
    is_word,
    numeral,
    row_of,
    separator_of,
    settled,
)
from inverse_design.tables.columns import (
    MAX_CELLS,
    Column,
    Numbers,
    require_few_columns,
    side_by_side,
)
from inverse_design.tables.headers import may_be_axis
from inverse_design.tables.preamble import (
    MAX_HEADER,
    MAX_SETTINGS,
    Preamble,
    read_preamble,
)

_LARGE = 1_000_000  # characters, from which NumPy's reader is tried first
_TYPICAL = 200  # rows that decide where the numbers begin in each
_DATA_FOLLOW = re.compile(r"\W*((xy)?data|begin [a-z ]*data)\W*", re.IGNORECASE)
_DIGITS = re.compile(r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)


def scan(lines: list[str], separator: str = "") -> Numbers | None:
    """Tables that follow each other under different headers are set side by side."""
    separator = separator or separator_of(lines)
    if sum(map(len, lines)) > _LARGE and (plain := _plain(lines, separator)):
        return plain
    rows = list(_rows(lines, separator))
    sound = [at for at, row in enumerate(rows) if _is_sound(row, separator)]
    if not sound:
        return None
    typical = (rows[at].cells for at in sound[:: len(sound) // _TYPICAL + 1])
    firsts = Counter(list(map(is_number, cells)).index(True) for cells in typical)
    lead = min(firsts, key=lambda at: (-firsts[at], at))
    # Titles and footers have a word where the rows have their first number.
    sound = [at for at in sound if not is_word(rows[at].cell(lead))]
    mark = _announcement(rows, range(sound[0], sound[-1])[:MAX_SETTINGS])
    start, end = next(at for at in sound if at > mark), sound[-1] + 1
    width = len(rows[start].cells)
    while start and _has_gaps(rows[start - 1], lead, width, separator):
        start -= 1
    while end < len(rows) and _has_gaps(rows[end], lead, width, separator):
        end += 1
    _require_clean_edges(rows, start, end, lead, separator)
    tables = [_table(*each, separator) for each in _blocks(rows[:start], rows[start:end], lead)]
    if len(tables) > 1:  # the title of each names its sample
        tables = [titled(each, "".join(each.notes[-1:])) for each in tables]
    return side_by_side(tables)


def titled(table: Numbers, title: str) -> Numbers:
    return replace(table, columns=[replace(c, sample=c.sample or title) for c in table.columns])


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        if (row := row_of(line, text, separator)).cells:
            require_few_columns(len(row.cells))
            yield row


def _is_sound(row: Row, separator: str) -> bool:
    """Whether it has two numbers or more. Cut at spaces, it must also be mostly numbers."""
    return not row.is_comment and row.numbers > max(1, len(row.cells) // 2 * (separator == " "))


def _has_gaps(row: Row, lead: int, width: int, separator: str) -> bool:
    """Whether it is a row of the table whose values are missing, as in "880,NaN"."""
    is_full = len(row.cells) == width or (
        separator != " " and row.text.count(separator) == width - 1
    )
    has_axis = is_number(row.cell(lead)) and not row.is_comment
    return is_full and has_axis and not any(map(is_word, row.cells[lead:]))


def _announcement(rows: list[Row], places: range) -> int:
    """The last line such as "#DATA", under settings among which a pair of numbers may stand."""
    marks = [at for at in places if _DATA_FOLLOW.fullmatch(rows[at].text)]
    pairs = np.cumsum([0, *(row.numbers > 1 for row in rows[: max(marks, default=0)])])
    return max((at for at in marks if 4 * pairs[at] < at), default=-1)


def _plain(lines: list[str], separator: str) -> Numbers | None:
    """The quick way, for a table that is nothing but plain numbers under its preamble."""
    rows = _rows(lines, separator)
    above = list(itertools.takewhile(lambda row: row.is_comment or not row.numbers, rows))
    start = above[-1].line if above else 0
    filled = [at for at in range(start, len(lines)) if lines[at].strip()]
    if not filled:
        return None
    body = [lines[at] for at in filled]
    # With a "0," and no point anywhere, no comma stands between thousands.
    has_commas = separator != "," and not any("." in text for text in body)
    if has_commas and any(re.search(r"(?<!\d)0,\d", text) for text in body):
        body = [text.replace(",", ".") for text in body]
    try:
        by = separator.strip(" ") or None
        values = np.loadtxt(body, delimiter=by, comments=None, ndmin=2)
    except ValueError:
        return None
    if values.shape[1] < 2 or not np.isfinite(values).all():
        return None
    numbered = np.array(filled) + 1
    preamble = read_preamble(above, values.shape[1], separator)
    return _numbers(preamble, dict(enumerate(values.T)), numbered)


def _require_clean_edges(rows: list[Row], start: int, end: int, lead: int, separator: str) -> None:
    """A damaged first or last row is not to pass for a title or a footer."""
    before = [row for row in rows[:start] if not row.is_comment][-1:]
    after = [row for row in rows[end:] if not row.is_comment][:1]
    width = len(rows[start].cells)
    header = rows[start - 2] if start > 1 else rows[start]
    under_header = len(header.cells) > 1 and not header.numbers and may_be_axis(header.cell(lead))
    for row in before + after:
        is_first = row in before
        if is_word(row.cell(lead)) or (separator == " " and len(row.cells) > width):
            damaged = is_first and under_header and row.numbers and len(row.cells) == width
            is_alone = is_first and all(each.is_comment or each is row for each in rows[:start])
            damaged = damaged or _is_like_data(row, rows[start:end], lead, is_alone)
        elif len(row.cells) > 1:
            damaged = row.numbers > 0
        else:
            pieces = re.split(r"[;,\s]+", row.cells[0])
            is_count = is_first and len(pieces) == 1 and separator not in row.text.strip()
            damaged = all(map(is_number, pieces)) and (under_header or not is_count)
        if damaged:
            other = ", nor a header of names and units" * is_first
            raise _damaged(row, rows[start].numbers, other)


def _is_like_data(row: Row, body: list[Row], lead: int, is_alone: bool) -> bool:
    """Whether a row with a word for its first number is one of the table's all the same.

    It then ends in a value like theirs. It also names a wavelength near theirs, as "about 1500,0.9"
    does, or is all that stands above them. A footer may name one inside their range, as of a peak.
    """
    width, own = len(body[0].cells), numeral(row.cells[-1]).value
    sample = body[:: len(body) // _TYPICAL + 1] + body[-1:]
    at, values = (_finite(each.cell(place) for each in sample) for place in (lead, width - 1))
    if not (at.size and values.size):
        return False
    if not abs(own - values.mean()) <= 2 * max(np.ptp(values), abs(values.mean()), 0.5):
        return False
    if named := _DIGITS.findall(" ".join(row.cells[: lead + 1 - width])):
        first, low, high = numeral(named[0]).value, at.min(), at.max()
        is_new = row.line < body[0].line or not low <= first <= high
        is_short = len(named) == 1 and len(row.cells) <= width + 2
        return is_short and is_new and low / 2 < first < 2 * high
    is_count = own.is_integer() and (own == len(body) or (values % 1).any())
    return is_alone and len(row.cells) == width and not (is_count or may_be_axis(row.cell(lead)))


def _finite(cells: Iterable[str]) -> np.ndarray:
    values = np.array([numeral(cell).value for cell in cells])
    return values[abs(values) < 1e99]  # so that no sum of them overflows


def _blocks(above: list[Row], body: list[Row], lead: int) -> list[tuple[list[Row], list[Row]]]:
    """Splits off each table with the rows above it. A repeated header starts no new one."""
    blocks: list[tuple[list[Row], list[Row]]] = [(above, [])]
    known = {tuple(each.cells) for each in above}
    for is_data, group in itertools.groupby(body, lambda row: not _is_remark(row, lead)):
        rows = list(group)
        if is_data:
            blocks[-1][1].extend(rows)
            continue
        plain = [row for row in rows if not row.is_comment]
        headers = [row for row in rows if _is_header(row, lead)]
        if plain and not headers:
            blocks[-1][1].extend(plain)  # to be refused as damaged
        elif any(tuple(row.cells) not in known for row in headers + plain):
            blocks.append((rows, []))
            require_few_columns(2 * len(blocks))
            known = {tuple(row.cells) for row in rows}
    return blocks


def _is_remark(row: Row, lead: int) -> bool:
    return row.is_comment or (is_word(row.cell(lead)) and not row.numbers)


def _is_header(row: Row, lead: int) -> bool:
    is_named = len(row.cells) > 1 and may_be_axis(row.cell(lead))
    return is_named and not any(map(is_number, row.text.split()))


def _table(above: list[Row], body: list[Row], separator: str) -> Numbers:
    if len(body) * max(len(row.cells) for row in body) > MAX_CELLS:
        raise ValueError(f"it is past the limit of {MAX_CELLS} cells")
    cells = list(itertools.zip_longest(*(row.cells for row in body), fillvalue=""))
    headed = max((len(row.cells) for row in above[-MAX_HEADER:] if not row.numbers), default=0)
    lengths = _lengths(cells, body, separator, headed)
    numerals = {at: list(map(numeral, cells[at][:length])) for at, length in lengths.items()}
    marks = decimal_marks(itertools.chain.from_iterable(numerals.values()))
    values = {at: np.array(settled(each, marks), float) for at, each in numerals.items()}
    preamble = read_preamble(above, max(lengths) + 1, separator)
    for at in lengths:
        rows = np.flatnonzero(np.isfinite(values[at])).tolist()
        signs = [cells[at][row].endswith("%") for row in rows]
        if any(signs) and not all(signs):
            line = body[rows[signs.index(not signs[0])]].line
            raise ValueError(f"at line {line}, only some cells of column {at + 1} end in %")
        if any(signs) and "%" not in preamble.names[at]:
            preamble.names[at] = f"{preamble.names[at]} (%)".strip()
    table = _numbers(preamble, values, np.array([row.line for row in body]))
    return replace(table, columns=list(map(_with_complex, table.columns, numerals.values())))


def _with_complex(column: Column, numerals: list[Numeral]) -> Column:
    if all(each.complex_value is None for each in numerals):
        return column
    whole = [each.complex_value or real for each, real in zip(numerals, column.values, strict=True)]
    return replace(column, complex_values=np.array(whole, complex))


def _lengths(
    cells: list[tuple[str, ...]], body: list[Row], separator: str, headed: int
) -> dict[int, int]:
    """The length of each column of numbers. One may end early only with its neighbour. A row may
    have a gap, but not too few cells or too many: then its numbers may be in the wrong columns."""
    counts = [sum(map(is_number, column)) for column in cells]
    filled = [len(column) - column.count("") for column in cells]
    numeric = {
        at
        for at, count in enumerate(counts)
        if count and (count == filled[at] or count >= sum(map(is_word, cells[at])))
    }
    # A few numbers that stand apart are a remark beside the table.
    ends = {
        at: len(body) - next(row for row, cell in enumerate(reversed(cells[at])) if cell)
        for at in sorted(numeric)
        if 2 * filled[at] > len(body) or numeric & {at - 1, at + 1}
    }
    if len(ends) < 2:
        raise _damaged(min(body, key=lambda row: row.numbers), 2)
    lengths = {}
    for at, end in ends.items():
        is_paired = end in (ends.get(at - 1), ends.get(at + 1))
        lengths[at] = end if is_paired else len(body)
        if "" not in cells[at][: lengths[at]]:
            continue
        if 2 * filled[at] < lengths[at] and at >= headed:  # stray cells, under no name
            raise _damaged(next(row for row in body if row.cell(at)), body[0].numbers)
        for row in body[: lengths[at]]:
            if not row.cell(at) and (separator == " " or row.text.count(separator) < at):
                raise _damaged(row, len(ends))
    if max(lengths.values()) < len(body):
        raise _damaged(body[max(lengths.values())], len(lengths))
    return lengths


def _numbers(preamble: Preamble, values: dict[int, np.ndarray], lines: np.ndarray) -> Numbers:
    names, samples, notes = preamble
    columns = [
        Column(at + 1, names[at], samples[at], each, lines[: len(each)])
        for at, each in values.items()
    ]
    return Numbers(columns, notes, [name for at, name in enumerate(names) if at not in values])


def _damaged(row: Row, numbers: int, other: str = "") -> ValueError:
    wanted = f"a row of {max(numbers, 2)} finite numbers{other}"
    return ValueError(f"line {row.line} is not {wanted}: {row.text[:60]!r}")
