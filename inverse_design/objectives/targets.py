"""What a recipe may ask for: resonances, spectra, and masks that a spectrum must stay inside."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from inverse_design.runtime.deferred import np
from inverse_design.runtime.keys import (
    MAX_POINTS,
    AxisUnit,
    Number,
    Table,
    Wavelength,
    WavelengthRange,
    Word,
    beside,
    key,
    listed,
)
from inverse_design.tables.flaws import Flaw

MIN_Q, MAX_Q = 2.0, 1e7
MAX_TARGETS = 20  # of each kind
Wavelengths = tuple[float, float]
Positive = Annotated[Number, Field(gt=0)]
_Q = Annotated[Number, Field(ge=MIN_Q, le=MAX_Q)]
_Relative = Annotated[Number, Field(gt=0, lt=1)]
_Quantity = Literal[
    "transmission", "reflection", "absorption", "transmission-phase", "reflection-phase"
]
_Scale = Literal["fraction", "percent", "absorbance", "db", "amplitude", "degrees", "radians"]


class Target(Table):
    kind: ClassVar[str]

    polarization: Annotated[Literal["x", "y", "any", "left", "right"], Word] = key(
        'The direction of E, or [circular light](conventions.md#light). With `"any"`, a spectrum '
        "or mask must hold for both x and y.",
        "any",
    )
    weight: Annotated[Number, Field(ge=1e-3, le=1e3)] = key(
        "How much the search favours this target over the others. It never changes a verdict.", 1.0
    )

    @abstractmethod
    def edge_defaults(self) -> dict[str, float]:
        """The tolerances for the eroded and the dilated pattern, by their keys."""

    @abstractmethod
    def off_edge(self) -> Self:
        """With those tolerances in place of its own."""


class ResonanceTarget(Target):
    kind: ClassVar = "resonance"
    header: ClassVar = "[[target.resonance]]"

    polarization: Annotated[Literal["x", "y", "any"], Word] = key(
        'With `"x"` or `"y"`, at least 90% of the radiated power has E along that axis.', "any"
    )
    wavelength_nm: Wavelength = key("Of the pole, not of a dip in the spectrum.")
    q: _Q | None = key("The total Q.", None, left_out="required, or `min_q`")
    min_q: _Q | None = key("In place of `q`: a lower bound on it.", None)
    tolerance_nm: Positive = key(
        "Of the wavelength.",
        0.0,
        left_out="a tenth of the linewidth, or 0.05% of the wavelength if that is more",
    )
    q_tolerance: _Relative = key("Relative, for `q`.", 0.05)
    min_contrast: Annotated[Number, Field(ge=0, lt=1)] = key(
        "The least swing of T or R within three linewidths on either side, in the line's stronger "
        "polarisation.",
        0.3,
    )
    clear_nm: Annotated[Number, Field(ge=0)] = key(
        "No other resonance within this distance may have more than 10% of its power in the wanted "
        'polarisation or, for `"any"`, in the line\'s own.',
        0.0,
    )
    edge_tolerance_nm: Positive | None = key(
        "With `edge_error_nm`: `tolerance_nm` for the eroded and the dilated pattern.",
        None,
        left_out="a linewidth, or twice `tolerance_nm` if that is more",
    )
    edge_q_tolerance: _Relative | None = key(
        "Likewise for Q, and also below a `min_q`.",
        None,
        left_out="0.25, or `q_tolerance` if that is more",
    )

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if (self.q is None) == (self.min_q is None):
            raise ValueError("one of q and min_q is required: the Q itself, or a lower bound on it")
        if not self.tolerance_nm:
            self.settle(tolerance_nm=round(usual_tolerance(self.wavelength_nm, self.aimed_q), 9))
        if self.clear_nm > self.wavelength_nm / 3:
            raise ValueError("clear_nm is at most a third of the wavelength")
        return self

    @property
    def aimed_q(self) -> float:
        return self.q or self.min_q or 0.0

    @property
    def linewidth_nm(self) -> float:
        return self.wavelength_nm / self.aimed_q

    def edge_defaults(self) -> dict[str, float]:
        return {
            "edge_tolerance_nm": round(max(self.linewidth_nm, 2 * self.tolerance_nm), 9),
            "edge_q_tolerance": max(0.25, self.q_tolerance),
        }

    def off_edge(self) -> Self:
        spare = self.edge_q_tolerance or 0.0
        changes = {"tolerance_nm": self.edge_tolerance_nm, "q_tolerance": spare}
        return self.model_copy(update=changes | {"min_q": self.min_q and self.min_q * (1 - spare)})


def usual_tolerance(wavelength_nm: float, q: float) -> float:
    return max(wavelength_nm / q / 10, 5e-4 * wavelength_nm)


class CurveTarget(Target):
    """Bounds on a power or a phase across a range. With "any" polarisation they hold for x, and
    for y. Powers are fractions, and phases are in degrees."""

    quantity: Annotated[_Quantity, Word] = key("A fraction of the power, or a phase in degrees.")
    analyzer: Annotated[Literal["all", "same", "cross", "x", "y", "left", "right"], Word] = key(
        'The outgoing polarisation that counts. `"same"` and `"cross"` go by the incoming one.',
        "all",
        left_out='`"all"`, or `"same"` for a phase',
    )
    edge_tolerance: Positive | None = key(
        "With `edge_error_nm`: what the eroded and the dilated pattern may add to `rms` and "
        "`max_error`, or to each bound.",
        None,
        left_out="0.05, or 9°",
    )
    wavelength_nm: tuple[float, ...]

    @model_validator(mode="after")
    def _analysed(self) -> Self:
        if self.is_phase and "analyzer" not in self.model_fields_set:
            self.settle(analyzer="same")
        if self.is_phase and self.analyzer == "all":
            raise ValueError('a phase is that of one polarisation, so analyzer can\'t be "all"')
        if self.quantity == "absorption" and self.analyzer != "all":
            raise ValueError("absorbed light passes no analyzer; leave that key out")
        self._require_in_scale("edge_tolerance")
        return self

    def _require_in_scale(self, name: str) -> None:
        if (value := getattr(self, name) or 0) > self.full_scale:
            raise ValueError(f"{name} must be at most {self.full_scale:g}, not {value:g}")

    @property
    def is_phase(self) -> bool:
        return self.quantity.endswith("phase")

    @property
    def label(self) -> str:
        """What is measured, in words."""
        passed = {"all": "", "same": "co-polarised ", "cross": "cross-polarised "}
        name = self.quantity.replace("-phase", " phase in degrees")
        if self.analyzer in passed:
            return passed[self.analyzer] + name
        return f"{name} through an analyzer for {self.analyzer}"

    @property
    def full_scale(self) -> float:
        """The most by which a value can be off."""
        return 180.0 if self.is_phase else 1.0

    @property
    def lights(self) -> tuple[str, ...]:
        """The incoming polarisations for which it must hold."""
        return ("x", "y") if self.polarization == "any" else (self.polarization,)

    def span(self, band: Wavelengths) -> Wavelengths:
        return max(self.wavelength_nm[0], band[0]), min(self.wavelength_nm[-1], band[1])

    def edge_defaults(self) -> dict[str, float]:
        return {"edge_tolerance": 0.05 * self.full_scale}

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

    file: str | None = key(
        "[A table of numbers](files.md#spectra), relative to the recipe.",
        None,
        left_out="required, or `values`",
    )
    column: int | str | None = key(
        "Of the values: a name, or a number from 1.", None, left_out="from the header"
    )
    axis_column: int | str | None = key("Likewise, of the axis.", None, left_out="from the header")
    unit: AxisUnit = key("Of the axis.", None, left_out="from the header")
    scale: Annotated[_Scale | None, Word] = key(
        "Of the values. An amplitude is squared. The last two are for a phase.",
        None,
        left_out="from the header",
    )
    rms: Positive = key("The error allowed.", 0.0, left_out="0.03, or 5.4°")
    max_error: Positive = key(
        "The error allowed at the worst point, so that a narrow line can't hide in the rms.",
        0.0,
        left_out="0.25, or 45°",
    )
    wavelength_nm: Annotated[tuple[Wavelength, ...], Field(max_length=MAX_POINTS)] = key(
        "In place of `file`: ascending wavelengths.", ()
    )
    values: Annotated[tuple[Number, ...], Field(max_length=MAX_POINTS)] = key(
        "In place of `file`: what is wanted at each wavelength.", ()
    )
    reading: str = Field("", exclude=True)  # how the file was read, in words
    flaws: tuple[Flaw, ...] = Field((), exclude=True)  # of the file, which the band must avoid

    @model_validator(mode="after")
    def _resolved(self, info: ValidationInfo) -> Self:
        for name, share in (("rms", 0.03), ("max_error", 0.25)):
            self.settle(**{name: getattr(self, name) or round(share * self.full_scale, 9)})
            self._require_in_scale(name)
        if not self.values:
            self._read(info)
        if not 2 <= len(self.values) == len(self.wavelength_nm) or any(
            one >= following for one, following in itertools.pairwise(self.wavelength_nm)
        ):
            raise ValueError("wavelength_nm must ascend, and have one entry for each of values")
        if self.is_phase:
            self.settle(values=tuple(np.unwrap(self.values, period=360).tolist()))
        elif not 0 <= min(self.values) <= max(self.values) <= 1:
            raise ValueError("values are fractions, from 0 to 1")
        return self

    def _read(self, info: ValidationInfo) -> None:
        from inverse_design.tables.spectra import Wanted, read_spectrum  # loads NumPy

        if self.file is None:
            raise ValueError("file is required, but missing")
        if self.wavelength_nm:
            raise ValueError("the file gives wavelength_nm; use [band] to take a part of it")
        about = self.quantity[0].upper(), self.polarization, self.is_phase
        wanted = Wanted(*about, self.column, self.axis_column, self.unit, self.scale)
        wavelengths, values, how, flaws = read_spectrum(beside(info.context, self.file), wanted)
        values = values if self.is_phase else [min(max(each, 0.0), 1.0) for each in values]
        self.settle(
            wavelength_nm=tuple(wavelengths), values=tuple(values), reading=how, flaws=flaws
        )

    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = np.interp(wavelengths, self.wavelength_nm, self.values)
        return wanted, wanted

    @property
    def allowance(self) -> tuple[float, float]:
        return self.rms, self.max_error

    def off_edge(self) -> Self:
        more = self.edge_tolerance or 0.0
        return self.model_copy(update={"rms": self.rms + more, "max_error": self.max_error + more})


class MaskTarget(CurveTarget):
    kind: ClassVar = "mask"
    header: ClassVar = "[[target.mask]]"

    wavelength_nm: WavelengthRange = key(
        "`[low, high]`. The bounds hold everywhere in it, also on lines narrower than any grid."
    )
    min: Number = key("The lower bound. Give one bound or both; for a phase, both.", 0.0)
    max: Number = key("The upper bound.", 1.0)

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if self.is_phase:
            if not {"min", "max"} <= self.model_fields_set or self.max - self.min >= 360:
                raise ValueError("a phase needs both min and max, in degrees, less than 360 apart")
        elif self.min < 0 or self.max > 1:
            raise ValueError("min and max are fractions, from 0 to 1")
        elif not any(self.sides):
            raise ValueError("give a min above 0, a max below 1, or both")
        if self.min >= self.max:
            raise ValueError(f"min = {self.min:g} must be below max = {self.max:g}")
        return self

    @property
    def sides(self) -> tuple[bool, bool]:
        """Whether the lower and the upper bound can be broken at all."""
        return self.is_phase or self.min > 0, self.is_phase or self.max < 1

    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A side that every spectrum keeps is moved out of reach of any uncertainty."""
        low, high = np.where(self.sides, (self.min, self.max), (-2.0, 3.0))
        return np.full_like(wavelengths, low), np.full_like(wavelengths, high)

    @property
    def allowance(self) -> tuple[float, float]:
        return 0.0, 0.0

    def off_edge(self) -> Self:
        down, up = (side * (self.edge_tolerance or 0.0) for side in self.sides)
        return self.model_copy(update={"min": self.min - down, "max": self.max + up})


