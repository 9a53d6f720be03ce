"""Goals on a power or on the field, across a range of wavelengths."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from inverse_design.geometry.device import Device
from inverse_design.objectives.curve import CurveCause, CurveTarget, Fit
from inverse_design.objectives.goal.base import (
    HIGHEST_Q,
    NOTHING,
    STRONGEST,
    TYPICAL_Q,
    WEAKEST,
    GoalTarget,
)
from inverse_design.objectives.sampling import NEIGHBOURS, Samples
from inverse_design.objectives.target import Term, Wavelengths
from inverse_design.objectives.verdict import (
    Spectrum,
    Verdict,
    with_uncertainty,
)
from inverse_design.runtime.deferred import np, torch
from inverse_design.runtime.keys import Word, key, word

if TYPE_CHECKING:
    from torch import Tensor

    from inverse_design.objectives.objective import TargetObjective
    from inverse_design.physics.response import Response
    from inverse_design.physics.scattering import SMatrix

_SHARPNESS = 8  # of the norm that stands for the worst value
_FEW_VALUES = 60  # up to so many, each value has a row for every wave


@dataclass(frozen=True)
class Level(Fit):
    """What a goal has reached across its range. The errors are against its bound, if it has one."""

    value: float = math.nan
    uncertainty: float = math.nan
    is_mean: bool = False

    def describe(self) -> str:
        angle = "" if self.polar_deg is None else f" at {self.polar_deg:.4g}°"
        where = f"in the mean{angle}" if self.is_mean else self.place
        return f"{with_uncertainty(self.value, self.uncertainty, 4)} {where}"


class PowerGoal(GoalTarget, CurveTarget):
    is_correctable: ClassVar = False

    quantity: Any = Field(exclude=True)
    statistic: Annotated[Literal["worst", "mean"], Word] = key(
        "Which value counts across a pair of wavelengths. Across angles the worst counts.", "worst"
    )

    @classmethod
    def prepared(cls, table: dict[str, Any]) -> dict[str, Any]:
        return table | {"quantity": str(word(table.get("maximize") or table.get("minimize")))}

    @model_validator(mode="after")
    def _in_scale(self) -> Self:
        if (self.bound or 0) >= self.full_scale:
            raise ValueError(
                f"{self.bound_key} must be below {self.full_scale:g}, not {self.bound:g}"
            )
        return self

    def cost(self, value: Any) -> Any:
        return 1 - value if self.maximize else value

    def bounds(self, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mean binds no one wavelength."""
        ends = (None, None) if self.is_mean else (self.at_least, self.at_most)
        low, high = ends[0] or -2.0, ends[1] or 3 * self.full_scale
        return np.full_like(wavelengths, low), np.full_like(wavelengths, high)

    @property
    def is_mean(self) -> bool:
        return self.statistic == "mean" and self.ends[0] < self.ends[1]

    def lit_nm(self, band: Wavelengths) -> np.ndarray:
        """A mean is content with light in a part of its range, for which the shortest stands."""
        ends = self.ends[: 1 if self.is_mean else 2]
        return np.array(ends if self.maximize else ())

    def _costs(self, samples: Samples) -> Tensor:
        """Of every value that might be the worst, as (designs, values)."""
        costs = self.cost(samples.values).clamp(min=NOTHING)
        if self.is_mean:
            return (costs * samples.shares).sum(1)
        return costs.where(samples.inside, NOTHING).flatten(1)

    def values(self, objective: TargetObjective, response: Response) -> Tensor:
        ((_, beams),) = CurveTarget.sampled([self], objective, response, 0.0)
        return self.cost(torch.cat(list(map(self._costs, beams)), 1).amax(1))

    def terms_across(
        self, beams: Sequence[Samples], objective: TargetObjective, blur: float
    ) -> Iterator[Term]:
        costs = torch.cat(list(map(self._costs, beams)), 1)
        if self.bound and len(objective.targets.all) > 1:
            yield Term(self, self.beyond_bound(costs) / math.sqrt(NEIGHBOURS), one_sided=True)
        yield Term(self, self._pushes(costs, beams, objective), one_sided=False)

    def _pushes(
        self, costs: Tensor, beams: Sequence[Samples], objective: TargetObjective
    ) -> Tensor:
        """The squares sum to a smooth worst cost. At a few wavelengths they are the amplitudes of
        the light that goes astray, which are nearly linear in a design, unlike their power."""
        ratios = costs / costs.amax(1, keepdim=True)
        norm = ratios.pow(_SHARPNESS).sum(1, keepdim=True) ** (1 / _SHARPNESS)
        rows = (costs * (ratios / norm) ** (_SHARPNESS - 1)).sqrt()
        if not (self.is_mean or self.cone_deg) and rows.shape[1] <= _FEW_VALUES:
            astray = list(map(self._astray, beams))
            pairs = zip(rows.split([each.shape[1] for each in astray], 1), astray, strict=True)
            rows = torch.cat([(size[..., None] * way).flatten(1) for size, way in pairs], 1)
        return rows * math.sqrt(objective.goal_weight)

    def _astray(self, samples: Samples) -> Tensor:
        """Unit vectors (designs, values, parts) along the waves that make the cost. The last part
        stands for what is absorbed."""
        assert samples.matrix
        matrix = samples.matrix
        if bool(self.maximize) == (self.quantity == "absorption"):
            waves = self.amplitudes(matrix)
        else:
            waves = self.stacked(lambda light: self._others(matrix, light))
        parts = torch.view_as_real(waves.flatten(1, 2)).flatten(2)
        seen = parts.square().sum(-1, keepdim=True)
        rest = (
            (self.cost(samples.values.flatten(1)[..., None]) - seen).relu() + 0.01 * seen + NOTHING
        )
        return torch.nn.functional.normalize(torch.cat([parts, rest.sqrt()], -1), dim=-1)

    def _others(self, matrix: SMatrix, light: str) -> Tensor:
        """The outgoing waves that it does not count."""
        from inverse_design.physics.scattering import CROSSED  # loads torch

        waves = [matrix.waves("absorption", light)[..., :0]]
        for quantity in ("transmission", "reflection") if self.quantity != "absorption" else ():
            for order in matrix.orders(quantity):
                if quantity != self.quantity or self.order not in ("all", order):
                    waves.append(matrix.waves(quantity, light, "all", order))
                elif self.analyzer != "all":
                    crossed = (CROSSED | {"same": "cross", "cross": "same"})[self.analyzer]
                    waves.append(matrix.waves(quantity, light, crossed, order))
        return torch.cat(waves, -1)

    def judge(self, spectrum: Spectrum) -> Verdict:
        grid, values, doubt = spectrum.wavelength_nm, spectrum.values, spectrum.uncertainty
        worst = (self.sign * values).argmin()
        value = values[worst]
        uncertainty = self.sign * value - (self.sign * values - doubt).min()
        if self.is_mean:
            value, uncertainty = (np.trapezoid(e, grid) / np.ptp(grid) for e in (values, doubt))
        error = self.sign * ((self.bound or value) - value)
        level = Level(
            rms=float(max(error, 0)),
            max_error=float(error),
            worst_nm=float(grid[worst]),
            worst_value=float(values[worst]),
            rms_uncertainty=float(uncertainty),
            max_error_uncertainty=float(uncertainty),
            polar_deg=spectrum.polar_deg,
            value=float(value),
            uncertainty=float(uncertainty),
            is_mean=self.is_mean,
        )
        cause = CurveCause.TOO_LOW if self.maximize else CurveCause.TOO_HIGH
        words = f"the {self.label} is {level.describe()}"
        return Verdict(self, level, tuple(self.bound_checks(level, cause, self._scale, words)))

    @property
    def _scale(self) -> float:
        """By which it may miss its bound for each unit of its residual."""
        return min(self.cost(self.bound or 0.5), 0.1)

    def severity(self, verdict: Verdict) -> float:
        return -self.sign * self.proven(verdict.reached)

    def attained(self, reached: Level) -> tuple[float, float]:
        return reached.value, reached.uncertainty

    def off_edge(self) -> Self:
        wider = self.bound and self.bound - self.sign * (self.edge_tolerance or 0.0)
        return self.model_copy(
            update={self.bound_key: wider if 0 < (wider or 0) < self.full_scale else None}
        )

    def edge_needs(self, reached: Level) -> dict[str, float]:
        return {"edge_tolerance": (self.edge_tolerance or 0) + reached.largest_error}

    def describe(self) -> str:
        figure = "mean " * self.is_mean + self.label
        return self.worded(figure, f"{self.span_text}, {self.light_text}")


