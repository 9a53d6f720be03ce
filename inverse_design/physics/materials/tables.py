"""Tables of n and k, or of the permittivity."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from inverse_design.physics.materials.dispersion import (
    Dispersion,
    dispersion,
    tabulated,
    without_noise,
)
from inverse_design.runtime.keys import MAX_POINTS
from inverse_design.tables.columns import Column, Numbers, require_alike
from inverse_design.tables.files import read_columns
from inverse_design.tables.headers import Meaning, in_nanometres, meaning, mentions

_MAX_INDEX = 1000  # metals stay below it up to a wavelength of 0.1 mm
_PARTS = {
    Meaning("n"): "n",
    Meaning("n", part="real"): "n",
    Meaning("k"): "k",
    Meaning("k", part="imaginary"): "k",
    Meaning("n", part="imaginary"): "k",
    Meaning("permittivity"): "e1",
    Meaning("permittivity", part="real"): "e1",
    Meaning("permittivity", part="imaginary"): "e2",
}
_ASK = (
    'set columns to their names from the left, such as ["nm", "n", "k"] or ["nm", "e1", "e2"] '
    'for a permittivity, with "" for one that is not to be read'
)


def from_table(path: Path, unit: str | None, names: Sequence[str] | None) -> Dispersion:
    table = read_columns(path).untangled()
    table = _renamed(table, names) if names else table
    parts = _by_name(table) if any(each.name for each in table.columns) else _by_place(table)
    real, *loss = parts = _with_imaginary_part(parts)
    axes = {part: table.axis_of(column) for part, column in parts.items()}
    if rival := table.rival_of(axes[real], parts[real]):
        raise ValueError(f"its axis may be {axes[real]}, or another such as {rival}; {_ASK}")
    values = {part: -c.values if c.name[:1] == "-" else c.values for part, c in parts.items()}
    for part in loss:
        if np.nanmax(values[part]) <= 0 and (without_noise(values[part]) < 0).any():
            is_one = parts[part].place == parts[real].place
            other = f'"{real}-i{part}"' if is_one else f'"{real}", "-{part}"'
            raise ValueError(
                f"{part} is never positive, but loss is {part} > 0; for the other sign, "
                f'set columns to names such as ["nm", {other}]'
            )
    if real == "e1":
        require_alike(list(parts.values()))
        axes = dict.fromkeys(axes, axes[real])
        values = _index(values["e1"], values.get("e2"))
    curves, units = {}, []
    for (part, each), axis in zip(values.items(), axes.values(), strict=True):
        if len(each) > MAX_POINTS:
            raise ValueError(f"it is past the limit of {MAX_POINTS} rows")
        # The CSV files of refractiveindex.info have the header "wl", and are in micrometres.
        is_export = (axis.name + parts[real].name).lower() == "wln" and axis.values.min() < 100
        name = "wl (um)" if is_export else axis.name
        at, in_unit = in_nanometres(axis.values, name, table.notes, unit)
        curves[part] = tabulated(part, at[at > 0], each[at > 0], _MAX_INDEX)
        units.append(in_unit)
    whole = dispersion("", curves["n"], curves.get("k"))
    start, end = whole.range_nm
    columns = " and ".join(f"{part} from {column}" for part, column in parts.items())
    how = (
        f"{path.name} was read as {len(axes[real].values)} rows from {start:g} to {end:g} nm: "
        f"{'the permittivity, ' * (real == 'e1')}{columns}, against {axes[real]} {units[0]}"
        f"{', with k = 0' * (not loss)}."
    )
    return replace(whole, source=how)


def _renamed(table: Numbers, names: Sequence[str]) -> Numbers:
    """Keeps only the columns that the recipe names. An axis without a unit keeps the file's."""
    given = {place: name for place, name in enumerate(map(str.strip, names), 1) if name}
    if absent := given.keys() - {each.place for each in table.columns}:
        raise ValueError(f"columns names a column {min(absent)}, where the file has no numbers")
    for name in given.values():
        if not (meaning(name).is_axis or _part(name)):
            raise ValueError(f"columns has the unknown name {name[:60]!r}; {_ASK}")
    columns = []
    for each in (each for each in table.columns if each.place in given):
        said = meaning(name := given[each.place])
        keeps_own = said.is_axis and not said.unit and each.meaning.is_axis and each.meaning.unit
        columns.append(each if keeps_own else replace(each, name=name))
    if not any(each.meaning.is_axis for each in columns):
        raise ValueError(f"columns names no axis; {_ASK}")
    return Numbers(columns, table.notes, [])


