"""Goals on a resonance: its Q, or its sensitivity."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from inverse_design.objectives.goal.base import (
    HIGHEST_Q,
    NOTHING,
    STRONGEST,
    TYPICAL_Q,
    WEAKEST,
    GoalTarget,
)
from inverse_design.objectives.resonance import NONE_LEFT, LineCause, ResonanceTarget
from inverse_design.objectives.target import MAX_Q, Positive, Term, Wavelengths
from inverse_design.objectives.verdict import (
    Observation,
    Resonance,
    Verdict,
    figures,
)
from inverse_design.physics.light import Direction
from inverse_design.runtime.deferred import torch
from inverse_design.runtime.keys import Number, Word, key

if TYPE_CHECKING:
    from torch import Tensor

    from inverse_design.objectives.objective import TargetObjective
    from inverse_design.physics.response import Response

_SHARED_KEYS = "polarization", "min_contrast"  # with a resonance target
_Q_BLUR = 30.0  # over the blur, the Q past which a push fades


class LineGoal(GoalTarget):
    """It is about the best line at its wavelength, which a resonance target may have too."""

    polarization: Annotated[Literal["x", "y", "s", "p", "any"], Word] = key(
        "As for a resonance.", "any"
    )
    tolerance_nm: Positive | None = key(
        "How far the line may be from `wavelength_nm`.", None, left_out="0.05% of one wavelength"
    )
    min_contrast: Annotated[Number, Field(ge=0, lt=1)] = key(
        "As for a resonance. It keeps the line from going dark.", 0.3
    )
    edge_tolerance_nm: Positive | None = key(
        "With `edge_error_nm`: what the eroded and the dilated pattern may add to `tolerance_nm`.",
        None,
        left_out="1% of the wavelength",
    )

    @model_validator(mode="after")
    def _in_reach(self) -> Self:
        if self.figure == "q" and (self.at_least or 0) > MAX_Q:
            raise ValueError(f"at_least is past the limit of Q = {MAX_Q:g}")
        return self

    @property
    def line(self) -> ResonanceTarget:
        """What the line must be, apart from the figure."""
        (low, high), own = self.ends, {name: getattr(self, name) for name in _SHARED_KEYS}
        near = self.tolerance_nm or 5e-4 * low * (low == high)
        placed = {"wavelength_nm": (low + high) / 2, "tolerance_nm": (high - low) / 2 + near}
        keys = own | placed | dict(self.light)
        return ResonanceTarget.model_construct(None, **keys, min_q=TYPICAL_Q)

    def require_possible_light(self) -> None:
        self.line.require_possible_light()

    def directions(self, fineness: int = 1) -> list[Direction]:
        return self.line.directions()

    def extent(self, band: Wavelengths, spread: float) -> Wavelengths:
        (first, last), (low, high) = self.line.extent(band, spread), self.ends
        return first - (high - low) / 2, last + (high - low) / 2

    @property
    def least_q(self) -> float:
        return self.line.least_q

    @property
    def needed_q(self) -> float:
        return self.line.needed_q if self.maximize else 0

    @property
    def probe(self) -> str | None:
        return "cover" if self.figure == "sensitivity" else None

    def _figures(self, response: Response) -> Tensor:
        """Of every pole."""
        q = response.poles.q.abs().clamp(1, 1e12)
        return q * (response.cover_shifts() + NOTHING) if self.probe else q

    def _push(self, values: Tensor, blur: float) -> Tensor:
        best = min(max(HIGHEST_Q, 2 * (self.at_least or 0)), _Q_BLUR / (blur + NOTHING))
        if self.probe:  # so that Q itself stays in reach
            best /= 10
        return self.push(self.cost(values), 1 / best if self.maximize else WEAKEST)

    def _chosen(self, response: Response, blur: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each design: its line's index, that line's residuals, and its figure."""
        line, (low, high) = self.line, self.ends
        if low < high:  # anywhere a little inside the range will do
            line = line.model_copy(update={"tolerance_nm": min(5e-4 * low, line.tolerance_nm / 4)})
        detuning, _, impurity = line.for_every_pole(response, blur).unbind(-1)
        unit = max(line.tolerance_nm / line.wavelength_nm, blur) * line.wavelength_nm
        free = max(self.line.tolerance_nm / unit - 1.5, 0) * (low < high)
        rows = torch.stack([detuning - detuning.clamp(-free, free), impurity.relu()], -1)
        values, poles = self._figures(response), response.poles
        faint = (poles.q > HIGHEST_Q * 1e3) | (poles.q < 1)
        costs = rows.square().sum(-1).log1p() + self._push(values, blur) ** 2 + 1e3 * faint
        own = costs.argmin(1, keepdim=True)
        return own, rows.take_along_dim(own[..., None], 1)[:, 0], values.gather(1, own)

    def values(self, objective: TargetObjective, response: Response) -> Tensor:
        return self._chosen(response.under(self.directions()[0]), 0.0)[2][:, 0]

    @classmethod
    def residuals(
        cls, family: Sequence[Self], objective: TargetObjective, response: Response, blur: float
    ) -> Iterator[Term]:
        for goal in family:
            lit = response.under(goal.directions()[0])
            own, rows, values = goal._chosen(lit, blur)
            push = goal._push(values, blur) * math.sqrt(objective.pull)
            yield Term(goal, torch.cat([rows, push], 1), one_sided=False)
            yield Term(goal, ResonanceTarget.faintness([goal.line], objective, lit, own), True)
            if goal.bound and not blur and len(objective.targets.all) > 1:
                yield Term(goal, goal.beyond_bound(goal.cost(values)), one_sided=True)

    @classmethod
    def verdicts(
        cls, family: Sequence[Self], observation: Observation, band: Wavelengths
    ) -> Iterator[Verdict]:
        for goal in family:
            wanted = goal.line
            options = [goal._placed(wanted, e) for e in observation.lines[goal.directions()[0]]]
            if not options:
                yield Verdict(goal, None, (NONE_LEFT,))
                continue
            best = min(options, key=lambda each: (max(each.residual, 1), goal.shortfall(each)))
            cause = LineCause.TOO_BROAD if goal.maximize else LineCause.TOO_SHARP
            value, uncertainty = goal.attained(best.reached)
            words = f"{goal.label} is {figures(value, 4)} ± {uncertainty / (value or 1):.1%}"
            more = goal.bound_checks(best.reached, cause, 0.1 * (goal.bound or 0), words)
            yield replace(best, checks=(*best.checks, *more))

    def _placed(self, wanted: ResonanceTarget, line: Resonance) -> Verdict:
        checks = wanted.model_copy(update={"min_q": line.q}).verdict(line).checks
        return Verdict(self, line, tuple(e for e in checks if e.cause is not LineCause.TOO_BROAD))

    @property
    def label(self) -> str:
        return "sensitivity" if self.probe else "Q"

    def attained(self, reached: Resonance) -> tuple[float, float]:
        if self.probe:
            if (value := reached.sensitivity) is None:  # a line that only a variant has
                return 0.0, STRONGEST
            return value, value * (reached.sensitivity_uncertainty or 0.0)
        return reached.q, reached.q * reached.q_uncertainty

    def edge_defaults(self) -> dict[str, float]:
        return {"edge_tolerance_nm": round(0.01 * self.ends[0], 9)}

    def off_edge(self) -> Self:
        near = self.line.tolerance_nm - (self.ends[1] - self.ends[0]) / 2
        return self.model_copy(update={"tolerance_nm": near + (self.edge_tolerance_nm or 0)})

    def describe(self) -> str:
        line = self.line
        where = f"of a line at {line.wavelength_nm:g} ± {line.tolerance_nm:.3g} nm"
        return self.worded(self.label, ", ".join([where, *line.further_words]))
