"""The smooth side of resonance targets: what a search drives to zero."""

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.recipe.limits import focus
from inverse_design.recipe.schema import Recipe, ResonanceTarget
from inverse_design.targets.contrast import contrast
from inverse_design.targets.verdict import MIN_SHARE

_MARGIN = 0.03  # a search aims this far inside a bound on a share or a contrast
_CONTRAST_POINTS = 15
_UNSERVED = 1e4  # the residual of a target for which no pole is left


def residuals(recipe: Recipe, response: Response, blur: float = 0.0) -> Tensor:
    """Misses in wavelength, Q, polarisation and contrast, as (designs, targets, 4).

    Each target takes a pole of its own. A miss of 1 is the target's tolerance or, in wavelength,
    the fraction `blur` if that is more: an inexact response can't tell finer than its own error.
    """
    targets = recipe.target.resonance
    each = torch.stack([_of_every_pole(target, response, blur) for target in targets], 1)
    chosen, served = _assign(each.detach().square().sum(-1).log1p().numpy())
    misses = each.take_along_dim(chosen[..., None, None], 2)[:, :, 0]

    least = torch.tensor([target.min_contrast for target in targets], dtype=torch.float64)
    margin = ((1 - least) / 2).clamp(max=_MARGIN) * (least > 0)
    faint = least + margin - contrast(response, chosen, focus(recipe), _CONTRAST_POINTS)
    misses = torch.cat([misses, faint.relu()[..., None] / _MARGIN], -1)
    return torch.where(served[..., None], misses, _UNSERVED)


def loss(residuals: Tensor) -> Tensor:
    """One number for each design. The logarithm keeps far starts from dwarfing near ones."""
    return residuals.square().sum((1, 2)).log1p()


def _of_every_pole(target: ResonanceTarget, response: Response, blur: float) -> Tensor:
    poles, tolerance = response.poles, max(target.tolerance_nm / target.wavelength_nm, blur)
    detuning = (response.wavelength_nm / target.wavelength_nm).clamp(1e-3, 1e3).log()
    sharpness = (poles.q.abs() / target.q).clamp(1e-9, 1e9).log()
    share = {"x": poles.x_share, "y": 1 - poles.x_share, "any": torch.ones_like(detuning)}
    impurity = (MIN_SHARE + _MARGIN - share[target.polarization]).relu()
    return torch.stack(
        [detuning / tolerance, sharpness / target.q_tolerance, impurity / _MARGIN], -1
    )


def _assign(costs: np.ndarray) -> tuple[Tensor, Tensor]:
    """From costs (designs, targets, poles): each target's pole, and whether it has one."""
    chosen = np.full(costs.shape[:2], -1)
    for row, cost in zip(chosen, costs, strict=True):
        targets, poles = scipy.optimize.linear_sum_assignment(cost)
        row[targets] = poles
    return torch.from_numpy(chosen.clip(0)), torch.from_numpy(chosen >= 0)
