"""A mode's field across the cell."""

import torch
from torch import Tensor

from inverse_design.solver.solve import Solution


@torch.no_grad()
def intensity(solution: Solution, pole: int, pixels: int) -> Tensor:
    """|E|² of one of the solution's poles, averaged over the layer's depth, as (x, y) up to 1."""
    window, place, turned = solution.origin(pole)
    plane, count = window.operator.plane, window.operator.transverse_count
    field = torch.tensordot(window.vectors[place], window.fields.to(torch.complex128), 1)
    centres = (torch.arange(pixels, dtype=torch.float64) + 0.5) / pixels
    points = torch.cartesian_prod(centres, centres)
    parts = [
        (field[:, :count] * along) @ plane.values(points, parity)[plane.order].to(field)
        for along, parity in zip(plane.direction.T, (plane.parity_x, plane.parity_y), strict=True)
    ]
    parts.append(field[:, count:] @ plane.values(points, plane.parity_z, -1)[plane.tm].to(field))
    total = torch.cat(parts).abs().square().sum(0).view(pixels, pixels)
    return (total.T if turned else total) / total.max()
