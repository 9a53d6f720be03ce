"""Tables of n and k, or of the permittivity."""

import re
from pathlib import Path

import numpy as np

from inverse_design.recipe.columns import Column, Numbers, require_alike
from inverse_design.recipe.files import read_columns
from inverse_design.recipe.headers import in_nanometres, is_spectral, says
from inverse_design.recipe.materials.checks import dispersion, tabulated
from inverse_design.recipe.materials.dispersion import Dispersion
from inverse_design.recipe.values import MAX_POINTS

_MAX_INDEX = 1000  # metals stay below it up to a wavelength of 0.1 mm
_EPSILON = r"(eps|epsilon|ε|permittivity|dielectric)(_?r)?"
_IMAGINARY = "im|imag|imaginary"
_GAP = ".{0,80}"  # between two words of a name; unbounded, a long line would take hours
# The first that fits a name counts, so that Im(n) is k.
_PARTS = {
    "e2": rf"(e|{_EPSILON})[ _]?(2|₂|''|\"|″|i)"
    rf"|({_IMAGINARY}){_GAP}{_EPSILON}|{_EPSILON}{_GAP}({_IMAGINARY})",
    "e1": rf"n\^2|n²|e[ _]?(1|₁|'|′)|{_EPSILON}[ _]?(1|₁|'|′)?",
    "k": rf"k|κ|kappa|extinction|n''|({_IMAGINARY})\W*(n|index)|(n|index){_GAP}[\W_]({_IMAGINARY})",
    "n": r"n|n'|(?<!group.)index",
}


def from_table(path: Path, unit: str | None) -> Dispersion:
    table = read_columns(path)
    parts = _by_name(table) or _by_place(table)
    axes = {part: table.axis_of(column) for part, column in parts.items()}
    at, units = {}, {}
    for part, axis in axes.items():
        require_alike([axis, parts[part]])
        if len(axis.values) > MAX_POINTS:
            raise ValueError(f"it is past the limit of {MAX_POINTS} rows")
        # The CSV files of refractiveindex.info have the header "wl", and are in micrometres.
        is_export = axis.name == "wl" and parts[part].name == part and axis.values.min() < 100
        name = "wl (um)" if is_export else axis.name
        at[part], units[part] = in_nanometres(axis.values, name, table.notes, unit)
    values = {part: column.values for part, column in parts.items()}
    real = next(iter(parts))
    if real == "e1":
        require_alike(list(parts.values()))
        at["n"] = at["k"] = at["e1"]
        values = _index(values["e1"], values.get("e2"))
    curves = {part: tabulated(part, at[part], each) for part, each in values.items()}
    for part, each in values.items():
        if each.max() >= _MAX_INDEX:
            raise ValueError(f"{part} reaches {each.max():g}; check its columns and decimal marks")
    start, end = dispersion("", curves.get("n"), curves.get("k")).range_nm
    columns = " and ".join(f"{part} from {column}" for part, column in parts.items())
    how = (
        f"{path.name} was read as {len(at[real])} rows from {start:g} to {end:g} nm: "
        f"{'the permittivity, ' * (real == 'e1')}{columns}, against {axes[real]} {units[real]}"
        f"{', with k = 0' * (len(parts) == 1)}."
    )
    return Dispersion(how, curves["n"], curves.get("k"))


def _by_name(table: Numbers) -> dict[str, Column]:
    """n and any k, or else e1 and any e2. Empty where no column has a name."""
    others = table.besides(table.axes)
    if not any(each.name for each in others):
        return {}
    found: dict[str | None, list[Column]] = {}
    for column in others:
        is_counter = column.is_first and column.name.lower() == "index"
        found.setdefault(None if is_counter else _part(column.name), []).append(column)
    pair = ("n", "k") if "n" in found else ("e1", "e2")
    for part in pair:
        if len(found.get(part, ())) > 1:
            both = " and ".join(map(str, found[part][:2]))
            raise ValueError(f"{both} could both be {part}; keep one (materials are isotropic)")
    if pair[0] not in found:
        raise ValueError(f'none of {_listed(others)} is n; name the columns "n" and "k"')
    if pair[1] not in found:
        if pair[1] in map(_part, table.others):
            raise ValueError(f"its column {pair[1]} holds no numbers; fill it, or leave it out")
        # A counter or a remark is harmless, but the loss under another name would be dropped.
        unknown = [c for c in others if c.place == found[pair[0]][0].place + 1]
        if unknown or len(found.keys() - {None}) > 1:
            raise ValueError(
                f"beside {pair[0]} it has {_listed(unknown or others)}, but no {pair[1]}; "
                f'name the loss "{pair[1]}", or leave out the other columns'
            )
    return {part: found[part][0] for part in pair if part in found}


def _part(name: str) -> str | None:
    return next((part for part, spelling in _PARTS.items() if says(spelling, name)), None)


def _by_place(table: Numbers) -> dict[str, Column]:
    if len(table.columns) > 3:
        raise ValueError(
            f"it has {len(table.columns)} columns and no header; name them, "
            "or keep the wavelength, n and k in that order"
        )
    last = table.notes[-1].split() if table.notes else []
    if len(last) > len(table.columns) and is_spectral(last[0]):
        raise ValueError('its header does not fit its columns; name them as in "nm n k"')
    pair = ("n", "k")
    for note in table.notes:
        if re.fullmatch("e1 ?e2", note.lower()):
            pair = ("e1", "e2")
        elif says(f"{_PARTS['e1']}|{_PARTS['e2']}", note):
            raise ValueError(
                f"the line {note[:60]!r} speaks of the permittivity; "
                'name the columns "n" and "k", or "e1" and "e2"'
            )
    return dict(zip(pair, table.columns[1:], strict=False))


def _index(real: np.ndarray, imaginary: np.ndarray | None) -> dict[str, np.ndarray]:
    if imaginary is not None and imaginary.min() < 0:
        raise ValueError(f"e2 is {imaginary.min():g}; it must be 0 or more (loss is e2 > 0)")
    index = np.sqrt(real + 1j * (0 if imaginary is None else imaginary))
    return {"n": index.real} if imaginary is None else {"n": index.real, "k": index.imag}


def _listed(columns: list[Column]) -> str:
    return ", ".join(map(str, columns[:10]))
