"""The smooth side of resonance targets."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.objectives.contrast import contrast
from inverse_design.objectives.misses import Residuals
from inverse_design.objectives.targets import MIN_Q, ResonanceTarget, Targets, Wavelengths
from inverse_design.objectives.verdict import MIN_SHARE
from inverse_design.physics.response import Response

_MARGIN = 0.03  # a search aims this far inside a bound on a share or a contrast
_Q_MARGIN, _Q_ROOM = 0.1, 5.0  # and this far above a bound on Q, up to this many times higher
DRIFT_AIM = 0.5  # a drift of this share of its tolerance is a miss of 1, so a search keeps at it
_CONTRAST_POINTS = 15
_Q_PER_BLUR = 15  # relative errors in Q go with those in wavelength
_UNSERVED = 1e4  # the residual of a target for which no pole is left


def resonance_misses(
    every: Targets, focus: Wavelengths, response: Response, blur: float
) -> Iterator[Residuals]:
    """Each target takes a pole of its own."""
    if not (targets := every.resonance):
        return
    each = torch.stack([_of_every_pole(target, response, blur) for target in targets], 1)
    costs = each[..., :2].square().sum(-1) + each[..., 2].relu().square()
    chosen, served = _assign(costs.detach().log1p().numpy(force=True))
    misses = each.take_along_dim(chosen[..., None, None], 2)[:, :, 0]

    least = torch.tensor([target.min_contrast for target in targets], dtype=torch.float64)
    margin = ((1 - least) / 2).clamp(max=_MARGIN) * (least > 0)
    faint = least + margin - contrast(response, chosen, focus, _CONTRAST_POINTS)
    misses = torch.cat([misses, faint[..., None] / _MARGIN], -1)
    misses = torch.where(served[..., None], misses, _UNSERVED)
    for target, rows, pole in zip(targets, misses.unbind(1), chosen.T, strict=True):
        weight = every.weight(target)
        yield Residuals.of(rows[:, :2], False, weight)
        yield Residuals.of(rows[:, 2:], True, weight)
        for outer in response.outer:
            yield Residuals.of(_drift(target, response, outer, pole[:, None]), False, weight)
        if target.clear_nm:
            yield Residuals.of(_crowding(target, response, pole[:, None], blur), True, weight)


def _drift(target: ResonanceTarget, response: Response, outer: Response, own: Tensor) -> Tensor:
    """How the line changes as the edges move. Errors of the response cancel, so no blur applies."""
    rows, poles = torch.arange(len(own))[:, None], response.poles
    shifts = (outer.wavelength_nm / response.wavelength_nm[rows, own]).clamp(1e-3, 1e3).log()
    overlap = (outer.poles.signature * poles.signature[rows, own].conj()).sum(-1).abs()
    same = (20 * shifts.abs() - overlap**2).argmin(1, keepdim=True)
    sharpness = (outer.poles.q[rows, same] / poles.q[rows, own]).abs().clamp(1e-9, 1e9).log()
    if target.min_q:
        sharpness = sharpness.clamp(max=0)
    wider = target.off_edge()
    detuning = shifts[rows, same] * target.wavelength_nm / (DRIFT_AIM * wider.tolerance_nm)
    return torch.cat([detuning, sharpness / wider.q_tolerance], 1)


def _crowding(target: ResonanceTarget, response: Response, own: Tensor, blur: float) -> Tensor:
    """For every pole, the easier way out: to move away, or to lose the line's polarisation."""
    wavelength, poles = response.wavelength_nm, response.poles
    step = max(2e-3, blur) * target.wavelength_nm
    near = (target.clear_nm - (wavelength - wavelength.gather(1, own)).abs()) / step + 1.5
    x_share = {"x": 1.0, "y": 0.0}.get(target.polarization, poles.x_share.detach().gather(1, own))
    alike = (x_share > 1 - MIN_SHARE) * poles.x_share + (x_share < MIN_SHARE) * (1 - poles.x_share)
    crowding = near.minimum((alike - 1 + MIN_SHARE) / _MARGIN + 1)
    return torch.where(poles.q > 0.9 * MIN_Q, crowding, -1).scatter(1, own, -1)


def _of_every_pole(target: ResonanceTarget, response: Response, blur: float) -> Tensor:
    poles, tolerance = response.poles, max(target.tolerance_nm / target.wavelength_nm, blur)
    detuning = (response.wavelength_nm / target.wavelength_nm).clamp(1e-3, 1e3).log()
    sharpness = (poles.q.abs() / target.aimed_q).clamp(1e-9, 1e9).log()
    if target.min_q:  # a far sharper line is too hard to tell from a dark one
        sharpness = sharpness - sharpness.clamp(_Q_MARGIN, math.log(_Q_ROOM))
    share = {"x": poles.x_share, "y": 1 - poles.x_share, "any": torch.ones_like(detuning)}
    impurity = MIN_SHARE + _MARGIN - share[target.polarization]
    q_tolerance = max(target.q_tolerance, _Q_PER_BLUR * blur)
    return torch.stack([detuning / tolerance, sharpness / q_tolerance, impurity / _MARGIN], -1)


def _assign(costs: np.ndarray) -> tuple[Tensor, Tensor]:
    """From costs (designs, targets, poles): each target's pole, and whether it has one."""
    chosen = np.full(costs.shape[:2], -1)
    for row, cost in zip(chosen, costs, strict=True):
        targets, poles = scipy.optimize.linear_sum_assignment(cost)
        row[targets] = poles
    return torch.as_tensor(chosen.clip(0)), torch.as_tensor(chosen >= 0)