class FieldGoal(PowerGoal):
    """It measures the forms of `Response.probed` in place of S."""

    inside: Annotated[Literal["material", "fill"], Word] = key(
        "The part of the patterned layers over which |E|² is averaged.", "material"
    )

    @model_validator(mode="after")
    def _of_no_wave(self) -> Self:
        if (self.order, self.analyzer) != ((0, 0), "all"):
            raise ValueError(
                "a field is that of all the light inside; leave order and analyzer out"
            )
        return self

    @property
    def probe(self) -> str:
        return self.inside

    @property
    def label(self) -> str:
        return f"intensity in the {self.inside}"

    @property
    def full_scale(self) -> float:
        return STRONGEST

    @property
    def _scale(self) -> float:
        return 0.1 * (self.bound or 0)

    def measure(self, matrix: SMatrix, wavelength_nm: Tensor) -> Tensor:
        def one(light: str) -> Tensor:
            return matrix.form(light) if light != "unpolarized" else (one("s") + one("p")) / 2

        return torch.stack(list(map(one, self.lights)), -1)

    def cost(self, value: Any) -> Any:
        return GoalTarget.cost(self, value)

    def _costs(self, samples: Samples) -> Tensor:
        if self.is_mean:
            return self.cost((samples.values * samples.shares).sum(1))
        return super()._costs(samples)

    def _pushes(
        self, costs: Tensor, beams: Sequence[Samples], objective: TargetObjective
    ) -> Tensor:
        worst = (_SHARPNESS * costs.log()).logsumexp(1, keepdim=True).div(_SHARPNESS).exp()
        least = 1 / STRONGEST if self.maximize else WEAKEST
        rows = self.push(worst, least)
        if self.maximize and self.is_one_ray and self.ends[0] == self.ends[1]:
            rows = self._with_detuning(rows, beams[0].response)
        return rows * math.sqrt(objective.pull)

    def _with_detuning(self, push: Tensor, response: Response) -> Tensor:
        """The same squares, with a row of its own for what the strongest line loses by being off
        the wavelength. A search can then follow that line's narrow ridge."""
        poles = response.poles
        q = poles.q.clamp(1, HIGHEST_Q)
        halves = 2 * q * (response.wavelength_nm / self.ends[0]).clamp(1e-3, 1e3).log()
        seen = {"x": poles.x_share, "y": 1 - poles.x_share}.get(self.axis, 1)
        off = halves.gather(1, (seen * q / (1 + halves**2)).argmax(1, keepdim=True))
        squares = off**2 + NOTHING
        lost = squares.log1p().minimum(0.9 * push**2)
        return torch.cat(
            [(push**2 - lost + NOTHING).sqrt(), off * (lost / squares + NOTHING).sqrt()], 1
        )

    def extent(self, band: Wavelengths, spread: float) -> Wavelengths:
        """The line that gives the field must be seen on its way there."""
        start, end = self.span(band)
        return start / (1 + spread), end * (1 + spread)

    @property
    def least_q(self) -> float:
        return TYPICAL_Q / 2

    def edge_defaults(self) -> dict[str, float]:
        return {"edge_tolerance": 0.25 * (self.bound or 1)}

    def obstacle(self, device: Device, band: Wavelengths) -> str:
        return ""

    def conflict(self, other: Self, device: Device | None, band: Wavelengths) -> str:
        return ""

    def misses_orders(self, device: Device, band: Wavelengths) -> bool:
        return False
