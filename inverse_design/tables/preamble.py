"""Finds the names of the columns among the lines above a table."""

import itertools
import re
from typing import NamedTuple

from inverse_design.tables.cells import Row, cells_of, is_number
from inverse_design.tables.headers import is_declaration, may_be_axis, meaning

_ENOUGH = 200  # names, to tell whether a row is the header
MAX_SETTINGS = 300  # lines
MAX_HEADER = 3  # rows of names: a quantity, its unit and a remark


class Preamble(NamedTuple):
    names: list[str]  # one for each cell of a row, as are the samples
    samples: list[str]
    notes: list[str]


def read_preamble(above: list[Row], width: int, separator: str) -> Preamble:
    """`width` counts the cells up to the last column of numbers."""
    above = [row for row in above if re.search(r"[^-=_*+|:\s,;]", row.text)]  # no rules
    above = above[:MAX_SETTINGS] + above[MAX_SETTINGS:][-MAX_SETTINGS:]
    named = _header(above, width, separator)
    top = min(named, default=0)
    if not named and above and separator != " " and _is_misfit(above[-1]):
        raise ValueError(
            f"the header {above[-1].text[:60]!r} does not fit the columns under it; "
            "do its numbers hold commas, as decimal marks or between thousands?"
        )
    stacked = itertools.zip_longest([""] * width, *named.values())
    names = [" ".join(part for part in parts if part and part != "-") for parts in stacked]
    samples = _samples(above[top - 1], names) if top else [""] * width
    notes = [" ".join(filter(None, row.cells)) for at, row in enumerate(above) if at not in named]
    return Preamble(names, samples, notes)


def _header(above: list[Row], width: int, separator: str) -> dict[int, list[str]]:
    """The rows of names, by their places. Remarks may stand between them and the numbers."""
    fitted = {at: names for at, row in enumerate(above) if (names := _names(row, width, separator))}
    plain = max((at for at, row in enumerate(above) if not row.is_comment), default=0)

    def understood(at: int) -> int:
        said = list(map(meaning, fitted[at][:_ENOUGH]))
        return any(m.is_axis for m in said) * (1 + any(m.quantity and m.is_value for m in said))

    near = [at for at in fitted if at > plain - MAX_HEADER and any(map(may_be_axis, fitted[at]))]
    far = [at for at in fitted if understood(at) == 2]
    last = fitted.keys() & {plain, len(above) - 1}
    if not (tops := near or far or last):
        return {}
    top = max(tops, key=lambda at: (understood(at), not above[at].is_comment, at))
    while top - 1 in near and _is_unit_row(fitted[top]):
        top -= 1
    under = [at for at in range(top + 1, top + MAX_HEADER) if at in fitted]
    under = [at for at in under if not above[at].is_comment or _is_unit_row(fitted[at])]
    return {at: fitted[at] for at in (top, *under)}


def _names(row: Row, width: int, separator: str) -> list[str]:
    """The row's name for each column, or none if it does not have one for each."""
    if is_declaration(" ".join(row.cells)) or (row.numbers and not may_be_axis(row.cell(0))):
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
    if width == 2:  # the values are named by all that follows the name of the axis
        words = text.split(maxsplit=8)
        halves = ([" ".join(words[:at]), " ".join(words[at:])] for at in range(len(words))[:0:-1])
        cuts += [each for each in halves if meaning(each[0]).is_axis and meaning(each[1]).quantity]
    fitting = [cells for cells in cuts if len(cells) == width and not any(map(is_number, cells))]
    return next((cells for cells in fitting if any(map(_is_telling, cells))), [])


def _is_telling(name: str) -> bool:
    """Whether it is a name that a title of a few words would not have."""
    return may_be_axis(name) or name.lower() in (*"xfelwtrnk", "tx", "rx", "re", "im")


def _is_unit_row(cells: list[str]) -> bool:
    """Whether the cells are units, such as "nm" and "%" under the names."""
    said = [meaning(cell) for cell in cells]
    return any(not (m.quantity or m.unknown or m.condition) and (m.unit or m.scale) for m in said)


def _is_misfit(row: Row) -> bool:
    is_prose = row.is_comment and not may_be_axis(row.cell(0))
    is_header = len(row.cells) > 1 and not row.numbers and not is_prose
    return is_header and not is_declaration(" ".join(row.cells))


def _samples(row: Row, names: list[str]) -> list[str]:
    """Where an axis comes again and again, the name above it is that of the columns after it."""
    samples = [row.cell(at) for at in range(len(names))]
    if names.count(names[0]) < 2:
        return [""] * len(names)
    for at in range(1, len(names)):
        if not samples[at] and names[at] != names[0]:
            samples[at] = samples[at - 1]
    return samples
