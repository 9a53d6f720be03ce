"""Tables of n and k."""

from pathlib import Path

import numpy as np

from inverse_design.recipe.files import read_numbers
from inverse_design.recipe.materials.checks import dispersion, tabulated
from inverse_design.recipe.materials.dispersion import Dispersion
from inverse_design.recipe.spectra import _UNITS, _named


def from_table(path: Path, unit: str | None) -> Dispersion:
    table = read_numbers(path)
    names = [name.lower() for name in table.names] or ["", "n", "k"][: len(table.places)]
    if names[1:] not in (["n"], ["n", "k"]):
        raise ValueError("its columns must be the wavelength, n and optionally k")
    axis, n, *k = np.array(table.rows).T
    unit = unit or _named(_UNITS, names[0]) or ("nm" if axis.min() >= 100 else None)
    if unit is None:
        raise ValueError('its header names no known unit; set unit, such as "nm" or "um"')
    at = np.vectorize(_UNITS[unit][1])(axis)
    source = f"{path.name} was read as {len(at)} rows, from {at.min():g} to {at.max():g} nm."
    return dispersion(source, tabulated("n", at, n), tabulated("k", at, k[0]) if k else None)
