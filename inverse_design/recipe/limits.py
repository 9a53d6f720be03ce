"""What the keys must satisfy together: physics that the solver describes, and room for a design."""

import math

from inverse_design.errors import InputError
from inverse_design.recipe.conflicts import conflicts
from inverse_design.recipe.schema import Device, Recipe
from inverse_design.recipe.targets import Target, Wavelengths

MAX_BAND_RATIO = 10.0
MAX_WAVES_DEEP = 4.0  # the layer's thickness, in wavelengths inside it
MAX_CUBIC_WAVES = 16.0  # the cell's volume, likewise: each unit holds about eight modes
ROUNDING_NM = 1.0  # kept clear on each edge of a hole, for the rounding to the grid
_CLEAR_OF_DIFFRACTION = 1.001


def resolve(recipe: Recipe) -> Recipe:
    """The recipe with its band placed and its range of periods cut to what is possible."""
    band = _band(recipe)
    recipe = recipe.model_copy(
        update={"band": recipe.band.model_copy(update={"wavelength_nm": band})}
    )
    require_solvable(recipe, band)
    for one, other, where in conflicts(recipe):
        cause = f"it contradicts {recipe.target.key(other)} {where}"
        raise _refusal(recipe, recipe.target.key(one), cause)
    for spectrum in recipe.target.spectrum:
        if (span := spectrum.span(band)) != spectrum.span((0, math.inf)):
            note = "{} counts from {:g} to {:g} nm, as far as it lies in the band."
            notes = *recipe.notes, note.format(recipe.target.key(spectrum), *span)
            recipe = recipe.model_copy(update={"notes": notes})
    return _leave_room(_stop_before_diffraction(recipe))


def shortest_wavelength(device: Device, period: float) -> float:
    """Just above the wavelength at which the first diffraction order propagates."""
    return period * max(device.substrate.n, device.superstrate.n) * _CLEAR_OF_DIFFRACTION


def focus(recipe: Recipe) -> Wavelengths:
    """What the search looks at: the band, as far as it is near a target."""
    low, high = recipe.band.wavelength_nm
    near = _around_targets(recipe, 0.07, (low, high)) if recipe.target else (low, high)
    band = max(low, near[0]), min(high, near[1])
    return with_target_lines(recipe, band, recipe.device.periods[1])


def with_target_lines(recipe: Recipe, band: Wavelengths, period: int) -> Wavelengths:
    """The band, widened to hold every target's whole line, but never into diffraction."""
    lines = _around_targets(recipe, 0.01, recipe.band.wavelength_nm) if recipe.target else band
    limit = shortest_wavelength(recipe.device, period)
    return max(min(band[0], lines[0]), limit), max(band[1], lines[1])


def require_solvable(recipe: Recipe, band: Wavelengths) -> None:
    """Refuses a band that the solver can't cover, even at the least period."""
    device, (low, high) = recipe.device, band
    period, thickness = device.periods[0], device.thicknesses[1]
    if high > MAX_BAND_RATIO * low:
        cause = f"{low:g} to {high:g} nm is past the limit of a factor {MAX_BAND_RATIO:g}"
        raise _refusal(recipe, "band.wavelength_nm", cause)
    if low < (limit := shortest_wavelength(device, period)):
        raise _refusal(
            recipe,
            "device.period_nm",
            f"higher diffraction orders propagate at {low:g} nm with a period of {period} nm. "
            f"Keep the band above {math.ceil(limit)} nm, "
            f"or the period at or below {_longest_period(device, low)} nm",
        )
    wave = low / max(device.material.n, device.superstrate.n)
    if thickness > MAX_WAVES_DEEP * wave:
        cause = f"{thickness} nm is past the limit of {MAX_WAVES_DEEP:g} wavelengths in the layer"
        raise _refusal(recipe, "device.thickness_nm", f"{cause}, {MAX_WAVES_DEEP * wave:.0f} nm")
    volume = thickness * min(device.periods[1], _longest_period(device, low)) ** 2 / wave**3
    if volume > MAX_CUBIC_WAVES:
        raise _refusal(
            recipe,
            "device",
            f"at {low:g} nm the cell holds {volume:.0f} cubic wavelengths, past the limit of "
            f"{MAX_CUBIC_WAVES:g}; shorten period_nm or thickness_nm, or raise the band's low end",
        )


