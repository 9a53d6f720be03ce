"""A first look at polygons, for when there is no time to verify them."""

from dataclasses import replace

import torch
from torch import Tensor

from inverse_design.fullwave.response import Response, frequencies
from inverse_design.fullwave.solve import solve
from inverse_design.geometry.layout import Layout
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import MIN_Q
from inverse_design.verify.ladder import RUNGS
from inverse_design.verify.verification import solved_band, structure_of


@torch.no_grad()
def quick_response(recipe: Recipe, layout: Layout, thickness_nm: float) -> Response:
    """On the ladder's third rung. Its error is taken as the change from the second."""
    structure = structure_of(layout, thickness_nm, recipe.device)
    band = frequencies(solved_band(recipe, layout), layout.period)
    period = torch.tensor([layout.period], dtype=torch.float64)
    coarse = Response.solved(period, [solve(structure, band, RUNGS[1])])
    fine = Response.solved(period, [solve(structure, band, RUNGS[2], MIN_Q)])

    def error(omega: Tensor) -> Tensor:
        change = fine.at_frequencies(omega) - coarse.at_frequencies(omega)
        return change.abs().square().mean((-2, -1))

    return replace(fine, error_at=error)
