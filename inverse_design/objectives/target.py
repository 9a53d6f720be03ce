"""What every kind of target answers. The rest of the package asks nothing else of one."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo

from inverse_design.geometry.device import Device
from inverse_design.objectives.verdict import Observation, Resonance, Verdict
from inverse_design.physics.light import Light
from inverse_design.runtime.deferred import torch
from inverse_design.runtime.keys import Number, Word, key

if TYPE_CHECKING:
    from inverse_design.objectives.objective import TargetObjective
    from inverse_design.physics.response import Response

MIN_Q, MAX_Q = 2.0, 1e7
LIGHTS = {
    "x": "x-polarised",
    "y": "y-polarised",
    "s": "s-polarised",
    "p": "p-polarised",
    "unpolarized": "unpolarised",
    "left": "left-circular",
    "right": "right-circular",
}
Wavelengths = tuple[float, float]
_Polarization = Literal["x", "y", "s", "p", "left", "right", "unpolarized", "any"]
Positive = Annotated[Number, Field(gt=0)]


class Term(NamedTuple):
    """Smooth residuals of one target, before its weight. A value of 1 is about its tolerance."""

    target: Target
    values: torch.Tensor  # (designs, rows)
    one_sided: bool  # whether they are bounds, which hold while they are negative


class Target(Light):
    """A kind must define the abstract methods, and overrides the rest only as it needs.

    The class methods are given a family: all the targets that have the same `residuals`. So they
    can share out the poles, or share a grid of wavelengths.
    """

    header: ClassVar[str] = ""
    kind: ClassVar[str]  # its key under [target], and the name of its module
    summary: ClassVar[str]  # its line in the manual
    figures: ClassVar[tuple[str, ...]] = ()  # the fields of what is reached that a sweep lists
    unlisted: ClassVar[set[str]] = set()  # the keys that are too long to repeat in a verdict
    is_goal: ClassVar[bool] = False  # whether a search goes on once it is met
    is_correctable: ClassVar[bool] = True  # whether corrections gain much after a search's push
    follows_edges: ClassVar[bool] = False  # whether `residuals` covers the outer patterns itself

    polarization: Annotated[_Polarization, Word] = key(
        'Of [the incoming light](conventions.md#light). With `"any"`, a spectrum, mask or goal '
        "must hold for both x and y.",
        "any",
    )
    weight: Annotated[Number, Field(ge=1e-3, le=1e3)] = key(
        "How much the search favours this target over the others. It never changes a verdict.", 1.0
    )

    @property
    @abstractmethod
    def ends(self) -> Wavelengths:
        """The least and the greatest wavelength that it names."""

    @classmethod
    @abstractmethod
    def residuals(
        cls, family: Sequence[Self], objective: TargetObjective, response: Response, blur: float
    ) -> Iterable[Term]:
        """What a search drives to zero, for a batch of designs. See `Objective` for `blur`."""

    @classmethod
    @abstractmethod
    def verdicts(
        cls, family: Sequence[Self], observation: Observation, band: Wavelengths
    ) -> Iterable[Verdict]:
        """One for each target, in order, with the observation's uncertainty added."""

    @abstractmethod
    def describe(self) -> str:
        """Says what is wanted."""

    # The light that it needs.

    @property
    def light(self) -> Light:
        return Light.model_construct(**{name: getattr(self, name) for name in Light.model_fields})

    @property
    def axis(self) -> str:
        """Its polarisation, by the name "x" or "y" wherever it is the same as one of these."""
        if self.polarization not in ("s", "p") or self.azimuth_deg % 90:
            return self.polarization
        return "x" if (self.polarization == "p") == (self.azimuth_deg % 180 == 0) else "y"

    @property
    def sole_axis(self) -> str | None:
        """The one of "x" and "y" that all its light has, if there is one. A cone turns s and p."""
        axis = self.polarization if self.cone_deg else self.axis
        return axis if axis in ("x", "y") else None

    def under(self, light: Light) -> Self:
        """With that light's keys where it has none of its own. Raises ValueError."""
        lit = self.model_copy()
        lit.settle(**{name: each for name, each in light if name not in self.model_fields_set})
        lit.require_possible_light()
        return lit

    # The wavelengths that it needs.

    def span(self, band: Wavelengths) -> Wavelengths:
        """The wavelengths that it is about."""
        return max(self.ends[0], band[0]), min(self.ends[1], band[1])

    def judged(self, band: Wavelengths) -> Wavelengths:
        """The wavelengths that its verdict depends on, which may lie beyond the band."""
        return self.span(band)

    def extent(self, band: Wavelengths, spread: float) -> Wavelengths:
        """The wavelengths to solve for it, with at least a relative `spread` around any line."""
        return self.judged(band)

    # Reading a recipe.

    @classmethod
    def specialised(cls, table: Any, info: ValidationInfo) -> Any:
        """A kind with several classes reads its table as the right one."""
        return table

    @property
    def files(self) -> list[str]:
        return []

    def require_sound(self, band: Wavelengths) -> None:
        """Raises ValueError if its files give nothing usable somewhere in the band."""

    def outside(self, band: Wavelengths) -> tuple[str, str] | None:
        """If the band does not hold it: the rest of the key to blame, and the cause."""
        for at in self.ends:
            if not band[0] <= at <= band[1]:
                return ".wavelength_nm", f"{at:g} is outside the band, {band[0]:g} to {band[1]:g}"
        return None

    def obstacle(self, device: Device, band: Wavelengths) -> str:
        """Why no pattern in this stack can meet it, if none can."""
        return ""

    def conflict(self, other: Self, device: Device | None, band: Wavelengths) -> str:
        """Where it contradicts another of its family, if it does. Without a device, the physics
        is not our solver's."""
        return ""

    def notes(self, name: str, band: Wavelengths) -> Iterator[str]:
        """What the user should know of how it was read."""
        yield from ()

    # What helps a search.

    @property
    def conditions(self) -> float:
        """How many numbers of a design it fixes."""
        return 1

    @property
    def is_fit(self) -> bool:
        """Whether it asks more than a design can match, so that some residuals always remain."""
        return self.conditions == math.inf

    def unavoidable(self, per_fit: float, patterns: int) -> float:
        """The squared residuals that a good design still has, over all the patterns that count."""
        return 0.0

    @property
    def probe(self) -> str | None:
        """What it needs of `Response.probed`, which no surrogate answers."""
        return None

    @property
    def least_q(self) -> float | None:
        """The Q of the broadest pole that its residuals look at, if they look at poles."""
        return None

    @property
    def needed_q(self) -> float:
        """The Q of the broadest pole that can decide its verdict."""
        return math.inf

    @property
    def mirrors(self) -> tuple[bool, bool]:
        """Whether a pattern with x → −x, and one with y → −y, is as likely to meet it as one
        without. A mirror must hold the plane of incidence."""
        is_straight = not any(self.polar_range)
        return (
            is_straight or self.azimuth_deg % 180 == 90,
            is_straight or not self.azimuth_deg % 180,
        )

    # The eroded and the dilated pattern.

    def edge_defaults(self) -> dict[str, float]:
        """The tolerances for those patterns, by their keys."""
        return {}

    def off_edge(self) -> Self:
        """The same target, with those tolerances in place of its own."""
        return self

    def edge_needs(self, reached: Any) -> dict[str, float]:
        """The values of those keys under which one of these patterns would meet it."""
        return {}

    def is_crossed(self, before: Resonance, after: Resonance, band: Wavelengths) -> bool:
        """Whether a line that moved so must have broken it on the way."""
        return False

    # The results.

    def accepting(self, verdict: Verdict) -> dict[str, float]:
        """The keys that a verdict misses, with values that would hold."""
        return {}

    def shortfall(self, verdict: Verdict) -> float | None:
        return None

    def entry(self, verdict: Verdict) -> dict[str, Any]:
        """The verdict as result.json lists it."""
        return {
            "kind": self.kind,
            "wanted": self.model_dump(mode="json", exclude=self.unlisted, exclude_none=True),
            "reached": verdict.reached and asdict(verdict.reached),
            "met": verdict.met,
            "causes": list(verdict.causes),
        }
