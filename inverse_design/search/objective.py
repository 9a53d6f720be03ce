"""One objective with two faces: a differentiable torch function, and a batched black box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response, frequencies, stack_of
from inverse_design.fullwave.solve import solve
from inverse_design.fullwave.structure import Structure
from inverse_design.geometry.pattern import perforated
from inverse_design.geometry.space import Designs, HoleSpace
from inverse_design.recipe.limits import focus
from inverse_design.recipe.schema import MIN_Q, Recipe
from inverse_design.targets.residuals import loss, residuals

# The relative error in wavelength of the surrogate and of a quick solve, with room to spare.
BLUR = 0.003
_VERTICES = 96


@dataclass
class Objective:
    """Scores points (designs, dimension) of the unit cube. A surrogate or a `Solver` responds."""

    recipe: Recipe
    space: HoleSpace
    respond: Callable[[Designs], Response]
    evaluations: int = 0

    def residuals(self, points: Tensor) -> Tensor:
        self.evaluations += len(points)
        return residuals(self.recipe, self.respond(self.space.designs(points)), BLUR)

    def loss(self, points: Tensor) -> Tensor:
        return loss(self.residuals(points))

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
        outlines = self.space.hole.outline(designs.hole, _VERTICES)
        return self.polygons(designs.period, designs.thickness, outlines)

    def polygons(self, periods: Tensor, thicknesses: Tensor, outlines: Tensor) -> Response:
        stack, band = stack_of(self.recipe.device), focus(self.recipe)
        min_q = max(min(target.q for target in self.recipe.target.resonance) / 4, 0.9 * MIN_Q)
        solutions = [
            solve(
                Structure(
                    perforated(outline / period),
                    thickness / period,
                    stack,
                    self.space.hole.symmetry,
                ),
                frequencies(band, float(period.detach())),
                self.orders,
                min(min_q, 5.0),
            )
            for period, thickness, outline in zip(periods, thicknesses, outlines, strict=True)
        ]
        return Response.solved(periods, solutions)


def linearise(
    function: Callable[[Tensor], Tensor], at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flattened residuals and their Jacobian. Bounds that hold cost no backward pass."""
    point = torch.tensor(at, requires_grad=True)
    with torch.enable_grad():
        values = function(point).flatten()
        jacobian = np.zeros((len(values), len(at)))
        for row, value in zip(jacobian, values, strict=True):
            if value != 0 and value.requires_grad:
                row[:] = torch.autograd.grad(value, point, retain_graph=True)[0].numpy()
    return values.detach().numpy(), jacobian
