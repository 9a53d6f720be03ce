"""A structure's spectra and modes at many angles, with each mode followed from angle to angle."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.analysis.convergence import Convergence
from inverse_design.analysis.ladder import Ladder
from inverse_design.analysis.problem import Problem
from inverse_design.analysis.spectra import s_matrix_of
from inverse_design.analysis.survey import solved_band
from inverse_design.analysis.truncation import Truncation, thresholds_nm
from inverse_design.analysis.verification import dark_modes
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.verdict import Resonance
from inverse_design.physics.light import Direction
from inverse_design.physics.response import frequencies
from inverse_design.physics.scattering import SMatrix, jones
from inverse_design.runtime import progress
from inverse_design.runtime.devices import side_by_side
from inverse_design.solver.memory import fits_in_memory

_WAVELENGTHS = 601
_GOAL = 0.01  # the rms error of the powers, once narrow lines are broadened
_QUICK = 3e9  # in the ladder's measure of cost
_SIDE_BY_SIDE = 1000  # the most plane waves at which several angles fit in memory together
_ORTHOGONAL = 0.02  # two fields that overlap less are not the same mode
_NO_MATCH = 10.0


@dataclass(frozen=True)
class ModePoint:
    """One mode at one angle. A dark one does not radiate there, and has only a wavelength."""

    polar_deg: float
    wavelength_nm: float
    line: Resonance | None = None
    s_share: float = math.nan  # of the power that it radiates into the zero orders
    signature: Tensor | None = None


@dataclass(frozen=True)
class Cut:
    """What is found at one angle."""

    polar_deg: float
    matrix: SMatrix
    points: list[ModePoint]  # with those just beyond the band
    thresholds_nm: list[float]
    uncertainty: float  # the rms over the band, of the worst power
    broadened_error: float  # the same, once narrow lines are broadened
    failure: str  # why the figures can't be trusted, if they can't


@dataclass(frozen=True)
class Scan:
    """One structure, to be solved at any angle in the plane of incidence of a problem's light."""

    problem: Problem
    structure: Structure

    @property
    def wavelength_nm(self) -> Tensor:
        return torch.linspace(*self.problem.band.wavelength_nm, _WAVELENGTHS, dtype=torch.float64)

    def fits(self, polar_deg: float, orders: int) -> bool:
        ladder = self._ladder(polar_deg)
        return fits_in_memory(self.structure, ladder.band, orders, False, ladder.direction)

    @torch.no_grad()
    def enough_orders(self, polar_deg: float, angles: int) -> tuple[int, ...]:
        """Three truncations that settle the spectrum at this angle, or the last that take no more
        than seconds for so many angles. Where those have not converged, it goes further."""
        ladder = self._ladder(polar_deg)
        rungs = ladder.within_memory()
        rungs = rungs if self.structure.lattice.lines else (rungs[0] // 2 + 1, *rungs)
        for first, following in enumerate((*rungs[3:], 0)):
            found = self._converge(polar_deg, orders := rungs[first : first + 3])
            is_quick = angles * ladder.cost(following) <= _QUICK
            if found.unsettled <= _GOAL or not (found.is_next_cheap if found.failure else is_quick):
                break
        return orders

    @torch.no_grad()
    def cuts(self, angles: Sequence[float], orders: Sequence[int]) -> list[Cut]:
        """Each angle is solved at every truncation, so each has an uncertainty of its own."""
        title = f"Solving {len(angles)} angles with {orders[-1]} plane waves"
        with progress.bar(title, len(angles)) as advance:

            def cut(polar_deg: float) -> Cut:
                found = self._cut(polar_deg, orders)
                advance()
                return found

            is_small = orders[-1] <= _SIDE_BY_SIDE
            return side_by_side(cut, angles) if is_small else list(map(cut, angles))

    def modes(self, cuts: Sequence[Cut]) -> list[list[ModePoint]]:
        """Each mode's points, by rising angle. One that returns to the band counts anew."""
        low, high = self.problem.band.wavelength_nm
        medium = getattr(self.problem.device, self.problem.light.side)
        tracks = follow([each.points for each in cuts], medium.n * self.structure.period_nm)
        runs = [
            list(run)
            for track in tracks
            for is_inside, run in itertools.groupby(track, lambda e: low <= e.wavelength_nm <= high)
            if is_inside
        ]
        return sorted(runs, key=lambda run: (run[0].polar_deg, run[0].wavelength_nm))

    def _direction(self, polar_deg: float) -> Direction:
        return Direction(polar_deg, self.problem.light.azimuth_deg, self.problem.light.side)

    def _ladder(self, polar_deg: float) -> Ladder:
        band = frequencies(solved_band(self.problem), self.structure.period_nm)
        return Ladder.of(self.structure, band, self._direction(polar_deg))

    def _converge(self, polar_deg: float, orders: Iterable[int]) -> Convergence:
        wide, ladder = solved_band(self.problem), self._ladder(polar_deg)
        solved = (Truncation.of(self.structure, wide, each, ladder.direction) for each in orders)
        return Convergence(tuple(solved), ladder, self.problem.band.wavelength_nm, wide)

    def _cut(self, polar_deg: float, orders: Iterable[int]) -> Cut:
        found, direction = self._converge(polar_deg, orders), self._direction(polar_deg)
        poles = found.top.poles
        waves = poles.radiation[:, :4].unflatten(-1, (2, 2))
        in_s = (waves @ jones("s", direction.azimuth, False)).abs().square().sum(-1)
        shares = (in_s / waves.abs().square().sum((-2, -1))).tolist()
        points = [
            ModePoint(polar_deg, line.wavelength_nm, line, shares[pole], poles.signature[pole])
            for pole, line in found.lines.items()
        ]
        return Cut(
            polar_deg,
            s_matrix_of(found.top.response, self.wavelength_nm),
            points + [ModePoint(polar_deg, each) for each in dark_modes(found)],
            thresholds_nm(found.top.solution),
            found.spectrum_uncertainty,
            found.unsettled,
            found.failure,
        )


def follow(by_angle: Sequence[list[ModePoint]], reach_nm: float) -> list[list[ModePoint]]:
    """Joins the points of rising angles into modes, by their fields and their wavelengths.

    A mode that kept pace with the light would move by `reach_nm` for each unit of the angle's sine.
    Modes are followed towards the normal, where the dark ones have no field to compare.
    """
    tracks: list[list[ModePoint]] = []
    alive: list[list[ModePoint]] = []
    for points in reversed(by_angle):
        costs = np.reshape(
            [_cost(track, point, reach_nm) for track, point in itertools.product(alive, points)],
            (len(alive), len(points)),
        )
        pairs = zip(*scipy.optimize.linear_sum_assignment(costs), strict=True)
        homes = {column: alive[row] for row, column in pairs if costs[row, column] < _NO_MATCH}
        alive = [homes.get(column, []) for column in range(len(points))]
        tracks += [track for track in alive if not track]
        for track, point in zip(alive, points, strict=True):
            track.append(point)
    return [track[::-1] for track in tracks]


def _cost(track: list[ModePoint], point: ModePoint, reach_nm: float) -> float:
    def sine(each: ModePoint) -> float:
        return math.sin(math.radians(each.polar_deg))

    before, last = track[max(len(track) - 2, 0)], track[-1]
    step, moved = sine(point) - sine(last), point.wavelength_nm - last.wavelength_nm
    overlap = 0.5
    if (known := next((e for e in reversed(track) if e.line), None)) and point.line:
        assert known.signature is not None and point.signature is not None
        overlap = float(torch.vdot(known.signature, point.signature).abs()) ** 2
    # A broad pole is not a wave that travels, and may move by a part of its width besides.
    widths = (each.line.linewidth_nm for each in (last, point) if each.line)
    farthest = reach_nm * abs(step) + min(widths, default=0) / 4
    if overlap < _ORTHOGONAL or abs(moved) > 1.5 * farthest:
        return _NO_MATCH
    slope = (last.wavelength_nm - before.wavelength_nm) / (sine(last) - sine(before) or 1)
    return 1 - overlap + abs(moved - 0.7 * slope * step) / farthest  # as bands may bend
