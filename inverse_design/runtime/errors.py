"""The errors and the warning that a caller is meant to catch, and checks of arguments."""

from collections.abc import Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, the key and the cause; commands exit with 2."""


class SolverError(ArithmeticError):
    """A solve broke down: a matrix was singular, or the answer was not finite."""


class ConvergenceWarning(UserWarning):
    """S has not converged at `wavelengths_nm`, where its worst entry is off by up to `errors`."""

    def __init__(
        self, message: str, wavelengths_nm: Sequence[float] = (), errors: Sequence[float] = ()
    ) -> None:
        super().__init__(message)
        self.wavelengths_nm, self.errors = wavelengths_nm, errors


def choice(key: str, value: str, known: Sequence[str]) -> str:
    if (folded := str(value).strip().lower()) not in known:
        raise InputError(f"{key}: must be one of {', '.join(known)}, not {value!r}")
    return folded


def whole(key: str, value: Any, least: int, most: int) -> int:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and value == int(value)):
        raise InputError(f"{key}: must be a whole number within the limits, {least} to {most}")
    return int(value)


def as_path(key: str, value: Any, wanted: str = "a path") -> Path:
    if not isinstance(value, str | PathLike) or value == "" or "\0" in str(value):
        raise InputError(f"{key}: must be {wanted}, not {value!r:.60}")
    return Path(value)


def require_flags(**flags: object) -> None:
    """Any text would pass for True, and "no" must not."""
    for key, value in flags.items():
        if str(value) not in ("True", "False", "None", "0", "1") or isinstance(value, str):
            raise InputError(f"{key}: must be True or False, not {value!r:.60}")
