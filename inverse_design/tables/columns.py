"""The columns of numbers that a file holds: which are axes, and which make separate curves."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inverse_design.tables.headers import Meaning, is_declaration, meaning

MAX_CELLS, MAX_COLUMNS = 20_000_000, 10_000
JITTER = 0.05  # how far apart two scans of one curve may be, over the full scale
_LISTED = 30  # columns that a message names
_LEAST_SCAN = 4  # rows in order, which shuffled points seldom are


@dataclass(frozen=True, eq=False)
class Column:
    place: int  # in the file, from 1: columns of text count, but are left out
    name: str  # empty where the file gives none
    sample: str  # what stands above the name, or the name of the sheet
    values: np.ndarray  # NaN where a cell holds no real number
    lines: np.ndarray  # of the values, in the file
    block: int = 0  # the table that it is part of: a file may hold several
    is_given_axis: bool = False  # by a key of the recipe
    complex_values: np.ndarray | None = None  # if any cell is written as a complex number

    def __str__(self) -> str:
        label = " ".join(filter(None, (self.sample, self.name)))[:100]
        return f'column {self.place} ("{label}")' if label else f"column {self.place}"

    @property
    def meaning(self) -> Meaning:
        return meaning(self.name)

    @property
    def counts_rows(self) -> bool:
        return self.values[0] in (0, 1) and bool((np.diff(self.values) == 1).all())

    def take(self, rows: slice | np.ndarray) -> "Column":
        whole = None if self.complex_values is None else self.complex_values[rows]
        return replace(self, values=self.values[rows], lines=self.lines[rows], complex_values=whole)

    def gap(self, row: int) -> str:
        return f"line {self.lines[row]} has no finite, real number in {self}"

    def require_whole(self) -> None:
        if (gaps := np.isnan(self.values)).any():
            raise ValueError(self.gap(int(gaps.argmax())))


# The first of these that finds a column of a table gives its axes.
_AXIS_TESTS: tuple[Callable[[Column], bool], ...] = (
    lambda each: each.is_given_axis,
    lambda each: each.meaning.is_axis,
    lambda each: each.meaning.is_spectral,
    lambda each: bool(each.meaning.unit) or each.name.lower() == "x",
)


@dataclass(frozen=True)
class Numbers:
    columns: list[Column]  # of any lengths, as where each sample has its own axis
    notes: list[str]  # the lines above the header
    others: list[str]  # the names of the columns that hold no numbers

    @property
    def rows(self) -> np.ndarray:
        return np.column_stack([each.values for each in self.columns])

    @property
    def unfit_header(self) -> str:
        """A line above columns without names that begins as a header does, if there is one."""
        for note in self.notes if not self.columns[0].name else ():
            words = note.strip("; ").split()
            is_placed = note is self.notes[-1] or len(words) == len(self.columns) > 2
            is_unit = meaning(note).is_axis or is_declaration(note)
            if is_placed and words and meaning(words[0]).is_axis and not is_unit:
                return note
        return ""

    @cached_property
    def blocks(self) -> list[list[Column]]:
        return [list(each) for _, each in itertools.groupby(self.columns, lambda c: c.block)]

    @cached_property
    def axes(self) -> list[Column]:
        """The columns that are named as axes; failing that, the first of each table."""
        return [axis for block in self.blocks for axis in _axes(block)]

    @cached_property
    def curves(self) -> list[Column]:
        """The columns that are no axis, and don't number the rows."""
        skipped = {*self.axes, *(block[0] for block in self.blocks if block[0].counts_rows)}
        return [each for each in self.columns if each not in skipped]

    def axis_of(self, column: Column) -> Column:
        """The nearest to its left in its table. Of two in a row, the first that has a unit."""
        axes = [each for each in self.axes if each.block == column.block]
        places = {each.place for each in axes}
        firsts = [each for each in axes if each.place - 1 not in places]
        first = next((each for each in reversed(firsts) if each.place < column.place), firsts[0])
        axis = next((e for e in axes if e.place - first.place in (0, 1) and e.meaning.unit), first)
        axis.require_whole()
        require_alike([axis, column])
        return axis

    def rival_of(self, axis: Column, column: Column) -> Column | None:
        """Another column that may as well be the axis, where only its place made this one so."""
        if any(test(axis) for test in _AXIS_TESTS):
            return None
        is_small = axis.values.min() < 100 and not (axis.values % 1).any()  # as serial numbers are
        for each in self.columns:
            if each.block == axis.block and each not in (axis, column):
                steps = np.diff(each.values)
                is_ordered = (steps > 0).all() or (steps < 0).all()
                is_near = np.allclose(np.median(each.values), np.median(axis.values), 0.1, 0)
                if axis.counts_rows or (
                    is_ordered and (is_small or is_near or each.values[0] > 100)
                ):
                    return each
        return None

    def with_axis(self, axis: Column) -> "Numbers":
        columns = [replace(each, is_given_axis=each is axis) for each in self.columns]
        return replace(self, columns=columns)

    def untangled(self) -> "Numbers":
        """Curves that follow each other over the same wavelengths are set side by side."""
        parts = (
            [each.take(rows) for each in block] for block in self.blocks for rows in _scans(block)
        )
        return replace(self, columns=_renumbered(parts))


