"""Puts a polished design on the 1 nm grid, and corrects it there.

Rounding moves a resonance by about its tolerance. So the residuals are linearised in the period,
the thickness and every vertex, and of many roundings nearby the one that they favour is verified.
The verification's own solve then gives the next linear model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import torch

from inverse_design.fabrication.rules import violations
from inverse_design.fullwave.solve import Solution
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.space import HoleSpace, on_grid, outline_normals
from inverse_design.recipe.schema import Recipe
from inverse_design.search.holes.objective import Solver
from inverse_design.search.holes.polish import least_step, moves, solution_of
from inverse_design.search.linearisation import linearised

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
        numbers = self._numbers(point[None])[0]
        self.anchor(numbers, solution_of(Solver(recipe, space, _ORDERS), numbers))

    def anchor(self, numbers: np.ndarray, solution: Solution) -> None:
        """Only a vertex's move along its normal changes anything."""
        normals = outline_normals(torch.tensor(numbers[2:]).view(-1, 2)).numpy()
        tangents = scipy.linalg.block_diag(np.eye(2), *normals[..., None])
        linear = linearised(self._recipe, solution, numbers[0], moves(numbers, tangents), 0)
        self._anchor, self._linear = numbers, replace(linear, jacobian=linear.jacobian @ tangents.T)

    def proposals(self, random: np.random.Generator) -> Iterator[Design]:
        """Designs that obey the rules, the most promising first."""
        aimed = [self._aimed(point) for point in self._space.whole_nanometres(self._aimed_freely())]
        options = np.unique(
            np.concatenate([self._roundings(each, random) for each in aimed]), axis=0
        )
        order = np.argsort((self._linear.misses(options - self._anchor) ** 4).sum(1), kind="stable")
        # Should no rounding obey the rules, holes nearer the middle of the cube have more room.
        middle = np.where(np.arange(len(aimed[0])) < self._space.hole.dimension, 0.5, aimed[0])
        safer = self._rounded(np.linspace(aimed[0], middle, 30))
        for period, thickness, *hole in np.concatenate([options[order], safer]).tolist():
            design = Design(round(period), round(thickness), np.reshape(hole, (-1, 2)).tolist())
            if not violations(design.layout, self._recipe):
                yield design

    def _numbers(self, points: np.ndarray) -> np.ndarray:
        return self._space.numbers(points, self._vertices)

    def _rounded(self, points: np.ndarray) -> np.ndarray:
        numbers = torch.tensor(self._numbers(points))
        outlines = on_grid(numbers[:, 2:].unflatten(1, (-1, 2)), numbers[:, 0])
        return torch.cat([numbers[:, :2].round(), outlines.flatten(1)], 1).numpy()

    def _aimed_freely(self) -> np.ndarray:
        return self._aimed(self._point, len(self._point))

    def _aimed(self, point: np.ndarray, axes: int | None = None) -> np.ndarray:
        """Moved along its first axes, by default the hole's, to where the misses should vanish."""
        axes = axes or self._space.hole.dimension
        slopes, apart = self._linear.jacobian, self._numbers(point[None])[0] - self._anchor
        tangents = self._space.tangents(point, self._vertices)[:, :axes]
        here = replace(
            self._linear, values=self._linear.values + slopes @ apart, jacobian=slopes @ tangents
        )
        step = least_step(here, point[:axes], _REACH)
        return point + np.pad(step, (0, len(point) - axes))

    def _roundings(self, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
        axes = self._space.hole.dimension
        nm_per_side = np.abs(self._space.tangents(point, self._vertices)[:, :axes]).max(0).clip(10)
        jitter = random.normal(size=(_ROUNDINGS, axes)) * _JITTER_NM / nm_per_side
        return self._rounded((point + np.pad(jitter, ((0, 0), (0, len(point) - axes)))).clip(0, 1))
