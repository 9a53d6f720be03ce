"""What a search is asked, and what it asks of the surrogate and of the solver."""

import functools
import math
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.ladder import IN_A_ROW, Ladder
from inverse_design.analysis.problem import Problem, within_reach
from inverse_design.fabrication.holes import VERTICES
from inverse_design.fabrication.space import Sizes
from inverse_design.geometry.designs import Designs, Simulator
from inverse_design.geometry.lattice import SYMMETRIES, Symmetry
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.pattern import Coverage, Lines, Pattern
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.objective import Objective, Residuals, TargetObjective
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.optimise.landscape import Landscape, Parametrisation
from inverse_design.optimise.merit import Merit, MeritObjective
from inverse_design.optimise.outlook import figure_of, likely_verdicts
from inverse_design.physics.light import Direction
from inverse_design.physics.response import Response, frequencies
from inverse_design.runtime.errors import InputError, SolverError
from inverse_design.runtime.leastsquares import Linear, Measured, minimise
from inverse_design.solver import gradients
from inverse_design.solver.batch import respond
from inverse_design.solver.sensitivity import Perturbations, nearby, perturb
from inverse_design.solver.solve import Solution, solve
from surrogate.domain import OutsideDomainError

Point = TypeVar("Point")
AT_EASE = 0.1  # squared residuals at which a design has something to spare
# The edge error that a design is widened for, as a share of the finer rule, and what the eroded and
# the dilated pattern then count beside the drawn one.
MARGIN, _OUTER_WEIGHT = 0.1, 0.01
_DAMPING = 0.4  # the imaginary part of the frequency, over the blur
_NUDGE_NM = 1e-6
_PATIENCE_WHEN_OPEN = 0.001
_LARGEST = 3  # the most by which a large cell multiplies the plane waves
_WAVES_FOR_A_LINE = 6
# Over the wavelength: a range that one line may cover, the widest such line, and where to seek it.
_NARROW, _BROAD, _AROUND = 0.004, 0.02, 1.07


