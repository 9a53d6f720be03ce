"""From a user's table to wavelengths in nanometres, and fractions of the power or a phase."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inverse_design.recipe.columns import Column, Numbers, choices, chosen, matching, require_alike
from inverse_design.recipe.files import blamed_on, read_columns
from inverse_design.recipe.headers import ANGLES, POWERS, declared, in_nanometres, named, says
from inverse_design.recipe.values import MAX_POINTS

_NOISE = 0.2  # how far a measured fraction may stray outside 0 to 1
_JITTER = 0.05  # how far apart two scans of one curve may be, in power or in turns
_SCALES = {**POWERS, **ANGLES}
_QUANTITIES = {"T": r"%?t[xy]?%?|trans\w*", "R": r"%?r[xy]?%?|refl\w*"}
_PHASE = "phase|arg|phi|[φϕ]"
_NO_POWER = r"a|dbm|absorpt\w+|extinction|amplitude|mag|magnitude|\|.{0,80}\||abs ?\(.*|s\d,?\d"
_SQUARED = r"(\^|\*\*) ?2|²|power"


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
    table = read_columns(path)
    with blamed_on(path):
        axis = None if axis_column is None else chosen(table.columns, axis_column, "axis_column")
        data = _data(table, axis, column, usual_name, is_phase)
        axis = axis or table.axis_of(data)
        if axis is data:
            raise ValueError("column and axis_column are the same; set them apart")
        require_alike([axis, data])
        rows = len(data.values)
        if not 2 <= rows <= MAX_POINTS:
            raise ValueError(f"a spectrum has 2 to {MAX_POINTS} rows, not {rows}")
        at, in_unit = in_nanometres(axis.values, axis.name, table.notes, unit)
        order = np.argsort(at, kind="stable")
        key = _scale(data, table.notes, scale, is_phase)
        values, in_scale = (_phase if is_phase else _power)(data, order, key)
        at, values, merged = _without_repeats(at[order], values, 360 if is_phase else 1)
    how = (
        f"{path.name} was read as {rows} rows from {at[0]:g} to {at[-1]:g} nm: "
        f"{data} as {in_scale}, against {axis} {in_unit}{merged}."
    )
    return Reading(at.tolist(), values.tolist(), how)


def _data(
    table: Numbers, axis: Column | None, wanted: str | int | None, usual_name: str, is_phase: bool
) -> Column:
    others = table.besides([axis] if axis else table.axes) or table.columns[1:]
    if wanted is not None:
        if len(others) == 1 and wanted in table.notes:  # a lone sample's name is a title
            return others[0]
        is_elsewhere = not matching(others, wanted) and matching(table.columns, wanted)
        return chosen(table.columns if is_elsewhere else others, wanted, "column")
    if usual_name in table.others:
        raise ValueError(f"its column {usual_name} holds no numbers; {choices(others, 'column')}")
    candidates = [others, matching(others, usual_name)]
    if len({table.axis_of(each).place for each in others}) == 1:
        of_kind = [each for each in others if _is_angle(each.name) == is_phase]
        candidates.append(of_kind)
        if len(usual_name) < 3 and (quantity := _QUANTITIES.get(usual_name[:1])):
            # Tx may be called T or Transmission, but not Ty.
            general = quantity.replace("[xy]?", "")
            candidates.append([each for each in of_kind if says(general, each.name)])
    for found in candidates:
        if len(found) == 1:
            return found[0]
    raise ValueError(f"it has several columns of values; {choices(others, 'column')}")


def _is_angle(name: str) -> bool:
    return says(_PHASE, name) or named(ANGLES, name) is not None


def _scale(data: Column, notes: list[str], scale: str | None, is_phase: bool) -> str:
    """The recipe's, or else the header's."""
    allowed, what = (ANGLES, "a phase") if is_phase else (POWERS, "a power")
    names = [f'"{key}"'.replace("db", "dB") for key in allowed]
    ask = f"set scale to {', '.join(names[:-1])} or {names[-1]}"
    said = named(ANGLES, data.name) or named(POWERS, data.name)
    if said and said not in allowed:
        raise ValueError(f"{data} is in {_SCALES[said].name}, so it is not {what}; check column")
    if key := (scale or "").lower() or said or declared(_SCALES, notes):
        if key not in allowed:
            raise ValueError(f"{key!r} is no scale for {what}; {ask}")
        return key
    if is_phase:
        raise ValueError(f"its header does not give the unit of the phase; {ask}")
    if says(f"{_PHASE}|{_NO_POWER}", data.name) and not re.search(_SQUARED, data.name.lower()):
        raise ValueError(
            f"{data} may not be a fraction of the power; square an amplitude, or {ask}"
        )
    if not says("|".join(_QUANTITIES.values()), data.name):
        for note in notes:
            if note == "A" or named(POWERS, note) not in (None, "fraction"):
                raise ValueError(f"the line {note[:60]!r} leaves the scale in doubt; {ask}")
    return "fraction"


def _power(data: Column, order: np.ndarray, scale: str) -> tuple[np.ndarray, str]:
    is_loss = scale == "db" and says("loss|attenuation", data.name) and np.median(data.values) > 0
    values = POWERS[scale].convert(data.values[order] * (-1 if is_loss else 1))
    if values.min() < -_NOISE or values.max() > 1 + _NOISE:
        raise ValueError(
            f"read as {POWERS[scale].name}, its power runs from {values.min():.3g} to "
            f'{values.max():.3g}, not from 0 to 1; set scale to "percent", "dB" or "absorbance"'
        )
    return values, POWERS[scale].name + " of loss" * bool(is_loss)


def _phase(data: Column, order: np.ndarray, scale: str) -> tuple[np.ndarray, str]:
    if abs(data.values).max() > 1e9:
        raise ValueError(f"{data} reaches {abs(data.values).max():.3g}, which is no phase")
    return np.unwrap(ANGLES[scale].convert(data.values[order]), period=360), f"a phase in {scale}"


def _without_repeats(
    at: np.ndarray, values: np.ndarray, full_scale: float
) -> tuple[np.ndarray, np.ndarray, str]:
    """A digitised curve repeats a few wavelengths, and a sweep of several curves most of them."""
    distinct, starts, counts = np.unique(at, return_index=True, return_counts=True)
    highest, lowest = np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)
    spread, repeats = highest - lowest, int((counts > 1).sum())
    if len(distinct) < 2:
        raise ValueError(f"all its rows are at {at[0]:g} nm; check axis_column")
    if spread.max() > _JITTER * full_scale and 2 * (spread > 0).sum() >= len(distinct):
        worst = spread.argmax()
        raise ValueError(
            f"it has two different values at {distinct[worst]:g} nm, {lowest[worst]:.3g} and "
            f"{highest[worst]:.3g}, as if it held several curves; keep one, or check axis_column"
        )
    means = np.where(spread > 0, np.add.reduceat(values, starts) / counts, lowest)
    merged = f"; values at {repeats} repeated wavelength{'s' * (repeats > 1)} were averaged"
    return distinct, means, merged if spread.any() else ""
