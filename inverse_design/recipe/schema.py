"""The recipe's keys, their types and their defaults. Lengths are in nanometres."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inverse_design.errors import InputError
from inverse_design.recipe.device import Device
from inverse_design.recipe.media import Material
from inverse_design.recipe.model import OwnModel
from inverse_design.recipe.table import Table
from inverse_design.recipe.targets import Targets
from inverse_design.recipe.values import Length, Number, WavelengthRange, Word, area, beside, number

FORMAT = 1

MAX_SAMPLES = 10_000
_MASK_ROUNDING_NM = 1.0  # on each edge of a biased mask, which goes to the grid a second time
_Error = Annotated[Number, Field(ge=0, le=200)]


class Band(Table):
    header: ClassVar = "[band]"

    wavelength_nm: WavelengthRange = (0.0, math.inf)  # until it is placed around the targets


class Fabrication(Table):
    header: ClassVar = "[fabrication]"

    min_width_nm: Length = 60.0
    min_gap_nm: Length = 60.0
    min_area_nm2: Annotated[Number, BeforeValidator(area)] = 0.0  # of a piece, or of a hole
    edge_error_nm: _Error = 0.0  # by which every edge may lie off, either way
    bias_nm: Annotated[Number, Field(ge=-200, le=200)] = 0.0  # the etch takes this off every edge

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if 2 * self.edge_error_nm >= min(self.min_width_nm, self.min_gap_nm):
            raise ValueError(
                f"edge_error_nm = {self.edge_error_nm:g} on both sides would wipe out the finest "
                "feature; it must be below half of min_width_nm and of min_gap_nm"
            )
        return self

    @property
    def erosions(self) -> tuple[float, ...]:
        """Of each pattern that counts: the drawn one, and any eroded and dilated ones."""
        return (0.0, self.edge_error_nm, -self.edge_error_nm) if self.edge_error_nm else (0.0,)

    @property
    def designed(self) -> "Fabrication":
        """The rules that a design must keep for its biased mask to keep these."""
        if not self.bias_nm:
            return self
        lost = abs(self.bias_nm) + _MASK_ROUNDING_NM
        rule = "min_gap_nm" if self.bias_nm > 0 else "min_width_nm"
        radius = math.sqrt(self.min_area_nm2 / math.pi)
        least_area = radius and math.pi * (radius + lost) ** 2
        changes = {rule: getattr(self, rule) + 2 * lost, "min_area_nm2": least_area, "bias_nm": 0}
        return self.model_copy(update=changes)

    def room(self, pillars: bool) -> tuple[float, float]:
        """The diameter of the smallest round hole or pillar, and the least distance between two."""
        rules = self.designed
        own, apart = (rules.min_gap_nm, rules.min_width_nm)[:: -1 if pillars else 1]
        return max(own, 2 * math.sqrt(rules.min_area_nm2 / math.pi)), apart


class MonteCarlo(Table):
    """The spreads are standard deviations."""

    header: ClassVar = "[monte_carlo]"

    samples: Annotated[int, BeforeValidator(number), Field(ge=10, le=MAX_SAMPLES)] = 100
    roughness_nm: _Error = 0.0
    correlation_nm: Length = 30.0  # of the roughness, along an edge
    edge_sigma_nm: _Error = 0.0  # of all edges together
    thickness_sigma_nm: _Error = 0.0

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if not (self.roughness_nm or self.edge_sigma_nm or self.thickness_sigma_nm):
            raise ValueError("give roughness_nm, edge_sigma_nm or thickness_sigma_nm")
        return self


class Search(Table):
    header: ClassVar = "[search]"

    method: Annotated[Literal["gradient", "evolution", "hybrid"], Word] = "hybrid"
    seed: Annotated[int, BeforeValidator(number), Field(ge=0, lt=2**32)] = 0
    starts: Annotated[int, BeforeValidator(number), Field(ge=16, le=4096)] = 32  # for free form


class Recipe(Table):
    """One frozen value. `load_recipe` makes it, with every default filled in."""

    format: Annotated[int, BeforeValidator(number)] = FORMAT
    device: Device
    band: Band = Field(default_factory=Band)
    target: Targets = Field(default_factory=Targets)
    fabrication: Fabrication = Field(default_factory=Fabrication)
    search: Search = Field(default_factory=Search)
    monte_carlo: MonteCarlo | None = None
    model: OwnModel | None = None
    source: Path = Field(Path("recipe.toml"), exclude=True)
    notes: tuple[str, ...] = Field((), exclude=True)  # what was read, and what was changed

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def refusal(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.source}: {key}: {cause}")

    def noting(self, *notes: str) -> "Recipe":
        return self.model_copy(update={"notes": (*self.notes, *notes)})

    @property
    def has_device(self) -> bool:
        return self.device is not None

    @property
    def is_verified(self) -> bool:
        """Whether our solver describes it, and so will check the result."""
        return not self.model or self.model.verify

    @property
    def materials(self) -> dict[str, Material]:
        return self.device.materials if self.has_device else {}

    @property
    def files(self) -> list[Path]:
        """That it names."""
        named = [each.file for each in self.target.spectrum]
        named += [each.file for each in self.materials.values()]
        paths = [beside(self.source.parent, file) for file in named if file]
        return paths + (self.model.files(self.source) if self.model else [])

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides a result. A key that changes nothing is left out, so that a run's folder
        is still recognised after a release has added keys."""
        fields = _without_idle_keys(self.as_dict())
        if self.model:
            fields["model"] = self.model.identity(self.source)
        if self.has_device and self.device.fill == self.device.superstrate:
            del fields["device"]["fill"]
        data = [repr(each.dispersion) for each in self.materials.values() if each.dispersion]
        return fields | ({"materials": data} if data else {})

    @property
    def off_edge(self) -> "Recipe":
        """What the eroded and the dilated pattern must meet."""
        return self.model_copy(update={"target": self.target.mapped(lambda each: each.off_edge())})


class RecipeWithoutDevice(Recipe):
    """The model's own parameters are all that there is to a design."""

    device: None = None  # type: ignore[assignment]
    model: OwnModel

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True, exclude={"fabrication"})


_IDLE = {
    "above": [],
    "below": [],
    "analyzer": "all",
    "edge_error_nm": 0,
    "bias_nm": 0,
    "starts": 32,
}


def _without_idle_keys(value: Any) -> Any:
    if isinstance(value, dict):
        kept = (item for item in value.items() if item not in _IDLE.items())
        return {key: _without_idle_keys(each) for key, each in kept}
    return list(map(_without_idle_keys, value)) if isinstance(value, list) else value
