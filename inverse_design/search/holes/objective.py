"""One objective with two faces: a differentiable torch function, and a batched black box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.fullwave.solve import Solution
from inverse_design.geometry.pattern import perforated
from inverse_design.geometry.space import Designs, HoleSpace
from inverse_design.recipe.schema import Recipe
from inverse_design.search.linearisation import BLUR, solved
from inverse_design.targets.residuals import residuals

VERTICES = 96


@dataclass
class Objective:
    """Scores points (designs, dimension) of the unit cube. A surrogate or a `Solver` responds."""

    recipe: Recipe
    space: HoleSpace
    respond: Callable[[Designs], Response]

    def loss(self, points: Tensor) -> Tensor:
        """The logarithm keeps far starts from dwarfing near ones."""
        return residuals(
            self.recipe, self.respond(self.space.designs(points)), BLUR
        ).squares.log1p()

    @torch.no_grad()
    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.loss(torch.tensor(points, dtype=torch.float64)).numpy()


@dataclass(frozen=True)
class Solver:
    """The full-wave solver in the surrogate's place."""

    recipe: Recipe
    space: HoleSpace
    orders: int

    def __call__(self, designs: Designs) -> Response:
        outlines = self.space.hole.outline(designs.hole, VERTICES)
        solutions = list(map(self.polygon, designs.period, designs.thickness, outlines))
        return Response.solved(designs.period, solutions)

    def polygon(self, period: Tensor, thickness: Tensor, outline: Tensor) -> Solution:
        pattern, symmetry = perforated(outline / period), self.space.hole.symmetry
        return solved(self.recipe, pattern, period, thickness, symmetry, self.orders)
