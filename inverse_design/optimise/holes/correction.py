"""Puts a polished design on the 1 nm grid, and corrects it there.

Rounding moves a resonance by about its tolerance. So the residuals are linearised in the sizes and
in every vertex, and of many roundings nearby the one that they favour is verified. The
verification's own solve then gives the next linear model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch

from inverse_design.fabrication.rules import violations
from inverse_design.fabrication.space import HoleSpace
from inverse_design.geometry.layout import Layout, outline_normals
from inverse_design.optimise.holes.objective import Solver
from inverse_design.optimise.holes.polish import least_step, moves
from inverse_design.optimise.leader import Drawing
from inverse_design.optimise.linearisation import linearised
from inverse_design.recipe.schema import Recipe
from inverse_design.solver.solve import Solution

_ORDERS = 441
_ROUNDINGS = 100  # for each choice of the sizes
_JITTER_NM = 0.3
_REACH = 0.03  # in sides of the cube: as far as the linear model is trusted


class Design(NamedTuple):
    """On the 1 nm grid."""

    layout: Layout
    thickness: float
    numbers: list[float]


def rule_clean(recipe: Recipe, space: HoleSpace, point: np.ndarray) -> Iterator[Drawing]:
    """The point, rounded. Should that break a rule, holes nearer the middle of the cube have more
    room."""
    is_shape = np.arange(space.dimension) < space.motif.dimension
    vertices = space.vertices(space.designs(torch.tensor(point[None])))
    shares = np.append(0, np.geomspace(1e-3, 1, 30))[:, None]
    for numbers in space.rounded(point + shares * is_shape * (0.5 - point), vertices):
        if not violations(layout := space.layout(numbers), recipe):
            yield layout, recipe.device.nearest_thickness(numbers[1])


class Correction:
    def __init__(self, recipe: Recipe, space: HoleSpace, point: np.ndarray) -> None:
        self._recipe, self._space, self._point = recipe, space, point
        self._vertices = space.vertices(space.designs(torch.tensor(point[None])))
        self._solver, numbers = Solver(recipe, space, _ORDERS), self._numbers(point[None])[0]
        self.anchor(numbers, self._solver.polygons(*space.unpacked(numbers)))

    def anchor(self, numbers: np.ndarray, solutions: list[Solution]) -> None:
        """Only a vertex's move along its normal changes anything."""
        normals = outline_normals(self._space.unpacked(numbers)[1]).flatten(0, 1).numpy(force=True)
        is_square = self._recipe.device.lattice == "square"
        sizes = np.array([[0.5**0.5, 0], [0, 1], [0.5**0.5, 0]]) if is_square else np.eye(3)
        tangents = scipy.linalg.block_diag(sizes, *normals[..., None])
        changes = moves(self._solver, numbers, tangents)
        linear = linearised(self._recipe, solutions, numbers[0], changes, 0)
        self._anchor, self._linear = numbers, replace(linear, jacobian=linear.jacobian @ tangents.T)

    def proposals(self, random: np.random.Generator) -> Iterator[Design]:
        """Designs that obey the rules, the most promising first."""
        aimed = [self._aimed(point) for point in self._space.whole_nanometres(self._aimed_freely())]
        options = np.unique(
            np.concatenate([self._roundings(each, random) for each in aimed]), axis=0
        )
        order = np.argsort((self._linear.misses(options - self._anchor) ** 4).sum(1), kind="stable")
        # Should no rounding obey the rules, holes nearer the middle of the cube have more room.
        middle = np.where(np.arange(len(aimed[0])) < self._space.motif.dimension, 0.5, aimed[0])
        safer = self._rounded(np.linspace(aimed[0], middle, 30))
        for numbers in np.concatenate([options[order], safer]):
            if not violations(layout := self._space.layout(numbers), self._recipe):
                thickness = self._recipe.device.nearest_thickness(numbers[1])
                yield Design(layout, thickness, numbers.tolist())

    def _numbers(self, points: np.ndarray, whole: bool = False) -> np.ndarray:
        return self._space.numbers(points, self._vertices, whole)

    def _rounded(self, points: np.ndarray) -> np.ndarray:
        return self._space.rounded(points, self._vertices)

    def _aimed_freely(self) -> np.ndarray:
        return self._aimed(self._point, len(self._point))

    def _aimed(self, point: np.ndarray, axes: int | None = None) -> np.ndarray:
        """Moved along its first axes, by default the motif's in a cell on the grid, to where the
        misses should vanish."""
        slopes, apart = (
            self._linear.jacobian,
            self._numbers(point[None], not axes)[0] - self._anchor,
        )
        axes = axes or self._space.motif.dimension
        tangents = self._space.tangents(point, self._vertices)[:, :axes]
        here = replace(
            self._linear, values=self._linear.values + slopes @ apart, jacobian=slopes @ tangents
        )
        step = least_step(here, point[:axes], _REACH)
        return point + np.pad(step, (0, len(point) - axes))

    def _roundings(self, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
        axes = self._space.motif.dimension
        nm_per_side = np.abs(self._space.tangents(point, self._vertices)[:, :axes]).max(0).clip(10)
        jitter = random.normal(size=(_ROUNDINGS, axes)) * _JITTER_NM / nm_per_side
        return self._rounded((point + np.pad(jitter, ((0, 0), (0, len(point) - axes)))).clip(0, 1))
