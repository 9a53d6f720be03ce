"""What a table's header says of its columns: axes, units and scales."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np


class Conversion(NamedTuple):
    name: str  # in a sentence
    spelling: str  # in a header: a pattern in lower case
    convert: Callable[[np.ndarray], np.ndarray]


Conversions = Mapping[str, Conversion]
_C = 299792458.0  # nm GHz
_HC = 1239.841984  # nm eV
_METRE = "met(er|re)s?"

# To nanometres.
UNITS: Conversions = {
    "nm": Conversion("nm", f"nm|nano{_METRE}", lambda x: x),
    "um": Conversion("µm", rf"[uµμ]m|\\?mu ?m|microns?|micro{_METRE}", lambda x: 1e3 * x),
    "cm-1": Conversion("cm⁻¹", r"cm[\^*({]*[-−]1|cm⁻¹|1/cm", lambda x: 1e7 / x),
    "m": Conversion("m", rf"(?<!1/)(m|{_METRE})(?![-^⁻])", lambda x: 1e9 * x),
    "mm": Conversion("mm", "mm", lambda x: 1e6 * x),
    "angstrom": Conversion("Å", "å|[aå]ngstr[oö]ms?", lambda x: x / 10),
    "ev": Conversion("eV", "ev", lambda x: _HC / x),
    "mev": Conversion("meV", "mev", lambda x: 1e3 * _HC / x),
    "thz": Conversion("THz", "thz", lambda x: 1e-3 * _C / x),
    "ghz": Conversion("GHz", "ghz", lambda x: _C / x),
    "hz": Conversion("Hz", "hz", lambda x: 1e9 * _C / x),
}
# To fractions of the power.
POWERS: Conversions = {
    "percent": Conversion(
        "percent", r"(?<!\d )% ?[a-z]*|[a-z]+\d*%|percent|pct", lambda y: y / 100
    ),
    "db": Conversion("dB", "db", lambda y: 10 ** (np.minimum(y, 100) / 10)),
    "absorbance": Conversion(
        "absorbance",
        r"abs(?! ?\((?!a\.? ?u))|absorbance|od(?! ?\d)|optical density",  # abs(S21) is a modulus
        lambda y: 10 ** -np.maximum(y, -10),
    ),
    "fraction": Conversion("fractions", "fraction", lambda y: y),
}
# To degrees. After a number, the word belongs to an angle of incidence or a temperature.
ANGLES: Conversions = {
    "degrees": Conversion("degrees", r"(?<!\d[ _])(deg|degrees?|°)", lambda y: y),
    "radians": Conversion("radians", r"(?<!\d[ _])(rad|radians?)", np.degrees),
}

_WAVELENGTH = r"(vacuum )?wave.?lengths?|lambda_?0?|lda0?|λ0?|wl|wvl"
_FREQUENCY = "freq|frequency|energy|wave.?numbers?"
_DECLARATION = re.compile(
    r"(([xy]|wavelength|frequency|energy|data)[ _-]?(axis)?[ _-]?(units?|mode)"
    r"|[xy][ _-]?axis|units?)[\s:=,;]+(?P<value>.+)"
)


def says(pattern: str, text: str) -> bool:
    """Whether the text has it as a word of its own."""
    return bool(re.search(rf"(?:^|(?<=[\s_(\[{{/,.;:=\"]))(?:{pattern})(?![^\W_])", text.lower()))


def named(conversions: Conversions, text: str) -> str | None:
    return next((key for key, each in conversions.items() if says(each.spelling, text)), None)


def is_spectral(name: str) -> bool:
    return says(f"{_WAVELENGTH}|{_FREQUENCY}", name)


def is_axis(name: str) -> bool:
    return is_spectral(name) or named(UNITS, name) is not None


def is_declaration(line: str) -> bool:
    return bool(_DECLARATION.fullmatch(line.lower()))


def declared(conversions: Conversions, notes: Iterable[str]) -> str | None:
    """By a line such as "XUNITS nm", or of the word alone, where no other such line disagrees."""
    keys = set()
    for note in map(str.lower, notes):
        if found := _DECLARATION.fullmatch(note):
            keys.add(named(conversions, found["value"]))
        keys |= {key for key, each in conversions.items() if re.fullmatch(each.spelling, note)}
    keys.discard(None)
    return keys.pop() if len(keys) == 1 else None


def in_nanometres(
    axis: np.ndarray, name: str, notes: list[str], unit: str | None
) -> tuple[np.ndarray, str]:
    """The wavelengths, and in words the unit that they had."""
    if axis.min() <= 0:
        raise ValueError(f"its axis must be positive, not {axis.min():g}; check its columns")
    key = (unit or "").lower() or named(UNITS, name) or declared(UNITS, notes)
    if key is None:
        others = {key: each for key, each in UNITS.items() if key not in ("nm", "m", "mm")}
        bare = re.fullmatch(_WAVELENGTH, name.lower()) or not (
            name or any(named(others, note) or says(_FREQUENCY, note) for note in notes)
        )
        if not bare or axis.min() < 100:
            raise ValueError('its header names no known unit; set unit, such as "nm" or "um"')
        return axis, "taken as nm"
    if key not in UNITS:
        raise ValueError(f"unit is one of {', '.join(UNITS)}, not {unit!r}")
    with np.errstate(over="ignore"):
        wavelengths = UNITS[key].convert(axis).round(9)
    if not (np.isfinite(wavelengths) & (wavelengths > 0)).all():
        raise ValueError(f"its axis is no wavelength if read in {UNITS[key].name}; check unit")
    return wavelengths, f"in {UNITS[key].name}"
