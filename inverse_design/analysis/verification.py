"""From polygons to converged resonances and spectra, their uncertainty, and the verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.convergence import (
    MARGIN,
    TRUNCATIONS,
    USUAL_TOP,
    Convergence,
    Step,
    converging,
)
from inverse_design.analysis.problem import Problem, with_target_lines
from inverse_design.analysis.spectra import UncertainS, fine_grid, s_matrix_of
from inverse_design.geometry.device import Device
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum, Verdict
from inverse_design.physics.response import Response, frequencies
from inverse_design.physics.scattering import SMatrix
from inverse_design.solver.solve import Solution, forbidden_modes, respond, solve

TOP_WITHOUT_MIRRORS = 885  # where a verdict is sure by then: the next one takes five times as long
# The solver goes on until it is this sure: a third of the default tolerances.
_WAVELENGTH_GOAL, _Q_GOAL, _SPECTRUM_GOAL = 1.7e-4, 0.017, 0.002
_DARK_ORDERS = 885


@dataclass(frozen=True)
class Verification:
    convergence: Convergence
    uncertain: UncertainS | None  # where a target is a curve
    observation: Observation  # with the lines just beyond the band
    verdicts: list[Verdict]  # count the outer patterns too
    poles: list[int]  # which of the solution's poles are reported
    dark_nm: list[float]
    wavelength_nm: np.ndarray
    matrix: SMatrix  # at those wavelengths
    outer: tuple["Verification", ...] = ()  # of the eroded and the dilated pattern

    @property
    def failure(self) -> str:
        """Why it is not verified, if it is not."""
        return next(filter(None, (each.convergence.failure for each in (self, *self.outer))), "")

    @property
    def met(self) -> bool:
        return not self.failure and all(verdict.met for verdict in self.verdicts)

    @property
    def resonances(self) -> list[Resonance]:
        """The reported lines, by rising wavelength."""
        return [self.convergence.lines[pole] for pole in self.poles]

    @property
    def curves(self) -> list[Spectrum]:
        return self.observation.curves

    @property
    def spectrum_uncertainty(self) -> float:
        return self.convergence.spectrum_uncertainty

    @property
    def steps(self) -> list[Step]:
        return self.convergence.steps(self.poles)

    @property
    def orders(self) -> int:
        return self.convergence.top.orders

    @property
    def solves(self) -> int:
        return sum(len(each.convergence.truncations) for each in (self, *self.outer))

    @property
    def solution(self) -> Solution:
        return self.convergence.top.solution

    @property
    def solutions(self) -> list[Solution]:
        return [each.solution for each in (self, *self.outer)]

    @property
    def spectrum(self) -> np.ndarray:
        """Rows of the wavelength and the POWERS."""
        return np.column_stack([self.wavelength_nm, self.matrix.powers().numpy(force=True)])


def structure_of(layout: Layout, thickness_nm: float, device: Device) -> Structure:
    return Structure.of(device, layout.pattern, thickness_nm, layout.cell, layout.symmetry)


def _solved_band(problem: Problem, layout: Layout) -> Wavelengths:
    low, high = problem.band.wavelength_nm
    return with_target_lines(problem, (low / MARGIN, high * MARGIN), *layout.cell.size)


def outer_names(problem: Problem) -> list[str]:
    error = problem.fabrication.edge_error_nm
    return [f"{how} by {error:g} nm" for how in ("eroded", "dilated") if error]


@torch.no_grad()
def verify(
    problem: Problem, layout: Layout, thickness_nm: float, announce: Callable[[int], object] = id
) -> Verification:
    """Solves until every verdict is sure. `announce` is told the plane waves of each solve."""
    structure = structure_of(layout, thickness_nm, problem.device)
    drawn = _verify_pattern(problem, layout, structure, announce)
    others = (
        structure.with_layer(pattern=layout.eroded(by)) for by in problem.fabrication.erosions[1:]
    )
    outer = tuple(_verify_pattern(problem.off_edge, layout, each, id) for each in others)
    verdicts = drawn.verdicts
    for name, each in zip(outer_names(problem), outer, strict=True):
        pairs = zip(verdicts, each.verdicts, strict=True)
        verdicts = [own.including(other, name) for own, other in pairs]
    return replace(drawn, verdicts=verdicts, outer=outer)


def _verify_pattern(
    problem: Problem, layout: Layout, structure: Structure, announce: Callable[[int], object]
) -> Verification:
    band, targets = problem.band.wavelength_nm, problem.target
    wide, curves = _solved_band(problem, layout), targets.curves
    ends = torch.tensor([curve.span(wide) for curve in curves], dtype=torch.float64).flatten()
    mirrored = structure.symmetry.mirror_x or structure.symmetry.mirror_y
    enough = TOP_WITHOUT_MIRRORS if targets and not mirrored else USUAL_TOP
    for found in converging(structure, band, wide, announce):
        uncertain = found.scattering(ends) if curves else None
        spectra = [uncertain.spectrum(each) for each in curves] if uncertain else []
        observation = Observation(list(found.lines.values()), spectra, found.failure)
        verdicts = targets.verdicts(observation, band)
        reached = [verdict.reached for verdict in verdicts]  # may lie just beyond the band's edge
        lines = {
            pole: line
            for pole, line in found.lines.items()
            if band[0] <= line.wavelength_nm <= band[1] or line in reached
        }
        settled = found.truncation_error <= _SPECTRUM_GOAL and all(map(_is_settled, lines.values()))
        hoped = targets.verdicts(observation.taken_as_exact(), band)
        in_doubt = any(hope.met > own.met for hope, own in zip(hoped, verdicts, strict=True))
        sure = settled or found.top.orders >= (USUAL_TOP if found.failure else enough)
        if sure and (found.failure or not in_doubt):
            break
    grid = fine_grid(found.top.response, band)
    matrix = s_matrix_of(found.top.response, grid)
    return Verification(
        found,
        uncertain,
        observation,
        verdicts,
        list(lines),
        _dark_modes(found),
        grid.numpy(force=True),
        replace(matrix, values=matrix.values.cpu()),
    )


def _is_settled(line: Resonance) -> bool:
    return (
        line.wavelength_uncertainty_nm <= _WAVELENGTH_GOAL * line.wavelength_nm
        and line.q_uncertainty <= _Q_GOAL
    )


def _dark_modes(found: Convergence) -> list[float]:
    """There are none in a metal, where they can't be told from the artefacts of a truncation."""
    solution, (low, high) = found.top.solution, found.band
    if solution.has_metal or found.failure:
        return []
    period, orders = solution.structure.period_nm, min(found.top.orders, _DARK_ORDERS)
    forbidden = forbidden_modes(solution.structure, frequencies(found.solved_band, period), orders)
    wavelengths = (2 * math.pi * period / torch.cat([solution.dark, forbidden])).tolist()
    return sorted(each for each in wavelengths if low <= each <= high)


@torch.no_grad()
def quick_response(problem: Problem, layout: Layout, thickness_nm: float) -> Response:
    """Solves without verifying. The error is taken as the change from the truncation before."""
    structure = structure_of(layout, thickness_nm, problem.device)
    band = frequencies(_solved_band(problem, layout), layout.period)
    coarse = respond([solve(structure, band, TRUNCATIONS[1])])
    fine = respond([solve(structure, band, TRUNCATIONS[2], MIN_Q)])

    def error(omega: Tensor) -> Tensor:
        change = fine.at_frequencies(omega) - coarse.at_frequencies(omega)
        return change.abs().square().mean((-2, -1))

    return replace(fine, error_at=error)
