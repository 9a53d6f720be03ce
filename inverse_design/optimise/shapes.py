"""The search for holes and pillars.

The surrogate explores, and the solver ranks and polishes by Gauss-Newton steps. Rounding to the
1 nm grid then moves a resonance by about its tolerance. So the residuals are linearised in the
sizes and in every vertex, and of many roundings nearby the one that they favour is verified. The
verification's own solve gives the next linear model.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.analysis.problem import Problem
from inverse_design.fabrication.rules import violations
from inverse_design.fabrication.space import HoleSpace
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.layout import Layout, outline_normals
from inverse_design.geometry.motif import fit_motif
from inverse_design.optimise.driver import Judge, Round, Strategy, drop_on_failure
from inverse_design.optimise.landscape import BLUR, Candidates, Decoded, Parametrisation
from inverse_design.optimise.merit import HeldResponse
from inverse_design.optimise.state import Counts, Drawing, Explored, Finished, Polished
from inverse_design.optimise.task import VERTICES, Task, response_of
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.leastsquares import Linear, Proposal
from inverse_design.solver.sensitivity import Perturbations
from inverse_design.solver.solve import Solution

Cube = list[float]  # a point of it
SCREENED, APART = 512, 0.05  # random starts; and in sides of the cube, how near two are the same
_WEIGHED, _RANKED, _POLISHED, _SOLVED = 48, 12, 4, 128  # designs in each round
_QUICK_ORDERS, _FINER_ORDERS, _FINAL_ORDERS = 121, 221, 441
_STEPS, _FIRST_REACH = 20, 0.1
_CLOSE = 0.03**2  # squared residuals below which the correction on the polygons takes over
_PROMISING = 2.0  # squared residuals that a correction may still turn into a success
_SPACING = 0.004  # periods between the points at which a moving edge is weighed
_DAMPING = 0.1  # for each side of the cube
_ROUNDINGS, _JITTER_NM = 100, 0.3  # for each choice of the sizes
_REACH = 0.03  # in sides of the cube: as far as a correction trusts its linear model
_NO_HOLE = "fabrication: no hole on the 1 nm grid obeys these rules; allow a longer period"


class Shapes(HoleSpace, Parametrisation):
    """Every point is a hole or a pillar that obeys the rules."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.device, problem.fabrication)
        self.fabrication = problem.fabrication
        self.is_shape = np.arange(self.dimension) < self.motif.dimension

    def decode(self, points: Tensor, steepness: float = math.inf) -> Decoded:
        designs = self.designs(points)
        eroded = (self.motif.eroded(designs.values, by) for by in self.fabrication.erosions)
        return Decoded([Designs(designs.sizes, values) for values in eroded])

    def locate(self, layout: Layout, thickness: float) -> Cube:
        """Finds the point whose design is nearest to a layout of the same shapes."""
        if (values := fit_motif(self.motif, layout)) is None:
            raise InputError(
                'start: with kind = "phc", it must have one hole or pillar for each of the '
                f'recipe\'s shapes ({", ".join(self.device.shapes)}); "freeform" takes any pattern'
            )
        weights = torch.where(self.motif.is_length, 1.0, layout.cell.x / 4)  # ratios to lengths
        sizes = torch.tensor([layout.cell.x, thickness, layout.cell.y], dtype=torch.float64)

        def distances(point: np.ndarray) -> np.ndarray:
            designs = self.designs(torch.tensor(point[None]))
            apart = 10 * (designs.sizes - sizes), weights * (designs.values - values)
            return torch.cat(apart, 1)[0].numpy(force=True)

        middle = np.full(self.dimension, 0.5)
        return list(map(float, scipy.optimize.least_squares(distances, middle, bounds=(0, 1)).x))

    def drawings(self, point: np.ndarray) -> Iterator[Drawing]:
        """Yields the point on the grid, and then ever safer ones."""
        vertices = self.vertices(self.designs(torch.tensor(point[None])))
        shares = np.append(0, np.geomspace(1e-3, 1, 30))[:, None]
        safer = self.rounded(self.towards_middle(point, shares), vertices)
        return filter(None, map(self.drawing, safer))

    def draw(self, point: Tensor) -> Drawing:
        if not (drawing := next(self.drawings(point.numpy(force=True)), None)):
            raise InputError(_NO_HOLE)
        return drawing

    def towards_middle(self, point: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Should a rounding break a rule, shapes nearer the middle of the cube have more room."""
        return point + shares * self.is_shape * (0.5 - point)

    def drawing(self, rounded: np.ndarray) -> Drawing | None:
        """Of numbers on the grid, unless they break a rule."""
        if violations(layout := self.layout(rounded), self.fabrication, self.device):
            return None
        return layout, self.device.nearest_thickness(float(rounded[1]))

    def solve(self, task: Task, numbers: np.ndarray, orders: int) -> list[Solution]:
        sizes, outlines = self.unpacked(numbers)
        patterns = [self.motif.pattern(each, sizes[::2]) for each in self._versions(outlines)]
        return task.solve(patterns, sizes, self.motif.symmetry, orders)

    def moves(self, numbers: np.ndarray, tangents: np.ndarray) -> list[Perturbations]:
        """For each version of a design, from its numbers and changes of them (numbers, moves)."""
        (sizes, outlines), (resized, shifts) = map(self.unpacked, (numbers, tangents.T))
        cell, (period, thickness, period_y) = sizes[::2], (resized / sizes).T
        aspect = (period_y - period) * ((period_y - period).abs() > 1e-6 * period.abs())
        stretch = (resized / sizes)[:, None, None, ::2]
        sign = -1 if self.motif.pillars else 1
        return [
            Perturbations(points, sign * lost, thickness - period, period, aspect)
            for each in self._versions(outlines)
            for points, lost in [_along_edges(each / cell, (shifts - stretch * each) / cell)]
        ]

    def _versions(self, outlines: Tensor) -> list[Tensor]:
        """As drawn, and then any eroded and dilated ones."""
        return [self.eroded(outlines, depth) for depth in self.fabrication.erosions]


class ShapeStrategy(Strategy[Cube]):
    """The last round looks with the solver alone, for what the surrogate can't see."""

    rounds = 4

    @cached_property
    def space(self) -> Shapes:
        return Shapes(self.task.problem)

    def explore(self, random: np.random.Generator, round_: Round[Cube]) -> Explored[Cube]:
        if round_.number == self.rounds:
            progress.say(f"Round {round_.number}: looking at {_SOLVED} designs with the solver")
            solved = self._solve(self.space.sample(_SOLVED, random), round_.counts)
            return Explored(solved.best(_POLISHED, APART, round_.tried).points.tolist())
        self.announce(round_.number)
        if not round_.number:
            return Explored([self.start])
        landscape = self.landscape(round_.counts)
        starts = landscape.score(self.space.sample(SCREENED, random))
        found = self.optimise(landscape, starts, random).best(_WEIGHED, APART, round_.tried)
        if not found:
            return Explored([])
        points = landscape.expect(found.points).best(_RANKED, APART).points
        return Explored(self._solve(points, round_.counts).best(_POLISHED, APART).points.tolist())

    def polish(self, random: np.random.Generator, point: Cube, counts: Counts) -> Polished[Cube]:
        def measure(orders: int, blur: float, point: np.ndarray) -> _SolvedShapes:
            counts.solver += len(self.space.fabrication.erosions)
            return _SolvedShapes(self.task, self.space, orders, blur, point)

        task, quick = self.task, functools.partial(measure, _QUICK_ORDERS, BLUR)
        end, squares = task.minimise(quick, np.array(point), _STEPS, _FIRST_REACH, _CLOSE)
        if task.targets.has_curves or task.merit:  # the blur hides narrow lines
            sharp = functools.partial(measure, _FINER_ORDERS, 0)
            end, squares = task.minimise(sharp, end, _STEPS, _FIRST_REACH / 10, _CLOSE)
        return Polished(end.tolist(), squares)

    def enough(self, rounds: int) -> float:
        return self.task.allowance(_PROMISING, _PROMISING)

    def attempts(
        self, random: np.random.Generator, point: Cube, judge: Judge, counts: Counts
    ) -> Iterator[Finished]:
        correction, tried = _Rounding(self.task, self.space, np.array(point)), []
        counts.solver += len(self.space.fabrication.erosions)
        while (proposal := next(correction.proposals(random), None)) and proposal not in tried:
            tried.append(proposal)
            design, verification = judge(*proposal[0])
            yield design
            correction.anchor(np.array(proposal[1]), verification.solutions)
        if not tried:
            raise InputError(_NO_HOLE)

    def draw(self, point: Cube) -> Drawing | None:
        return next(self.space.drawings(np.array(point)), None)

    def is_same(self, point: Cube, other: Cube) -> bool:
        return bool(np.abs(np.subtract(point, other)).max() < 0.01)

    def describe(self, point: Cube) -> list[str]:
        return [self.space.describe(np.array(point))]

    def _solve(self, points: Tensor, counts: Counts) -> Candidates:
        """The loss is infinite where the solve fails."""
        landscape = self.task.landscape(self.space, self.task.solver(_QUICK_ORDERS))
        losses = torch.full_like(points[:, 0], math.inf)
        for place, point in enumerate(points):
            counts.solver += len(self.space.fabrication.erosions)
            with drop_on_failure():
                losses[place] = landscape.score(point[None]).losses[0]
        return Candidates(points, losses)


class _SolvedShapes:
    """A point of the cube, as the solver sees it."""

    def __init__(
        self, task: Task, space: Shapes, orders: int, blur: float, point: np.ndarray
    ) -> None:
        self._task, self._space, self._blur, self._point = task, space, blur, point
        self._numbers = space.numbers(point[None], VERTICES)[0]
        self._solutions = space.solve(task, self._numbers, orders)
        self.squares = float(task.objective.residuals(response_of(self._solutions), blur).squares)

    @cached_property
    def _linear(self) -> Linear:
        moves = self._space.moves(self._numbers, self._space.tangents(self._point, VERTICES))
        return self._task.linearise(self._solutions, self._numbers[0], moves, self._blur)

    def proposal(self, reach: float) -> Proposal[np.ndarray]:
        step = _least_step(self._linear, self._point, reach)
        return Proposal(self._point + step, self._linear.squares(step), np.abs(step).max())


class _Rounding:
    """Puts a polished design on the 1 nm grid, and corrects it there."""

    def __init__(self, task: Task, space: Shapes, point: np.ndarray) -> None:
        self._task, self._space, self._point = task, space, point
        self._vertices = space.vertices(space.designs(torch.tensor(point[None])))
        numbers = space.numbers(point[None], self._vertices)[0]
        if task.merit:
            best = response_of(space.solve(task, numbers, _FINER_ORDERS))
            self._task = replace(task, with_merit=HeldResponse(task.targets, task.merit, best))
        self.anchor(numbers, space.solve(task, numbers, _FINAL_ORDERS))

    def anchor(self, numbers: np.ndarray, solutions: list[Solution]) -> None:
        """Linearises around a solved design. Only a vertex's move along its normal counts."""
        normals = outline_normals(self._space.unpacked(numbers)[1]).flatten(0, 1).numpy(force=True)
        is_square = self._space.device.lattice == "square"
        sizes = np.array([[0.5**0.5, 0], [0, 1], [0.5**0.5, 0]]) if is_square else np.eye(3)
        tangents = scipy.linalg.block_diag(sizes, *normals[..., None])
        moves = self._space.moves(numbers, tangents)
        linear = self._task.linearise(solutions, numbers[0], moves, 0)
        self._anchor, self._linear = numbers, replace(linear, jacobian=linear.jacobian @ tangents.T)

    def proposals(self, random: np.random.Generator) -> Iterator[tuple[Drawing, list[float]]]:
        """Yields designs that obey the rules, with their numbers, the most promising first."""
        space, free = self._space, self._aim(self._point, in_whole_cell=False)
        aimed = [self._aim(point, in_whole_cell=True) for point in space.whole_nanometres(free)]
        options = np.unique(np.concatenate([self._round(each, random) for each in aimed]), axis=0)
        order = np.argsort((self._linear.misses(options - self._anchor) ** 4).sum(1), kind="stable")
        safer = space.towards_middle(aimed[0], np.linspace(0, 1, 30)[:, None])
        for numbers in np.concatenate([options[order], space.rounded(safer, self._vertices)]):
            if drawing := space.drawing(numbers):
                yield drawing, numbers.tolist()

    def _aim(self, point: np.ndarray, in_whole_cell: bool) -> np.ndarray:
        """Moves a point to where the residuals should vanish. Once the sizes of the cell are whole
        nanometres, only the shapes move."""
        space, linear = self._space, self._linear
        axes = space.motif.dimension if in_whole_cell else len(point)
        apart = space.numbers(point[None], self._vertices, in_whole_cell)[0] - self._anchor
        slopes = linear.jacobian @ space.tangents(point, self._vertices)[:, :axes]
        here = replace(linear, values=linear.values + linear.jacobian @ apart, jacobian=slopes)
        step = _least_step(here, point[:axes], _REACH)
        return point + np.pad(step, (0, len(point) - axes))

    def _round(self, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Rounds many slightly different copies of a point."""
        space, axes = self._space, self._space.motif.dimension
        nm_per_side = np.abs(space.tangents(point, self._vertices)[:, :axes]).max(0).clip(10)
        jitter = random.normal(size=(_ROUNDINGS, axes)) * _JITTER_NM / nm_per_side
        copies = point + np.pad(jitter, ((0, 0), (0, len(point) - axes)))
        return space.rounded(copies.clip(0, 1), self._vertices)


def _least_step(linear: Linear, point: np.ndarray, reach: float) -> np.ndarray:
    """The shortest step that best cancels the residuals, within `reach` and inside the cube."""
    box = np.maximum(-point, -reach), np.minimum(1 - point, reach)
    return (point + linear.step(_DAMPING, box)).clip(0, 1) - point


def _along_edges(outlines: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """Points of the cell, and the area that the inside loses around each as the vertices shift."""
    sides = (outlines.roll(-1, -2) - outlines).flatten(0, 1)
    pieces = (sides.norm(dim=1) / _SPACING).floor().long() + 1
    side = torch.repeat_interleave(pieces)
    along = (torch.arange(len(side)) - (pieces.cumsum(0) - pieces)[side] + 0.5) / pieces[side]
    starts, ends = (each.flatten(1, 2)[:, side] for each in (shifts, shifts.roll(-1, -2)))
    shifts = starts.lerp(ends, along.double()[:, None])
    dx, dy = (sides / pieces[:, None])[side].T
    points = 0.5 + outlines.flatten(0, 1)[side] + along[:, None] * sides[side]
    return points, shifts[..., 1] * dx - shifts[..., 0] * dy
