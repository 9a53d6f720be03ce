"""From the numbers in a file to a dispersion that a passive material can have."""

import numpy as np

from inverse_design.recipe.materials.dispersion import Dispersion, Formula, Tabulated

_SAMPLES = 4001  # wavelengths at which a formula is tried
_REPEAT = 0.05  # how far apart two values at one wavelength may be, over the larger or 1


def tabulated(name: str, wavelength_nm: np.ndarray, values: np.ndarray) -> Tabulated:
    """Of "n" or "k", in any order. Where rounding repeats a wavelength, the mean is taken."""
    if not (np.isfinite(wavelength_nm) & (wavelength_nm > 0)).all():
        raise ValueError("its wavelengths must be positive and finite")
    _require_passive(name, wavelength_nm, values)
    distinct, place = np.unique(wavelength_nm.round(9), return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"it gives {name} at fewer than two wavelengths; give that as a number")
    means = np.bincount(place, values) / np.bincount(place)
    apart = 2 * abs(values - means[place]) > _REPEAT * np.maximum(values, 1)
    if apart.any():
        raise ValueError(f"it has two different values of {name} at {wavelength_nm[apart][0]:g} nm")
    return Tabulated(tuple(distinct.tolist()), tuple(means.tolist()))


def dispersion(source: str, n: Formula | Tabulated | None, k: Tabulated | None) -> Dispersion:
    if n is None:
        raise ValueError("it gives only k; a material needs n as well")
    whole = Dispersion(source, n, k)
    start, end = whole.range_nm
    if start >= end:
        raise ValueError("its n and its k have no wavelengths in common")
    grid = np.geomspace(start, end, _SAMPLES)
    with np.errstate(all="ignore"):
        _require_passive("n", grid, n(grid))
    return whole


def _require_passive(name: str, wavelength_nm: np.ndarray, values: np.ndarray) -> None:
    good = np.isfinite(values) & (values > 0 if name == "n" else values >= 0)
    if not good.all():
        rule = "positive" if name == "n" else "0 or more (loss is k > 0, as in n + ik)"
        raise ValueError(
            f"{name} is {values[~good][0]:g} at {wavelength_nm[~good][0]:g} nm; "
            f"it must be finite and {rule}"
        )
