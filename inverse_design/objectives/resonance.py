"""A resonance target: a pole, by its wavelength, Q, polarisation and contrast."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar, cast

from pydantic import Field, model_validator

from inverse_design.geometry.device import Device
from inverse_design.objectives.poles import assign, contrast
from inverse_design.objectives.target import (
    LIGHTS,
    MAX_Q,
    MIN_Q,
    Positive,
    Target,
    Term,
    Wavelengths,
)
from inverse_design.objectives.verdict import (
    Check,
    Observation,
    Resonance,
    Verdict,
    figures,
    round_up,
)
from inverse_design.physics.light import Direction
from inverse_design.runtime.deferred import np, torch
from inverse_design.runtime.keys import Number, Wavelength, Word, key

if TYPE_CHECKING:
    from torch import Tensor

    from inverse_design.objectives.objective import TargetObjective
    from inverse_design.physics.response import Response

BACKGROUND_Q = 8.0  # a broader pole is a fringe of the stack, which no pattern makes sharp
_MIN_SHARE = 0.9  # of the radiated power, for a target that names a polarisation
_MISSED, _NO_MATCH = 1e4, 2e4  # costs of giving a target a line
_MARGIN = 0.03  # a search aims this far inside a bound on a share or a contrast
_Q_MARGIN, _Q_ROOM = 0.1, 5.0  # and this far above a bound on Q, up to this many times higher
_DRIFT_AIM = 0.5  # a drift of this share of its tolerance is a residual of 1
_CONTRAST_POINTS = 15
_Q_PER_BLUR = 15  # relative errors in Q go with those in wavelength
_UNSERVED = 1e4  # the residual of a target for which no pole is left
_Line = TypeVar("_Line", bound="ResonanceTarget")
_Q = Annotated[Number, Field(ge=MIN_Q, le=MAX_Q)]
_Relative = Annotated[Number, Field(gt=0, lt=1)]


class LineCause(Enum):
    NO_LINE = auto()
    DETUNED = auto()
    TOO_BROAD = auto()
    TOO_SHARP = auto()
    IMPURE = auto()
    FAINT = auto()
    CROWDED = auto()


NONE_LEFT = Check(LineCause.NO_LINE, 1e9, "no sharp resonance in or near the band is left for it")


class ResonanceTarget(Target):
    kind: ClassVar = "resonance"
    header: ClassVar = "[[target.resonance]]"
    summary: ClassVar = "[A pole](#targetresonance), by its wavelength and Q."
    figures: ClassVar = "wavelength_nm", "q"
    follows_edges: ClassVar = True

    polarization: Annotated[Literal["x", "y", "s", "p", "any"], Word] = key(
        'Unless it is `"any"`, at least 90% of the radiated power is so polarised.', "any"
    )
    wavelength_nm: Wavelength = key("Of the pole, not of a dip in the spectrum.")
    q: _Q | None = key("The total Q.", None, left_out="required, or `min_q`")
    min_q: _Q | None = key("In place of `q`: a lower bound on it.", None)
    tolerance_nm: Positive = key(
        "Of the wavelength.",
        0.0,
        left_out="a tenth of the linewidth, or 0.05% of the wavelength if that is more",
    )
    q_tolerance: _Relative = key("Relative, for `q`.", 0.05)
    min_contrast: Annotated[Number, Field(ge=0, lt=1)] = key(
        "The least swing of T or R within three linewidths on either side, in the line's stronger "
        "polarisation.",
        0.3,
    )
    clear_nm: Annotated[Number, Field(ge=0)] = key(
        "No other resonance within this distance may have more than 10% of its power in the wanted "
        'polarisation or, for `"any"`, in the line\'s own.',
        0.0,
    )
    edge_tolerance_nm: Positive | None = key(
        "With `edge_error_nm`: `tolerance_nm` for the eroded and the dilated pattern.",
        None,
        left_out="a linewidth, or twice `tolerance_nm` if that is more",
    )
    edge_q_tolerance: _Relative | None = key(
        "Likewise for Q, and also below a `min_q`.",
        None,
        left_out="0.25, or `q_tolerance` if that is more",
    )

    @model_validator(mode="after")
    def _resolved(self) -> Self:
        if (self.q is None) == (self.min_q is None):
            raise ValueError("one of q and min_q is required: the Q itself, or a lower bound on it")
        if not self.tolerance_nm:
            self.settle(
                tolerance_nm=round(max(self.linewidth_nm / 10, 5e-4 * self.wavelength_nm), 9)
            )
        if self.clear_nm > self.wavelength_nm / 3:
            raise ValueError("clear_nm is at most a third of the wavelength")
        return self

    def require_possible_light(self) -> None:
        super().require_possible_light()
        if isinstance(self.polar_deg, tuple):
            raise ValueError("a resonance moves with the angle; give this target one polar_deg")
        if self.axis in ("s", "p"):
            raise ValueError(
                'a resonance is "s" or "p" only where azimuth_deg is a multiple of 90; '
                'use "x", "y" or "any"'
            )

    def directions(self, fineness: int = 1) -> list[Direction]:
        """Its pole is at the in-plane wave vector that the light, or a cone's axis, has at the
        wanted wavelength."""
        axis = self.principal
        return [axis if axis.is_normal else replace(axis, fixed_nm=self.wavelength_nm)]

    @property
    def aimed_q(self) -> float:
        return self.q or self.min_q or 0.0

    @property
    def linewidth_nm(self) -> float:
        return self.wavelength_nm / self.aimed_q

    @property
    def ends(self) -> Wavelengths:
        return self.wavelength_nm, self.wavelength_nm

    def span(self, band: Wavelengths) -> Wavelengths:
        return self._within(self.linewidth_nm)

    def judged(self, band: Wavelengths) -> Wavelengths:
        return self._within(self.clear_nm)

    def extent(self, band: Wavelengths, spread: float) -> Wavelengths:
        """What must be clear, and the three linewidths on either side in which contrast counts."""
        at, by = self.wavelength_nm, 1 + min(max(spread, 3.5 / self.aimed_q), 0.4)
        low, high = self._within(self.clear_nm and self.clear_nm + 0.01 * at)
        return min(at / by, low), max(at * by, high)

    def _within(self, distance_nm: float) -> Wavelengths:
        return self.wavelength_nm - distance_nm, self.wavelength_nm + distance_nm

    def conflict(self, other: Self, device: Device | None, band: Wavelengths) -> str:
        apart = abs(self.wavelength_nm - other.wavelength_nm)
        clear = max(self.clear_nm, other.clear_nm)
        is_near = apart + other.tolerance_nm + self.tolerance_nm < clear
        is_alike = self.axis == other.axis != "any" and self.principal == other.principal
        return f"within clear_nm = {clear:g}" * (is_near and is_alike)

    @property
    def conditions(self) -> float:
        return 2 if self.q else 1

    @property
    def least_q(self) -> float:
        return 0 if self.clear_nm else min(self.aimed_q / 4, 5.0)

    @property
    def needed_q(self) -> float:
        return 0 if self.clear_nm else self.aimed_q / 2

    def unavoidable(self, per_fit: float, patterns: int) -> float:
        """No line stays quite still as the edges move."""
        return (0.95 / _DRIFT_AIM) ** 2 * (patterns - 1)

    @classmethod
    def residuals(
        cls, family: Sequence[Self], objective: TargetObjective, response: Response, blur: float
    ) -> Iterator[Term]:
        for direction, targets in _by_direction(family).items():
            yield from cls._terms(targets, objective, response.under(direction), blur)

    @classmethod
    def _terms(
        cls, family: Sequence[Self], objective: TargetObjective, response: Response, blur: float
    ) -> Iterator[Term]:
        """Each target takes a pole of its own."""
        each = torch.stack([target.for_every_pole(response, blur) for target in family], 1)
        costs = each[..., :2].square().sum(-1) + each[..., 2].relu().square()
        places = torch.as_tensor(assign(costs.detach().log1p().numpy(force=True)))
        chosen = places.clamp(min=0)
        values = each.take_along_dim(chosen[..., None, None], 2)[:, :, 0]
        faint = cls.faintness(family, objective, response, chosen)
        values = torch.cat([values, faint[..., None]], -1)
        values = torch.where(places[..., None] >= 0, values, _UNSERVED)
        for target, rows, own in zip(family, values.unbind(1), chosen.split(1, 1), strict=True):
            yield Term(target, rows[:, :2], one_sided=False)
            yield Term(target, rows[:, 2:], one_sided=True)
            for outer in response.outer:
                yield Term(target, _drift(target, response, outer, own), one_sided=False)
            if target.clear_nm:
                yield Term(target, _crowding(target, response, own, blur), one_sided=True)

    @staticmethod
    def faintness(
        family: Sequence[ResonanceTarget],
        objective: TargetObjective,
        response: Response,
        poles: Tensor,
    ) -> Tensor:
        """The one-sided residuals of the contrast, for poles given as (designs, targets)."""
        least = torch.tensor([target.min_contrast for target in family], dtype=torch.float64)
        margin = ((1 - least) / 2).clamp(max=_MARGIN) * (least > 0)
        return (
            least + margin - contrast(response, poles, objective.focus, _CONTRAST_POINTS)
        ) / _MARGIN

    def for_every_pole(self, response: Response, blur: float) -> Tensor:
        """The residuals of the wavelength, Q and polarisation, as (designs, poles, 3)."""
        poles, tolerance = response.poles, max(self.tolerance_nm / self.wavelength_nm, blur)
        detuning = (response.wavelength_nm / self.wavelength_nm).clamp(1e-3, 1e3).log()
        sharpness = (poles.q.abs() / self.aimed_q).clamp(1e-9, 1e9).log()
        if self.min_q:  # a far sharper line is too hard to tell from a dark one
            sharpness = sharpness - sharpness.clamp(_Q_MARGIN, math.log(_Q_ROOM))
        share = {"x": poles.x_share, "y": 1 - poles.x_share, "any": torch.ones_like(detuning)}
        impurity = _MIN_SHARE + _MARGIN - share[self.axis]
        q_tolerance = max(self.q_tolerance, _Q_PER_BLUR * blur)
        return torch.stack([detuning / tolerance, sharpness / q_tolerance, impurity / _MARGIN], -1)

    @classmethod
    def verdicts(
        cls, family: Sequence[Self], observation: Observation, band: Wavelengths
    ) -> Iterator[Verdict]:
        """Each target takes a line of its own: as many are met as can be, and then the likest."""
        found = {}
        for direction, targets in _by_direction(family).items():
            lines = observation.lines[direction]
            options = [[target.verdict(line, lines) for line in lines] for target in targets]
            costs = [list(map(_unlikeness, row)) for row in options]
            for n, place in enumerate(assign(np.array([costs]))[0]):
                if place >= 0 and costs[n][place] < _NO_MATCH:
                    found[id(targets[n])] = options[n][place]
        return (found.get(id(each)) or Verdict(each, None, (NONE_LEFT,)) for each in family)

    def verdict(self, line: Resonance, lines: Sequence[Resonance] = ()) -> Verdict:
        """The verdict on one line, which the other `lines` may crowd."""
        return Verdict(self, line, (*_checks(self, line), *_clearances(self, line, lines)))

    def _errors(self, line: Resonance) -> tuple[float, float]:
        """How far a line is off in wavelength, and relatively in Q, with the uncertainty added."""
        ratio = line.q / self.aimed_q
        return (
            abs(line.wavelength_nm - self.wavelength_nm) + line.wavelength_uncertainty_nm,
            (1 - ratio if self.min_q else abs(ratio - 1)) + ratio * line.q_uncertainty,
        )

    def accepting(self, verdict: Verdict) -> dict[str, float]:
        if not (line := verdict.line):
            return {}
        (shift, spread), keys = self._errors(line), {}
        for check in verdict.failed:
            match check.cause:
                case LineCause.DETUNED:
                    keys["tolerance_nm"] = round_up(shift)
                case LineCause.TOO_BROAD if self.min_q:
                    keys["min_q"] = int(self.min_q * (1 - spread))
                case LineCause.TOO_BROAD | LineCause.TOO_SHARP if spread < 0.99:
                    keys["q_tolerance"] = round_up(spread)
                case LineCause.FAINT:
                    least = max(line.contrast - line.contrast_uncertainty, 0)
                    keys["min_contrast"] = int(100 * least) / 100
        return keys

    def edge_defaults(self) -> dict[str, float]:
        return {
            "edge_tolerance_nm": round(max(self.linewidth_nm, 2 * self.tolerance_nm), 9),
            "edge_q_tolerance": max(0.25, self.q_tolerance),
        }

    def off_edge(self) -> Self:
        spare = self.edge_q_tolerance or 0.0
        changes = {"tolerance_nm": self.edge_tolerance_nm, "q_tolerance": spare}
        return self.model_copy(update=changes | {"min_q": self.min_q and self.min_q * (1 - spare)})

    def edge_needs(self, reached: Resonance) -> dict[str, float]:
        shift, spread = self._errors(reached)
        needs = {"edge_tolerance_nm": shift}
        return needs | {"edge_q_tolerance": spread} if spread < 0.99 else needs

    def describe(self) -> str:
        q = f"Q {figures(self.aimed_q, 6)} ± {100 * self.q_tolerance:g}%"
        parts = [
            f"{self.wavelength_nm:g} ± {self.tolerance_nm:.3g} nm",
            f"Q at least {figures(self.min_q, 6)}" if self.min_q else q,
        ]
        return ", ".join(parts + self.further_words)

    @property
    def further_words(self) -> list[str]:
        """For what it asks beside the wavelength and Q."""
        parts = [
            LIGHTS.get(self.polarization),
            self.light.model_copy(update={"cone_deg": 0}).in_words.strip(),
            f"contrast at least {self.min_contrast:g}" if self.min_contrast else "",
            f"{self.clear_nm:g} nm clear" if self.clear_nm else "",
        ]
        return list(filter(None, parts))

    def entry(self, verdict: Verdict) -> dict[str, Any]:
        shift = verdict.line.wavelength_nm - self.wavelength_nm if verdict.line else None
        linewidths = shift and abs(shift) / self.linewidth_nm
        return super().entry(verdict) | {"miss_nm": shift, "miss_linewidths": linewidths}


def _by_direction(family: Sequence[_Line]) -> dict[Direction, list[_Line]]:
    groups: dict[Direction, list[_Line]] = {}
    for target in family:
        groups.setdefault(target.directions()[0], []).append(target)
    return groups


def _checks(target: ResonanceTarget, line: Resonance) -> Iterator[Check]:
    shift, doubt = line.wavelength_nm - target.wavelength_nm, line.wavelength_uncertainty_nm
    text = (
        f"the wavelength is off by {shift:+.3g} ± {doubt:.2g} nm "
        f"({abs(shift) / target.linewidth_nm:.2g} linewidths), "
        f"and the tolerance is {target.tolerance_nm:.3g} nm"
    )
    yield Check.within(LineCause.DETUNED, abs(shift), doubt, target.tolerance_nm, text)
    ratio = line.q / target.aimed_q
    doubt = ratio * line.q_uncertainty
    if target.min_q:
        text = (
            f"Q is {line.q:.1f} ± {line.q_uncertainty:.1%}, and must be at least {target.min_q:g}"
        )
        yield Check.beyond(LineCause.TOO_BROAD, 1 - ratio, doubt, 0.1, text)
    else:
        text = f"Q is off by {ratio - 1:+.1%} ± {doubt:.1%}"
        text += f", and the tolerance is {target.q_tolerance:.1%}"
        cause = LineCause.TOO_SHARP if ratio > 1 else LineCause.TOO_BROAD
        yield Check.within(cause, abs(ratio - 1), doubt, target.q_tolerance, text)
    if (axis := target.axis) != "any":
        share, doubt = line.share(axis), line.x_share_uncertainty
        text = f"{share:.1%} ± {doubt:.1%} of its light is polarised along {axis}"
        text += f", and {_MIN_SHARE:.0%} must be"
        yield Check.within(LineCause.IMPURE, 1 - share, doubt, 1 - _MIN_SHARE, text)
    if least := target.min_contrast:
        doubt = line.contrast_uncertainty
        text = f"its contrast is {line.contrast:.3f} ± {doubt:.3f}, and must be at least {least:g}"
        yield Check.beyond(LineCause.FAINT, least - line.contrast, doubt, 0.1, text)


def _clearances(
    target: ResonanceTarget, line: Resonance, lines: Sequence[Resonance]
) -> Iterator[Check]:
    """Only a line with more than a trace of the wanted polarisation can crowd."""
    for other in lines if (clear := target.clear_nm) else ():
        alike = _likeness(target, line.x_share, other.x_share) + other.x_share_uncertainty
        if other is not line and alike > 1 - _MIN_SHARE:
            apart = abs(other.wavelength_nm - line.wavelength_nm)
            doubt = other.wavelength_uncertainty_nm + line.wavelength_uncertainty_nm
            text = (
                f"another resonance, at {other.wavelength_nm:.2f} nm, "
                f"is {apart:.3g} ± {doubt:.2g} nm away, and {clear:g} nm must be clear"
            )
            yield Check.beyond(LineCause.CROWDED, clear - apart, doubt, 0.1 * clear, text)


def _likeness(target: ResonanceTarget, own_x_share: Any, x_share: Any) -> Any:
    """The share of another line in the wanted polarisation or, for "any", in the line's own."""
    wanted = {"x": 1.0, "y": 0.0}.get(target.axis, own_x_share)
    return (wanted > 1 - _MIN_SHARE) * x_share + (wanted < _MIN_SHARE) * (1 - x_share)


