"""One number for each design: what the optimisers lower, and what ranks their finds."""

import torch
from torch import Tensor

from inverse_design.analysis.problem import focus
from inverse_design.objectives.residuals import residuals
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe

_TOLERATED = 0.03  # the rms error of S that counts as a miss of 1
_WAVELENGTHS = 32
_OUTSIDE = 20.0  # the loss of lying a whole range beyond what a model knows


def loss_of(recipe: Recipe, response: Response, blur: float) -> Tensor:
    """The logarithm keeps far starts from dwarfing near ones. Where no solver will look at the
    design, the model's doubt counts at every step."""
    loss = residuals(recipe, response, blur).squares.log1p()
    if not recipe.is_verified:
        loss = expected_loss(recipe, response, loss)
    return loss + _OUTSIDE * response.outside


def expected_loss(recipe: Recipe, response: Response, loss: Tensor) -> Tensor:
    """A model's own error adds to the squared misses that it predicts."""
    grid = torch.linspace(*focus(recipe), _WAVELENGTHS, dtype=torch.float64)
    doubt = response.error(grid).mean(1) / _TOLERATED**2
    return torch.logaddexp(loss, (doubt + 1e-12).log())
