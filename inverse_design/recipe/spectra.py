"""From a user's table to wavelengths in nanometres and fractions of the power."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from inverse_design.errors import InputError
from inverse_design.recipe.files import Numbers, read_numbers

MAX_POINTS = 200_000
_NOISE = 0.2  # how far a measured fraction may stray outside 0 to 1

# For each name that a recipe may give: how a header says it, and the conversion.
Conversions = dict[str, tuple[str, Callable[[float], float]]]
_UNITS: Conversions = {
    "nm": ("nm|nanomet(er|re)s?", lambda x: x),
    "um": ("[uµμ]m|microns?|micromet(er|re)s?", lambda x: 1e3 * x),
    "cm-1": (r"cm\^?-1|cm⁻¹|1/cm", lambda x: 1e7 / x),
    "m": ("m", lambda x: 1e9 * x),
    "ev": ("ev", lambda x: 1239.841984 / x),
    "thz": ("thz", lambda x: 299792.458 / x),
    "ghz": ("ghz", lambda x: 299792458 / x),
}
_SCALES: Conversions = {
    "percent": ("%[tr]?|[tr][xy]?%|percent", lambda y: y / 100),
    "db": ("db", lambda y: 10 ** (min(y, 100) / 10)),
    "absorbance": ("abs|absorbance|od", lambda y: 10 ** -max(y, -10)),
    "fraction": ("fraction", lambda y: y),
}


class Reading(NamedTuple):
    wavelength_nm: list[float]  # ascending
    values: list[float]  # fractions, unclipped; or a phase in degrees, unwrapped
    how: str  # the file was read, in words


def read_spectrum(
    path: Path,
    column: str | int | None,
    axis_column: str | int | None,
    unit: str | None,
    scale: str | None,
    usual_name: str,
    is_phase: bool = False,
) -> Reading:
    """Ascending and unclipped. Of several columns, none of them named, `usual_name` is taken."""
    table = read_numbers(path)
    if not 2 <= len(table.rows) <= MAX_POINTS:
        raise InputError(f"{path}: a spectrum has 2 to {MAX_POINTS} rows, not {len(table.rows)}")
    if axis_column is None:
        named = (
            n
            for n, name in zip(table.places, table.names, strict=False)
            if _named(_UNITS, name) or _is_wavelength(name)
        )
        axis_column = next(named, table.places[0])
    axis = _column(table, axis_column, "axis_column", path)
    if column is None:
        column = table.places[1 - axis] if len(table.rows[0]) == 2 else usual_name
    if (data := _column(table, column, "column", path)) == axis:
        raise InputError(f"{path}: column and axis_column are the same; set them apart")
    names = table.names or [""] * len(table.rows[0])
    positions = [row[axis] for row in table.rows]
    unit = unit or _named(_UNITS, names[axis])
    in_nm = min(positions) >= 100 and (not names[axis] or _is_wavelength(names[axis]))
    if not (unit or in_nm):
        raise InputError(f'{path}: its header names no known unit; set unit, such as "nm" or "um"')
    if min(positions) <= 0:
        raise InputError(
            f"{path}: its axis must be positive, not {min(positions):g}; check axis_column"
        )
    to_nm = _UNITS[unit or "nm"][1]
    to_fraction = _SCALES[scale or _named(_SCALES, names[data]) or "fraction"][1]
    points = sorted({(round(to_nm(row[axis]), 9), to_fraction(row[data])) for row in table.rows})
    for (at, _), (following, _) in itertools.pairwise(points):
        if at == following:
            raise InputError(f"{path}: it has two different values at {at:g} nm")
    wavelengths, values = map(list, zip(*points, strict=True))
    if min(values) < -_NOISE or max(values) > 1 + _NOISE:
        raise InputError(
            f"{path}: as fractions its values run from {min(values):.3g} to {max(values):.3g}, "
            'not from 0 to 1; set scale to "percent", "dB" or "absorbance"'
        )
    return Reading(wavelengths, values, f"{path.name} was read as {len(values)} rows.")


def _is_wavelength(header: str) -> bool:
    return bool(re.fullmatch(r"wave.?length|lambda|λ|wl", header.lower()))


def _named(conversions: Conversions, header: str) -> str | None:
    words = re.split(r"[\s_()\[\],.]+|(?<=[a-z])/", header.lower())
    said = (
        n for n, (spelling, _) in conversions.items() for w in words if re.fullmatch(spelling, w)
    )
    return next(said, None)


def _column(table: Numbers, wanted: str | int, key: str, path: Path) -> int:
    """By number from 1, by name, or by a name without its unit."""
    name = re.sub(r" +([(\[])", r"\1", str(wanted).strip().lower())
    for spelling in (re.escape(name), re.escape(name) + r"[\s(\[].*"):
        found = [i for i, each in enumerate(table.names) if re.fullmatch(spelling, each.lower())]
        if len(found) == 1 and isinstance(wanted, str):
            return found[0]
    if name.isdecimal() and int(name) in table.places:
        return table.places.index(int(name))
    choices = ", ".join(map(str, [*table.names[:30], *table.places[:30]]))
    raise InputError(
        f"{path}: no single column of numbers is {wanted!r}; set {key} to one of {choices}"
    )
