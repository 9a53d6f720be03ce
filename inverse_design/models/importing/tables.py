"""Spectra in text tables and spreadsheets, whose headers name entries of S and their parts."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from inverse_design.models.importing.spectrum import Spectrum, require_size
from inverse_design.tables.columns import Column
from inverse_design.tables.files import read_columns
from inverse_design.tables.headers import ANGLES, Meaning, declared, in_fractions, meaning

Entry = tuple[int, ...]  # the port that light leaves by, and the one that it enters by; from 1
_ENTRIES = {"T": "2 1", "R": "1 1"}
_EXAMPLES = "Re(S21) and Im(S21), |S21| and S21 phase (deg), or T, R, |S21|^2 or S21 (dB)"


def read_table(path: Path, powers: bool) -> Spectrum:
    """With `powers`, phases are not read."""
    table = read_columns(path).untangled()
    entries: dict[Entry, dict[str, Column]] = defaultdict(dict)
    unread = []
    for column in table.curves:
        if not (entry := _entry(column.meaning)):
            unread.append(f"Spectra's {column} was not read.")
        elif (twin := entries[entry].setdefault(_part(column.meaning), column)) is not column:
            raise ValueError(f"{twin} and {column} give the same thing")
    if wordy := [name for name in table.others if _entry(meaning(name))]:
        raise ValueError(f"its column {wordy[0]!r} holds no real numbers")
    if not entries:
        raise ValueError(f"no column is named as an entry of S, such as {_EXAMPLES}")
    columns = [column for parts in entries.values() for column in parts.values()]
    axis = table.axis_of(columns[0])
    for column in columns:
        column.require_whole()
        own = table.axis_of(column)
        if own.meaning != axis.meaning or not np.array_equal(own.values, axis.values):
            raise ValueError(f"{columns[0]} and {column} have different axes; keep only one")
    found = {entry: _values(parts, powers, table.notes) for entry, parts in entries.items()}
    if len(kinds := {each.dtype for each in found.values()}) > 1:
        raise ValueError("only some of its entries have phases; --powers keeps |S|² of them all")
    require_size(len(axis.values), ports := max(map(max, found)))
    values = np.full((len(axis.values), ports, ports), np.nan, kinds.pop())
    for (out, into), each in found.items():
        values[:, out - 1, into - 1] = each
    spectrum = Spectrum.of(axis.values, axis.name, values, table.notes)
    return replace(spectrum, notes=(*spectrum.notes, *unread))


def _entry(said: Meaning) -> Entry:
    """It is empty for a name that is not understood whole, such as "T error"."""
    entry = tuple(map(int, (said.entry or _ENTRIES.get(said.quantity, "")).split()))
    return entry if said.is_value and not said.polarization and 0 not in entry else ()


def _part(said: Meaning) -> str:
    if said.is_phase:
        return "phase" if said.part in ("", "phase") and not said.squared else "unclear"
    if said.part in ("real", "imaginary"):
        return "unclear" if said.squared or said.scale else said.part
    if said.scale == "db":
        return "db"
    if said.part == "loss" or (said.scale == "absorbance" and said.part):
        return "unclear"
    return "power" if said.squared else said.part or ("unclear" if said.entry else "bare")


def _values(parts: dict[str, Column], powers: bool, notes: list[str]) -> np.ndarray:
    """Complex, or else powers."""
    first = next(iter(parts.values()))
    if "real" in parts and "imaginary" in parts:
        values = parts["real"].values + 1j * parts["imaginary"].values
        return np.abs(values) ** 2 if powers else values
    if "real" in parts or "imaginary" in parts:
        raise ValueError(f"{first} needs both a real and an imaginary part")
    # T beside a phase may be an amplitude, and abs(T) without one may be a power.
    sizes = ["db", "power"] + ["bare"] * ("phase" not in parts)
    if "magnitude" in parts and ("phase" in parts or parts["magnitude"].meaning.entry):
        sizes.insert(0, "magnitude")
    if not (part := next((each for each in sizes if each in parts), None)):
        raise ValueError(f"the size of {first} is not named as amplitude or power; use {_EXAMPLES}")
    column = parts[part]
    scale = column.meaning.scale or (
        meaning(declared(notes, False)).scale if part == "bare" else ""
    )
    if scale in ANGLES or (scale == "absorbance" and not column.meaning.scale):
        raise ValueError(f"a line above leaves the scale of {column} in doubt; put it in its name")
    power, _ = in_fractions(column.values, scale or "fraction", column.meaning)
    if power.max() <= 0 > power.min() or (part == "magnitude" and power.min() < 0):
        raise ValueError(f"{column} is negative; if it is in dB, say so in its name")
    power = power**2 if part == "magnitude" else power
    if powers or "phase" not in parts:
        return power
    phase = parts["phase"]
    if phase.meaning.scale not in ANGLES:
        raise ValueError(f"{phase} names no unit; add (deg) or (rad)")
    degrees = ANGLES[phase.meaning.scale].convert(phase.values)
    return power.clip(0) ** 0.5 * np.exp(1j * np.radians(degrees))
