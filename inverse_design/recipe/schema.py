"""The recipe's keys, their types and their defaults. Lengths are in nanometres."""

import difflib
import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from inverse_design.recipe.values import (
    Length,
    Number,
    Period,
    Thickness,
    Wavelength,
    WavelengthRange,
    number,
    word,
)

FORMAT = 1
MIN_Q, MAX_Q = 2.0, 1e7
MAX_TARGETS = 20
Word = BeforeValidator(word)


class Table(BaseModel):
    """Keys may be in any letter case. An unknown one is an error that suggests the nearest."""

    model_config = ConfigDict(frozen=True)
    unsupported: ClassVar[dict[str, str]] = {}  # known keys, and why they are refused

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError(f"must be a table of keys, not {table!r}")
        known = [name for name, field in cls.model_fields.items() if not field.exclude]
        folded = {}
        for key, value in table.items():
            name = key.strip().lower()
            if name in cls.unsupported:
                raise ValueError(f"{key!r} is not supported yet: {cls.unsupported[name]}")
            if name not in known:
                raise ValueError(f"unknown key {key!r}; {_suggestion(name, known)}")
            if name in folded:
                raise ValueError(f"{name!r} is given twice")
            folded[name] = value
        return folded


def _suggestion(name: str, known: list[str]) -> str:
    homes = [table for table, kind in _TABLES.items() if name in kind.model_fields]
    if homes:
        return f"it belongs under {' or '.join(homes)}"
    if nearest := difflib.get_close_matches(name, known, 1):
        return f"did you mean {nearest[0]!r}?"
    return f"the keys here are {', '.join(known)}"


class Material(Table):
    n: Annotated[Number, Field(ge=1, le=12)]
    k: Number = 0.0

    @model_validator(mode="after")
    def _lossless(self) -> Self:
        if self.k < 0:
            raise ValueError("a negative k is gain; loss is k > 0")
        if self.k > 0:
            raise ValueError("loss (k > 0) is not supported yet; give a real index")
        return self


def _index(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and any(letter.isalpha() for letter in value):
        raise ValueError(
            f"named materials and files ({value!r}) are not supported yet; "
            "give the refractive index, such as 3.48"
        )
    return {"n": number(value)}


Index = Annotated[Material, BeforeValidator(_index)]


class Device(Table):
    unsupported: ClassVar = {
        "above": "the stack is one patterned layer between two half spaces",
        "below": "the stack is one patterned layer between two half spaces",
        "period_y_nm": "the lattice is square",
    }

    kind: Annotated[Literal["phc", "freeform"], Word]
    period_nm: Period
    thickness_nm: Thickness
    material: Index
    substrate: Index
    superstrate: Index = Material(n=1.0)
    symmetry: Annotated[Literal["none", "mirror-x", "mirror-y", "mirror-xy", "c4v"], Word] = "none"
    hole: Annotated[Literal["circle", "ellipse", "rectangle", "smooth"] | None, Word] = None
    lattice: Annotated[Literal["square", "rectangular", "hexagonal"], Word] = "square"

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if self.lattice != "square":
            raise ValueError(f'lattice = "{self.lattice}" is not supported yet; use "square"')
        if self.kind == "freeform" and self.hole:
            raise ValueError('hole applies only to kind = "phc"')
        if self.kind == "phc" and not self.hole:
            object.__setattr__(self, "hole", "circle")
        return self

    @property
    def periods(self) -> tuple[int, int]:
        return _span(self.period_nm)

    @property
    def thicknesses(self) -> tuple[int, int]:
        return _span(self.thickness_nm)

    @property
    def is_membrane(self) -> bool:
        return self.substrate.n == 1


def _span(value: int | tuple[int, int]) -> tuple[int, int]:
    return value if isinstance(value, tuple) else (value, value)


class Band(Table):
    wavelength_nm: WavelengthRange = (0.0, math.inf)  # until it is placed around the targets


class ResonanceTarget(Table):
    unsupported: ClassVar = {"clear_nm": "other resonances are listed, but not kept away"}

    wavelength_nm: Wavelength
    q: Annotated[Number, Field(ge=MIN_Q, le=MAX_Q)]
    polarization: Annotated[Literal["x", "y", "any"], Word] = "any"
    tolerance_nm: Annotated[Number, Field(gt=0)] = 0.0
    q_tolerance: Annotated[Number, Field(gt=0, lt=1)] = 0.05
    min_contrast: Annotated[Number, Field(ge=0, lt=1)] = 0.3

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if not self.tolerance_nm:
            default = max(self.linewidth_nm / 10, 5e-4 * self.wavelength_nm)
            object.__setattr__(self, "tolerance_nm", round(default, 9))
        return self

    @property
    def linewidth_nm(self) -> float:
        return self.wavelength_nm / self.q


class Targets(Table):
    unsupported: ClassVar = dict.fromkeys(("spectrum", "mask"), "use [[target.resonance]]")

    resonance: Annotated[
        tuple[ResonanceTarget, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, dict) else value),
        Field(max_length=MAX_TARGETS),
    ] = ()


class Fabrication(Table):
    min_width_nm: Length = 60.0
    min_gap_nm: Length = 60.0


class Search(Table):
    method: Annotated[Literal["gradient", "evolution", "hybrid"], Word] = "hybrid"
    seed: Annotated[int, BeforeValidator(number), Field(ge=0, lt=2**32)] = 0


class Recipe(Table):
    """One frozen value. `load_recipe` makes it, with every default filled in."""

    format: Annotated[int, BeforeValidator(number)] = FORMAT
    device: Device
    band: Band = Band()
    target: Targets = Targets()
    fabrication: Fabrication = Fabrication()
    search: Search = Search()
    source: Path = Field(Path("recipe.toml"), exclude=True)
    notes: tuple[str, ...] = Field((), exclude=True)  # what was changed to make it possible

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


_TABLES: dict[str, type[Table]] = {
    "[device]": Device,
    "[band]": Band,
    "[[target.resonance]]": ResonanceTarget,
    "[fabrication]": Fabrication,
    "[search]": Search,
}
