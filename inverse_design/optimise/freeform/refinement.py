"""From a cleaned map to verified polygons, with ever more plane waves."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from inverse_design.analysis.problem import focus
from inverse_design.analysis.spectra import fine_grid
from inverse_design.analysis.verification import Verification
from inverse_design.fabrication.repair import DesignRules
from inverse_design.geometry.layout import Layout
from inverse_design.objectives.fit import Spectrum, judge_curve
from inverse_design.objectives.quantities import measured
from inverse_design.objectives.targets import SpectrumTarget
from inverse_design.objectives.verdict import Fit, Verdict
from inverse_design.optimise.freeform.polish import Draft, Solved, Stage
from inverse_design.optimise.linearisation import BLUR
from inverse_design.optimise.rounds import Counts, Finished
from inverse_design.runtime.leastsquares import minimise

RANKING = Stage(121, BLUR, strictness=0, steps=0, reach=0)
_FOR_LINES = [Stage(121, BLUR, 0.5, 20, 0.12)]
_FOR_CURVES = [
    Stage(121, BLUR, 0.1, 14, 0.12),
    Stage(121, BLUR / 3, 0.12, 10, 0.06),
    Stage(121, 0, 0.15, 8, 0.04),
]
_SETTLING = Stage(221, 0, 0.3, 8, 0.04)
_FINAL = Stage(441, 0, 0.7, 4, 0.02, resizes=False)
_LAST_LOOK = replace(_FINAL, orders=885)
_CLOSE = 0.02  # a sum of squared misses that leaves nothing to gain
_PATIENCE = 0.02
# The uncertainty that verification is likely to end with, over the change from 441 to 885 waves.
_LIKELY_UNCERTAINTY = 0.6


@dataclass(frozen=True)
class Refinement:
    workshop: DesignRules
    counts: Counts

    def measured(self, stage: Stage, draft: Draft, layout: Layout | None = None) -> Solved:
        solutions = stage.solutions(self.workshop.recipe, draft, layout)
        self.counts.solver += len(solutions)
        return Solved(self.workshop, stage, draft, solutions)

    def polished(self, draft: Draft, hopeless: float) -> Solved:
        """Quick solves, with a blur that narrows. Squared misses above `hopeless` end it early."""
        stages = _FOR_CURVES if self.workshop.recipe.target.curves else _FOR_LINES
        for stage in stages:
            draft, squares = self._descended(stage, draft)
            if squares > hopeless:
                break
        return self.measured(replace(RANKING, blur=stages[-1].blur), draft)

    def settled(self, draft: Draft) -> tuple[Draft, float]:
        """In whole nanometres, and the strain that its spectra are likely to be verified with.

        Some patterns converge too slowly to prove a sharp line. This finds them out before the
        verification would, and takes a step on the way.
        """
        draft, _ = self._descended(_SETTLING, draft)
        draft, _ = self._descended(_FINAL, draft.on_grid(self.workshop.recipe.device))
        recipe, band = self.workshop.recipe, self.workshop.recipe.band.wavelength_nm
        if not recipe.target.spectrum:
            return draft, 0.0
        level, layout = self.workshop.made(draft.level, draft.cell.on_grid())
        fitted = self.measured(_FINAL, draft := replace(draft, level=level))
        coarse, fine = (self.measured(stage, draft, layout) for stage in (_FINAL, _LAST_LOOK))
        grid = fine_grid(fitted.response, focus(recipe))
        answers, strain = (
            [each.response.scattering(grid)[0] for each in (fitted, coarse, fine)],
            0.0,
        )
        for target in recipe.target.spectrum:
            values, less, more = (
                measured(target, each, grid).numpy(force=True) for each in answers
            )
            likely = Spectrum(
                grid.numpy(force=True), values, _LIKELY_UNCERTAINTY * abs(more - less)
            )
            strain = max(strain, judge_curve(target, band, likely).strain)
        return self._stepped(fine), strain

    def attempts(
        self, draft: Draft, verified: Callable[[Layout, float], tuple[Finished, Verification]]
    ) -> Iterator[Finished]:
        """Each verification's own solve corrects the next."""
        before = math.inf
        while True:
            level, layout = self.workshop.made(draft.level, draft.cell.on_grid())
            thickness = self.workshop.recipe.device.nearest_thickness(draft.thickness)
            finished, verification = verified(layout, thickness)
            yield finished
            stalled = self.workshop.recipe.target.spectrum and finished.strain > 0.97 * before
            if stalled or any(map(_too_uncertain, verification.verdicts)):
                return
            draft, before = replace(draft, level=level), finished.strain
            draft = self._stepped(Solved(self.workshop, _FINAL, draft, verification.solutions))

    def _descended(self, stage: Stage, draft: Draft) -> tuple[Draft, float]:
        measure, reach = (
            functools.partial(self.measured, stage),
            stage.reach * self.workshop.finest_nm,
        )
        return minimise(measure, draft, stage.steps, reach, _CLOSE, _PATIENCE)

    def _stepped(self, solved: Solved) -> Draft:
        return solved.proposal(_FINAL.reach * self.workshop.finest_nm).point


def _too_uncertain(verdict: Verdict) -> bool:
    """Whether a spectrum would be missed even with no error at all."""
    wanted, fit = verdict.wanted, verdict.reached
    return (
        isinstance(wanted, SpectrumTarget)
        and isinstance(fit, Fit)
        and (fit.rms_uncertainty > wanted.rms or fit.max_error_uncertainty > wanted.max_error)
    )