def require_searchable(recipe: Recipe) -> None:
    if not recipe.target:
        cause = "a search needs a [[target.resonance]], [[target.spectrum]] or [[target.mask]]"
        raise _refusal(recipe, "target", cause)
    if abs(recipe.device.material.n - recipe.device.superstrate.n) < 0.01:
        cause = "it has the index of the superstrate, which fills the holes, so there is no pattern"
        raise _refusal(recipe, "device.material", cause)


def _refusal(recipe: Recipe, key: str, cause: str) -> InputError:
    return InputError(f"{recipe.source}: {key}: {cause}")


def _longest_period(device: Device, wavelength: float) -> int:
    return math.floor(wavelength / shortest_wavelength(device, 1) + 1e-9)


def _around_targets(recipe: Recipe, least_spread: float, band: Wavelengths) -> Wavelengths:
    """The curves, and for each resonance what must be clear and the three linewidths on either side
    in which contrast counts."""
    spans = [curve.span(band) for curve in recipe.target.curves]
    for target in recipe.target.resonance:
        at, by = target.wavelength_nm, 1 + min(max(least_spread, 3.5 / target.q), 0.4)
        clear = target.clear_nm and target.clear_nm + 0.01 * at
        spans += [(at / by, at * by), (at - clear, at + clear)]
    return min(span[0] for span in spans), max(span[1] for span in spans)


def _band(recipe: Recipe) -> Wavelengths:
    targets, (low, high) = recipe.target, recipe.band.wavelength_nm
    wanted: list[tuple[Target, float]] = [(each, each.wavelength_nm) for each in targets.resonance]
    wanted += [(each, end) for each in targets.mask for end in each.wavelength_nm]
    if high == math.inf:
        if not targets:
            raise _refusal(recipe, "band.wavelength_nm", "required where there is no target")
        low, high = _around_targets(recipe, 0.04, (low, high))
        limit = shortest_wavelength(recipe.device, recipe.device.periods[0])
        starts = [at for _, at in wanted] + [each.wavelength_nm[0] for each in targets.spectrum]
        low, high = min(float(math.ceil(max(low, limit))), *starts), float(math.ceil(high))
        return (low, high) if low < high else (low, low + 1)
    if low == high:
        raise _refusal(recipe, "band.wavelength_nm", "its two ends must differ")
    for target, at in wanted:
        if not low <= at <= high:
            key = f"{targets.key(target)}.wavelength_nm"
            raise _refusal(recipe, key, f"{at:g} is outside the band, {low:g} to {high:g}")
    for spectrum in targets.spectrum:
        first, *_, last = spectrum.wavelength_nm
        if last <= low or first >= high:
            cause = f"its {first:g} to {last:g} nm are outside the band, {low:g} to {high:g}"
            raise _refusal(recipe, targets.key(spectrum), cause)
    return low, high


def _stop_before_diffraction(recipe: Recipe) -> Recipe:
    low, high = recipe.device.periods
    longest = _longest_period(recipe.device, _shortest_judged(recipe))
    if longest < low:
        cause = (
            "what must be clear reaches wavelengths at which higher diffraction orders propagate"
        )
        raise _refusal(recipe, "target.resonance.clear_nm", cause)
    if high <= longest:
        return recipe
    return _cut(recipe, low, longest, "a longer one has higher diffraction orders in the band")


def _shortest_judged(recipe: Recipe) -> float:
    clear = (each.wavelength_nm - each.clear_nm for each in recipe.target.resonance)
    return min([recipe.band.wavelength_nm[0], *clear])


def _leave_room(recipe: Recipe) -> Recipe:
    width, gap = recipe.fabrication.min_width_nm, recipe.fabrication.min_gap_nm
    low, high = recipe.device.periods
    has_hole = recipe.device.kind == "phc" and recipe.target
    hole = recipe.fabrication.least_hole_nm
    least = math.ceil(width + hole + 4 * ROUNDING_NM if has_hole else max(width, hole))
    if high < least:
        raise _refusal(
            recipe,
            "fabrication",
            f"min_width_nm = {width:g} and min_gap_nm = {gap:g}"
            f"{', with min_area_nm2,' * (hole > gap)} need a period of at least {least} nm, "
            f"but period_nm allows only {high}",
        )
    return (
        recipe if low >= least else _cut(recipe, least, high, "the rules do not fit a shorter one")
    )


def _cut(recipe: Recipe, low: int, high: int, reason: str) -> Recipe:
    device = recipe.device.model_copy(update={"period_nm": low if low == high else (low, high)})
    note = f"The period's range is cut to {low}–{high} nm: {reason}."
    return recipe.model_copy(update={"device": device, "notes": (*recipe.notes, note)})
