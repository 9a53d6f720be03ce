"""Targets that no design could meet together."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import CurveTarget, ResonanceTarget, Target, Wavelengths


def conflicts(recipe: Recipe) -> Iterator[tuple[Target, Target, str]]:
    """Pairs of targets, and why they contradict each other."""
    targets, alike = recipe.target, recipe.device.symmetry == "c4v"
    for one, other in itertools.combinations(targets.curves, 2):
        if _same_light(one, other) or alike:
            at = _contradiction(one, other, recipe.band.wavelength_nm)
            why = "" if one.quantity == other.quantity else ": without loss, T and R sum to 1"
            why += "" if _same_light(one, other) else '; "c4v" makes x and y alike'
            if at is not None:
                yield one, other, f"at {at:g} nm{why}"
    for line, neighbour in itertools.permutations(targets.resonance, 2):
        if _crowds(line, neighbour):
            yield line, neighbour, f"within clear_nm = {line.clear_nm:g}"


def _same_light(one: Target, other: Target) -> bool:
    return {one.polarization, other.polarization} != {"x", "y"}


def _crowds(line: ResonanceTarget, neighbour: ResonanceTarget) -> bool:
    apart = abs(line.wavelength_nm - neighbour.wavelength_nm)
    near = apart + neighbour.tolerance_nm + line.tolerance_nm < line.clear_nm
    return near and line.polarization == neighbour.polarization != "any"


def _contradiction(one: CurveTarget, other: CurveTarget, band: Wavelengths) -> float | None:
    """Where the two are farthest apart, if that is more than their allowances can bridge."""
    spans = one.span(band), other.span(band)
    start, end = max(span[0] for span in spans), min(span[1] for span in spans)
    if start > end:
        return None
    grid = np.unique(np.clip([*one.wavelength_nm, *other.wavelength_nm], start, end))
    grid = np.union1d(grid, np.linspace(start, end, 1000))
    (low, high), (other_low, other_high) = one.bounds(grid), other.bounds(grid)
    if one.quantity != other.quantity:
        other_low, other_high = 1 - other_high, 1 - other_low
    gap = np.maximum(low - other_high, other_low - high).clip(0)
    worst = one.allowance[1] + other.allowance[1]
    spread = sum(
        target.allowance[0] * math.sqrt(span[1] - span[0])
        for target, span in zip((one, other), spans, strict=True)
    )
    if gap.max() > worst + 1e-9 or math.sqrt(np.trapezoid(gap**2, grid)) > spread + 1e-9:
        return float(grid[gap.argmax()])
    return None
