"""One sample's S-parameters as its file gives them, and what every kind of file must satisfy."""

from dataclasses import dataclass, replace

import numpy as np

from inverse_design.runtime.keys import MAX_POINTS
from inverse_design.tables.headers import in_nanometres

MAX_PORTS = 32
MAX_VALUES = 50_000_000  # frequencies x ports², of one sample or of all together
_NOISE = 0.05  # by which a power may fall below zero, or two readings at one frequency differ


@dataclass(frozen=True)
class Spectrum:
    wavelength_nm: np.ndarray  # descending, so that frequencies ascend
    values: np.ndarray  # (wavelengths, ports, ports): S if complex, else |S|²; NaN if not given
    is_touchstone: bool = False
    ohms: tuple[complex, ...] | None = None  # the ports' reference impedances, if stated
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(axis: np.ndarray, name: str, values: np.ndarray, notes: list[str]) -> "Spectrum":
        """From an axis in any order, whose name or `notes` give its unit. Raises ValueError."""
        require_size(len(axis), values.shape[-1])
        if not np.isfinite(axis).all():
            raise ValueError("its axis holds a value that is no finite number")
        axis, values = axis[axis != 0], values[axis != 0]  # DC has no wavelength
        if len(np.unique(axis)) < 2:
            raise ValueError("it has fewer than two frequencies above zero")
        given = ~np.isnan(values).all(0)
        if not given.any():
            raise ValueError("it holds nothing but NaN")
        if (broken := ~np.isfinite(values[:, given]).all(1)).any():
            raise ValueError(f"a value at {name} = {axis[broken][0]:g} is no finite number")
        if not np.iscomplexobj(values) and (least := np.nanmin(values)) < -_NOISE:
            raise ValueError(f"a power is negative ({least:.3g}); are these dB or amplitudes?")
        wavelengths, unit = _wavelengths(axis, name, notes)
        _, first, group = np.unique(-wavelengths, return_index=True, return_inverse=True)
        if (differs := (np.abs(values - values[first][group]) > _NOISE).any((1, 2))).any():
            raise ValueError(f"it has several values at {name} = {axis[differs][0]:g}")
        return Spectrum(wavelengths[first], values[first], notes=(f"Axes were {unit}.",))

    @property
    def ports(self) -> int:
        return self.values.shape[-1]

    @property
    def has_phases(self) -> bool:
        return np.iscomplexobj(self.values)

    def as_powers(self) -> "Spectrum":
        return replace(self, values=np.abs(self.values) ** 2) if self.has_phases else self


def require_size(points: int, ports: int) -> None:
    if not 1 <= ports <= MAX_PORTS:
        raise ValueError(f"it has {ports} ports; the limit is 1 to {MAX_PORTS}")
    if points > MAX_POINTS:
        raise ValueError(f"it is past the limit of {MAX_POINTS} frequencies")
    if points * ports**2 > MAX_VALUES:
        raise ValueError(f"frequencies x ports² is past the limit of {MAX_VALUES}")


def _wavelengths(axis: np.ndarray, name: str, notes: list[str]) -> tuple[np.ndarray, str]:
    if axis.min() < 0:
        raise ValueError(f"its axis must be positive, not {axis.min():g}")
    try:
        return in_nanometres(axis, name, notes, None)
    except ValueError as error:
        raise ValueError(
            f"its axis {name!r} needs a name with its unit, such as wavelength_nm or frequency_ghz"
        ) from error
