"""From polygons to converged resonances and spectra, their uncertainty, and the verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from inverse_design.fullwave.response import frequencies, powers
from inverse_design.fullwave.solve import Solution, forbidden_modes, solve
from inverse_design.fullwave.structure import Stack, Structure
from inverse_design.geometry.layout import Layout
from inverse_design.recipe.band import with_target_lines
from inverse_design.recipe.device import Device
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import MIN_Q, Wavelengths
from inverse_design.targets.fit import Spectrum, judge_curve
from inverse_design.targets.verdict import Resonance, Verdict, judge
from inverse_design.verify.ladder import TOP_WITHOUT_MIRRORS, USUAL_TOP, rungs
from inverse_design.verify.rungs import MARGIN, Rung, Step, convergence, lines_of, spectrum_error
from inverse_design.verify.spectra import (
    fine_grid,
    least_rms_error,
    narrow_line_error,
    uncertain_spectra,
)

# The solver climbs until it is this sure: a third of the default tolerances.
_WAVELENGTH_GOAL, _Q_GOAL, _SPECTRUM_GOAL = 1.7e-4, 0.017, 0.002
_DARK_ORDERS = 885
_PER_MISFIT = 5.0  # the error in a spectrum, away from its lines, over that in an index


@dataclass(frozen=True)
class Verification:
    resonances: list[Resonance]  # by rising wavelength
    poles: list[int]  # which of the solution's each of them is
    dark_nm: list[float]
    verdicts: list[Verdict]  # count the outer patterns too
    wavelength_nm: np.ndarray
    scattering: np.ndarray  # (wavelengths, 4, 4)
    curves: list[Spectrum]  # for each spectrum and mask target
    spectrum_uncertainty: float  # rms
    ladder: list[Step]
    solution: Solution
    outer: tuple["Verification", ...] = ()  # of the eroded and the dilated pattern

    @property
    def met(self) -> bool:
        return all(verdict.met for verdict in self.verdicts)

    @property
    def orders(self) -> int:
        return self.ladder[-1].plane_waves

    @property
    def solves(self) -> int:
        return sum(len(each.ladder) for each in (self, *self.outer))

    @property
    def solutions(self) -> list[Solution]:
        return [each.solution for each in (self, *self.outer)]

    @property
    def spectrum(self) -> np.ndarray:
        """Rows of wavelength, Tx, Rx, Ty, Ry."""
        return np.column_stack(
            [self.wavelength_nm, powers(torch.tensor(self.scattering, device="cpu"))]
        )


def structure_of(layout: Layout, thickness_nm: float, device: Device) -> Structure:
    thickness = torch.tensor(thickness_nm / layout.period, dtype=torch.float64)
    stack = Stack.of(device, layout.period)
    return Structure(layout.pattern, thickness, stack, layout.symmetry, layout.cell.lattice)


def solved_band(recipe: Recipe, layout: Layout) -> Wavelengths:
    low, high = recipe.band.wavelength_nm
    return with_target_lines(recipe, (low / MARGIN, high * MARGIN), *layout.cell.size)


def outer_names(recipe: Recipe) -> list[str]:
    error = recipe.fabrication.edge_error_nm
    return [f"{how} by {error:g} nm" for how in ("eroded", "dilated") if error]


@torch.no_grad()
def verify(
    recipe: Recipe, layout: Layout, thickness_nm: float, climbing: Callable[[int], object] = id
) -> Verification:
    """`climbing` is told the number of plane waves before each solve."""
    structure = structure_of(layout, thickness_nm, recipe.device)
    drawn = _verified(recipe, layout, structure, climbing)
    outer = tuple(
        _verified(recipe.off_edge, layout, replace(structure, pattern=layout.eroded(depth)), id)
        for depth in recipe.fabrication.erosions[1:]
    )
    verdicts = drawn.verdicts
    for name, each in zip(outer_names(recipe), outer, strict=True):
        pairs = zip(verdicts, each.verdicts, strict=True)
        verdicts = [own.including(other, name) for own, other in pairs]
    return replace(drawn, verdicts=verdicts, outer=outer)


def _verified(
    recipe: Recipe, layout: Layout, structure: Structure, climbing: Callable[[int], object]
) -> Verification:
    band, wide = recipe.band.wavelength_nm, solved_band(recipe, layout)
    omega = frequencies(wide, layout.period)
    mirrored = structure.symmetry.mirror_x or structure.symmetry.mirror_y
    enough = TOP_WITHOUT_MIRRORS if recipe.target and not mirrored else USUAL_TOP
    ladder: list[Rung] = []
    for orders in rungs(structure, omega):
        climbing(orders)
        try:
            solution = solve(structure, omega, orders, 0.9 * MIN_Q)
        except ArithmeticError:  # single precision fell short; the rungs below give the answer
            if len(ladder) < 3:
                raise
            break
        ladder.append(Rung.of(orders, solution, layout.period, band, wide))
        if len(ladder) < 3:
            continue
        lines, error = lines_of(ladder), spectrum_error(ladder)
        found = list(lines.values())
        floor = _PER_MISFIT * float(solution.misfit(torch.linspace(*omega, 41).double()).max())
        climbed = [rung.orders for rung in ladder], [rung.response for rung in ladder]
        curves = uncertain_spectra(recipe.target.curves, *climbed, found, wide, floor)
        verdicts = verdicts_of(recipe, found, curves)
        reached = [verdict.reached for verdict in verdicts]  # may lie just beyond the band's edge
        lines = {
            n: r for n, r in lines.items() if band[0] <= r.wavelength_nm <= band[1] or r in reached
        }
        settled = error <= _SPECTRUM_GOAL and all(map(_settled, lines.values()))
        if (settled or orders >= enough) and not _in_doubt(recipe, verdicts, found, curves):
            break
    top, forbidden = ladder[-1], forbidden_modes(structure, omega, min(orders, _DARK_ORDERS))
    dark_nm = (2 * math.pi * layout.period / torch.cat([top.solution.dark, forbidden])).tolist()
    grid = fine_grid(top.response, band)
    error += least_rms_error(top.powers, top.orders) + narrow_line_error(lines.values(), band)
    return Verification(
        resonances=list(lines.values()),
        poles=list(lines),
        dark_nm=sorted(each for each in dark_nm if band[0] <= each <= band[1]),
        verdicts=verdicts,
        wavelength_nm=grid.numpy(force=True),
        scattering=top.response.scattering(grid)[0].numpy(force=True),
        curves=curves,
        spectrum_uncertainty=error + floor,
        ladder=convergence(ladder, list(lines)),
        solution=top.solution,
    )


def _settled(found: Resonance) -> bool:
    return (
        found.wavelength_uncertainty_nm <= _WAVELENGTH_GOAL * found.wavelength_nm
        and found.q_uncertainty <= _Q_GOAL
    )


def verdicts_of(recipe: Recipe, found: list[Resonance], curves: list[Spectrum]) -> list[Verdict]:
    pairs = zip(recipe.target.curves, curves, strict=True)
    fits = [judge_curve(target, recipe.band.wavelength_nm, each) for target, each in pairs]
    return [*judge(recipe.target.resonance, found), *fits]


def _in_doubt(
    recipe: Recipe, verdicts: list[Verdict], found: list[Resonance], curves: list[Spectrum]
) -> bool:
    """Whether a target is missed by the uncertainty alone, which more plane waves would shrink."""
    lines = [each.taken_as_exact() for each in found]
    hoped = verdicts_of(recipe, lines, [each.taken_as_exact() for each in curves])
    return any(hope.met and not verdict.met for hope, verdict in zip(hoped, verdicts, strict=True))
