"""Where the light comes from."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from inverse_design.runtime.deferred import np
from inverse_design.runtime.keys import Number, Table, Word, ends_of, key, number, span, word

Side = Literal["superstrate", "substrate"]
SIDES: tuple[Side, Side] = "superstrate", "substrate"
MAX_POLAR_DEG, MAX_ORDER = 89, 1000
_WIDEST_STEP = 10  # degrees, between the beams of a range
_STRAIGHT = 1e-6  # degrees: a smaller tilt changes nothing that the solver resolves


@dataclass(frozen=True)
class Direction:
    """That of one plane wave, in the half space that it comes from.

    Its in-plane wave vector grows with the frequency, as at a fixed angle. With `fixed_nm`, it
    stays what it is at that wavelength.
    """

    polar_deg: float = 0.0
    azimuth_deg: float = 0.0
    side: Side = "superstrate"
    fixed_nm: float | None = None

    @property
    def is_normal(self) -> bool:
        return abs(self.polar_deg) < _STRAIGHT

    @property
    def azimuth(self) -> float:
        """That of the in-plane wave vector, in radians. A negative polar angle reverses it."""
        return math.radians(self.azimuth_deg + 180 * (self.polar_deg <= -_STRAIGHT))

    @property
    def sines(self) -> tuple[float, float]:
        """The in-plane part of a unit vector along the wave. It is exact along an axis."""
        sine = 0.0 if self.is_normal else math.sin(math.radians(abs(self.polar_deg)))
        return sine * round(math.cos(self.azimuth), 14), sine * round(math.sin(self.azimuth), 14)


NORMAL = Direction()
Beam = tuple[tuple[Direction, float], ...]  # rays, with weights that sum to 1


def as_order(value: Any) -> Any:
    """One number m stands for (m, 0). Raises ValueError."""
    if word(value) == "all":
        return "all"
    pair = (value, 0) if type(value) is int else value
    if isinstance(pair, list | tuple) and len(pair) == 2:
        m, n = map(number, pair)
        if m.is_integer() and n.is_integer() and max(abs(m), abs(n)) <= MAX_ORDER:
            return int(m), int(n)
    raise ValueError(f'must be two whole numbers, such as [1, 0], or "all", not {value!r}')


Order = Annotated[tuple[int, int] | Literal["all"], BeforeValidator(as_order)]


class Light(Table):
    """The [light] table. A target has the same keys."""

    header: ClassVar[str] = "[light]"

    polar_deg: Annotated[float | tuple[float, float], BeforeValidator(lambda v: span(v))] = key(
        "From the normal, in the medium that the light comes from. With a pair `[low, high]`, "
        "targets hold across the range.",
        0.0,
    )
    azimuth_deg: Annotated[Number, Field(ge=-360, le=360)] = key(
        "Of the plane of incidence, from +x towards +y.", 0.0
    )
    __annotations__["from"] = Annotated[  # Python allows no attribute of this name
        Side, Word, key("The half space that the light comes from.", "superstrate")
    ]
    cone_deg: Annotated[Number, Field(ge=0)] = key(
        "The half angle of a uniformly filled cone, over which powers are averaged.", 0.0
    )

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        self.require_possible_light()
        return self

    def require_possible_light(self) -> None:
        if (steepest := max(map(abs, self.polar_range)) + self.cone_deg) > MAX_POLAR_DEG:
            keys = "polar_deg and cone_deg reach" if self.cone_deg else "polar_deg is"
            raise ValueError(
                f"{keys} {steepest:g}° from the normal, past the limit of {MAX_POLAR_DEG}°; "
                'light from below has from = "substrate"'
            )

    @property
    def side(self) -> Side:
        return getattr(self, "from")

    @property
    def polar_range(self) -> tuple[float, float]:
        return ends_of(self.polar_deg)

    @property
    def is_one_ray(self) -> bool:
        return not (self.cone_deg or isinstance(self.polar_deg, tuple))

    @property
    def is_normal(self) -> bool:
        """Whether it is one ray along the normal, from either side."""
        return self.is_one_ray and self.principal.is_normal

    @property
    def principal(self) -> Direction:
        """The one that the spectrum and the resonances are reported for: a range's first."""
        return Direction(self.polar_range[0], self.azimuth_deg, self.side)

    def angles(self, fineness: int = 1) -> list[float]:
        """The polar angle of each beam. A multiple of the fineness keeps the earlier ones."""
        low, high = self.polar_range
        steps = max(math.ceil((high - low) / _WIDEST_STEP), 2) * fineness * (low < high)
        return [low + (high - low) * step / steps for step in range(steps)] + [high]

    def beams(self, fineness: int = 1) -> list[Beam]:
        """A target holds for each: one, or several across a range of angles."""
        axes = (Direction(polar, self.azimuth_deg, self.side) for polar in self.angles(fineness))
        return [_cone(axis, self.cone_deg, fineness) for axis in axes]

    def directions(self, fineness: int = 1) -> list[Direction]:
        return list(dict.fromkeys(ray for beam in self.beams(fineness) for ray, _ in beam))

    @property
    def in_words(self) -> str:
        """With a space before it, or nothing for the default."""
        low, high = self.polar_range
        parts = [
            f" at {low:g}°" * bool(low) if low == high else f" at {low:g}° to {high:g}°",
            f" (azimuth {self.azimuth_deg:g}°)" * bool(self.azimuth_deg),
            f" in a cone of ±{self.cone_deg:g}°" * bool(self.cone_deg),
            " from the substrate" * (self.side == "substrate"),
        ]
        return "".join(parts)


def _cone(axis: Direction, half_deg: float, fineness: int) -> Beam:
    """Gauss's rule over the solid angle: rings around the axis, with equal steps along each."""
    if not half_deg:
        return ((axis, 1.0),)
    nodes, weights = np.polynomial.legendre.leggauss(fineness + 1)
    spokes, tilt = 4 * fineness + 2, math.radians(axis.polar_deg)
    rays = []
    for node, weight in zip(nodes.tolist(), weights.tolist(), strict=True):
        off = 2 * math.asin(math.sin(math.radians(half_deg) / 2) * math.sqrt((1 + node) / 2))
        for spoke in range(spokes):
            turn = 2 * math.pi * (spoke + 0.5) / spokes
            along = math.sin(tilt) * math.cos(off) + math.cos(tilt) * math.sin(off) * math.cos(turn)
            across = math.sin(off) * math.sin(turn)
            polar = math.degrees(math.asin(math.hypot(along, across)))
            azimuth = axis.azimuth_deg + math.degrees(math.atan2(across, along))
            rays.append((Direction(polar, azimuth, axis.side), weight / 2 / spokes))
    return tuple(rays)
