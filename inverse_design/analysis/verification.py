"""From polygons to converged resonances and spectra, their uncertainty, and the verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.convergence import Convergence, Step
from inverse_design.analysis.ladder import Ladder
from inverse_design.analysis.problem import Problem
from inverse_design.analysis.spectra import fine_grid, s_matrix_of
from inverse_design.analysis.survey import Survey, solved_band
from inverse_design.analysis.truncation import thresholds_nm
from inverse_design.geometry.designs import Design
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.target import MIN_Q
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum, Verdict
from inverse_design.physics.light import Direction
from inverse_design.physics.response import Response, frequencies
from inverse_design.physics.scattering import Orders, SMatrix
from inverse_design.solver.batch import respond
from inverse_design.solver.solve import Solution, forbidden_modes, solve

_DARK_ORDERS = 441


@dataclass(frozen=True)
class Verification:
    """The spectrum and the resonances are those of the recipe's principal light."""

    survey: Survey
    observation: Observation  # with the lines just beyond the band
    verdicts: list[Verdict]  # count the outer patterns too
    poles: list[int]  # which of the solution's poles are reported
    wavelength_nm: np.ndarray
    matrix: SMatrix  # at those wavelengths, along the axis of a cone
    outer: tuple["Verification", ...] = ()  # of the eroded and the dilated pattern

    @property
    def convergence(self) -> Convergence:
        return self.survey.found[self.survey.principal]

    @property
    def failure(self) -> str:
        """Why it is not verified, if it is not."""
        return next(filter(None, (each.observation.failure for each in (self, *self.outer))), "")

    @property
    def met(self) -> bool:
        return not self.failure and all(verdict.met for verdict in self.verdicts)

    @property
    def resonances(self) -> list[Resonance]:
        """The reported lines, by rising wavelength."""
        return [self.convergence.lines[pole] for pole in self.poles]

    def origin(self, line: Resonance) -> tuple[Direction, int]:
        """The light and the pole of a reported line, or of a verdict's."""
        return next(
            (direction, pole)
            for direction in self.survey.with_lines
            for pole, own in self.survey.found[direction].lines.items()
            if own is line
        )

    def mode(self, line: Resonance) -> tuple[Solution, int]:
        """The solution that has that line, and its pole there."""
        direction, pole = self.origin(line)
        return self.survey.found[direction].top.solution, pole

    @cached_property
    def dark_nm(self) -> list[float]:
        return dark_modes(self.convergence)

    @property
    def curves(self) -> list[list[Spectrum]]:
        """For each curve target, its spectrum under each beam."""
        return self.observation.curves

    @cached_property
    def spectrum_uncertainty(self) -> float:
        survey = self.survey
        rays = (by * survey.found[ray].spectrum_uncertainty for ray, by in survey.beam)
        return sum(rays) + survey.cone_error

    @property
    def steps(self) -> list[Step]:
        return self.convergence.steps(self.poles)

    @property
    def orders(self) -> int:
        return self.convergence.top.orders

    @property
    def solves(self) -> int:
        surveys = (each.survey for each in (self, *self.outer))
        return sum(len(found.truncations) for each in surveys for found in each.found.values())

    @property
    def solution(self) -> Solution:
        return self.convergence.top.solution

    @property
    def solutions(self) -> list[Solution]:
        return [each.solution for each in (self, *self.outer)]

    @cached_property
    def beam(self) -> list[tuple[SMatrix, float]]:
        """S under each ray of the cone, with its weight."""
        if not self.survey.problem.light.cone_deg:
            return [(self.matrix, 1.0)]
        rays = [(self.survey.found[ray].top.sampled, by) for ray, by in self.survey.beam]
        grid = torch.tensor(self.wavelength_nm, device=rays[0][0].wavelength_nm.device)
        return [(_on_cpu(sampled.at(grid)), weight) for sampled, weight in rays]

    def power(
        self, quantity: str, polarization: str, analyzer: str = "all", order: Orders = (0, 0)
    ) -> Tensor:
        """At `wavelength_nm`, as the mean over a cone."""
        return self._mean(lambda matrix: matrix.power(quantity, polarization, analyzer, order))

    @cached_property
    def spectrum(self) -> np.ndarray:
        """Rows of the wavelength and the POWERS."""
        return np.column_stack([self.wavelength_nm, self._mean(SMatrix.powers).numpy(force=True)])

    def _mean(self, measure: Callable[[SMatrix], Tensor]) -> Tensor:
        return torch.stack([weight * measure(matrix) for matrix, weight in self.beam]).sum(0)


