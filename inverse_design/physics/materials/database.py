"""Material files in the YAML format of refractiveindex.info. Their lengths are micrometres."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import yaml

from inverse_design.physics.materials.dispersion import (
    Dispersion,
    Formula,
    Tabulated,
    dispersion,
    tabulated,
)

MAX_BYTES = 3_000_000
_MAX_DEPTH, _MAX_ENTRIES = 20, 10_000  # a whole table is one entry
# The coefficients of each formula. Files leave out the last ones where they are 0.
_SIZES = {1: 17, 2: 17, 3: 17, 4: 17, 5: 11, 6: 11, 7: 6, 8: 4, 9: 6}


class _Loader(yaml.BaseLoader):
    """Builds only strings, lists and dictionaries, and no more of them than the text spells out."""

    depth = entries = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("it has a YAML alias (*name); write the value out")
        self.depth += 1
        self.entries += 1
        if self.entries > _MAX_ENTRIES:
            raise ValueError(f"it is past the limit of {_MAX_ENTRIES} keys and values")
        if self.depth > _MAX_DEPTH:
            raise ValueError(f"it is nested past the limit of {_MAX_DEPTH} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        """Puts the keys in lower case, and refuses one that comes twice."""
        mapping = {str(key).lower(): v for key, v in super().construct_mapping(node, deep).items()}
        if len(mapping) < len(node.value):
            raise ValueError(f"the entry at line {node.start_mark.line + 1} has a key twice")
        return mapping


def from_file(text: str, name: str) -> Dispersion:
    """Reads a user's file. The result's source says what was read."""
    with np.errstate(over="ignore"):  # what overflows is refused by name
        read = _dispersion(_document(text))
    start, end = read.range_nm
    how = f"{name} was read as {read.source}, from {start:g} to {end:g} nm (µm in the file)."
    return replace(read, source=how)


def from_built_in(text: str) -> Dispersion:
    """Reads a shipped file. The result's source is its references."""
    document = _document(text)
    return replace(_dispersion(document), source=document["references"])


def _document(text: str) -> dict:
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"not valid YAML{line}: {error.problem}") from error
    except (yaml.YAMLError, OverflowError) as error:
        raise ValueError("not valid YAML: it holds control characters") from error
    entries = document.get("data") if isinstance(document, dict) else None
    if not (entries and isinstance(entries, list) and all(isinstance(e, dict) for e in entries)):
        raise ValueError("it has no list DATA, as a file from refractiveindex.info has")
    return document


def _dispersion(document: dict) -> Dispersion:
    curves: dict[str, Any] = {}
    for entry in document["data"]:
        for name, curve in _curves(entry).items():
            if curves.setdefault(name, curve) is not curve:
                raise ValueError(f"its DATA gives {name} twice")
    said = " and ".join(
        f"{name} by formula {curve.number}"
        if isinstance(curve, Formula)
        else f"{len(curve.values)} rows of {name}"
        for name, curve in curves.items()
    )
    return dispersion(said, curves.get("n"), curves.get("k"))


def _curves(entry: dict) -> dict[str, Formula | Tabulated]:
    kind = " ".join(str(entry.get("type", "")).lower().split())
    if formula := re.fullmatch(r"formula ([1-9])", kind):
        return {"n": _formula(int(formula[1]), entry)}
    if not (table := re.fullmatch(r"tabulated (nk|n|k)", kind)):
        raise ValueError(
            f'the type {kind[:40]!r} is none of "formula 1" to "formula 9", '
            '"tabulated n", "tabulated k" and "tabulated nk"'
        )
    names = table[1]
    rows = [_numbers(line, "data") for line in str(entry.get("data", "")).splitlines()]
    for row in filter(None, rows):
        if len(row) != 1 + len(names):
            raise ValueError(f"a row of {kind} has {1 + len(names)} numbers, unlike {row[:6]}")
    microns, *columns = np.reshape([row for row in rows if row], (-1, 1 + len(names))).T
    return {
        name: tabulated(name, 1e3 * microns, values)
        for name, values in zip(names, columns, strict=True)
    }


def _formula(number: int, entry: dict) -> Formula:
    ends = _numbers(entry.get("wavelength_range", entry.get("range", "")), "wavelength_range")
    if len(ends) != 2 or not 0 < ends[0] < ends[1] < 1e9:
        raise ValueError("a formula needs a wavelength_range: two wavelengths in µm, low then high")
    given, size = _numbers(entry.get("coefficients", ""), "coefficients"), _SIZES[number]
    if not 0 < len(given) <= size:
        raise ValueError(f"formula {number} has 1 to {size} coefficients, not {len(given)}")
    coefficients = (*given, *[0.0] * (size - len(given)))
    return Formula(number, coefficients, (round(1e3 * ends[0], 9), round(1e3 * ends[1], 9)))


def _numbers(value: Any, key: str) -> list[float]:
    words = value if isinstance(value, list) else str(value).split()
    try:
        return [float(word) for word in words]
    except (TypeError, ValueError):
        raise ValueError(
            f"{key} holds numbers with decimal points and spaces between, not {str(value)[:60]!r}"
        ) from None
