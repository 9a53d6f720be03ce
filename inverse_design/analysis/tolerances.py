"""How a verified design answers errors of fabrication: its slopes and its tolerable edge error."""

import functools
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from inverse_design.analysis.problem import Problem
from inverse_design.analysis.variants import Baseline, Variant
from inverse_design.analysis.verification import Verification
from inverse_design.geometry.layout import Layout
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.target import MAX_Q
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.solve import Solution

_EDGE_NM, _THICKNESS_NM, _INDEX = 1e-3, 1e-3, 1e-6  # the steps that are differenced
_ORDERS, _ORDERS_WITH_TWO_MIRRORS = 221, 441
# The edge errors that may be claimed. Lines that no target wants share the solves of a few.
_FINE_NM = sorted({float(f"{30 / 1.03**step:.2g}") for step in range(272)})
_COARSE_NM = [0.01, 0.03, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0]
_FIRST_NM, _GROWTH, _NEAR = 1.0, 3.0, 0.93
_BROKEN = 2.0  # the residual of a miss that has no size


@dataclass(frozen=True)
class Sensitivity:
    """How one resonance answers each error. Shifts are in nanometres of wavelength."""

    shift_per_edge_nm: float  # as the material grows at every edge
    q_change_per_edge_nm: float  # relative
    shift_per_thickness_nm: float
    shift_per_cover_index: float  # of the superstrate, and of the fill if that is the same
    tolerable_edge_error_nm: float
    estimated_shift_per_sidewall_degree: float  # as the material widens downwards from its top
    estimated_array_um: float  # along a side


@dataclass(frozen=True)
class Tolerances:
    resonances: list[Sensitivity]
    edge_error_nm: float | None  # within which every target stays met; None without targets


@torch.no_grad()
def tolerances(
    problem: Problem, layout: Layout, thickness: float, verified: Verification
) -> Tolerances:
    solution, device = verified.solution, problem.device
    structure = solution.structure
    grown = solution.varied(structure.with_layer(pattern=layout.eroded(-_EDGE_NM)))
    thicker = structure.with_layer(
        thickness=structure.patterned.thickness + _THICKNESS_NM / layout.period
    )
    wet_holes = device.fill == device.superstrate
    wet = replace(structure, index_shifts=(0, _INDEX * wet_holes, _INDEX))
    poles = torch.tensor(verified.poles, dtype=torch.long)

    def slopes(other: Solution, step: float) -> list[complex]:
        """Of log λ, and as the imaginary part of log Q."""
        own, new = solution.poles[poles], other.poles[poles]
        return (
            torch.complex(own.omega.real / new.omega.real - 1, new.q / own.q - 1) / step
        ).tolist()

    lines = zip(
        verified.resonances,
        slopes(grown, _EDGE_NM),
        slopes(solution.varied(thicker), _THICKNESS_NM),
        slopes(solution.varied(wet), _INDEX),
        strict=True,
    )
    edges = _EdgeErrors(problem, layout, verified)
    every = range(len(verified.verdicts))
    overall = edges.for_targets(every) if every else None
    index, found = max(device.material.n, device.fill.n), []
    for pole, (line, by_edge, by_thickness, by_cover) in zip(verified.poles, lines, strict=True):
        at, places = line.wavelength_nm, [n for n in every if verified.verdicts[n].reached is line]
        found.append(
            Sensitivity(
                at * by_edge.real,
                by_edge.imag,
                at * by_thickness.real,
                at * by_cover.real,
                edges.for_targets(places) if places else edges.for_line(pole, by_edge),
                at * by_edge.real * thickness / 2 * math.tan(math.radians(1)),
                # Twice as far as light goes in the layer during the mode's lifetime.
                line.q * at / (math.pi * index) / 1000,
            )
        )
    return Tolerances(found, overall)


class _EdgeErrors:
    """Every error that is claimed has been solved, both eroded and dilated."""

    def __init__(self, problem: Problem, layout: Layout, verified: Verification) -> None:
        self._problem, self._layout, self._verified = problem, layout, verified
        mirrors, solved = layout.symmetry, verified.convergence.truncations
        least = _ORDERS_WITH_TWO_MIRRORS if mirrors.mirror_x and mirrors.mirror_y else _ORDERS
        coarse = next((each for each in solved if each.orders >= least), solved[-1])
        self._baseline = Baseline.of(verified, coarse, problem.target.curves)
        self._variant = functools.cache(self._solve)

    def for_targets(self, places: Sequence[int]) -> float:
        """How far every edge may move before a target at one of these places is missed."""
        targets, band = self._problem.target, self._problem.band.wavelength_nm

        def residual(variant: Variant) -> float:
            verdicts = targets.verdicts(variant.observation, band)
            is_crossed = any(
                verdicts[n].wanted.is_crossed(self._baseline.lines[pole], line, band)
                for n in places
                for pole, line in variant.followed.items()
            )
            return max(*(verdicts[n].residual for n in places), _BROKEN * is_crossed)

        drawn = targets.verdicts(self._verified.observation, band)
        return self._largest(residual, max(drawn[n].residual for n in places), _FINE_NM, _FIRST_NM)

    def for_line(self, pole: int, by_edge: complex) -> float:
        """A line that no target wants is held to the usual tolerances, around where it is."""
        line = self._baseline.lines[pole]
        q = min(line.q, MAX_Q)
        target = ResonanceTarget(wavelength_nm=line.wavelength_nm, q=q, min_contrast=0)

        def residual(variant: Variant) -> float:
            if not (moved := variant.followed.get(pole)):
                return _BROKEN
            moved = replace(moved.taken_as_exact(), q=moved.q * q / line.q)
            return target.verdict(moved).residual

        per_nm = max(
            abs(by_edge.real) * line.wavelength_nm / target.tolerance_nm,
            abs(by_edge.imag) / target.q_tolerance,
        )
        return self._largest(residual, 0, _COARSE_NM, 1 / max(per_nm, 1e-3))

    def _solve(self, depth: float) -> Variant | None:
        structure = self._verified.solution.structure.with_layer(pattern=self._layout.eroded(depth))
        try:
            return self._baseline.variant(structure)
        except SolverError:
            return None

    def _largest(
        self, residual: Callable[[Variant], float], drawn: float, scale: list[float], aim: float
    ) -> float:
        """Works outwards in steps, since a design may miss at one error and hold at a larger one.
        `drawn` is the residual without an error."""
        held, used, broken, excess = 0.0, drawn, math.inf, math.inf
        while used <= drawn + _NEAR * (1 - drawn) and not self._verified.failure:
            if not held < (error := scale[max(bisect_right(scale, aim) - 1, 0)]) < broken:
                break
            ends = map(self._variant, (error, -error))
            worst = max(residual(each) if each else _BROKEN for each in ends)
            if worst <= 1:
                slope, held, used = (worst - used) / (error - held), error, worst
                aim = min(held + (1 - used) / max(slope, 1e-9), _GROWTH * held)
            else:
                broken, excess = error, worst
            if broken < math.inf:
                aim = held + (broken - held) * min(max((1 - used) / (excess - used), 0.25), 0.95)
        return held