def outer_names(problem: Problem) -> list[str]:
    error = problem.fabrication.edge_error_nm
    return [f"{how} by {error:g} nm" for how in ("eroded", "dilated") if error]


def eroded(structure: Structure, design: Design, depth_nm: float) -> Structure:
    """Once the material of every layer has lost so much at each edge."""
    return structure.with_patterns([layout.eroded(depth_nm) for layout in design.layouts])


@torch.no_grad()
def verify(
    problem: Problem, design: Design, announce: Callable[[int], object] = id
) -> Verification:
    """Solves until every verdict is sure. `announce` is told of each higher truncation."""
    structure = design.structure(problem.device)
    drawn = _verify_pattern(problem, structure, announce)
    others = (eroded(structure, design, by) for by in problem.fabrication.erosions[1:])
    outer = tuple(_verify_pattern(problem.off_edge, each, id) for each in others)
    verdicts = drawn.verdicts
    for name, each in zip(outer_names(problem), outer, strict=True):
        pairs = zip(verdicts, each.verdicts, strict=True)
        verdicts = [own.including(other, name) for own, other in pairs]
    return replace(drawn, verdicts=verdicts, outer=outer)


def _verify_pattern(
    problem: Problem, structure: Structure, announce: Callable[[int], object]
) -> Verification:
    survey, band = Survey(problem, structure, announce), problem.band.wavelength_nm
    observation, found = survey.observe(), survey.found[survey.principal]
    verdicts = problem.target.verdicts(observation, band)
    poles = [
        pole
        for pole, line in found.lines.items()
        if band[0] <= line.wavelength_nm <= band[1] or any(e.line is line for e in verdicts)
    ]
    grid = fine_grid(found.top.response, band, thresholds_nm(found.top.solution))
    matrix = _on_cpu(s_matrix_of(found.top.response, grid))
    return Verification(survey, observation, verdicts, poles, grid.numpy(force=True), matrix)


@torch.no_grad()
def dark_modes(found: Convergence) -> list[float]:
    """None is listed in a metal, where they can't be told from the artefacts of a truncation."""
    ladder, (low, high) = found.ladder, found.band
    if ladder.has_metal or found.failure:
        return []
    dark, structure = [found.top.solution.dark], ladder.structure
    if ladder.direction.is_normal:
        dark.append(forbidden_modes(structure, ladder.band, min(found.top.orders, _DARK_ORDERS)))
    wavelengths = (2 * math.pi * structure.period_nm / torch.cat(dark)).tolist()
    return sorted(each for each in wavelengths if low <= each <= high)


def _on_cpu(matrix: SMatrix) -> SMatrix:
    azimuths = None if matrix.azimuths is None else matrix.azimuths.cpu()
    return replace(matrix, values=matrix.values.cpu(), azimuths=azimuths)


@torch.no_grad()
def quick_response(problem: Problem, design: Design) -> Response:
    """Solves without verifying. The error is taken as the change from the truncation before."""
    structure, direction = design.structure(problem.device), problem.light.principal
    band = frequencies(solved_band(problem), structure.period_nm)
    _, fewer, more = Ladder.of(structure, band, direction).within_memory()[:3]
    coarse = respond([solve(structure, band, fewer, direction=direction)])
    needed_q = problem.target.needed_q
    fine = respond([solve(structure, band, more, MIN_Q, direction=direction, needed_q=needed_q)])

    def error(omega: Tensor) -> Tensor:
        change = fine.at_frequencies(omega).values - coarse.at_frequencies(omega).values
        return change.abs().square().mean((-2, -1))

    return replace(fine, error_at=error)
