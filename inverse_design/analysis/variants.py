"""What a verified design becomes when its edges, its thicknesses or its overlay are off.

Most of a truncation's error is the same in two patterns that are alike. So a variant is solved with
few plane waves, and its difference from the design, solved with as few, is added to the verified
answer. The verified uncertainty stays, and a share of the difference joins it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from inverse_design.analysis.beams import Fan
from inverse_design.analysis.convergence import Convergence
from inverse_design.analysis.spectra import UncertainS
from inverse_design.analysis.survey import Survey
from inverse_design.analysis.truncation import Rays, Truncation, same_modes
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.target import Wavelengths
from inverse_design.objectives.targets import Targets
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum
from inverse_design.physics.light import Direction, Light

_CHANGE_ERROR = 15.0  # the relative error of a difference, times the number of plane waves
_NEWCOMER_ERROR = 1.0  # likewise, of the wavelength of a line that the design does not have
_LEAST_WORTH, _CHEAP = 180, 3e6  # of the coarse solve; the third truncation serves if it is cheap


@dataclass(frozen=True)
class Baselines:
    """A verified design under each light, beside its coarse solves. It can be sent to workers."""

    targets: Targets
    fans: dict[Light, Fan]
    under: dict[Direction, "_Baseline"]

    @staticmethod
    def of(survey: Survey, structure: Structure | None = None) -> "Baselines":
        """A `structure` is the design again, with only the mirrors that its variants have."""
        curves = survey.problem.target.curves
        rays = (ray for curve in curves for ray in survey.fans[curve.light].directions)
        needed = dict.fromkeys([*survey.with_lines, *rays])
        coarse = Rays(structure or survey.structure, survey.problem.target)
        under = {each: _Baseline.of(survey, each, coarse) for each in needed}
        return Baselines(survey.problem.target, survey.fans, under)


class Variant:
    """Each direction is solved when it is first needed, which may raise SolverError."""

    def __init__(self, baselines: Baselines, structure: Structure) -> None:
        self._baselines, self._rays = baselines, Rays(structure, baselines.targets)
        self._seen: dict[Direction, _Seen] = {}

    def followed(self, direction: Direction) -> dict[int, Resonance]:
        """The design's lines, by their poles."""
        return self._under(direction).followed

    def moves(self, directions: Sequence[Direction]) -> list[tuple[Resonance, Resonance]]:
        """Each of the design's lines, before and after."""
        known = self._baselines.under
        return [
            (known[each].lines[pole], line)
            for each in directions
            for pole, line in self.followed(each).items()
        ]

    @cached_property
    def observation(self) -> Observation:
        targets, curves = self._baselines.targets, []
        for place, curve in enumerate(targets.curves):
            fan = self._baselines.fans[curve.light]
            beams = fan.measure({ray: self._under(ray).spectra[place] for ray in fan.directions})
            curves.append(fan.spectra(beams, curve.full_scale))
        lines = {each: self._under(each).lines for each in targets.observed_directions}
        return Observation(lines, curves)

    def _under(self, direction: Direction) -> "_Seen":
        if direction not in self._seen:
            known = self._baselines.under[direction]
            self._seen[direction] = known.seen(self._rays, direction, self._baselines.targets)
        return self._seen[direction]


@dataclass(frozen=True)
class _Seen:
    """A variant under one direction."""

    followed: dict[int, Resonance]
    lines: list[Resonance]
    spectra: dict[int, Spectrum]  # by the places of the curves


