"""Finds the table among a file's lines. A damaged row is never skipped."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from inverse_design.recipe.columns import MAX_CELLS, Column, Numbers, require_few_columns
from inverse_design.recipe.headers import is_axis
from inverse_design.recipe.numerals import decimal_marks, is_number, is_word, numeral, settled
from inverse_design.recipe.preamble import Preamble, preamble_of
from inverse_design.recipe.rows import Row, row_of, separator_of

_LARGE = 1_000_000  # characters, from which NumPy's reader is tried first
_TYPICAL = 200  # rows that decide where the numbers begin in each
_MAX_SETTINGS = 300  # lines
_DATA_FOLLOW = re.compile(r"\W*((xy)?data|begin [a-z ]*data)\W*", re.IGNORECASE)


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
    mark = _announcement(rows, range(sound[0], sound[-1])[:_MAX_SETTINGS])
    start, end = next(at for at in sound if at > mark), sound[-1] + 1
    _require_clean_edges(rows, start, end, lead, separator)
    blocks = _blocks(rows[:start], rows[start:end], lead)
    return side_by_side(_table(above, body, separator) for above, body in blocks)


def side_by_side(tables: Iterable[Numbers]) -> Numbers:
    columns: list[Column] = []
    notes, others = [], []
    for table in tables:
        before = columns[-1].place if columns else 0
        columns += [replace(each, place=before + each.place) for each in table.columns]
        require_few_columns(len(columns))
        notes += table.notes
        others += table.others
    return Numbers(columns, notes, others)


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        if (row := row_of(line, text, separator)).cells:
            require_few_columns(len(row.cells))
            yield row


def _is_sound(row: Row, separator: str) -> bool:
    numbers = row.numbers
    return not row.is_comment and numbers > max(1, len(row.cells) // 2 if separator == " " else 1)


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
    preamble = preamble_of(above, values.shape[1], separator)
    return _numbers(preamble, dict(enumerate(values.T)), numbered)


def _require_clean_edges(rows: list[Row], start: int, end: int, lead: int, separator: str) -> None:
    """A damaged first or last row is not to pass for a title or a footer."""
    before = [row for row in rows[:start] if not row.is_comment][-1:]
    after = [row for row in rows[end:] if not row.is_comment][:1]
    width = len(rows[start].cells)
    header = rows[start - 2] if start > 1 else rows[start]
    under_header = len(header.cells) > 1 and not header.numbers and is_axis(header.cell(lead))
    for row in before + after:
        is_first = row in before
        if is_word(row.cell(lead)) or (separator == " " and len(row.cells) > width):
            damaged = is_first and under_header and row.numbers and len(row.cells) == width
        elif len(row.cells) > 1:
            damaged = row.numbers > 0
        else:
            pieces = re.split(r"[;,\s]+", row.cells[0])
            is_count = is_first and len(pieces) == 1 and separator not in row.text.strip()
            damaged = all(map(is_number, pieces)) and (under_header or not is_count)
        if damaged:
            other = ", nor a header of names and units" * is_first
            raise _damaged(row, rows[start].numbers, other)


def _blocks(above: list[Row], body: list[Row], lead: int) -> list[tuple[list[Row], list[Row]]]:
    """Each with the rows above it. A header that only comes again starts no new one."""
    blocks: list[tuple[list[Row], list[Row]]] = [(above, [])]
    between: list[Row] = []
    known = {tuple(each.cells) for each in above}
    for row in body:
        if row.is_comment or (is_word(row.cell(lead)) and _is_header(row, lead)):
            between.append(row)
            continue
        if between:
            if any(_is_header(each, lead) and tuple(each.cells) not in known for each in between):
                blocks.append((between, []))
                require_few_columns(2 * len(blocks))
                known = {tuple(each.cells) for each in between}
            between = []
        blocks[-1][1].append(row)
    return blocks


def _is_header(row: Row, lead: int) -> bool:
    name = row.cell(lead)
    return len(row.cells) > 1 and is_axis(name) and not any(map(is_number, row.text.split()))


def _table(above: list[Row], body: list[Row], separator: str) -> Numbers:
    if len(body) * max(len(row.cells) for row in body) > MAX_CELLS:
        raise ValueError(f"it is past the limit of {MAX_CELLS} cells")
    cells = list(itertools.zip_longest(*(row.cells for row in body), fillvalue=""))
    lengths = _lengths(cells, body)
    numerals = {at: list(map(numeral, cells[at][:length])) for at, length in lengths.items()}
    marks = decimal_marks(itertools.chain.from_iterable(numerals.values()))
    values = {at: np.array(settled(each, marks), float) for at, each in numerals.items()}
    preamble = preamble_of(above, max(lengths) + 1, separator)
    for at, length in lengths.items():
        signs = [cell.endswith("%") for cell in cells[at][:length]]
        if any(signs) and not all(signs):
            line = body[signs.index(not signs[0])].line
            raise ValueError(f"at line {line}, only some cells of column {at + 1} end in %")
        if any(signs) and "%" not in preamble.names[at]:
            preamble.names[at] = f"{preamble.names[at]} (%)".strip()
    return _numbers(preamble, values, np.array([row.line for row in body]))


def _lengths(cells: list[tuple[str, ...]], body: list[Row]) -> dict[int, int]:
    """Of each column of numbers. One may end early, but only along with its neighbour."""
    counts = [sum(map(is_number, column)) for column in cells]
    filled = [len(column) - column.count("") for column in cells]
    numeric = {
        at
        for at, count in enumerate(counts)
        if count and (count == filled[at] or count >= sum(map(is_word, cells[at])))
    }
    # A few numbers that stand apart are a remark beside the table.
    lengths = {
        at: counts[at]
        for at in sorted(numeric)
        if 2 * filled[at] > len(body) or numeric & {at - 1, at + 1}
    }
    if len(lengths) < 2:
        raise _damaged(min(body, key=lambda row: row.numbers), 2)
    faults = []
    for at, length in lengths.items():
        is_paired = length in (len(body), lengths.get(at - 1), lengths.get(at + 1))
        if filled[at] > length or not is_paired or "" in cells[at][:length]:
            numbers = list(map(is_number, cells[at]))
            faults.append(numbers.index(length == filled[at] < len(body) / 2 and not numbers[0]))
    if faults:
        raise _damaged(body[min(faults)], body[0 if min(faults) else -1].numbers)
    if max(lengths.values()) < len(body):
        raise _damaged(body[max(lengths.values())], len(lengths))
    return lengths


def _numbers(preamble: Preamble, values: dict[int, np.ndarray], lines: np.ndarray) -> Numbers:
    names, samples, notes = preamble
    first = min(values)
    columns = [
        Column(at + 1, names[at], samples[at], each, lines[: len(each)], at == first)
        for at, each in values.items()
    ]
    return Numbers(columns, notes, [name for at, name in enumerate(names) if at not in values])


def _damaged(row: Row, numbers: int, other: str = "") -> ValueError:
    wanted = f"a row of {max(numbers, 2)} finite numbers{other}"
    return ValueError(f"line {row.line} is not {wanted}: {row.text[:60]!r}")
