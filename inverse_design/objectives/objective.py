"""What a search lowers: the residuals of a response, from a recipe's targets or from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from inverse_design.objectives.guide import GuidePoles
from inverse_design.objectives.target import MIN_Q, Rows, Wavelengths
from inverse_design.objectives.targets import Targets
from inverse_design.objectives.verdict import Spectrum
from inverse_design.physics.response import Response

_LEAST_Q_OF_A_CURVE = 20.0  # a broader line needs no more points than an even grid has


@dataclass(frozen=True)
class Residuals:
    """What a search drives to zero. A value of 1 is about a target's tolerance."""

    values: Tensor  # (designs, rows)
    one_sided: Tensor  # (rows,): these are bounds, which hold while they are negative

    @staticmethod
    def of(values: Tensor, one_sided: bool, weight: float = 1.0) -> "Residuals":
        return Residuals(weight**0.5 * values, torch.full((values.shape[1],), one_sided))

    @staticmethod
    def joined(parts: Sequence["Residuals"]) -> "Residuals":
        values = torch.cat([part.values for part in parts], 1)
        return Residuals(values, torch.cat([part.one_sided for part in parts]))

    @property
    def squares(self) -> Tensor:
        """The sum of squares for each design, in which a bound that holds counts nothing."""
        return torch.where(self.one_sided, self.values.relu(), self.values).square().sum(1)


class Objective(Protocol):
    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        """Nothing finer than `blur`, a fraction of the wavelength, need be told apart: an inexact
        response can't see past its own error, and a line feels its target only where they overlap.
        """


@dataclass(frozen=True)
class TargetObjective:
    """A recipe's targets as an objective, with all that a search needs to know of them."""

    targets: Targets
    band: Wavelengths
    focus: Wavelengths  # the part of the band that a search solves
    patterns: int = 1  # or 3, where the eroded and the dilated pattern count too

    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        rows: list[Rows] = []
        for base, family in self.targets.families.items():
            rows += base.residuals(family, self, response, blur)
            for outer in () if base.follows_edges else response.outer:
                rows += base.residuals([each.off_edge() for each in family], self, outer, blur)
        parts = [Residuals.of(e.values, e.one_sided, self.targets.weight(e.target)) for e in rows]
        none = response.period_nm.new_zeros(len(response.period_nm), 0, dtype=torch.float64)
        return Residuals.joined(parts or [Residuals(none, torch.zeros(0, dtype=torch.bool))])

    def allowance(self, each_spectrum: float, rest: float) -> float:
        """The sum of squares that a promising design may have: so much for each spectrum, which
        can't be matched exactly, and so much for all the other targets together."""
        weight, targets = self.targets.weight, self.targets.all
        others = max((weight(each) for each in targets if not each.is_fit), default=0)
        left = sum(
            weight(each) * each.unavoidable(each_spectrum, self.patterns) for each in targets
        )
        return left + rest * others

    @cached_property
    def guide(self) -> GuidePoles | None:
        """The poles behind the wanted spectra, if a spectrum of a power is wanted."""
        spectra = [each for each in self.targets.curves if each.is_fit and not each.is_phase]
        return GuidePoles.of(spectra, self.band) if spectra else None

    @property
    def least_q(self) -> float:
        """The Q of the broadest pole that matters."""
        asked = [each.least_q for each in self.targets.all if each.least_q is not None]
        return max(min(asked, default=_LEAST_Q_OF_A_CURVE), 0.9 * MIN_Q)

    @property
    def has_curves(self) -> bool:
        """Whether spectra are judged, in which a blur would hide narrow lines."""
        return bool(self.targets.curves)

    @property
    def is_fit(self) -> bool:
        """Whether a target asks more than any design can match exactly."""
        return any(each.is_fit for each in self.targets.all)

    @property
    def suits_mirrors(self) -> bool:
        """Whether patterns with mirrors are worth trying first."""
        return all(each.suits_mirrors for each in self.targets.all)

    def likely_residual(
        self, grid: Tensor, fitted: Response, coarse: Response, fine: Response, share: float
    ) -> float:
        """The largest residual that the verdict on a fit is likely to have. Its uncertainty is
        taken as a share of the change from a coarse to a fine solve."""
        matrices, worst = [each.s_matrix(grid) for each in (fitted, coarse, fine)], 0.0
        for curve in (each for each in self.targets.curves if each.is_fit):
            values, less, more = (curve.measure(s, grid)[0].numpy(force=True) for s in matrices)
            likely = Spectrum(grid.numpy(force=True), values, share * abs(more - less))
            worst = max(worst, curve.verdict(likely, self.band).residual)
        return worst
