"""Adam from many starts in one batch."""

import numpy as np
import torch

from inverse_design.optimise.holes.candidates import Candidates, screen
from inverse_design.optimise.holes.objective import Objective

_FIRST_RATE, _LAST_RATE = 0.03, 0.001  # in sides of the cube


def gradient_search(objective: Objective, random: np.random.Generator) -> Candidates:
    return descend(objective, screen(objective, 512, random).best(32, apart=0.04), steps=60)


def descend(objective: Objective, starts: np.ndarray, steps: int) -> Candidates:
    """The best point on each start's path."""
    points = torch.tensor(starts, requires_grad=True)
    best, least = starts.copy(), np.full(len(starts), np.inf)
    adam = torch.optim.Adam([points], betas=(0.7, 0.9))
    for rate in np.geomspace(_FIRST_RATE, _LAST_RATE, steps):
        with torch.enable_grad():
            losses = objective.loss(points)
            (points.grad,) = torch.autograd.grad(losses.sum(), points)
        better = losses.numpy(force=True) < least
        best[better], least[better] = (
            points.numpy(force=True)[better],
            losses.numpy(force=True)[better],
        )
        adam.param_groups[0]["lr"] = float(rate)
        adam.step()
        points.detach().clamp_(0, 1)
    return Candidates(best, least)
