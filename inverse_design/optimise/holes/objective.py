"""One objective with two faces: a differentiable torch function, and a batched black box."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.space import HoleSpace
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.lattice import Lattice
from inverse_design.optimise import scoring
from inverse_design.optimise.linearisation import BLUR, response_of, solved
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.solver.solve import Solution

VERTICES = 96


class Space(Protocol):
    @property
    def dimension(self) -> int: ...

    def designs(self, cube: Tensor) -> Any: ...


@dataclass
class Objective:
    """Scores points (designs, dimension) of the unit cube. A surrogate or a `Solver` responds."""

    recipe: Recipe
    space: Space
    respond: Callable[[Any], Response]

    def loss(self, points: Tensor) -> Tensor:
        return scoring.loss_of(self.recipe, self.respond(self.space.designs(points)), BLUR)

    @torch.no_grad()
    def expected(self, points: np.ndarray) -> np.ndarray:
        """The loss that the solver is likely to find."""
        response = self.respond(self.space.designs(torch.tensor(points, dtype=torch.float64)))
        loss = scoring.loss_of(self.recipe, response, BLUR)
        return scoring.expected_loss(self.recipe, response, loss).numpy(force=True)

    @torch.no_grad()
    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.loss(torch.tensor(points, dtype=torch.float64)).numpy(force=True)


@dataclass(frozen=True)
class Solver:
    """The full-wave solver in the surrogate's place."""

    recipe: Recipe
    space: HoleSpace
    orders: int

    def __call__(self, designs: Designs) -> Response:
        outlines = self.space.motif.outlines(designs.values, designs.cell, VERTICES)
        return response_of(designs.sizes[:, 0], list(map(self.polygons, designs.sizes, outlines)))

    def polygons(self, sizes: Tensor, outlines: Tensor) -> list[Solution]:
        motif, cell = self.space.motif, sizes[::2]
        patterns = [motif.pattern(each, cell) for each in self.versions(outlines)]
        lattice = Lattice(float((cell[1] / cell[0]).detach()), motif.is_centred)
        return solved(
            self.recipe, patterns, sizes[0], sizes[1], motif.symmetry, lattice, self.orders
        )

    def versions(self, outlines: Tensor) -> list[Tensor]:
        """As drawn, and then any eroded and dilated ones."""
        return [self.space.eroded(outlines, depth) for depth in self.recipe.fabrication.erosions]
