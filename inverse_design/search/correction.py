"""Puts a polished design on the 1 nm grid, and corrects it there.

Rounding moves a resonance by about its tolerance. So the residuals are linearised in the period,
the thickness and every vertex, and of many roundings nearby the one that they favour is verified.
What the verification finds then replaces the linear model's own offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.rules import violations
from inverse_design.fullwave.response import Response
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.space import HoleSpace, on_grid
from inverse_design.recipe.schema import Recipe
from inverse_design.search.objective import Solver, linearise
from inverse_design.search.polish import least_step
from inverse_design.targets.residuals import residuals

_ORDERS = 441
_ROUNDINGS = 100  # for each choice of period and thickness
_JITTER_NM = 0.3
_REACH = 0.03  # in sides of the cube: as far as the linear model is trusted


@dataclass(frozen=True)
class Design:
    """In whole nanometres. The hole's vertices are measured from the cell's centre."""

    period: int
    thickness: int
    hole: list[list[float]]

    @property
    def layout(self) -> Layout:
        return Layout.perforated(self.period, np.array(self.hole))

    @property
    def numbers(self) -> np.ndarray:
        return np.array([self.period, self.thickness, *np.ravel(self.hole)])


class Correction:
    def __init__(self, recipe: Recipe, space: HoleSpace, point: np.ndarray) -> None:
        self._recipe, self._space, self._point = recipe, space, point
        self._vertices = space.vertices(space.designs(torch.tensor(point[None])))
        self._anchor = self._numbers(point[None])[0]
        self._misses, self._slopes = linearise(self._residuals, self._anchor)

    def anchor(self, design: Design, verified: Response) -> None:
        self._anchor = design.numbers
        self._misses = residuals(self._recipe, verified).flatten().numpy()

    def proposals(self, random: np.random.Generator) -> Iterator[Design]:
        """Designs that obey the rules, the most promising first."""
        aimed = [self._aimed(point) for point in self._space.whole_nanometres(self._aimed_freely())]
        options = np.unique(
            np.concatenate([self._roundings(each, random) for each in aimed]), axis=0
        )
        order = np.argsort((self._predicted(options) ** 4).sum(1), kind="stable")
        # Should no rounding obey the rules, holes nearer the middle of the cube have more room.
        middle = np.where(np.arange(len(aimed[0])) < self._space.hole.dimension, 0.5, aimed[0])
        safer = self._rounded(np.linspace(aimed[0], middle, 30))
        for period, thickness, *hole in np.concatenate([options[order], safer]).tolist():
            design = Design(round(period), round(thickness), np.reshape(hole, (-1, 2)).tolist())
            if not violations(design.layout, self._recipe):
                yield design

    def _residuals(self, numbers: Tensor) -> Tensor:
        solver = Solver(self._recipe, self._space, _ORDERS)
        response = solver.polygons(numbers[:1], numbers[1:2], numbers[2:].view(1, -1, 2))
        return residuals(self._recipe, response)

    def _predicted(self, numbers: np.ndarray) -> np.ndarray:
        return self._misses + (numbers - self._anchor) @ self._slopes.T

    def _numbers(self, points: np.ndarray) -> np.ndarray:
        """Period, thickness and vertices, in a row for each point."""
        designs = self._space.designs(torch.tensor(points))
        outlines = self._space.hole.outline(designs.hole, self._vertices).flatten(1)
        return torch.column_stack([designs.period, designs.thickness, outlines]).numpy()

    def _rounded(self, points: np.ndarray) -> np.ndarray:
        numbers = torch.tensor(self._numbers(points))
        outlines = on_grid(numbers[:, 2:].unflatten(1, (-1, 2)), numbers[:, 0])
        return torch.cat([numbers[:, :2].round(), outlines.flatten(1)], 1).numpy()

    def _tangents(self, point: np.ndarray) -> np.ndarray:
        """How the numbers change along each axis of the cube, as (numbers, axes)."""
        steps = np.where(point < 0.5, 1e-5, -1e-5)
        return (self._numbers(point + np.diag(steps)) - self._numbers(point[None])).T / steps

    def _aimed_freely(self) -> np.ndarray:
        return self._aimed(self._point, len(self._point))

    def _aimed(self, point: np.ndarray, axes: int | None = None) -> np.ndarray:
        """Moved along its first axes, by default the hole's, to where the misses should vanish."""
        axes = axes or self._space.hole.dimension
        misses = self._predicted(self._numbers(point[None]))[0]
        jacobian = self._slopes @ self._tangents(point)[:, :axes]
        step = least_step(misses, jacobian, point[:axes], _REACH)
        return point + np.pad(step, (0, len(point) - axes))

    def _roundings(self, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
        axes = self._space.hole.dimension
        nm_per_side = np.abs(self._tangents(point)[:, :axes]).max(0).clip(10)
        jitter = random.normal(size=(_ROUNDINGS, axes)) * _JITTER_NM / nm_per_side
        return self._rounded((point + np.pad(jitter, ((0, 0), (0, len(point) - axes)))).clip(0, 1))