def _by_name(table: Numbers) -> dict[str, Column]:
    """n and any k, or else e1 and any e2."""
    curves = table.curves
    # An ellipsometer puts the name of the layer after each, as in "n, Oxide" and "k, Oxide".
    layers = {each.name.partition(", ")[2] for each in curves}
    layer = f", {layers.pop()}" if len(layers) == 1 < len(curves) else ""
    found: dict[str, list[Column]] = {}
    for column in curves:
        part = _part(column.name) or _part(column.name.removesuffix(layer))
        found.setdefault(part, []).append(column)
    real, loss = ("n", "k") if "n" in found else ("e1", "e2")
    for part in (real, loss):
        if len(found.get(part, ())) > 1:
            both = " and ".join(map(str, found[part][:2]))
            raise ValueError(f"{both} could both be {part}, and materials are isotropic; {_ASK}")
    if real not in found:
        raise ValueError(f"its header names none of {_listed(curves)} as n or as e1; {_ASK}")
    if loss not in found:
        if loss in map(_part, table.others):
            raise ValueError(f"its column {loss} holds no numbers; fill it, or {_ASK}")
        # The loss under another name would be dropped.
        if others := [each for each in curves if each is not found[real][0]]:
            raise ValueError(f"beside {real} it has {_listed(others)}, but no {loss}; {_ASK}")
    return {part: found[part][0] for part in (real, loss) if part in found}


def _with_imaginary_part(parts: dict[str, Column]) -> dict[str, Column]:
    """Cells such as 3.48+0.01i hold the loss too. Under a name such as "n-ik", its sign turns."""
    (real, column), *others = parts.items()
    if (whole := column.complex_values) is None or (others and not whole.imag.any()):
        return parts
    loss = "k" if real == "n" else "e2"
    if others:
        raise ValueError(f"the complex {column} and {others[0][1]} both give {loss}; {_ASK}")
    name = "-" * bool(re.search("[-−] ?[ij]", column.name.lower())) + "imaginary part"
    return {
        real: replace(column, values=whole.real),
        loss: replace(column, values=whole.imag, name=name),
    }


def _part(name: str) -> str:
    """A minus before the name of a loss turns its sign."""
    part = _PARTS.get(replace(meaning(name.removeprefix("-")), condition=""), "")
    return "" if name.startswith("-") and part in ("n", "e1") else part


def _by_place(table: Numbers) -> dict[str, Column]:
    """Only a table without any header is taken to hold n and k."""
    if len(table.columns) > 3:
        raise ValueError(f"it has {len(table.columns)} columns and no header; {_ASK}")
    if table.unfit_header:
        raise ValueError(
            f"its header {table.unfit_header[:60]!r} does not name the columns; {_ASK}"
        )
    if any(re.fullmatch("e1 ?e2", note.lower()) for note in table.notes):  # as WVASE writes
        return dict(zip(("e1", "e2"), table.columns[1:], strict=False))
    for note, said in mentions(table.notes):
        if said.quantity in ("permittivity", "T", "R", "A", "?"):
            what = "the permittivity" if said.quantity == "permittivity" else "another quantity"
            raise ValueError(f"the line {note[:60]!r} speaks of {what}; {_ASK}")
    return dict(zip(("n", "k"), table.columns[1:], strict=False))


def _index(real: np.ndarray, imaginary: np.ndarray | None) -> dict[str, np.ndarray]:
    index = np.sqrt(real + 1j * (0 if imaginary is None else without_noise(imaginary)))
    return {"n": index.real} if imaginary is None else {"n": index.real, "k": index.imag}


def _listed(columns: list[Column]) -> str:
    return ", ".join(map(str, columns[:4]))
