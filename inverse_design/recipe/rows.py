"""The lines of a table, cut into cells at the separator that gives the most numbers."""

import csv
import re
from typing import NamedTuple

from inverse_design.recipe.numerals import is_number

_SEPARATORS = ";\t,| "
_SAMPLE = 100  # lines that decide the separator, from the start and from all over
_SAMPLE_WIDTH = 1000  # characters of each
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
# But #REF! is a damaged cell, and %T a scale.
_COMMENT = re.compile(r'\s*"?(#(?!N/A|\w+(/0)?[!?])|%(?![TR]\b)|!|//)+\s*')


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
        text = text.replace("\t", " ").strip()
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
