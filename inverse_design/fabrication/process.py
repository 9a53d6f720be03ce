"""The [fabrication] table: what the process can make, and how it errs."""

import math
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from inverse_design.runtime.keys import (
    Deviation,
    Length,
    Number,
    Table,
    area,
    key,
)

# A round end's diameter over the rule. Edges a right angle apart must be a rule apart, which takes
# √2 on a circle, and a little more on a polygon.
_ROUND_END = 1.55
ROUNDING_NM = 1.0  # kept clear on each edge, for every time that it is rounded to the grid


class Fabrication(Table):
    header: ClassVar = "[fabrication]"

    min_width_nm: Length = key("Of the material.", 60.0)
    min_gap_nm: Length = key("Of the etched part.", 60.0)
    min_area_nm2: Annotated[Number, BeforeValidator(area)] = key(
        "Of each island and each hole.", 0.0
    )
    edge_error_nm: Deviation = key(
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
        """The erosion of each pattern that counts: the drawn, and any eroded and dilated ones."""
        return (0.0, self.edge_error_nm, -self.edge_error_nm) if self.edge_error_nm else (0.0,)

    @property
    def designed(self) -> "Fabrication":
        """The rules that a design must keep for its biased mask to keep these."""
        if not self.bias_nm:
            return self
        lost = abs(self.bias_nm) + ROUNDING_NM  # the mask goes to the grid a second time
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