@dataclass(frozen=True)
class Task:
    """A problem, and any figure of merit that the user adds to its targets."""

    problem: Problem
    merit: Merit | None = None
    instead: Objective | None = None  # what is lowered, if it is more than the targets
    deadline: float = math.inf  # by `time.time`, which other processes share
    is_smooth: bool = False  # whether the solver broadens narrow lines, and seeks no poles

    @property
    def targets(self) -> TargetObjective:
        return self.problem.objective

    @property
    def objective(self) -> Objective:
        return self.instead or self.targets

    @property
    def is_open(self) -> bool:
        """With a goal or a loss, no design is good enough to end the search early."""
        return bool(self.merit) or self.targets.is_open_ended

    @property
    def is_late(self) -> bool:
        return time.time() > self.deadline

    @cached_property
    def band(self) -> Wavelengths:
        """The wavelengths that the search looks at."""
        low, high = self.targets.focus
        first, last = self.merit.band if self.merit else (low, high)
        return min(low, first), max(high, last)

    @cached_property
    def directions(self) -> list[Direction]:
        """All the light that a design is solved for."""
        asked = [ray for target in self.problem.target.all for ray in target.directions()]
        own = self.problem.light.directions() if self.merit or not asked else []
        return list(dict.fromkeys(own + asked))

    @cached_property
    def axis(self) -> str | None:
        """The one polarisation that matters, if there is one."""
        targets = self.problem.target
        known = [*targets.curves, *(each for each in targets.resonance if not each.clear_nm)]
        axes = {each.sole_axis for each in known}
        is_one = len(axes) == 1 and len(known) == len(targets.all) and not self.merit
        return axes.pop() if is_one else None

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.problem.device)

    @cached_property
    def roughly(self) -> "Task":
        """What is quicker to explore: the ends of each range of angles, the axis of each cone, and
        spectra without their poles."""
        if self.merit:
            return self
        targets = self.problem.target
        kinds = {
            kind: tuple(
                each.model_copy(update={"polar_deg": angle, "cone_deg": 0.0})
                for each in listed
                for angle in dict.fromkeys(each.polar_range)
            )
            for kind, listed in targets
        }
        problem = replace(self.problem, target=targets.model_copy(update=kinds))
        is_smooth = not (targets.observed_directions or targets.probes)
        return replace(self, problem=problem, is_smooth=is_smooth)

    @cached_property
    def as_lines(self) -> "Task | None":
        """A resonance in the place of each narrow range of a spectrum, if there is one.

        A sharp line gives such a target no slope until it nearly overlaps it. Its pole has one.
        """
        problem, curves = self.problem, self.problem.target.curves
        lines = {(e.wavelength_nm, e.axis): e for each in curves if (e := _as_line(each, curves))}
        if not lines or self.merit or problem.target.observed_directions:
            return None
        low, high = problem.band.wavelength_nm
        band = {"wavelength_nm": within_reach(problem, (low / _AROUND, high * _AROUND))}
        kinds = {kind: () for kind, _ in problem.target} | {"resonance": tuple(lines.values())}
        wider = replace(
            problem,
            band=problem.band.model_copy(update=band),
            target=problem.target.model_copy(update=kinds),
        )
        return Task(wider, deadline=self.deadline)

    @property
    def damped(self) -> "Task":
        """With a blur that acts on targets at single wavelengths too, if there are no others."""
        is_pointwise = self.targets.least_q is None and not self.merit
        return replace(self, instead=Damped(self.objective)) if is_pointwise else self

    def calibrate(self, space: Parametrisation, simulator: Simulator, count: int) -> "Task":
        """Finds the scale of the figure of merit, from the same random designs for every seed."""
        if not self.merit:
            return self
        with torch.no_grad():
            points = space.sample(count, np.random.default_rng(0))
            try:
                sample = simulator(space.decode(points).versions[0])
                scaled = MeritObjective.of(self.targets, self.merit, sample)
            except OutsideDomainError as error:
                cause = f"a loss needs the model across all of it, but {error}"
                raise InputError(f"band.wavelength_nm: {cause}") from error
        return replace(self, instead=scaled)

    def landscape(self, space: Parametrisation, simulator: Simulator) -> Landscape:
        tuning, guide = space.tuning, self.targets.guide
        known = self.objective, self.band, tuning, tuning.relaxation, guide
        return Landscape(space, simulator, *known, self.problem.is_verified, self.deadline)

    def allowance(self, each_spectrum: float, rest: float) -> float:
        """The squared residuals at which a design is worth verifying at once."""
        return -math.inf if self.is_open else self.targets.allowance(each_spectrum, rest)

    def minimise(
        self,
        measure: Callable[[Point], Measured[Point]],
        point: Point,
        steps: int,
        reach: float,
        close: float,
        patience: float = 0.01,
    ) -> tuple[Point, float]:
        """An open task is never close enough, and small gains in it count."""
        if self.is_open:
            close, patience = 0, _PATIENCE_WHEN_OPEN
        return minimise(measure, point, steps, reach, close, patience, self.deadline)

    def waves(self, orders: int) -> int:
        """The plane waves that do for this device what `orders` do for a small cell."""
        device, size = self.problem.device, self.ladder.size
        if not device.is_grating:
            return round(orders * min(size, _LARGEST))
        lines = sum(each.lines for each in device.layers if each.kind)
        in_a_row = IN_A_ROW[0] * size * (orders / 121) ** (2 / 3)
        return int(in_a_row + _WAVES_FOR_A_LINE * (lines - 1)) // 2 * 2 + 1

    @cached_property
    def ladder(self) -> Ladder:
        """Of the largest cell."""
        sizes = self.sizes.at(torch.ones(1, len(self.sizes.ranges), dtype=torch.float64))[0]
        some = [Lines(sizes.new_tensor([0, 0.5]))] * len(self.problem.device.places)
        structure = self.structure(some, sizes, Symmetry())
        band = frequencies(self.band, structure.period_nm)
        return Ladder.of(structure, band, self.directions[0])

    def figure(self, response: Response) -> str:
        """How near one design is to the targets, in words."""
        with torch.no_grad():
            loss = f"a loss of {float(self.merit.evaluate(response)):.4g}" if self.merit else ""
        return "; ".join(filter(None, [loss, figure_of(likely_verdicts(self.targets, response))]))

    def structure(
        self, patterns: Sequence[Pattern], sizes: Tensor, symmetry: Symmetry
    ) -> Structure:
        device, cell = self.problem.device, self.sizes.cell(sizes.detach())
        # The period's gradient reaches a patterned layer through its relative thickness.
        pairs = zip(device.layers, sizes[1:-1] / sizes[0] * cell.x, strict=True)
        thicknesses = [nm if layer.kind else float(nm.detach()) for layer, nm in pairs]
        return Structure.of(device, patterns, thicknesses, cell, symmetry)

    def solve(
        self,
        versions: Sequence[Sequence[Pattern]],
        sizes: Tensor,
        symmetry: Symmetry,
        orders: int,
        residual: float = 1.0,
        is_whole: bool = False,
    ) -> list[Solution]:
        """Solves the drawn patterns and any outer ones, with the poles that matter to the task, and
        the polarisations too unless `is_whole`."""
        structures = [self.structure(each, sizes, symmetry) for each in versions]
        band = frequencies(self.band, structures[0].period_nm)
        min_q = 0.9 * MIN_Q if self.merit else None if self.is_smooth else self.targets.least_q
        asked = band, orders, min_q, residual, self.directions[0]
        axis, needed_q = None if is_whole else self.axis, self.problem.target.needed_q
        return [solve(each, *asked, axis=axis, needed_q=needed_q) for each in structures]

    def solver(self, orders: int, symmetry: Symmetry | None = None) -> Simulator:
        """The solver in the surrogate's place. All its designs have any `symmetry`."""
        return functools.partial(self._simulate, orders, symmetry or self._symmetry)

    def perturbations(
        self, points: Sequence[Tensor], areas: Sequence[Tensor], sizes: Tensor, changes: Tensor
    ) -> Perturbations:
        """From each patterned layer's edges, and the changes (moves, sizes) in nanometres."""
        relative = changes / sizes.where(sizes > 0, 1)
        period, aspect = relative[:, 0], relative[:, -1] - relative[:, 0]
        aspect = aspect * (aspect.abs() > 1e-6 * period.abs())
        thickness = relative[:, 1:-1] - period[:, None]
        return Perturbations(tuple(points), tuple(areas), thickness, period, aspect)

    @torch.no_grad()
    def linearise(
        self,
        solutions: Sequence[Solution],
        period_nm: float,
        moves: Sequence[Perturbations],
        blur: float,
    ) -> Linear:
        """The residuals, with a column for each move, which should be about a nanometre."""
        pairs = zip(solutions, moves, strict=True)
        responses = [perturb(solution, period_nm, each * _NUDGE_NM) for solution, each in pairs]
        return self._differenced(responses, _NUDGE_NM, blur)

    @torch.no_grad()
    def linearise_nearby(
        self,
        solutions: Sequence[Solution],
        structures: Sequence[Sequence[Structure]],
        step: float,
        blur: float,
    ) -> Linear:
        """The residuals, with a column for each structure, which is a small step away."""
        return self._differenced(list(map(nearby, solutions, structures)), step, blur)

    def _differenced(self, responses: Sequence[Response], step: float, blur: float) -> Linear:
        residuals = self.objective.residuals(Response.with_outer(responses), blur)
        if not residuals.values.isfinite().all():
            raise SolverError("the slopes of a design are not finite")
        values, one_sided = (e.numpy(force=True) for e in (residuals.values, residuals.one_sided))
        return Linear(values[0], one_sided, (values[1:] - values[0]).T / step)

    @cached_property
    def _motifs(self) -> list[Motif | None]:
        return [Motif.of(each) if each.shapes else None for each in self.problem.device.patterned]

    @property
    def _symmetry(self) -> Symmetry:
        """That which the recipe promises."""
        device = self.problem.device
        asked = SYMMETRIES[device.symmetry]
        of_lines = Symmetry(asked.mirror_x, mirror_y=True)
        own = (
            motif.symmetry if motif else of_lines if layer.kind == "grating" else asked
            for layer, motif in zip(device.patterned, self._motifs, strict=True)
        )
        return functools.reduce(operator.and_, own)

    def _simulate(self, orders: int, symmetry: Symmetry, designs: Designs) -> Response:
        device, cell, layers = self.problem.device, designs.cell, list[list[Pattern]]()
        for motif, values in zip(self._motifs, designs.patterns, strict=True):
            if motif:
                layers.append([*map(motif.pattern, motif.outlines(values, cell, VERTICES), cell)])
            elif values.dim() > 2:
                layers.append([*map(Coverage, values)])
            else:
                layers.append([*map(Lines, values / cell[:, :1])])
        every = torch.cat([cell[:, :1], designs.thicknesses, cell[:, 1:]], 1)
        has_gradients = any(each.requires_grad for each in (every, *designs.patterns))
        residual, solved = gradients.RESIDUAL if has_gradients else 1.0, []
        searched = self.sizes.searched * every.requires_grad
        for sizes, *patterns in zip(every, *layers, strict=True):
            (solution,) = self.solve([patterns], sizes, symmetry, orders, residual)
            numbers = [
                gradients.thickness(place, sizes[1 + place] / sizes[0].detach())
                for place, layer in enumerate(device.layers)
                if searched[1 + place] and not layer.kind
            ]
            if searched[0]:
                numbers.append(gradients.period(sizes[0]))
            if searched[[0, -1]].any() and not device.tied_aspect:
                numbers.append(gradients.aspect(sizes[-1] / sizes[0]))
            solved.append(gradients.Differentiable.of(solution, numbers))
        response = replace(respond(solved), period_nm=cell[:, 0])
        return _smoothed(response) if self.is_smooth else response