def side_by_side(tables: list[Numbers]) -> Numbers:
    columns = _renumbered(block for table in tables for block in table.blocks)
    notes = [note for table in tables for note in table.notes]
    return Numbers(columns, notes, [name for table in tables for name in table.others])


def _renumbered(blocks: Iterable[list[Column]]) -> list[Column]:
    """The first table keeps its places, and each of the others goes on where the last ended."""
    columns: list[Column] = []
    for count, block in enumerate(blocks):
        shift = columns[-1].place + 1 - block[0].place if columns else 0
        columns += [replace(each, place=each.place + shift, block=count) for each in block]
        require_few_columns(len(columns))
    return columns


def _axes(block: list[Column]) -> list[Column]:
    return next(filter(None, (list(filter(test, block)) for test in _AXIS_TESTS)), block[:1])


def _scans(block: list[Column]) -> list[slice]:
    """The rows of each curve. One ends at a gap in the lines, or where the axis turns back."""
    axis = _axes(block)[0]
    at, steps = axis.values, np.diff(axis.lines)
    if len(at) < 4 or np.isnan(at).any() or any(len(each.lines) != len(at) for each in block):
        return [slice(None)]
    gaps = (np.flatnonzero(steps > steps.min()) + 1).tolist()
    for starts, jitter in ((gaps, 0), (_turns(at), JITTER)):  # after a gap, any difference counts
        parts = _slices(starts[:MAX_COLUMNS], len(at))
        if cuts := [b.start for a, b in itertools.pairwise(parts) if _clash(block, a, b, jitter)]:
            return _slices(cuts, len(at))
    return [slice(None)]


def _slices(starts: list[int], end: int) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([0, *starts, end])))


def _turns(at: np.ndarray) -> list[int]:
    """Where each run of ordered values starts, after the first. Shuffled points have none."""
    starts, signs = [0], np.sign(np.diff(at)).tolist()
    for row, sign in enumerate(signs):
        if sign != signs[starts[-1]]:
            starts.append(row + 1)
    return starts[1:] if np.diff([*starts, len(at)]).min() >= _LEAST_SCAN else []


def _clash(block: list[Column], one: slice, other: slice, jitter: float) -> bool:
    """Whether two runs of rows cover the same wavelengths, and are not one curve twice."""
    at = _axes(block)[0].values
    inside = (at[other] >= at[one].min()) & (at[other] <= at[one].max())
    if inside.sum() < 2:
        return False
    jitter = jitter if inside.mean() > 0.5 else JITTER  # the ranges of two detectors may overlap
    order = np.argsort(at[one])
    for column in block:
        between = np.interp(at[other][inside], at[one][order], column.values[one][order])
        sizes = np.abs(between).clip(1)
        if (np.abs(between - column.values[other][inside]) > (jitter + 1e-12) * sizes).any():
            return True
    return False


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
    """Finds columns by name or sample, by a name without its unit, or by number from 1."""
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
