"""The wavelengths that a recipe is about."""

import math

from inverse_design.recipe.diffraction import shortest_wavelength
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import Target, Wavelengths


def focus(recipe: Recipe) -> Wavelengths:
    """What the search looks at: the band, as far as it is near a target."""
    low, high = recipe.band.wavelength_nm
    near = _around_targets(recipe, 0.07, (low, high)) if recipe.target else (low, high)
    band = max(low, near[0]), min(high, near[1])
    if not recipe.is_verified:  # a model may know nothing beyond the band
        return band
    return with_target_lines(recipe, band, recipe.device.periods[1], recipe.device.periods_y[1])


def with_target_lines(
    recipe: Recipe, band: Wavelengths, period: float, period_y: float
) -> Wavelengths:
    """The band, widened to hold every target's whole line."""
    lines = _around_targets(recipe, 0.01, recipe.band.wavelength_nm) if recipe.target else band
    return within_reach(recipe, (min(band[0], lines[0]), max(band[1], lines[1])), period, period_y)


def within_reach(recipe: Recipe, band: Wavelengths, period: float, period_y: float) -> Wavelengths:
    """The band, short of diffraction and within what is known of every material."""
    first, last = recipe.device.known_nm
    limit = shortest_wavelength(recipe.device, period, period_y)
    return max(band[0], limit, first), min(band[1], last)


def judged(recipe: Recipe) -> Wavelengths:
    """The band, and all that must be clear."""
    lines, (low, high) = recipe.target.resonance, recipe.band.wavelength_nm
    ends = [each.wavelength_nm + side * each.clear_nm for each in lines for side in (-1, 1)]
    return min([low, *ends]), max([high, *ends])


def placed_band(recipe: Recipe) -> Wavelengths:
    """The recipe's own, if it holds the targets, or else one around them."""
    device, targets, (low, high) = recipe.device, recipe.target, recipe.band.wavelength_nm
    wanted: list[tuple[Target, float]] = [(each, each.wavelength_nm) for each in targets.resonance]
    wanted += [(each, end) for each in targets.mask for end in each.wavelength_nm]
    if high == math.inf:
        if not targets:
            raise recipe.refusal("band.wavelength_nm", "required where there is no target")
        low, high = _around_targets(recipe, 0.04, (low, high))
        first, last = device.known_nm if recipe.has_device else (0.0, math.inf)
        if recipe.is_verified:
            first = max(first, shortest_wavelength(device, device.periods[0], device.periods_y[0]))
        needed = [at for _, at in wanted]
        needed += [each.wavelength_nm[end] for each in targets.spectrum for end in (0, -1)]
        low = min(float(math.ceil(max(low, first))), *needed)
        high = max(min(float(math.ceil(high)), last), *needed)
        return (low, high) if low < high else (low, low + 1)
    if low == high:
        raise recipe.refusal("band.wavelength_nm", "its two ends must differ")
    for target, at in wanted:
        if not low <= at <= high:
            key = f"{targets.key(target)}.wavelength_nm"
            raise recipe.refusal(key, f"{at:g} is outside the band, {low:g} to {high:g}")
    for spectrum in targets.spectrum:
        first, *_, last = spectrum.wavelength_nm
        if last <= low or first >= high:
            cause = f"its {first:g} to {last:g} nm are outside the band, {low:g} to {high:g}"
            raise recipe.refusal(targets.key(spectrum), cause)
    return low, high


def _around_targets(recipe: Recipe, least_spread: float, band: Wavelengths) -> Wavelengths:
    """The curves, and for each resonance what must be clear and the three linewidths on either side
    in which contrast counts."""
    spans = [curve.span(band) for curve in recipe.target.curves]
    for target in recipe.target.resonance:
        at, by = target.wavelength_nm, 1 + min(max(least_spread, 3.5 / target.aimed_q), 0.4)
        clear = target.clear_nm and target.clear_nm + 0.01 * at
        spans += [(at / by, at * by), (at - clear, at + clear)]
    return min(span[0] for span in spans), max(span[1] for span in spans)