def _unlikeness(verdict: Verdict) -> float:
    """A missed line is judged as a person would: by ratios, whatever the tolerances are."""
    target, line = cast(ResonanceTarget, verdict.wanted), verdict.reached
    if verdict.met:
        return verdict.residual
    if line.q < min(BACKGROUND_Q, target.aimed_q / 5):
        return _NO_MATCH
    sharpness = math.log(line.q / target.aimed_q)
    return _MISSED + math.hypot(
        math.log(line.wavelength_nm / target.wavelength_nm) / (0.01 + 0.5 / target.aimed_q),
        min(sharpness, 0) if target.min_q else sharpness,
        4 * max(_MIN_SHARE - line.share(target.axis), 0),
        4 * max(target.min_contrast - line.contrast, 0),
    )


def _drift(target: ResonanceTarget, response: Response, outer: Response, own: Tensor) -> Tensor:
    """How the line changes as the edges move. Errors of the response cancel, so no blur applies."""
    rows, poles = torch.arange(len(own))[:, None], response.poles
    shifts = (outer.wavelength_nm / response.wavelength_nm[rows, own]).clamp(1e-3, 1e3).log()
    overlap = (outer.poles.signature * poles.signature[rows, own].conj()).sum(-1).abs()
    same = (20 * shifts.abs() - overlap**2).argmin(1, keepdim=True)
    sharpness = (outer.poles.q[rows, same] / poles.q[rows, own]).abs().clamp(1e-9, 1e9).log()
    if target.min_q:
        sharpness = sharpness.clamp(max=0)
    wider = target.off_edge()
    detuning = shifts[rows, same] * target.wavelength_nm / (_DRIFT_AIM * wider.tolerance_nm)
    return torch.cat([detuning, sharpness / wider.q_tolerance], 1)


def _crowding(target: ResonanceTarget, response: Response, own: Tensor, blur: float) -> Tensor:
    """For every pole, the easier way out: to move away, or to lose the line's polarisation."""
    wavelength, poles = response.wavelength_nm, response.poles
    step = max(2e-3, blur) * target.wavelength_nm
    near = (target.clear_nm - (wavelength - wavelength.gather(1, own)).abs()) / step + 1.5
    alike = _likeness(target, poles.x_share.detach().gather(1, own), poles.x_share)
    crowding = near.minimum((alike - 1 + _MIN_SHARE) / _MARGIN + 1)
    return torch.where(poles.q > 0.9 * MIN_Q, crowding, -1).scatter(1, own, -1)
