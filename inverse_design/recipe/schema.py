"""The recipe's keys, their types and their defaults. Lengths are in nanometres."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inverse_design.errors import InputError
from inverse_design.recipe.device import Device
from inverse_design.recipe.files import blamed_on
from inverse_design.recipe.flaws import sound_span
from inverse_design.recipe.media import Material
from inverse_design.recipe.model import OwnModel
from inverse_design.recipe.table import Table, key
from inverse_design.recipe.targets import Targets
from inverse_design.recipe.values import Length, Number, WavelengthRange, Word, area, beside, number

FORMAT = 1

MAX_SAMPLES = 10_000
# A round end's diameter over the rule. Edges a right angle apart must be a rule apart, which takes
# √2 on a circle, and a little more on a polygon.
_ROUND_END = 1.55
_MASK_ROUNDING_NM = 1.0  # on each edge of a biased mask, which goes to the grid a second time
_Error = Annotated[Number, Field(ge=0, le=200)]
_Whole = Annotated[int, BeforeValidator(number)]
Method = Literal["gradient", "evolution", "hybrid"]


class Band(Table):
    header: ClassVar = "[band]"

    wavelength_nm: WavelengthRange = key(
        "The range that is verified and reported. It must hold every resonance target and mask.",
        (0.0, math.inf),
        left_out="around the targets",
    )


class Fabrication(Table):
    header: ClassVar = "[fabrication]"

    min_width_nm: Length = key("Of the material.", 60.0)
    min_gap_nm: Length = key("Of the etched part.", 60.0)
    min_area_nm2: Annotated[Number, BeforeValidator(area)] = key(
        "Of each island and each hole.", 0.0
    )
    edge_error_nm: _Error = key(
        "Every edge may lie this far off, either way. The eroded, drawn and dilated patterns are "
        "searched together, and all three are verified.",
        0.0,
    )
    bias_nm: Annotated[Number, Field(ge=-200, le=200)] = key(
        "What the etch takes off every edge of the material: 4 if holes come out 8 nm too wide, "
        "negative if they come out narrow. `mask_biased.gds` allows for it, and keeps the rules.",
        0.0,
    )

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

    def room(self, pillars: bool, widening: float = _ROUND_END) -> tuple[float, float]:
        """The diameter of the smallest round hole or pillar, and the least distance between two.

        With no `widening`, that diameter is a corner's, which turns by only a right angle.
        """
        rules = self.designed
        own, apart = (rules.min_gap_nm, rules.min_width_nm)[:: -1 if pillars else 1]
        return max(widening * own, 2 * math.sqrt(rules.min_area_nm2 / math.pi)), apart


class MonteCarlo(Table):
    """The spreads are standard deviations."""

    header: ClassVar = "[monte_carlo]"

    samples: Annotated[_Whole, Field(ge=10, le=MAX_SAMPLES)] = key(
        "The random patterns that are solved.", 100
    )
    roughness_nm: _Error = key(
        "Of the edges. One rough cell is repeated, so light scattered sideways is left out.", 0.0
    )
    correlation_nm: Length = key("The roughness's correlation length, along an edge.", 30.0)
    edge_sigma_nm: _Error = key("Of all edges together.", 0.0)
    thickness_sigma_nm: _Error = key("Of the patterned layer.", 0.0)

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if not (self.roughness_nm or self.edge_sigma_nm or self.thickness_sigma_nm):
            raise ValueError("give roughness_nm, edge_sigma_nm or thickness_sigma_nm")
        return self


class Search(Table):
    header: ClassVar = "[search]"

    method: Annotated[Method, Word] = key(
        "How the surrogate is searched. The solver polishes after each.", "hybrid"
    )
    seed: Annotated[_Whole, Field(ge=0, lt=2**32)] = key(
        "On one machine, the same recipe and seed give the same design, byte for byte.", 0
    )
    starts: Annotated[_Whole, Field(ge=16, le=4096)] = key(
        "Free form: the maps that a round optimises. Each 16 are one task, so with more than two "
        "cores or a cluster, more starts widen the search in the same time.",
        32,
    )


class Recipe(Table):
    """One frozen value. `load_recipe` makes it, with every default filled in."""

    format: _Whole = key("The version of these keys.", FORMAT)
    device: Device = key("[The stack and the pattern](#device). A `[model]` may stand in for it.")
    band: Band = key("[The wavelengths](#band).", default_factory=Band)
    target: Targets = key("[What is wanted](#targets).", default_factory=Targets)
    fabrication: Fabrication = key("[What can be made](#fabrication).", default_factory=Fabrication)
    search: Search = key("[The optimiser and its seed](#search).", default_factory=Search)
    monte_carlo: MonteCarlo | None = key("[Asks for the yield](#monte_carlo).", None)
    model: OwnModel | None = key("[A surrogate of your own](#model).", None)
    source: Path = Field(Path("recipe.toml"), exclude=True)
    notes: tuple[str, ...] = Field((), exclude=True)  # what was read, and what was changed

    @model_validator(mode="after")
    def _clear_of_flaws(self) -> Self:
        """A fault in a file matters only inside the band or, without one, among the targets."""
        low, high = self.band.wavelength_nm
        for each in self.target.spectrum:
            with blamed_on(f"{self.target.key(each)}: {each.file}"):
                sound_span(each.flaws, low, high)
        if high == math.inf and self.target:
            wanted = [each.wavelength_nm for each in self.target.resonance]
            wanted += [end for each in self.target.curves for end in each.span((low, high))]
            low, high = min(wanted), max(wanted)
        flawed = {}
        for name, material in self.materials.items():
            if material.dispersion and material.dispersion.flaws:
                with blamed_on(f"device.{name}: {material.label}"):
                    flawed[material] = material.around(low, high)
        if flawed:
            self.settle(device=self.device.mapped(lambda each: flawed.get(each, each)))
        return self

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
        return {name: _without_idle_keys(each) for name, each in kept}
    return list(map(_without_idle_keys, value)) if isinstance(value, list) else value
