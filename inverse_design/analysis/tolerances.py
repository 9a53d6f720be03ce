"""How a verified design answers errors of fabrication: its slopes and its tolerable edge error."""

import functools
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from inverse_design.analysis.convergence import Convergence
from inverse_design.analysis.problem import Problem
from inverse_design.analysis.truncation import same_modes
from inverse_design.analysis.variants import Baselines, Variant
from inverse_design.analysis.verification import Verification, eroded
from inverse_design.geometry.designs import Design
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.target import MAX_Q, Target
from inverse_design.objectives.verdict import Resonance
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.sensitivity import nearby
from inverse_design.solver.solve import Solution

_EDGE_NM, _THICKNESS_NM, _INDEX = 1e-3, 1e-3, 1e-6  # the steps that are differenced
# The edge errors that may be claimed. Lines that no target wants share the solves of a few.
_FINE_NM = sorted({float(f"{30 / 1.03**step:.2g}") for step in range(272)})
_COARSE_NM = [0.01, 0.03, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0]
_FIRST_NM, _GROWTH, _NEAR = 1.0, 3.0, 0.93
_CHEAP = 2e8  # the most that a truncation may cost for the slopes: 441 plane waves without mirrors
_BROKEN = 2.0  # the residual of a miss that has no size


@dataclass(frozen=True)
class Sensitivity:
    """How one resonance answers each error. Shifts are in nanometres of wavelength."""

    shift_per_edge_nm: float  # as the material grows at every edge of every layer
    q_change_per_edge_nm: float  # relative
    shift_per_thickness_nm: float  # of the first patterned layer
    shift_per_cover_index: float  # of the superstrate, and of every fill that is the same
    tolerable_edge_error_nm: float
    estimated_shift_per_sidewall_degree: float  # as the material widens downwards from its top
    estimated_array_um: float  # along a side
    shift_per_layer_nm: list[float]  # with the thickness of each layer, films too, from the top


@dataclass(frozen=True)
class Tolerances:
    resonances: list[Sensitivity]  # of the reported lines
    edge_error_nm: float | None  # within which every target stays met; None if none can be missed
    lines: tuple[tuple[Resonance, Sensitivity], ...] = ()  # those, and the targets' own

    def of(self, line: Resonance) -> Sensitivity:
        return next(slopes for own, slopes in self.lines if own is line)


@torch.no_grad()
def tolerances(problem: Problem, design: Design, verified: Verification) -> Tolerances:
    edges = _EdgeErrors(problem, design, verified)
    every = [n for n, verdict in enumerate(verified.verdicts) if verdict.checks]
    overall = edges.for_targets(every) if every else None
    slopes = functools.cache(lambda light: _slopes(design, verified.survey.found[light]))
    reported, device = verified.resonances, problem.device
    lines = {id(e): e for e in (*reported, *(each.line for each in verified.verdicts)) if e}
    index = max(each.n for layer in device.patterned for each in (layer.material, layer.fill))
    heights = torch.tensor([design.thicknesses_nm[n] for n in device.places], dtype=torch.float64)
    found = []
    for line in lines.values():
        direction, pole = verified.origin(line)
        at, places = line.wavelength_nm, [n for n in every if verified.verdicts[n].line is line]
        by_edges, by_thicknesses, by_cover = (each[..., pole] for each in slopes(direction))
        by_edge, by_layer = complex(by_edges.sum()), (at * by_thicknesses.real).tolist()
        sensitivity = Sensitivity(
            at * by_edge.real,
            by_edge.imag,
            by_layer[device.places[0]],
            at * float(by_cover.real),
            edges.for_targets(places) if places else edges.for_line(line, by_edge),
            at * float(by_edges.real @ heights) / 2 * math.tan(math.radians(1)),
            # Twice as far as light goes in the layer during the mode's lifetime.
            line.q * at / (math.pi * index) / 1000,
            by_layer,
        )
        found.append((line, sensitivity))
    return Tolerances([each for _, each in found[: len(reported)]], overall, tuple(found))


