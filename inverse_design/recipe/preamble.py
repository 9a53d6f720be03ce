"""The lines above a table's numbers: which of them name the columns, and which are notes."""

import itertools
import re
from typing import NamedTuple

from inverse_design.recipe.headers import is_axis, is_declaration
from inverse_design.recipe.numerals import is_number
from inverse_design.recipe.rows import Row, cells_of

_MAX_ROWS = 3  # of names: a quantity, its unit and a remark


class Preamble(NamedTuple):
    names: list[str]  # one for each cell of a row, as are the samples
    samples: list[str]
    notes: list[str]


def preamble_of(above: list[Row], width: int, separator: str) -> Preamble:
    """`width` counts the cells up to the last column of numbers."""
    above = [row for row in above if re.search(r"[^-=_*+|:\s,;]", row.text)]  # no rules
    fitted = [_names(row, width, separator) for row in above[-_MAX_ROWS:]]
    with_axis = [at for at, names in enumerate(fitted) if any(map(is_axis, names))]
    top = with_axis[-1] if with_axis else len(fitted) - 1
    while top - 1 in with_axis and _is_unit_row(fitted[top]):
        top -= 1
    named = [names for names in fitted[top:] if names]
    if not named and above and separator != " " and _is_misfit(above[-1]):
        raise ValueError(
            f"the header {above[-1].text[:60]!r} does not fit the columns under it; "
            "do its numbers hold commas, as decimal marks or between thousands?"
        )
    first = len(above) - len(fitted) + top if named else len(above)
    notes = [row for at, row in enumerate(above) if at < first or not fitted[at - len(above)]]
    stacked = itertools.zip_longest([""] * width, *named)
    names = [" ".join(filter(None, parts)) for parts in stacked]
    samples = _samples(above[first - 1], names) if named and first else [""] * width
    return Preamble(names, samples, [" ".join(filter(None, row.cells)) for row in notes])


def _names(row: Row, width: int, separator: str) -> list[str]:
    """Empty unless the row has a name for each column."""
    if is_declaration(" ".join(row.cells)) or (row.numbers and not is_axis(row.cell(0))):
        return []
    if separator != " " and len(row.cells) >= width:
        is_setting = width == 2 and is_number(row.cells[1])  # such as "Start (nm),400"
        return [] if is_setting else row.cells
    if separator != " " and row.text.count(separator) >= width - 1 and _is_unit_row(row.cells):
        return [row.cell(at) for at in range(width)]
    # A header is often cut otherwise than its numbers. A unit stays with its name.
    text = row.text.strip()
    cuts = [
        [cell.strip('" ') for cell in re.split(r"\s*\t\s*|\s{2,}", text)],
        *(cells_of(text, by) for by in ";,"),
        cells_of(re.sub(r"(?<! ) +(?=[(\[/%])|(?<=/) +", "", text), " "),
    ]
    fitting = [cells for cells in cuts if len(cells) == width and not any(map(is_number, cells))]
    return next((cells for cells in fitting if any(map(_is_telling, cells))), [])


def _is_telling(name: str) -> bool:
    """Of a name that a title of a few words would not have."""
    return is_axis(name) or name.lower() in ("x", "f", "e", "t", "r", "n", "k", "tx", "rx")


def _is_unit_row(cells: list[str]) -> bool:
    """Such as "nm" and "%" under the names."""
    return any(
        is_axis(cell) and re.fullmatch(r"[(\[]?[^\s(\[_]{1,5}[)\]]?", cell) for cell in cells
    )


def _is_misfit(row: Row) -> bool:
    return len(row.cells) > 1 and not row.numbers and not is_declaration(" ".join(row.cells))


def _samples(row: Row, names: list[str]) -> list[str]:
    """Where an axis comes again and again, the name above it is that of the columns after it."""
    samples = [row.cell(at) for at in range(len(names))]
    if names.count(names[0]) < 2:
        return [""] * len(names)
    for at in range(1, len(names)):
        if not samples[at] and names[at] != names[0]:
            samples[at] = samples[at - 1]
    return samples
