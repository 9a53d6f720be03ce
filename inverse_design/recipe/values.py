"""Numbers, lengths, ranges and words, as people type them."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

MAX_LENGTH = 1e6
MAX_POINTS = 200_000  # of a spectrum


def number(value: Any) -> float:
    """A finite number, bare or in quotes."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f"must be a number, not {value!r}")
    try:
        result = float(value)
    except (ValueError, OverflowError):
        raise ValueError(
            f"must be a plain number, with a decimal point and no unit, not {value!r}"
        ) from None
    if not math.isfinite(result):
        raise ValueError(f"must be a finite number, not {value}")
    return result


def word(value: Any) -> Any:
    return re.sub("[ _]", "-", value.strip().lower()) if isinstance(value, str) else value


def listed(value: Any) -> Any:
    """One table may stand for a list of one."""
    return [value] if isinstance(value, dict) else value


def beside(folder: Path | None, file: str) -> Path:
    """A file that a recipe in `folder` names."""
    return (folder or Path()) / file.replace("\\", "/")


def _length(least: float) -> Callable[[Any], float]:
    """Reads lengths. Any below `least` is far likelier a slip of the unit than a real one."""

    def read(value: Any) -> float:
        length = number(value)
        if length <= 0:
            raise ValueError(f"must be positive, not {length:g}")
        if length < least:
            unit, factor = ("metres", 1e9) if length < 1e-4 else ("micrometres", 1e3)
            raise ValueError(
                f"{length:g} looks like {unit}; lengths are in nanometres, "
                f"and this one is at least {least:g} (did you mean {length * factor:g}?)"
            )
        if length > MAX_LENGTH:
            raise ValueError(f"{length:g} is past the limit of {MAX_LENGTH:.0f} nm")
        return length

    return read


def _film(value: Any) -> float:
    """A coat may be a nanometre or two, but a decimal below 5 is likelier micrometres."""
    if isinstance(value, list | tuple):
        raise ValueError("only the patterned layer's thickness can be searched; give one number")
    return _length(1 if number(value).is_integer() else 5)(value)


def area(value: Any) -> float:
    size = number(value)
    if size < 0 or 0 < size < 1:
        raise ValueError(f"must be 0, or at least 1 square nanometre, not {size:g}")
    return size


def _pair(value: Any, least: float) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"must be a pair [low, high], not {value!r}")
    low, high = map(_length(least), value)
    if low > high:
        raise ValueError(f"must be [low, high], but {low:g} is above {high:g}")
    return low, high


def _period(value: Any) -> int | tuple[int, int]:
    ends = _pair(value if isinstance(value, list | tuple) else (value, value), 50)
    low, high = math.ceil(ends[0]), math.floor(ends[1])
    if low > high:
        raise ValueError(f"must be whole nanometres, as designs lie on a 1 nm grid, not {value}")
    return low if low == high else (low, high)


def _thickness(value: Any) -> float | tuple[float, float]:
    """No mask sets a thickness, so it need not be whole. One that is whole stays an integer."""
    ends = _pair(value if isinstance(value, list | tuple) else (value, value), 5)
    low, high = (int(end) if end.is_integer() else end for end in ends)
    return low if low == high else (low, high)


Word = BeforeValidator(word)
_LengthUnit = Literal["nm", "um", "mm", "m", "pm", "angstrom"]
_FrequencyUnit = Literal["thz", "ghz", "mhz", "khz", "hz", "rad/s", "rad/ps", "rad/fs"]
AxisUnit = Annotated[Literal[_LengthUnit, "ev", "mev", "cm-1", _FrequencyUnit] | None, Word]
Number = Annotated[float, BeforeValidator(number)]
Length = Annotated[float, BeforeValidator(_length(5))]
FilmThickness = Annotated[float, BeforeValidator(_film)]
Wavelength = Annotated[float, BeforeValidator(_length(100))]
WavelengthRange = Annotated[tuple[float, float], BeforeValidator(lambda pair: _pair(pair, 100))]
Period = Annotated[int | tuple[int, int], BeforeValidator(_period)]
Thickness = Annotated[int | float | tuple[int | float, int | float], BeforeValidator(_thickness)]