def _slopes(design: Design, found: Convergence) -> tuple[Tensor, Tensor, Tensor]:
    """Of each pole's log λ, and as the imaginary part of its log Q: by the edges of each patterned
    layer, by the thickness of each layer, and by the cover's index. The poles are the last axis."""
    (solution, own), structure = _for_slopes(found), found.ladder.structure
    places = [n for n, layer in enumerate(structure.layers) if layer.pattern]
    grown = [
        structure.with_layer(place, pattern=layout.eroded(-_EDGE_NM))
        for place, layout in zip(places, design.layouts, strict=True)
    ]
    thicker = [
        structure.with_layer(place, thickness=layer.thickness + _THICKNESS_NM / design.cell.x)
        for place, layer in enumerate(structure.layers)
    ]
    poles = nearby(solution, [*grown, *thicker, structure.wetted(_INDEX)]).poles
    omega, q = poles.omega.real[:, own], poles.q[:, own]
    changes = torch.complex(omega[0] / omega[1:] - 1, q[1:] / q[0] - 1)
    by_edges, by_thicknesses, by_cover = changes.split([len(grown), len(thicker), 1])
    return by_edges / _EDGE_NM, by_thicknesses / _THICKNESS_NM, by_cover[0] / _INDEX


def _for_slopes(found: Convergence) -> tuple[Solution, list[int]]:
    """A solution, and the place there of each of the last truncation's poles. Slopes converge
    sooner than the lines do, so a cheaper truncation serves if it has every line."""
    top, ladder = found.top, found.ladder
    cheap = [each for each in found.truncations[2:] if ladder.cost(each.orders) <= _CHEAP]
    if cheap and cheap[-1] is not top:
        same = same_modes(top.poles, cheap[-1].poles)
        if same.keys() >= found.lines.keys():
            solved = top.solution.with_orders(cheap[-1].orders)
            return solved, [same.get(pole, 0) for pole in range(len(top.figures))]
    return top.solution, list(range(len(top.figures)))


class _EdgeErrors:
    """Every error that is claimed has been solved, both eroded and dilated."""

    def __init__(self, problem: Problem, design: Design, verified: Verification) -> None:
        self._problem, self._verified = problem, verified
        baselines, structure = Baselines.of(verified.survey), verified.survey.structure
        self._variant = functools.cache(
            lambda by: Variant(baselines, eroded(structure, design, by))
        )

    def for_targets(self, places: Sequence[int]) -> float:
        """How far every edge may move before a target at one of these places is missed."""
        targets, band = self._problem.target, self._problem.band.wavelength_nm
        fans = self._verified.survey.fans

        def is_crossed(variant: Variant, target: Target) -> bool:
            """A cone smears out a narrow line, so that its passing may not show."""
            fan = fans[target.light] if isinstance(target, CurveTarget) else None
            rays = [] if target.cone_deg else fan.directions if fan else target.directions()
            return any(target.is_crossed(*move, band) for move in variant.moves(rays))

        def residual(variant: Variant) -> float:
            every = targets.verdicts(variant.observation, band)
            verdicts = [every[n] for n in places]
            crossed = any(is_crossed(variant, each.wanted) for each in verdicts)
            return max(*(each.residual for each in verdicts), _BROKEN * crossed)

        drawn = targets.verdicts(self._verified.observation, band)
        return self._largest(residual, max(drawn[n].residual for n in places), _FINE_NM, _FIRST_NM)

    def for_line(self, line: Resonance, by_edge: complex) -> float:
        """A line that no target wants is held to the usual tolerances, around where it is."""
        (direction, pole), q = self._verified.origin(line), min(line.q, MAX_Q)
        target = ResonanceTarget(wavelength_nm=line.wavelength_nm, q=q, min_contrast=0)

        def residual(variant: Variant) -> float:
            if not (moved := variant.followed(direction).get(pole)):
                return _BROKEN
            moved = replace(moved.taken_as_exact(), q=moved.q * q / line.q)
            return target.verdict(moved).residual

        per_nm = max(
            abs(by_edge.real) * line.wavelength_nm / target.tolerance_nm,
            abs(by_edge.imag) / target.q_tolerance,
        )
        return self._largest(residual, 0, _COARSE_NM, 1 / max(per_nm, 1e-3))

    def _largest(
        self, residual: Callable[[Variant], float], drawn: float, scale: list[float], aim: float
    ) -> float:
        """Works outwards in steps, since a design may miss at one error and hold at a larger one.
        `drawn` is the residual without an error."""
        held, used, broken, excess = 0.0, drawn, math.inf, math.inf
        while used <= drawn + _NEAR * (1 - drawn) and not self._verified.failure:
            if not held < (error := scale[max(bisect_right(scale, aim) - 1, 0)]) < broken:
                break
            try:
                worst = max(residual(self._variant(by)) for by in (error, -error))
            except SolverError:
                worst = _BROKEN
            if worst <= 1:
                slope, held, used = (worst - used) / (error - held), error, worst
                aim = min(held + (1 - used) / max(slope, 1e-9), _GROWTH * held)
            else:
                broken, excess = error, worst
            if broken < math.inf:
                aim = held + (broken - held) * min(max((1 - used) / (excess - used), 0.25), 0.95)
        return held
