"""Solves with more and more plane waves, and the error that is left in the last of them.

In a dielectric, errors fall about as N^−0.85 with N plane waves, or faster. A change d from N′ to N
then leaves d / ((N / N′)^0.85 − 1). Errors do not fall steadily, and two truncations can agree by
chance, so the worst of three counts.

In a metal they fall only as N^−0.5, and scatter by as much. So there the error is taken as up to
twice a change, and a solve that is too coarse to be rid of the false modes is soon left out.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from inverse_design.analysis.ladder import Ladder
from inverse_design.analysis.spectra import (
    UncertainS,
    even_grid,
    halved,
)
from inverse_design.analysis.truncation import Rays, Truncation, every_power
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.objectives.targets import Targets
from inverse_design.objectives.verdict import Resonance
from inverse_design.physics.light import NORMAL, Direction
from inverse_design.physics.response import COVER_STEP, frequencies
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.false_modes import THINNED_FROM

MARGIN = 1.02  # poles are followed this far beyond the band, as they move with the truncation
CONVERGED = 0.05  # the largest rms truncation error of a result that is called verified

_RATE, _SAFETY, _IN_METAL, _COMPARED = 0.85, 1.25, 2.0, 3
# Truncations may agree by chance, so none is trusted more than these, over its number of plane
# waves: relative λ, relative Q, the polarisation's angle in radians, relative contrast, and S.
_WAVELENGTH_FLOOR, _Q_FLOOR, _TURN_FLOOR, _CONTRAST_FLOOR, _AMPLITUDE_FLOOR = 0.08, 7, 7, 7, 1
_METAL_SAFETY, _METAL_FLOOR, _METAL_Q_FLOOR = 1.6, 4, 50  # the floors of S and of Q in a metal
_PER_MISFIT = 5.0  # the error in a spectrum, away from its lines, over that in an index
_NO_LOSS = 1e-6  # a smaller share of a mode's loss can't be told from none
_ROUNDING = 1e-5  # of a sum of powers


@dataclass(frozen=True)
class Step:
    """A truncation as it is reported. None marks a resonance that it lacks."""

    plane_waves: int
    spectrum_change: float  # rms, from the last one
    wavelength_nm: list[float | None]
    q: list[float | None]


@dataclass(frozen=True)
class Convergence:
    """Under one direction of light."""

    truncations: tuple[Truncation, ...]
    ladder: Ladder
    band: Wavelengths  # that is reported
    solved_band: Wavelengths  # with a margin

    @property
    def top(self) -> Truncation:
        return self.truncations[-1]

    @property
    def is_usual_top(self) -> bool:
        """Whether only a target's tolerance makes the solver go higher."""
        return self.top.orders >= self.ladder.usual_top

    @property
    def is_next_cheap(self) -> bool:
        """Whether the next truncation is worth its time, where no verdict needs it."""
        return self.top.orders < self.ladder.cheap_top

    @cached_property
    def failure(self) -> str:
        """Why its answers can't be trusted, if they can't."""
        if len(self.truncations) < 3:
            return "the solver broke down on too many truncations to know its error"
        matrix = self.top.sampled.at(self.top.sampled.wavelength_nm)
        absorbed = (matrix.power("absorption", axis) for axis in "xy")
        if (most := 1 - float(torch.cat(list(absorbed)).min())) > 1 + _ROUNDING:
            return f"the solver gives out {most:.4f} times the light that comes in"
        if not self.unsettled <= CONVERGED:
            return (
                f"the solver has not converged: at {self.top.orders} plane waves the spectrum is "
                f"uncertain by {self.spectrum_uncertainty:.2g} rms"
            )
        return ""

    @cached_property
    def lines(self) -> dict[int, Resonance]:
        """The last truncation's poles, by their index, in the order of rising wavelength."""
        lines = self._every_line
        if self.ladder.has_metal or self.failure:
            lines = {n: line for n, line in lines.items() if _is_placed(line)}
        order = sorted(lines, key=lambda n: (round(lines[n].wavelength_nm, 3), -lines[n].x_share))
        return {pole: lines[pole] for pole in order}

    @cached_property
    def truncation_error(self) -> float:
        """The rms change of the spectrum that more plane waves may bring."""
        errors = (factor * self._changes[n] for n, factor in self._factors.items())
        return min(max(errors, default=1.0), 1.0)

    @cached_property
    def unsettled(self) -> float:
        """The truncation error by which convergence is judged. A narrow line that moves a little
        changes the spectrum a lot, though it is well known. So in a dielectric, lines are broadened
        first."""
        if self.ladder.scatters:
            return self.truncation_error
        powers = [each.broadened for each in self.truncations]
        return max(factor * rms(powers[n] - powers[-1]) for n, factor in self._factors.items())

    @cached_property
    def spectrum_uncertainty(self) -> float:
        """The rms over the band, for the worst power of any order."""
        powers, grid = self._powers[-1], even_grid(self.band)
        slope = 2 * float((powers * (1 - powers)).abs().mean(0).sqrt().max())
        # Moving a line of contrast c and width Γ by δ gives ∫ ΔT² = c² (π Γ / 2) δ² / (δ² + Γ²).
        between = sum(
            line.contrast**2
            * (math.pi * line.linewidth_nm / 2)
            / (1 + (line.linewidth_nm / line.wavelength_uncertainty_nm) ** 2)
            for line in self._every_line.values()
            if grid[0] <= line.wavelength_nm <= grid[-1]
            and line.linewidth_nm < 2 * (grid[1] - grid[0])
        )
        narrow = math.sqrt(between and between / (self.band[1] - self.band[0]))
        return self.truncation_error + slope * self._amplitude_floor + narrow + self._misfit

    def scattering(self, wavelengths: Tensor, probe: str | None = None) -> UncertainS:
        """Across the solved band, on a grid that holds these wavelengths. With a `probe`, the
        forms of that intensity stand for S."""
        grid = halved(self.top.sampled.wavelength_nm[::2], wavelengths)
        top = self.top.samples(probe).at(grid)
        changes = [
            (self.truncations[n].samples(probe).at(grid).values - top.values, factor)
            for n, factor in self._factors.items()
        ]
        # A metal's false modes come and go, so no wavelength is surer than the band's average.
        scatter = self.truncation_error / _IN_METAL if self.ladder.scatters else 0.0
        floor = self._misfit + (scatter if changes else 1.0)
        lines = self.lines.values()
        moving = [each for each in lines if each.wavelength_uncertainty_nm > each.linewidth_nm / 10]
        return UncertainS(grid, top, changes, self._amplitude_floor, floor, moving)

    def steps(self, poles: list[int]) -> list[Step]:
        steps = []
        for place, each in enumerate(self.truncations):
            figures = each.figures_of(self.top.poles)[poles, :2].exp().T.tolist()
            wavelengths, qs = ([None if math.isnan(v) else v for v in row] for row in figures)
            steps.append(Step(each.orders, self._changes[place], wavelengths, qs))
        return steps

    @cached_property
    def _factors(self) -> dict[int, float]:
        """For the earlier truncations that count, by their places: the error that is left on the
        last one, over its change from them."""
        top, earlier = self.top, list(enumerate(self.truncations))[-1 - _COMPARED : -1]
        if self.ladder.scatters:
            if len(earlier) == _COMPARED:
                earlier = [(n, each) for n, each in earlier if each.orders >= THINNED_FROM]
            gains = {n: math.sqrt(top.orders / each.orders) - 1 for n, each in earlier}
            return {n: min(_METAL_SAFETY / gain, _IN_METAL) for n, gain in gains.items()}
        worth = self.ladder.worth
        ratios = {n: worth(top.orders) / worth(each.orders) for n, each in earlier}
        return {n: _SAFETY / (ratio**_RATE - 1) for n, ratio in ratios.items()}

    @cached_property
    def _every_line(self) -> dict[int, Resonance]:
        top, worth = self.top, self.ladder.worth(self.top.orders)
        # A pole that another solve lacks came from beyond the margin, and may have been anything.
        unknown = torch.tensor([MARGIN - 1, *[1] * 5], dtype=torch.float64).expand_as(top.figures)
        changes = [self.truncations[n].figures_of(top.poles) - top.figures for n in self._factors]
        changes = [torch.where(each.isnan(), unknown, each) for each in changes]
        bounds = [by * each.abs() for each, by in zip(changes, self._factors.values(), strict=True)]
        errors = torch.stack([*bounds, _wavering(changes)]).amax(0) if changes else unknown
        rows = (each.tolist() for each in (top.figures, errors, top.misfits, top.radiated))
        alike = worth, _METAL_Q_FLOOR if self.ladder.scatters else _Q_FLOOR, "cover" in top.probes
        lines = {n: _line(*alike, *row) for n, row in enumerate(zip(*rows, strict=True))}
        return {pole: line for pole, line in lines.items() if line.q >= MIN_Q}

    @property
    def _amplitude_floor(self) -> float:
        floor = _AMPLITUDE_FLOOR * (_METAL_FLOOR if self.ladder.scatters else 1)
        return floor / self.ladder.worth(self.top.orders)

    @property
    def _misfit(self) -> float:
        return _PER_MISFIT * self.top.misfit

    @property
    def _powers(self) -> list[Tensor]:
        return [every_power(each.sampled.at(even_grid(self.band))) for each in self.truncations]

    @cached_property
    def _changes(self) -> list[float]:
        powers = self._powers
        return [rms(each - powers[-1]) for each in powers]


