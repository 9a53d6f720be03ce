"""The columns of numbers that a file holds, and the choice among them."""

import bisect
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inverse_design.recipe.headers import is_axis, is_spectral

MAX_CELLS, MAX_COLUMNS = 20_000_000, 10_000
_LISTED = 30  # columns that a message names


@dataclass(frozen=True)
class Column:
    place: int  # in the file, from 1: columns of text count, but are left out
    name: str  # empty where the file gives none
    sample: str  # what stands above the name, or the name of the sheet
    values: np.ndarray
    lines: np.ndarray  # of the values, in the file
    is_first: bool  # in its table: a file may hold several

    def __str__(self) -> str:
        label = " ".join(filter(None, (self.sample, self.name)))
        return f'column {self.place} ("{label}")' if label else f"column {self.place}"


@dataclass(frozen=True)
class Numbers:
    columns: list[Column]  # of any lengths, as where each sample has its own axis
    notes: list[str]  # the lines above the header
    others: list[str]  # the names of the columns that hold no numbers

    @property
    def rows(self) -> np.ndarray:
        return np.column_stack([each.values for each in self.columns])

    @cached_property
    def axes(self) -> list[Column]:
        """By their names; failing that, the first column of each table."""
        for test in (is_spectral, is_axis, lambda name: name.lower() == "x"):
            if found := [each for each in self.columns if test(each.name)]:
                return found
        return [each for each in self.columns if each.is_first]

    def besides(self, axes: list[Column]) -> list[Column]:
        places = {each.place for each in axes}
        return [each for each in self.columns if each.place not in places]

    def axis_of(self, column: Column) -> Column:
        """The nearest to its left. Of several in a row, the first."""
        after = bisect.bisect_left(self._first_axes, column.place, key=lambda axis: axis.place)
        return self._first_axes[max(after - 1, 0)]

    @cached_property
    def _first_axes(self) -> list[Column]:
        places = {each.place for each in self.axes}
        return [each for each in self.axes if each.place - 1 not in places]


def require_few_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"it is past the limit of {MAX_COLUMNS} columns")


def require_alike(columns: list[Column]) -> None:
    """Columns that belong together have a number on the same lines."""
    for column in columns[1:]:
        if not np.array_equal(columns[0].lines, column.lines):
            odd = np.setxor1d(columns[0].lines, column.lines)[0]
            raise ValueError(f"line {odd} has a number in only one of {columns[0]} and {column}")


def matching(columns: list[Column], wanted: str | int) -> list[Column]:
    """By name or sample, by a name without its unit, or by number from 1."""
    text = _plain(str(wanted))
    if isinstance(wanted, str):
        for pattern in (re.escape(text), re.escape(text) + r"[\s(\[/].*"):
            found = [
                each
                for each in columns
                for label in {each.name, each.sample, f"{each.sample} {each.name}".strip()}
                if re.fullmatch(pattern, _plain(label))
            ]
            if found:
                return list({each.place: each for each in found}.values())
    return [each for each in columns if str(each.place) == text]


def chosen(columns: list[Column], wanted: str | int, key: str) -> Column:
    found = matching(columns, wanted)
    if len(found) != 1:
        raise ValueError(f"no single column of numbers is {wanted!r}; {choices(columns, key)}")
    return found[0]


def choices(columns: list[Column], key: str) -> str:
    samples, names = [each.sample for each in columns], [each.name for each in columns]
    both = [f"{each.sample} {each.name}".strip() for each in columns]
    distinct = (each for each in (samples, names, both) if len(set(each) - {""}) == len(columns))
    labels = next(distinct, [])
    places = ", ".join(str(each.place) for each in columns[:_LISTED])
    by_name = f"{', '.join(labels[:_LISTED])}, or by number to " if labels else ""
    return f"set {key} to one of {by_name}{places}"


def _plain(label: str) -> str:
    return re.sub(r" +([(\[])", r"\1", " ".join(label.lower().split()))
