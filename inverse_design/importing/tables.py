"""Spectra in text tables and spreadsheets, whose headers name entries of S and their parts."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from inverse_design.importing.spectrum import Spectrum, require_size
from inverse_design.recipe.columns import Column
from inverse_design.recipe.files import read_numbers
from inverse_design.recipe.headers import ANGLES, POWERS, declared, named

Entry = tuple[int, int]  # the port that light leaves by, and the one that it enters by; from 1
_NUMBERED = re.compile(r"s[ _(\[{]*(?:(\d{1,3}) ?[,_;] ?(\d{1,3})|(\d)(\d))(?!\d)")
_WORDS = {
    (2, 1): re.compile(r"(?<![^\W_])(t|trans|transmission|transmittance)(?![^\W_])"),
    (1, 1): re.compile(r"(?<![^\W_])(r|refl|reflection|reflectance|reflectivity)(?![^\W_])"),
}
_SQUARED = re.compile(r"(\^|\*\*) ?2|²")
# The words beside an entry. The first part that has one of them is the column's.
_PARTS = {
    "phase": {"phase", "arg", "ang", "angle", "∠", "°", "deg", "degree", "degrees"}
    | {"rad", "radian", "radians"},
    "real": {"re", "real"},
    "imaginary": {"im", "imag", "imaginary"},
    "db": {"db"},
    "power": {"power", "squared"},
    "magnitude": {"mag", "magnitude", "abs", "amplitude", "|"},
}
_PERCENT, _IDLE = {"%", "percent", "pct"}, {"part", "of", "in", "linear", "lin", "fraction"}
_EXAMPLES = "Re(S21) and Im(S21), |S21| and S21 phase (deg), or T, R, |S21|^2 or S21 (dB)"


def read_table(path: Path, powers: bool) -> Spectrum:
    """With `powers`, phases are not read."""
    table = read_numbers(path)
    entries: dict[Entry, dict[str, Column]] = defaultdict(dict)
    unread = []
    for column in table.besides(table.axes):
        if not (meaning := _meaning(column.name)):
            unread.append(f"Spectra's {column} was not read.")
        elif (twin := entries[meaning[0]].setdefault(meaning[1], column)) is not column:
            raise ValueError(f"{twin} and {column} give the same thing")
    if wordy := [name for name in table.others if _meaning(name)]:
        raise ValueError(f"its column {wordy[0]!r} holds no real numbers")
    if not entries:
        raise ValueError(f"no column is named as an entry of S, such as {_EXAMPLES}")
    found = {entry: _values(parts, powers, table.notes) for entry, parts in entries.items()}
    if len(kinds := {each.dtype for each in found.values()}) > 1:
        raise ValueError("only some of its entries have phases; --powers keeps |S|² of them all")
    axis, ports = table.axes[0], max(map(max, found))
    require_size(len(axis.values), ports)
    values = np.full((len(axis.values), ports, ports), np.nan, kinds.pop())
    for (out, into), each in found.items():
        values[:, out - 1, into - 1] = each
    spectrum = Spectrum.of(axis.values, axis.name, values, table.notes)
    return replace(spectrum, notes=(*spectrum.notes, *unread))


def _meaning(name: str) -> tuple[Entry, str] | None:
    """The entry and its part. A name with any other word, such as "T error", has none."""
    text = _SQUARED.sub(" squared ", name.lower())
    if found := _NUMBERED.search(text):
        out, into = map(int, filter(None, found.groups()))
        entry, bare = (out, into), "unsaid"
    else:
        entry = next((each for each, word in _WORDS.items() if word.search(text)), (2, 1))
        found, bare = _WORDS[entry].search(text), "bare"
    if not found or 0 in entry:
        return None
    words = set(re.findall(r"[^\W_]+|[|%∠°]", found.re.sub(" ", text, 1)))
    if words.difference(_PERCENT, _IDLE, *_PARTS.values()):
        return None
    return entry, next((part for part, known in _PARTS.items() if words & known), bare)


def _values(parts: dict[str, Column], powers: bool, notes: list[str]) -> np.ndarray:
    """Complex, or else powers."""
    first = next(iter(parts.values()))
    if "real" in parts and "imaginary" in parts:
        values = parts["real"].values + 1j * parts["imaginary"].values
        return np.abs(values) ** 2 if powers else values
    if "real" in parts or "imaginary" in parts:
        raise ValueError(f"{first} needs both a real and an imaginary part")
    part = next((each for each in ("magnitude", "db", "power", "bare") if each in parts), None)
    if part is None or (part == "bare" and "phase" in parts):
        raise ValueError(f"the size of {first} is not named as amplitude or power; use {_EXAMPLES}")
    column = parts[part]
    scale = named(POWERS, column.name) or (part == "bare" and declared(POWERS, notes))
    if part == "db" or scale == "db":
        power = POWERS["db"].convert(column.values)
    else:
        power = column.values / (100 if scale == "percent" or "%" in column.name else 1)
    if part == "magnitude" and scale != "db":
        if power.min() < 0:
            raise ValueError(f"{column} is negative; if it is in dB, say so in its name")
        power = power**2
    if powers or "phase" not in parts:
        return power
    phase = parts["phase"]
    if not (unit := named(ANGLES, re.sub(r"[\d_]", "(", phase.name))):
        raise ValueError(f"{phase} names no unit; add (deg) or (rad)")
    return power.clip(0) ** 0.5 * np.exp(1j * np.radians(ANGLES[unit].convert(phase.values)))