def rms(powers: Tensor) -> float:
    """The rms of the worst column."""
    return float(powers.square().mean(0).sqrt().max())


def _wavering(changes: list[Tensor]) -> Tensor:
    """The spread of the last three answers where they do not move one way, as with a hole that is
    finer than the plane waves resolve. `changes` are the earlier answers less the last."""
    answers = torch.stack([*changes, torch.zeros_like(changes[0])])
    steps = answers.diff(dim=0)
    turned = (steps[1:] * steps[:-1] < 0).any(0)
    return turned * (answers[-3:].amax(0) - answers[-3:].amin(0))


def _is_placed(line: Resonance) -> bool:
    """An artefact of the truncation jumps about by more than its width."""
    return line.wavelength_uncertainty_nm < line.linewidth_nm / 3 and line.q_uncertainty < 0.5


def _line(
    orders: float,
    q_floor: float,
    senses: bool,
    figures: list[float],
    error: list[float],
    misfit: list[float],
    radiated: float,
) -> Resonance:
    wavelength, q = map(math.exp, figures[:2])
    x_share, top_share, swing = figures[2:5]
    mixed = 2 * math.sqrt(abs(x_share * (1 - x_share)))
    q_error = max(math.expm1(error[1]), q_floor / orders) + 2 * q * misfit[1]
    return Resonance(
        wavelength,
        q,
        x_share,
        top_share,
        swing,
        wavelength * (max(error[0], _WAVELENGTH_FLOOR / orders) + misfit[0]),
        q_uncertainty=q_error,
        x_share_uncertainty=max(error[2], mixed * _TURN_FLOOR / orders),
        contrast_uncertainty=max(error[4], swing * _CONTRAST_FLOOR / orders),
        q_radiative=q / radiated,
        q_absorptive=q / (1 - radiated) if 1 - radiated > _NO_LOSS else None,
        sensitivity=math.exp(figures[5]) if senses else None,
        sensitivity_uncertainty=max(math.expm1(error[5]), q_error) + COVER_STEP if senses else None,
    )


