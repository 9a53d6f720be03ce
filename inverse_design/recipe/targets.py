"""What a recipe may ask for: resonances, spectra, and masks that a spectrum must stay inside."""

import itertools
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from inverse_design.recipe.spectra import MAX_POINTS, read_spectrum
from inverse_design.recipe.table import Table
from inverse_design.recipe.values import Number, Wavelength, WavelengthRange, Word

MIN_Q, MAX_Q = 2.0, 1e7
MAX_TARGETS = 20  # of each kind
Wavelengths = tuple[float, float]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Tolerance = Annotated[Number, Field(gt=0, le=1)]


class Target(Table):
    kind: ClassVar[str]

    polarization: Annotated[Literal["x", "y", "any"], Word] = "any"
    weight: Annotated[Number, Field(ge=1e-3, le=1e3)] = 1.0  # in the search; never in the verdict


class ResonanceTarget(Target):
    kind: ClassVar = "resonance"
    header: ClassVar = "[[target.resonance]]"

    wavelength_nm: Wavelength
    q: Annotated[Number, Field(ge=MIN_Q, le=MAX_Q)]
    tolerance_nm: Annotated[Number, Field(gt=0)] = 0.0
    q_tolerance: Annotated[Number, Field(gt=0, lt=1)] = 0.05
    min_contrast: Annotated[Number, Field(ge=0, lt=1)] = 0.3
    clear_nm: Annotated[Number, Field(ge=0)] = 0.0

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if not self.tolerance_nm:
            default = max(self.linewidth_nm / 10, 5e-4 * self.wavelength_nm)
            object.__setattr__(self, "tolerance_nm", round(default, 9))
        if self.clear_nm > self.wavelength_nm / 3:
            raise ValueError("clear_nm is at most a third of the wavelength")
        return self

    @property
    def linewidth_nm(self) -> float:
        return self.wavelength_nm / self.q


class CurveTarget(Target):
    """Bounds on T or R across a range. With "any" polarisation they hold for x, and for y."""

    quantity: Annotated[Literal["transmission", "reflection"], Word]
    wavelength_nm: tuple[float, ...]

    @property
    def columns(self) -> list[int]:
        """Among Tx, Rx, Ty and Ry."""
        firsts = {"x": [0], "y": [2], "any": [0, 2]}[self.polarization]
        return [first + (self.quantity == "reflection") for first in firsts]

    def span(self, band: Wavelengths) -> Wavelengths:
        return max(self.wavelength_nm[0], band[0]), min(self.wavelength_nm[-1], band[1])

    @abstractmethod
    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that is wanted."""

    @property
    @abstractmethod
    def allowance(self) -> tuple[float, float]:
        """How far outside its bounds a spectrum may be: in the rms, and at the worst point."""


class SpectrumTarget(CurveTarget):
    """`wavelength_nm` and `values` come from the file, unless the recipe lists them itself."""

    kind: ClassVar = "spectrum"
    header: ClassVar = "[[target.spectrum]]"

    file: str | None = None
    column: int | str | None = None
    axis_column: int | str | None = None
    unit: Annotated[Literal["nm", "um", "m", "ev", "thz", "ghz", "cm-1"] | None, Word] = None
    scale: Annotated[Literal["fraction", "percent", "absorbance", "db"] | None, Word] = None
    rms: Tolerance = 0.03
    max_error: Tolerance = 0.25
    wavelength_nm: Annotated[tuple[Wavelength, ...], Field(max_length=MAX_POINTS)] = ()
    values: Annotated[tuple[Fraction, ...], Field(max_length=MAX_POINTS)] = ()

    @model_validator(mode="after")
    def _resolved(self, info: ValidationInfo) -> Self:
        if not self.values:
            if self.file is None:
                raise ValueError("file is required, but missing")
            if self.wavelength_nm:
                raise ValueError("the file gives wavelength_nm; use [band] to take a part of it")
            path = self.path(info.context or Path())
            usual = self.quantity[0].upper() + self.polarization.replace("any", "")
            keys = self.column, self.axis_column, self.unit, self.scale
            wavelengths, values, _ = read_spectrum(path, *keys, usual)
            if not 100 <= wavelengths[0] <= wavelengths[-1] <= 1e6:
                span = f"{wavelengths[0]:.4g} to {wavelengths[-1]:.4g} nm"
                raise ValueError(f"{path}: it reads as {span}, outside 100 to 1e6; check unit")
            object.__setattr__(self, "wavelength_nm", tuple(wavelengths))
            object.__setattr__(self, "values", tuple(min(max(each, 0.0), 1.0) for each in values))
        if not 2 <= len(self.values) == len(self.wavelength_nm) or any(
            one >= following for one, following in itertools.pairwise(self.wavelength_nm)
        ):
            raise ValueError("wavelength_nm must ascend, and have one entry for each of values")
        return self

    def path(self, folder: Path) -> Path:
        """Of the file, for a recipe in `folder`."""
        return folder / (self.file or "").replace("\\", "/")

    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = np.interp(wavelengths, self.wavelength_nm, self.values)
        return wanted, wanted

    @property
    def allowance(self) -> tuple[float, float]:
        return self.rms, self.max_error


class MaskTarget(CurveTarget):
    kind: ClassVar = "mask"
    header: ClassVar = "[[target.mask]]"

    wavelength_nm: WavelengthRange
    min: Fraction = 0.0
    max: Fraction = 1.0

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if self.min == 0 and self.max == 1:
            raise ValueError("give a min above 0, a max below 1, or both")
        if self.min >= self.max:
            raise ValueError(f"min = {self.min:g} must be below max = {self.max:g}")
        return self

    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A side that every spectrum keeps is moved out of reach of any uncertainty."""
        low, high = self.min or -2.0, self.max if self.max < 1 else 3.0
        return np.full_like(wavelengths, low), np.full_like(wavelengths, high)

    @property
    def allowance(self) -> tuple[float, float]:
        return 0.0, 0.0


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


_List, _Limit = BeforeValidator(_listed), Field(max_length=MAX_TARGETS)


class Targets(Table):
    resonance: Annotated[tuple[ResonanceTarget, ...], _List, _Limit] = ()
    spectrum: Annotated[tuple[SpectrumTarget, ...], _List, _Limit] = ()
    mask: Annotated[tuple[MaskTarget, ...], _List, _Limit] = ()

    @property
    def curves(self) -> tuple[CurveTarget, ...]:
        return *self.spectrum, *self.mask

    def __bool__(self) -> bool:
        return bool(self.resonance or self.curves)

    def weight(self, target: Target) -> float:
        """Over the lightest target's, so that a miss of 1 is never more than a tolerance."""
        return target.weight / min(each.weight for each in (*self.resonance, *self.curves))

    def key(self, target: Target) -> str:
        """As a message names it."""
        count = [each is target for each in getattr(self, target.kind)].index(True) + 1
        return f"target.{target.kind}[{count}]"