@dataclass(frozen=True)
class Widening:
    """The eroded and the dilated pattern should meet the targets too, but count far less."""

    objective: Objective

    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        drawn = self.objective.residuals(replace(response, outer=()), blur)
        outer = (self.objective.residuals(each, blur) for each in response.outer)
        weighed = (replace(each, values=_OUTER_WEIGHT**0.5 * each.values) for each in outer)
        return Residuals.joined([drawn, *weighed])


def _as_line(curve: CurveTarget, curves: Sequence[CurveTarget]) -> ResonanceTarget | None:
    """The line is wider than the range, and narrower than the way to the next range."""
    (start, end), middle = curve.ends, sum(curve.ends) / 2
    if end - start > _NARROW * middle or curve.is_fit or isinstance(curve.polar_deg, tuple):
        return None
    gaps = (max(each.ends[0] - middle, middle - each.ends[1]) for each in curves)
    widest = min([_BROAD * middle, *(gap for gap in gaps if gap > end - start)])
    linewidth = math.sqrt(max(3 * (end - start), widest / 30) * widest)
    light: dict[str, Any] = dict(curve.light) | {"cone_deg": 0.0}
    return ResonanceTarget.model_construct(
        **light,
        polarization=curve.axis if curve.axis in ("x", "y") else "any",
        wavelength_nm=middle,
        tolerance_nm=linewidth / 4,
        q=middle / linewidth,
        q_tolerance=3.0,
        min_contrast=0.0,
    )


@dataclass(frozen=True)
class Damped:
    """The blur acts as a loss, which wipes out narrower lines. At single wavelengths nothing else
    keeps a search from using lines so sharp that the next truncation puts them elsewhere."""

    objective: Objective

    def residuals(self, response: Response, blur: float = 0.0) -> Residuals:
        return self.objective.residuals(
            _damped(response, _DAMPING * blur) if blur else response, blur
        )


def _damped(response: Response, rate: float) -> Response:
    return replace(
        response,
        at_frequencies=lambda omega: response.at_frequencies(omega * (1 + 1j * rate)),
        outer=tuple(_damped(each, rate) for each in response.outer),
        turn=lambda way: _damped(response.under(way), rate),
    )


def _smoothed(response: Response) -> Response:
    return replace(response, grids="even", turn=lambda way: _smoothed(response.under(way)))


def response_of(solutions: Sequence[Solution]) -> Response:
    """Of one design, from what `Task.solve` gave for it."""
    return Response.with_outer([respond([each]) for each in solutions])