def converging(
    structure: Structure,
    band: Wavelengths,
    solved_band: Wavelengths,
    announce: Callable[[int], object] = id,
    gradients: bool = False,
    direction: Direction = NORMAL,
    rays: Rays | None = None,
    targets: Targets | None = None,
) -> Iterator[Convergence]:
    """One for each truncation from the third on, as far as memory allows and there is hope.

    With `gradients`, there must be room to solve the last one again with them. It keeps its
    solution, unless `rays` solve it. Truncations that break down are left out. Raises SolverError
    only if all of them do.
    """
    ladder = Ladder.of(structure, frequencies(solved_band, structure.period_nm), direction)
    solved: tuple[Truncation, ...] = ()
    truncation = rays.truncation if rays else partial(Truncation.of, structure, targets=targets)
    for orders in ladder.within_memory(gradients):
        announce(orders)
        try:
            new = truncation(solved_band, orders, direction)
        except SolverError:
            if len(solved) >= 3 or orders >= ladder.usual_top:
                break
            continue
        solved = (*(each.freed() for each in solved), new)
        if len(solved) >= 3:
            yield (found := Convergence(solved, ladder, band, solved_band))
            # Even errors that fell as 1 / N would then be too large on the last one.
            if found.unsettled * ladder.worth(orders) / ladder.hope > CONVERGED:
                break
    if not solved:
        raise SolverError("the solver broke down on this pattern at every number of plane waves")
    if len(solved) < 3:
        yield Convergence(solved, ladder, band, solved_band)
