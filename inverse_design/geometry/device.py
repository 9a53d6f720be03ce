"""The [device] table: the stack, the lattice and the kind of pattern."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, model_validator

from inverse_design.physics.materials.material import Film, Films, Index, Material
from inverse_design.runtime.keys import Period, Table, Thickness, Word, key, word

MAX_SHAPES = 4
TILTED_BARS = "tilted-bars"
# Where each shape's class is, within this package. They need torch, which `check` does not load.
SHAPES = {
    "circle": "shapes:Circle",
    "ellipse": "shapes:Ellipse",
    "rectangle": "shapes:Rectangle",
    "smooth": "shapes:Smooth",
}
_Name: Any = Literal[tuple(SHAPES)]
Span = tuple[int, int]
_Size = TypeVar("_Size", int, float)


def _shapes(value: Any) -> Any:
    if value is None or word(value) == TILTED_BARS:
        return word(value)
    names = tuple(map(word, value if isinstance(value, list | tuple) else [value]))
    if not 1 <= len(names) <= MAX_SHAPES or any(name not in SHAPES for name in names):
        raise ValueError(
            f"must be {', '.join(map(repr, SHAPES))}, a list of up to {MAX_SHAPES} of "
            f"these, or {TILTED_BARS!r}, not {value!r}"
        )
    return names if len(names) > 1 else names[0]


Shapes = Annotated[
    _Name | Literal["tilted-bars"] | tuple[_Name, ...] | None, BeforeValidator(_shapes)
]
Side = tuple[tuple[Film, ...], Material]  # the layers from the pattern outwards, and the half space


class Device(Table):
    header: ClassVar = "[device]"

    kind: Annotated[Literal["phc", "freeform"], Word] = key(
        "Parametrised holes or pillars, or any pattern."
    )
    period_nm: Period = key(
        "A pair `[low, high]` is searched. On a hexagonal lattice, the distance between neighbours."
    )
    period_y_nm: Period | None = key("Along y. A rectangular lattice requires it.", None)
    thickness_nm: Thickness = key(
        "Of the patterned layer; it need not be whole. A pair is searched, in steps of 1 nm."
    )
    material: Index = key("Of the patterned layer.")
    substrate: Index = key(
        "The half space below. Air or water under the pattern makes it a membrane, which may have "
        "no loose piece."
    )
    superstrate: Index = key("The half space above, from which the light comes.", Material(n=1.0))
    fill: Index = key("What fills the etched part.", Material(n=1.0), left_out="the superstrate")
    above: Films = key(
        "Uniform layers from the pattern upwards, each as "
        '`{ material = "SiO2", thickness_nm = 2000 }`.',
        (),
    )
    below: Films = key("Likewise, from the pattern downwards.", ())
    symmetry: Annotated[Literal["none", "mirror-x", "mirror-y", "mirror-xy", "c4v"], Word] = key(
        'The least that the design has; a search may use more. `"mirror-x"` is x → −x, and `"c4v"` '
        "needs the square lattice.",
        "none",
    )
    hole: Shapes = key(
        'For `"phc"`. A rectangle has round corners, a smooth hole has a radius that is a Fourier '
        "series to 4θ, and tilted bars are a pair of mirror images. A list of up to "
        f"{MAX_SHAPES} of the other shapes is a row along x, each with its own sizes.",
        None,
        left_out='`"circle"`',
    )
    pillar: Shapes = key("In place of `hole`: the shapes are the material.", None)
    lattice: Annotated[Literal["square", "rectangular", "hexagonal"], Word] = key(
        "[Conventions](conventions.md#geometry) describes the cells.", "square"
    )

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if (self.lattice == "rectangular") != (self.period_y_nm is not None):
            raise ValueError('lattice = "rectangular" and period_y_nm go together; give both')
        if self.kind == "freeform" and (self.hole or self.pillar):
            raise ValueError('hole and pillar apply only to kind = "phc"')
        if self.hole and self.pillar:
            raise ValueError("give hole or pillar, not both")
        if self.kind == "phc" and not self.pillar:
            self.settle(hole=self.hole or "circle")
        if "fill" not in self.model_fields_set:
            self.settle(fill=self.superstrate)
        if self.symmetry == "c4v" and self.lattice != "square":
            raise ValueError('symmetry = "c4v" needs the square lattice; use "mirror-xy"')
        if self.shapes == (TILTED_BARS,) * 2 and self.symmetry not in ("none", "mirror-x"):
            raise ValueError('tilted bars have one mirror; symmetry is "none" or "mirror-x"')
        if isinstance(self.hole or self.pillar, tuple) and self.symmetry not in _OF_A_ROW:
            raise ValueError(
                'several shapes lie in a row along x; symmetry is "none" or "mirror-y"'
            )
        return self

    @property
    def shapes(self) -> tuple[str, ...]:
        """The names of the holes or pillars in a cell, along x."""
        given = self.hole or self.pillar or ()
        return given if isinstance(given, tuple) else (given,) * (1 + (given == TILTED_BARS))

    @property
    def periods(self) -> Span:
        return _span(self.period_nm)

    @property
    def thicknesses(self) -> tuple[float, float]:
        return _span(self.thickness_nm)

    def nearest_thickness(self, thickness_nm: float) -> float:
        """What a search ends on: whole nanometres, or else a thickness that the recipe names."""
        low, high = self.thicknesses
        return min(max(round(thickness_nm), low), high)

    @property
    def periods_y(self) -> Span:
        """The range of the period along y, of the rectangular cell that is written."""
        if self.period_y_nm is not None:
            return _span(self.period_y_nm)
        low, high = (round(self.tied_aspect * each) for each in self.periods)
        return low, high

    @property
    def tied_aspect(self) -> float:
        """The period along y over that along x, or 0 where the two are independent."""
        return {"square": 1.0, "hexagonal": math.sqrt(3), "rectangular": 0.0}[self.lattice]

    @property
    def sizes(self) -> tuple[Span, tuple[float, float], Span]:
        """The ranges of period, thickness and period along y, which is 0 where it is tied."""
        return self.periods, self.thicknesses, (0, 0) if self.tied_aspect else self.periods_y

    @property
    def sides(self) -> tuple[Side, Side]:
        """The top, then the bottom."""
        return (self.above, self.superstrate), (self.below, self.substrate)

    @property
    def materials(self) -> dict[str, Material]:
        """Every material, by its key in the recipe."""
        films = {
            f"{side}[{count}].material": film.material
            for side in _FILMS
            for count, film in enumerate(getattr(self, side), 1)
        }
        return {name: getattr(self, name) for name in _MATERIALS} | films

    @property
    def known_nm(self) -> tuple[float, float]:
        """The wavelengths at which every material is known."""
        lows, highs = zip(*(each.range_nm for each in self.materials.values()), strict=True)
        return max(lows), min(highs)

    @property
    def is_membrane(self) -> bool:
        """Whether nothing would hold a loose piece."""
        under = self.below[0].material if self.below else self.substrate
        return under.is_fluid and (not self.above or self.above[0].material.is_fluid)

    def at(self, wavelength_nm: float) -> "Device":
        """The device with every material's n and k taken at this wavelength."""
        return self.mapped(lambda each: each.at(wavelength_nm))

    def mapped(self, change: Callable[[Material], Material]) -> "Device":
        films = {
            side: tuple(
                film.model_copy(update={"material": change(film.material)})
                for film in getattr(self, side)
            )
            for side in _FILMS
        }
        plain = {name: change(getattr(self, name)) for name in _MATERIALS}
        return self.model_copy(update=plain | films)


_MATERIALS, _FILMS = ("material", "substrate", "superstrate", "fill"), ("above", "below")
_OF_A_ROW = ("none", "mirror-y")


def _span(value: _Size | tuple[_Size, _Size]) -> tuple[_Size, _Size]:
    return value if isinstance(value, tuple) else (value, value)
