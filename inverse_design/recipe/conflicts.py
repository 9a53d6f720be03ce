"""Targets that no design could meet together."""

import itertools
import math
from collections.abc import Iterator

from inverse_design.geometry.diffraction import tunnels
from inverse_design.objectives.targets import CurveTarget, ResonanceTarget, Target, Wavelengths
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.deferred import np

_T_AND_R = {"transmission", "reflection"}


def conflicts(recipe: Recipe) -> Iterator[tuple[Target, Target, str]]:
    """Pairs of targets, and why they contradict each other."""
    targets, band = recipe.target, recipe.band.wavelength_nm
    alike = recipe.is_verified and recipe.device.symmetry == "c4v"
    lossless = not loses_light(recipe)
    for one, other in itertools.combinations(targets.curves, 2):
        same_light = bool(set(one.lights) & set(other.lights))
        turned = alike and {*one.lights, *other.lights} == {"x", "y"}
        if not (same_light or (turned and one.analyzer in ("all", "same", "cross"))):
            continue
        if (one.quantity, one.analyzer) == (other.quantity, other.analyzer):
            at, why = _contradiction(one, other, band, None), ""
        elif one.quantity == other.quantity or one.is_phase or other.is_phase:
            continue
        elif (
            lossless
            and one.analyzer == other.analyzer == "all"
            and {one.quantity, other.quantity} == _T_AND_R
        ):
            at, why = _contradiction(one, other, band, 1.0), ": without loss, T and R sum to 1"
        else:
            at, why = _contradiction(one, other, band, -math.inf), ": together they are above 1"
        if at is not None:
            yield (
                one,
                other,
                f"at {at:g} nm{why}" + '; "c4v" makes x and y alike' * (not same_light),
            )
    for line, neighbour in itertools.permutations(targets.resonance, 2):
        if _crowds(line, neighbour):
            yield line, neighbour, f"within clear_nm = {line.clear_nm:g}"


def loses_light(recipe: Recipe) -> bool:
    """Whether any can be absorbed, or tunnel away. What enters the substrate is transmitted."""
    if not recipe.is_verified:  # other physics may
        return True
    band = recipe.band.wavelength_nm
    absorbs = any(
        each.index(np.linspace(*band, 50)).imag.any() if each.dispersion else each.k
        for each in recipe.device.materials.values()
    )
    return absorbs or tunnels(recipe.device, band[0])


def _crowds(line: ResonanceTarget, neighbour: ResonanceTarget) -> bool:
    apart = abs(line.wavelength_nm - neighbour.wavelength_nm)
    near = apart + neighbour.tolerance_nm + line.tolerance_nm < line.clear_nm
    return near and line.polarization == neighbour.polarization != "any"


def _contradiction(
    one: CurveTarget, other: CurveTarget, band: Wavelengths, least_sum: float | None
) -> float | None:
    """Where the two are farthest apart, if that is more than their allowances can bridge. They are
    the same quantity or, given `least_sum`, two that sum to between that and 1."""
    spans = one.span(band), other.span(band)
    start, end = max(span[0] for span in spans), min(span[1] for span in spans)
    if start > end:
        return None
    grid = np.unique(np.clip([*one.wavelength_nm, *other.wavelength_nm], start, end))
    grid = np.union1d(grid, np.linspace(start, end, 1000))
    (low, high), (other_low, other_high) = one.bounds(grid), other.bounds(grid)
    if least_sum is not None:
        other_low, other_high = least_sum - other_high, 1 - other_low
    if one.is_phase:
        turns = 360 * np.round((low + high - other_low - other_high) / 720)
        other_low, other_high = other_low + turns, other_high + turns
    gap = np.maximum(low - other_high, other_low - high).clip(0)
    worst = one.allowance[1] + other.allowance[1]
    spread = sum(
        target.allowance[0] * math.sqrt(span[1] - span[0])
        for target, span in zip((one, other), spans, strict=True)
    )
    if gap.max() > worst + 1e-9 or math.sqrt(np.trapezoid(gap**2, grid)) > spread + 1e-9:
        return float(grid[gap.argmax()])
    return None
