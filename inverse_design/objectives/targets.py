"""A recipe's targets together, and the one place that decides whether they are met."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from inverse_design.geometry.device import Device
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.feasibility import excess_with
from inverse_design.objectives.target import Target, Wavelengths
from inverse_design.objectives.verdict import Cause, Check, Observation, Verdict
from inverse_design.physics.light import Direction, Light
from inverse_design.runtime.files import blamed_on
from inverse_design.runtime.keys import Table, key, listed

# Each kind is a module of this package, with a class that is named after it.
_NAMES = "resonance", "spectrum", "mask", "goal"
KINDS: dict[str, type[Target]] = {
    name: resolve_name(f"{__package__}.{name}:{name.title()}Target") for name in _NAMES
}
MAX_TARGETS = 20  # of each kind
_ALWAYS_LISTED = {
    "resonance",
    "spectrum",
    "mask",
}  # as the identities of released folders hold them


def _list_of(kind: Any) -> Any:
    limit, meaning = Field(max_length=MAX_TARGETS), key(kind.summary, ())
    one = Annotated[kind, SerializeAsAny(), BeforeValidator(kind.specialised)]
    return Annotated[tuple[one, ...], limit, BeforeValidator(listed), meaning]


class Targets(Table):
    """It has a key for each kind, which lists the targets of that kind."""

    __annotations__ = {name: _list_of(kind) for name, kind in KINDS.items()}

    if TYPE_CHECKING:

        def __getattr__(self, kind: str) -> tuple[Any, ...]: ...

    @model_serializer(mode="wrap")
    def _without_unused_kinds(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A new kind thus changes nothing for the recipes that do not use it."""
        return {kind: each for kind, each in dump(self).items() if each or kind in _ALWAYS_LISTED}

    @property
    def all(self) -> tuple[Target, ...]:
        return tuple(each for _, targets in self for each in targets)

    @property
    def families(self) -> dict[type[Target], list[Target]]:
        """The targets that are evaluated together, by the class that gives their residuals."""
        families: dict[type[Target], list[Target]] = {}
        for each in self.all:
            base = next(kind for kind in type(each).__mro__ if "residuals" in vars(kind))
            families.setdefault(base, []).append(each)
        return families

    @property
    def curves(self) -> tuple[CurveTarget, ...]:
        """The targets for which a spectrum is observed."""
        return tuple(each for each in self.all if isinstance(each, CurveTarget))

    @property
    def observed_directions(self) -> list[Direction]:
        """Those under which a target asks for resonances."""
        others = (each for each in self.all if not isinstance(each, CurveTarget))
        return list(dict.fromkeys(each.directions()[0] for each in others))

    @property
    def probes(self) -> frozenset[str]:
        return frozenset(each.probe for each in self.all if each.probe)

    @property
    def needed_q(self) -> float:
        return min((each.needed_q for each in self.all), default=math.inf)

    @property
    def axes(self) -> set[str]:
        """The linear polarisations that the targets name."""
        return {each.axis for each in self.all} & {"x", "y"}

    def __bool__(self) -> bool:
        return bool(self.all)

    def mapped(self, change: Callable[[Target], Target]) -> Targets:
        return self.model_copy(update={kind: tuple(map(change, each)) for kind, each in self})

    def under(self, light: Light) -> Targets:
        """With the keys of [light] wherever a target does not give its own."""

        def lit(target: Target) -> Target:
            with blamed_on(self.key(target)):
                return target.under(light)

        return self.mapped(lit)

    def weight(self, target: Target) -> float:
        """Its weight over the least, so that a residual of 1 is never more than a tolerance."""
        return target.weight / min(each.weight for each in self.all)

    def key(self, target: Target) -> str:
        """The name by which a message refers to a target."""
        count = [each is target for each in getattr(self, target.kind)].index(True) + 1
        return f"target.{target.kind}[{count}]"

    def off_edge(self) -> Targets:
        """What the eroded and the dilated pattern must meet."""
        return self.mapped(lambda each: each.off_edge())

    def conflicts(self, device: Device | None, band: Wavelengths) -> Iterator[tuple[Target, str]]:
        """The targets that no design could meet together with others, and why."""
        for family in self.families.values():
            for one, other in itertools.combinations(family, 2):
                if where := one.conflict(other, device, band):
                    yield one, f"it contradicts {self.key(other)} {where}"
        for curve in self.curves:
            if excess := excess_with(curve, self.curves, band):
                first, *others = excess[1]
                names = ", ".join(map(self.key, others))
                yield first, f"together with {names} it needs a power above 1 at {excess[0]:g} nm"

    def verdicts(self, observation: Observation, band: Wavelengths) -> list[Verdict]:
        """One for each target, in order. The result, the tolerable edge error, the yield and the
        advice all decide by these."""
        found = {
            id(verdict.wanted): verdict
            for base, family in self.families.items()
            for verdict in base.verdicts(family, observation, band)
        }
        verdicts = [found[id(each)] for each in self.all]
        if not observation.failure:
            return verdicts
        failed = Check(Cause.NOT_VERIFIED, 2.0, observation.failure)
        return [replace(each, checks=(failed, *each.checks)) for each in verdicts]
