"""Why no design could meet a curve target, alone or together with others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from inverse_design.geometry.device import Device
from inverse_design.geometry.diffraction import is_on_lattice, propagates
from inverse_design.objectives.target import Wavelengths
from inverse_design.runtime.deferred import np

if TYPE_CHECKING:
    from inverse_design.objectives.curve import CurveTarget

UNTURNED = "x", "y", "any", "unpolarized"  # the light that a mirror leaves as it is


def obstacle_to(curve: CurveTarget, device: Device, band: Wavelengths) -> str:
    if curve.quantity == "absorption":
        return "" if absorbs(device, band) else "no material absorbs in the band; give one a k"
    if (beyond := getattr(device, curve.exit_side)).is_metal:
        cause = f"a metal {curve.exit_side} ({beyond.label}) transmits nothing"
        return f"{cause}; give a thin metal as a film" * bool(len(curve.lit_nm(band)))
    if curve.order == "all" or (curve.order == (0, 0) and curve.is_normal):
        return ""
    return _closed(curve, device, curve.order, band) or _shared(curve, device, curve.order)


def _closed(curve: CurveTarget, device: Device, order: tuple[int, int], band: Wavelengths) -> str:
    """Why its order can't carry the light that it needs, if it can't."""
    if not is_on_lattice(device, order):
        rule = "[m, 0]" if device.is_grating else "[m, n] with an even sum"
        return f"this lattice has no order {order}; its orders are {rule}"

    def opens(wavelengths: Sequence[float]) -> np.ndarray:
        """As (cells, beams, wavelengths). One ray of a cone is enough."""
        found = propagates(device, curve.exit_side, order, [*chain(*rays)], wavelengths)
        return found.reshape(len(found), len(rays), -1, len(wavelengths)).max(2)

    rays, lit = [[ray for ray, _ in beam] for beam in curve.beams()], curve.lit_nm(band).tolist()
    if lit and not (found := opens(lit)).all((1, 2)).any():
        beam, point = np.argwhere(~found[found.sum((1, 2)).argmax()])[0]
        where = f"at {lit[point]:g} nm" + f" and {curve.angles()[beam]:g}°" * (not curve.is_normal)
    elif order != (0, 0) and not opens(curve.span(band)).any():
        where = curve.span_text
    else:
        return ""
    cause = f"order {order} does not propagate in the {curve.exit_side} {where}"
    if order == (0, 0):
        return f"{cause}: it is totally reflected. Lower polar_deg, or name another order"
    return f"{cause}; lengthen the period, or choose another order or angle"


def _shared(curve: CurveTarget, device: Device, order: tuple[int, int]) -> str:
    """A mirror sends as much into the opposite order."""
    turned = ["mirror-x"] * bool(order[0]) + ["mirror-y"] * bool(order[1])
    is_even = curve.is_normal and curve.axis in UNTURNED
    if is_even and turned and device.symmetry in (*turned, "mirror-xy", "c4v"):
        least = curve.bounds(np.array(curve.wavelength_nm))[0].max() - curve.allowance[1]
        is_too_much = bool(least > 0.5) and not curve.is_phase
        cause = f'symmetry = "{device.symmetry}" sends as much into the opposite order'
        return f"{cause}, so this one gets half at most" * is_too_much
    return ""


def _shares_a_beam(curve: CurveTarget, other: CurveTarget) -> bool:
    (low, high), (other_low, other_high) = curve.polar_range, other.polar_range
    alike = ((each.side, each.azimuth_deg % 360, each.cone_deg) for each in (curve, other))
    return len(set(alike)) == 1 and low <= other_high and other_low <= high


def conflict_of(
    curve: CurveTarget, other: CurveTarget, device: Device | None, band: Wavelengths
) -> str:
    own, theirs = (
        {each.axis} if each.axis != "any" and not each.cone_deg else set(each.lights)
        for each in (curve, other)
    )
    is_straight = curve.is_normal and other.is_normal and curve.order == other.order == (0, 0)
    is_turned = is_straight and device and device.symmetry == "c4v" and own | theirs == {"x", "y"}
    is_alike = own & theirs or (is_turned and curve.analyzer in ("all", "same", "cross"))
    if other.probe or not (is_alike and _shares_a_beam(curve, other)):
        return ""
    is_nested = curve.order == other.order or "all" in (curve.order, other.order)
    if (curve.quantity, curve.analyzer, curve.order) == (
        other.quantity,
        other.analyzer,
        other.order,
    ):
        least_sum, why = None, ""
    elif (curve.quantity == other.quantity and is_nested) or curve.is_phase or other.is_phase:
        return ""
    elif (
        {curve.quantity, other.quantity} == {"transmission", "reflection"}
        and device
        and not absorbs(device, band)
        and curve.analyzer == other.analyzer == "all"
        and not any(each.misses_orders(device, band) for each in (curve, other))
    ):
        least_sum, why = 1.0, ": without loss, T and R sum to 1"
    else:
        least_sum, why = -math.inf, ": together they are above 1"
    at = _contradiction(curve, other, band, least_sum)
    return f"at {at:g} nm{why}" + '; "c4v" makes x and y alike' * (not own & theirs) if at else ""


def excess_with(
    curve: CurveTarget, curves: Sequence[CurveTarget], band: Wavelengths
) -> tuple[float, list[CurveTarget]] | None:
    """A wavelength at which its light would have to give more than all of itself, and the curves
    that ask for that. Each way out counts once."""
    rivals = [
        each
        for each in curves
        if each.quantity in ("transmission", "reflection", "absorption")
        and (each.axis, each.light) == (curve.axis, curve.light)
    ]
    for at in curve.lit_nm(band).tolist():
        least = [
            (float(each.bounds(np.array([at]))[0][0]) - each.allowance[1], each)
            for each in rivals
            if each.span(band)[0] <= at <= each.span(band)[1]
        ]
        rising = sorted((pair for pair in least if pair[0] > 0), key=lambda pair: pair[0])
        ways = {(each.quantity, each.order): (low, each) for low, each in rising}
        apart = [
            pair
            for (quantity, order), pair in ways.items()
            if order == "all" or (quantity, "all") not in ways
        ]
        if sum(low for low, _ in apart) > 1 + 1e-9:
            return at, [each for _, each in apart]
    return None


def absorbs(device: Device, band: Wavelengths) -> bool:
    return any(
        each.index(np.linspace(*band, 50)).imag.any() if each.dispersion else each.k
        for each in device.materials.values()
    )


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
