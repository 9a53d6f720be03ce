"""The recipe's keys, their types and their defaults. Lengths are in nanometres."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inverse_design.recipe.table import Table
from inverse_design.recipe.targets import Targets
from inverse_design.recipe.values import (
    Length,
    Number,
    Period,
    Thickness,
    WavelengthRange,
    Word,
    area,
    number,
)

FORMAT = 1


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
    header: ClassVar = "[device]"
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
    header: ClassVar = "[band]"

    wavelength_nm: WavelengthRange = (0.0, math.inf)  # until it is placed around the targets


class Fabrication(Table):
    header: ClassVar = "[fabrication]"

    min_width_nm: Length = 60.0
    min_gap_nm: Length = 60.0
    min_area_nm2: Annotated[Number, BeforeValidator(area)] = 0.0  # of a piece, or of a hole

    @property
    def least_hole_nm(self) -> float:
        """The diameter of the smallest round hole."""
        return max(self.min_gap_nm, 2 * math.sqrt(self.min_area_nm2 / math.pi))


class Search(Table):
    header: ClassVar = "[search]"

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
