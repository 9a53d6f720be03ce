"""Gauss-Newton steps that move a pattern's edge, on the solver's answers and within the rules."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from inverse_design.fabrication.repair import DesignRules, Surveyed
from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import Cell, Lattice, Symmetry
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.levelset import LevelSet
from inverse_design.objectives.residuals import residuals
from inverse_design.optimise.leader import Drawing
from inverse_design.optimise.linearisation import linearised, response_of, solved
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.leastsquares import Linear, Proposal
from inverse_design.solver.sensitivity import Perturbations
from inverse_design.solver.solve import Solution


@dataclass(frozen=True)
class Draft:
    level: LevelSet
    period: float
    thickness: float

    @property
    def cell(self) -> Cell:
        lattice = self.level.lattice
        return Cell(self.period, self.period * lattice.aspect, lattice.centred)

    @property
    def sizes(self) -> np.ndarray:
        return np.array([self.period, self.thickness, self.cell.y])

    def as_json(self) -> list[Any]:
        level = self.level
        fields = level.values.tolist(), vars(level.symmetry), self.period, self.thickness
        return [*fields, *astuple(level.lattice)]

    @staticmethod
    def from_json(fields: list[Any]) -> "Draft":
        values, mirrors, period, thickness, *lattice = fields
        values = torch.tensor(values, dtype=torch.float64)
        return Draft(LevelSet(values, Symmetry(**mirrors), Lattice(*lattice)), period, thickness)

    def resized(self, cell: Cell, thickness: float) -> "Draft":
        return Draft(replace(self.level, lattice=cell.lattice), cell.x, thickness)

    def on_grid(self, device: Device) -> "Draft":
        return self.resized(self.cell.on_grid(), device.nearest_thickness(self.thickness))

    def drawn(self, workshop: DesignRules) -> Drawing:
        thickness = workshop.recipe.device.nearest_thickness(self.thickness)
        return workshop.made(self.level, self.cell.on_grid())[1], thickness


@dataclass(frozen=True)
class Stage:
    orders: int  # without mirrors; each mirror pays for more
    blur: float
    strictness: float  # the miss that a nanometre against the rules counts as
    steps: int
    reach: float  # of the first step, in units of the finest rule
    resizes: bool = True  # whether the sizes may move

    def solutions(self, recipe: Recipe, draft: Draft, layout: Layout | None) -> list[Solution]:
        """Of the draft's own smooth pattern, unless its polygons are given."""
        level, mirrors = draft.level, draft.level.symmetry
        orders = round(self.orders * 1.5 ** (mirrors.mirror_x + mirrors.mirror_y))
        period, thickness = torch.tensor([draft.period, draft.thickness], dtype=torch.float64)
        patterns = [
            layout.eroded(depth) if layout else level.pattern(depth / draft.period)
            for depth in recipe.fabrication.erosions
        ]
        return solved(recipe, patterns, period, thickness, mirrors, level.lattice, orders)


@dataclass(frozen=True)
class Solved:
    workshop: DesignRules
    stage: Stage
    draft: Draft
    solutions: list[Solution]

    @cached_property
    def response(self) -> Response:
        return response_of(torch.tensor([self.draft.period], dtype=torch.float64), [self.solutions])

    @cached_property
    def target_squares(self) -> float:
        return float(residuals(self.workshop.recipe, self.response, self.stage.blur).squares)

    @property
    def squares(self) -> float:
        return self.target_squares + self.stage.strictness**2 * self._survey.squares

    @cached_property
    def _survey(self) -> Surveyed:
        return Surveyed(self.workshop, self.draft.level, self.draft.period)

    @cached_property
    def _room(self) -> np.ndarray:
        """How far the sizes may move, as (down and up, 3)."""
        ranges = np.transpose(self.workshop.recipe.device.sizes)
        return (ranges - self.draft.sizes) * self.stage.resizes

    @property
    def _searched(self) -> np.ndarray:
        return self._room[0] < self._room[1]

    @cached_property
    def _linear(self) -> Linear:
        draft, survey, strictness = self.draft, self._survey, self.stage.strictness
        count, more = len(survey.directions), int(self._searched.sum())
        recipe, edge = self.workshop.recipe, survey.edge
        relative = torch.tensor(np.diag(1 / draft.sizes)[:, self._searched])
        period, thickness, period_y = torch.nn.functional.pad(relative, (count, 0))
        aspect = (period_y - period) * (not recipe.device.tied_aspect)
        areas = torch.nn.functional.pad(
            survey.shifts * edge.lengths / draft.cell.y, (0, 0, 0, more)
        )
        places = (
            (edge.points - depth / draft.period * edge.normals) / edge.size
            for depth in recipe.fabrication.erosions
        )
        moves = [Perturbations(each, areas, thickness - period, period, aspect) for each in places]
        targets = linearised(recipe, self.solutions, draft.period, moves, self.stage.blur)
        slopes = strictness * np.pad(survey.linear.jacobian, ((0, 0), (0, more)))
        rules = replace(survey.linear, values=strictness * survey.linear.values, jacobian=slopes)
        return Linear.joined([targets, rules])

    def proposal(self, reach: float) -> Proposal[Draft]:
        draft, count = self.draft, len(self._survey.directions)
        if not count:  # a uniform layer has no edge to move
            return Proposal(draft, self.squares, 0)
        step, length = self._survey.step(self._linear, reach, tuple(self._room[:, self._searched]))
        sizes, moved = draft.sizes, replace(draft, level=self._survey.moved(step[:count]))
        if self._searched.any():
            sizes[self._searched] += step[count:]
            period, thickness, period_y = sizes.tolist()
            moved = moved.resized(Cell.of(self.workshop.recipe.device, period, period_y), thickness)
        return Proposal(moved, self._linear.squares(step), length)