@dataclass(frozen=True)
class _Baseline:
    """The verified answers under one direction, beside those of a coarse solve."""

    verified: Convergence  # without its solution
    coarse: Truncation
    only_spectrum: bool
    curves: list[int]  # the places of those that this light serves

    @staticmethod
    def of(survey: Survey, direction: Direction, rays: Rays) -> "_Baseline":
        found, only_spectrum = survey.found[direction], direction not in survey.with_lines
        ladder, band = (
            replace(found.ladder, structure=rays.structure),
            found.solved_band,
        )
        *earlier, last = (each.freed() for each in found.truncations)
        enough = [each for each in earlier if ladder.worth(each.orders) >= _LEAST_WORTH]
        cheap = [each for each in (*earlier, last) if ladder.cost(each.orders) <= _CHEAP]
        coarse = max([(*enough, last)[0], *cheap[:3]], key=lambda each: each.orders)
        if rays.structure.symmetry != survey.structure.symmetry:
            coarse = _solve(rays, band, coarse.orders, direction, only_spectrum)
        verified = replace(found, truncations=(*earlier, last))
        return _Baseline(verified, coarse, only_spectrum, survey.curves_under(direction))

    @property
    def lines(self) -> dict[int, Resonance]:
        return self.verified.lines

    @property
    def worth(self) -> float:
        return self.verified.ladder.worth(self.coarse.orders)

    @cached_property
    def places(self) -> dict[int, int]:
        """Of each line among the coarse poles."""
        same = same_modes(self.verified.top.poles, self.coarse.poles)
        return {pole: same[pole] for pole in self.lines if pole in same}

    @cached_property
    def stretch(self) -> float:
        """The coarse wavelengths of lines, over the verified ones."""
        own, top = self.coarse.figures, self.verified.top.figures
        ratios = [float(own[at, 0] - top[n, 0]) for n, at in self.places.items()]
        return math.exp(np.median(ratios or [0]))

    def seen(self, rays: Rays, direction: Direction, targets: Targets) -> _Seen:
        coarse, band = self.coarse, self.verified.solved_band
        solved = _solve(rays, band, coarse.orders, direction, self.only_spectrum)
        same, followed = same_modes(coarse.poles, solved.poles), {}
        others = dict(enumerate(solved.figures.tolist()))
        for pole, place in self.places.items():
            if place in same:
                change = solved.figures[same[place]] - coarse.figures[place]
                followed[pole] = self._changed(self.lines[pole], change.tolist())
                del others[same[place]]
        lines, spectra = [*followed.values(), *map(self._newcomer, others.values())], {}
        if self.curves:
            ends = [targets.curves[n].span(band) for n in self.curves]
            curves = {n: targets.curves[n] for n in self.curves}
            probes = {each.probe for each in curves.values()}
            known = {probe: self._uncertain(solved, followed, ends, probe) for probe in probes}
            spectra = {n: known[each.probe].spectrum(each) for n, each in curves.items()}
        return _Seen(followed, lines, spectra)

    def _changed(self, line: Resonance, change: list[float]) -> Resonance:
        shift, sharpening, x_share, top_share, swing, sensing = change
        error = [abs(each) * _CHANGE_ERROR / self.worth for each in change]
        return Resonance(
            line.wavelength_nm * math.exp(shift),
            line.q * math.exp(sharpening),
            min(max(line.x_share + x_share, 0), 1),
            min(max(line.top_share + top_share, 0), 1),
            min(max(line.contrast + swing, 0), 1),
            line.wavelength_uncertainty_nm + line.wavelength_nm * error[0],
            line.q_uncertainty + error[1],
            line.x_share_uncertainty + error[2],
            line.contrast_uncertainty + error[4],
            sensitivity=line.sensitivity and line.sensitivity * math.exp(sensing),
            sensitivity_uncertainty=(line.sensitivity_uncertainty or 0) + error[5],
        )

    def _newcomer(self, figures: list[float]) -> Resonance:
        """It can crowd a wanted line, but is too uncertain to meet a target."""
        wavelength, q = math.exp(figures[0]) / self.stretch, math.exp(figures[1])
        x_share, top_share, swing = figures[2:5]
        error = wavelength * _NEWCOMER_ERROR / self.worth
        return Resonance(wavelength, q, x_share, top_share, swing, error, 1, 0, 0)

    def _uncertain(
        self,
        variant: Truncation,
        followed: dict[int, Resonance],
        spans: list[Wavelengths],
        probe: str | None,
    ) -> UncertainS:
        solved = variant.samples(probe)
        own = (solved.wavelength_nm[::2] / self.stretch).clamp(*self.verified.solved_band)
        ends = torch.tensor(spans, dtype=torch.float64).flatten()
        verified = self.verified.scattering(torch.cat([own, ends]), probe)
        stretched = verified.wavelength_nm * self.stretch
        matrix = solved.at(stretched)
        difference = matrix.values - self.coarse.samples(probe).at(stretched).values
        # The verified changes show a line's uncertainty only where that line was.
        moving = [
            line
            for pole, line in followed.items()
            if self.lines[pole] in verified.moving
            or abs(line.wavelength_nm - self.lines[pole].wavelength_nm) > line.linewidth_nm / 2
        ]
        step = difference * min(_CHANGE_ERROR / self.worth, 1)
        changes = [
            (each + sign * step / by, by) for each, by in verified.changes for sign in (1, -1)
        ]
        matrix = replace(verified.matrix, values=verified.values + difference)
        return replace(verified, matrix=matrix, changes=changes, moving=moving)


def _solve(
    rays: Rays, band: Wavelengths, orders: int, direction: Direction, only_spectrum: bool
) -> Truncation:
    if only_spectrum:
        return rays.truncation(band, orders, direction)
    return Truncation.of(rays.structure, band, orders, direction, targets=rays.targets).freed()