_List, _Limit = BeforeValidator(listed), Field(max_length=MAX_TARGETS)


class Targets(Table):
    resonance: Annotated[tuple[ResonanceTarget, ...], _Limit, _List] = key(
        "[A pole](#targetresonance), by its wavelength and Q.", ()
    )
    spectrum: Annotated[tuple[SpectrumTarget, ...], _Limit, _List] = key(
        "[A whole spectrum](#targetspectrum) to match.", ()
    )
    mask: Annotated[tuple[MaskTarget, ...], _Limit, _List] = key(
        "[Bounds](#targetmask) across a range.", ()
    )

    @property
    def curves(self) -> tuple[CurveTarget, ...]:
        return tuple(each for each in self.all if isinstance(each, CurveTarget))

    @property
    def all(self) -> tuple[Target, ...]:
        return tuple(each for _, targets in self for each in targets)

    @property
    def axes(self) -> set[str]:
        """The linear polarisations that the targets name."""
        return {str(each.polarization) for each in self.all} & {"x", "y"}

    def __bool__(self) -> bool:
        return bool(self.all)

    def mapped(self, change: Callable[[Target], Target]) -> Targets:
        return self.model_copy(update={kind: tuple(map(change, each)) for kind, each in self})

    def weight(self, target: Target) -> float:
        """Over the lightest target's, so that a miss of 1 is never more than a tolerance."""
        return target.weight / min(each.weight for each in self.all)

    def key(self, target: Target) -> str:
        """As a message names it."""
        count = [each is target for each in getattr(self, target.kind)].index(True) + 1
        return f"target.{target.kind}[{count}]"
