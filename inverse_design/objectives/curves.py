"""The smooth side of spectrum and mask targets."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from inverse_design.objectives.contrast import around
from inverse_design.objectives.misses import Residuals
from inverse_design.objectives.quantities import amplitudes, measured
from inverse_design.objectives.targets import (
    CurveTarget,
    MaskTarget,
    SpectrumTarget,
    Targets,
    Wavelengths,
)
from inverse_design.physics.response import Response

_FINEST_STEP, _WIDEST_STEP, _MOST_STEPS = 1.3e-3, 2.7e-3, 300  # of the even grid; relative
_POINTS_PER_LINE, _POINTS_PER_SWING, _MOST_FOR_A_TARGET = 13, 6, 100
_MASK_MARGIN = 0.04  # the most by which a search aims inside a mask
_WORST_AIM = 0.5  # the share of max_error that a search aims under
_LEAST_AMPLITUDE = 0.05  # a search keeps this much light, so that its phase can be proven
_POINTS_PER_MISS = 5  # neighbours break a bound together


def curve_misses(
    targets: Targets, band: Wavelengths, response: Response, blur: float
) -> Iterator[Residuals]:
    curves = targets.curves
    if not curves:
        return
    spans = [curve.span(band) for curve in curves]
    grid, scattering = _sampled(targets, response, spans, blur)
    edges = torch.cat([grid[:, :1], (grid[:, 1:] + grid[:, :-1]) / 2, grid[:, -1:] + 1], 1)
    for curve, span in zip(curves, spans, strict=True):
        width = max(span[1] - span[0], 1e-9)
        shares = (edges.clamp(span[0], span[0] + width).diff(dim=1) / width)[..., None]
        values, weight = measured(curve, scattering, grid), targets.weight(curve)
        inside = (shares > 0) | (grid == span[0])[..., None]
        if curve.is_phase:
            waves = amplitudes(curve, scattering)[..., 0]
            faint = 1 - (waves.real**2 + waves.imag**2) / _LEAST_AMPLITUDE**2
            yield Residuals.of((faint * inside).flatten(1), True, weight)
        if isinstance(curve, MaskTarget):
            excess = _excess(curve, values)
            if blur:  # a mean, so that a narrow line counts as little as it is seen
                excess = excess * (4 * shares).sqrt()
            else:
                excess = excess * inside / math.sqrt(_POINTS_PER_MISS)
            yield Residuals.of(excess.flatten(1), True, weight)
        elif isinstance(curve, SpectrumTarget):
            for rows, one_sided in _spectrum_misses(curve, span, grid, shares, values, blur):
                yield Residuals.of(rows, one_sided, weight)


def _excess(mask: MaskTarget, values: Tensor) -> Tensor:
    """How far each value is beyond a narrower mask, on both sides, in units of the margin."""
    lower, upper = mask.sides
    margin = min(
        (mask.max - mask.min) / (3 if lower and upper else 1.5), _MASK_MARGIN * mask.full_scale
    )
    sides = [mask.min - values] * lower + [values - mask.max] * upper
    return torch.cat(sides, -1) / margin + 1


def _spectrum_misses(
    target: SpectrumTarget,
    span: Wavelengths,
    grid: Tensor,
    shares: Tensor,
    values: Tensor,
    blur: float,
) -> Iterator[tuple[Tensor, bool]]:
    """And whether they are one-sided."""
    if blur:
        sigma = blur * span[0]
        count = min(math.ceil((span[1] - span[0]) / (1.5 * sigma)), _MOST_STEPS) + 1
        centres = torch.linspace(*span, count, dtype=torch.float64)[:, None]
        fine = np.linspace(*span, 8 * count + 1000)
        kernel = _gaussian(centres, grid[:, None], sigma) * shares.mT
        wanted = _gaussian(centres, torch.tensor(fine), sigma)
        wanted = wanted @ torch.tensor(target.bounds(fine)[0]) / wanted.sum(1)
        errors = kernel / kernel.sum(-1, keepdim=True) @ values - wanted[:, None]
        yield errors.flatten(1) / target.rms / math.sqrt(count), False
        return
    errors = values - torch.tensor(target.bounds(grid.numpy(force=True))[0])[..., None]
    yield (errors * shares.sqrt() / target.rms).flatten(1), False
    worst = (errors.abs() * (shares > 0) / target.max_error - _WORST_AIM) / (1 - _WORST_AIM)
    yield worst.flatten(1) / math.sqrt(_POINTS_PER_MISS), True


def _gaussian(centres: Tensor, grid: Tensor, sigma: float) -> Tensor:
    return torch.exp(-(((grid - centres) / sigma) ** 2) / 2) + 1e-30


def _sampled(
    targets: Targets, response: Response, spans: list[Wavelengths], blur: float
) -> tuple[Tensor, Tensor]:
    """Ascending wavelengths (designs or 1, points), and S there."""
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    step = low * min(max(blur, _FINEST_STEP), _WIDEST_STEP)
    steps = min(math.ceil((high - low) / step), _MOST_STEPS) + 1
    even = torch.linspace(low, high, steps + 1, dtype=torch.float64)
    grid, step = (
        torch.cat([even, torch.tensor(spans, dtype=torch.float64).flatten()]).unique()[None],
        (high - low) / steps,
    )
    if response.grids == "even":
        # Just off the axis no line is narrower than the grid.
        return grid, response.scattering(grid / (1 + 0.4j * step / low))
    designs = slice(1 if response.grids == "shared" else None)
    wavelength, q = response.wavelength_nm[designs].detach(), response.poles.q[designs].detach()
    near = (wavelength - (low + high) / 2).abs() < (high - low) / 2 + step
    sharp = (near & (wavelength / q < 3 * step)).any(0)
    parts = [grid, around(wavelength[:, sharp], q[:, sharp], _POINTS_PER_LINE).flatten(1)]
    if not blur:
        parts.append(torch.tensor(_steep_points(targets.curves, step))[None])
    grid = torch.cat([part.expand(len(q), -1) for part in parts], 1).clamp(low, high).sort().values
    return grid, response.scattering(grid)


def _steep_points(curves: tuple[CurveTarget, ...], step: float) -> np.ndarray:
    """Where a wanted spectrum swings faster than the even grid can follow."""
    points = [np.zeros(0)]
    for curve in curves:
        wavelengths = np.array(curve.wavelength_nm)
        swings = (
            np.abs(np.diff(curve.bounds(wavelengths)[0])) * _POINTS_PER_SWING / curve.full_scale
        )
        needed = np.cumsum([0, *(swings - np.diff(wavelengths) / max(step, 1e-9)).clip(0)])
        count = min(math.ceil(needed[-1]), _MOST_FOR_A_TARGET)
        points.append(
            np.interp((np.arange(count) + 0.5) * needed[-1] / max(count, 1), needed, wavelengths)
        )
    return np.concatenate(points)
