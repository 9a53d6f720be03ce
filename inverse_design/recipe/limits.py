"""What the keys must satisfy together: physics that the solver describes, and room for a design."""

import math
from collections.abc import Iterator

from inverse_design.analysis.problem import around_targets, judged
from inverse_design.fabrication.process import ROUNDING_NM, Fabrication
from inverse_design.geometry.diffraction import (
    longest_period,
    row_spacing,
    shortest_wavelength,
    tunnels,
)
from inverse_design.objectives.target import Target, Wavelengths
from inverse_design.objectives.targets import KINDS
from inverse_design.recipe.schema import Recipe

MAX_BAND_RATIO = 10.0
MAX_WAVES_DEEP = 4.0  # the layer's thickness, in wavelengths inside it
MAX_WAVES_AROUND = 20.0  # that of the uniform layers on one side, likewise
MAX_CUBIC_WAVES = 16.0  # the cell's volume, likewise: each unit holds about eight modes
MAX_ASPECT = 5.0
CUT_BY_RULES = "the rules do not fit a shorter one"  # in a note on the period


def resolve(recipe: Recipe) -> Recipe:
    """The recipe with its band placed and its range of periods cut to what is possible."""
    recipe = _with_usable_model(recipe)
    band = _place_band(recipe)
    placed = recipe.band.model_copy(update={"wavelength_nm": band})
    recipe = recipe.model_copy(update={"band": placed})
    _require_known(recipe, judged(recipe.problem))
    if recipe.is_verified:
        require_solvable(recipe, band)
    targets = recipe.target.mapped(lambda each: _with_edge_tolerances(recipe, each))
    recipe = recipe.model_copy(update={"target": targets})
    if recipe.has_device:
        recipe = recipe.model_copy(update={"device": recipe.device.at(sum(band) / 2)})
        recipe = _stop_before_diffraction(recipe) if recipe.is_verified else recipe
        recipe = _leave_room(recipe, is_searched=bool(recipe.target))
    _require_possible(recipe)
    return recipe.noting(*_assumptions(recipe))


def require_solvable(recipe: Recipe, band: Wavelengths) -> None:
    """Refuses a band that the solver can't cover, even at the least period."""
    device, (low, high) = recipe.device, band
    (period, longest), (period_y, longest_y) = device.periods, device.periods_y
    if high > MAX_BAND_RATIO * low:
        cause = f"{low:g} to {high:g} nm is past the limit of a factor {MAX_BAND_RATIO:g}"
        raise recipe.refusal("band.wavelength_nm", cause)
    _require_known(recipe, band)
    if max(longest / period_y, longest_y / period) > MAX_ASPECT:
        if device.tied_aspect:
            cause = f"its range may span a factor of {MAX_ASPECT / device.tied_aspect:.2g} at most"
            raise recipe.refusal("device.period_nm", cause)
        cause = f"the two periods may differ by a factor of {MAX_ASPECT:g} at most"
        raise recipe.refusal("device.period_y_nm", cause)
    most = longest_period(device, low)
    if low < (limit := shortest_wavelength(device, period, period_y)):
        along_y = period_y > period and not device.tied_aspect
        raise recipe.refusal(
            "device.period_y_nm" if along_y else "device.period_nm",
            f"higher diffraction orders propagate at {low:g} nm with a period of "
            f"{period_y if along_y else period} nm. Keep the band above {math.ceil(limit)} nm, "
            f"or the period at or below {most} nm",
        )
    longest = min(longest, most)
    _require_few_modes(recipe, low, longest, device.tied_aspect * longest or min(longest_y, most))


def require_device(recipe: Recipe, job: str) -> None:
    if not recipe.has_device:
        raise recipe.refusal("device", f"{job} needs one, and this recipe has only a [model]")


def require_verified(recipe: Recipe, job: str) -> None:
    require_device(recipe, job)
    if not recipe.is_verified:
        raise recipe.refusal("model.verify", f"{job} needs our solver, which false rules out")


def require_searchable(recipe: Recipe, has_loss: bool = False) -> Recipe:
    """Returns the recipe, with only the periods that leave room for its shapes."""
    device = recipe.device
    if not (recipe.target or has_loss):
        *some, last = (kind.header for kind in KINDS.values())
        raise recipe.refusal("target", f"a search needs a {', '.join(some)} or {last}")
    if not recipe.has_device:
        return recipe
    if abs(device.material.n - device.fill.n) < 0.01:
        cause = "it has the index of what fills the holes, so there is no pattern"
        raise recipe.refusal("device.material", cause)
    if device.pillar and device.is_membrane:
        raise recipe.refusal("device.pillar", "nothing holds pillars up; give a solid substrate")
    for key in ("material", "fill") if recipe.is_verified else ():
        if (each := device.materials[key]).is_metal:
            cause = f"a search can't pattern a metal ({each.label}); simulate can solve one"
            raise recipe.refusal(f"device.{key}", cause)
    return _leave_room(recipe, is_searched=True)


def _with_usable_model(recipe: Recipe) -> Recipe:
    if not (model := recipe.model):
        return recipe
    if model.fault:
        raise recipe.refusal("model.folder", model.fault)
    if not recipe.has_device:
        if model.verify and "verify" in model.model_fields_set:
            raise recipe.refusal("model.verify", "our solver can verify only a [device]")
        if recipe.fabrication != Fabrication():
            raise recipe.refusal("fabrication", "its rules apply only to a [device]")
        recipe = recipe.model_copy(update={"model": model.model_copy(update={"verify": False})})
    if recipe.monte_carlo:
        require_verified(recipe, "[monte_carlo]")
    if recipe.fabrication.edge_error_nm:
        require_verified(recipe, "edge_error_nm")
    return recipe


def _require_known(recipe: Recipe, band: Wavelengths) -> None:
    for key, material in recipe.materials.items():
        if not (known := material.range_nm)[0] <= band[0] <= band[1] <= known[1]:
            raise recipe.refusal(
                f"device.{key}",
                f"{material.label} is known from {known[0]:g} to {known[1]:g} nm, and is needed "
                f"from {band[0]:g} to {band[1]:g} nm. Nothing is extrapolated: change the band, "
                "or give other data",
            )


def _require_few_modes(recipe: Recipe, wavelength: float, period: int, period_y: float) -> None:
    device, thickness = recipe.device, recipe.device.thicknesses[1]
    indices = [each.index_at(wavelength) for each in (device.material, device.fill)]
    if thickness > (deepest := MAX_WAVES_DEEP * wavelength / max(map(abs, indices))):
        cause = f"{thickness} nm is past the limit of {MAX_WAVES_DEEP:g} wavelengths in the layer"
        raise recipe.refusal("device.thickness_nm", f"{cause}, {deepest:.0f} nm")
    depth = thickness * max(each.real for each in indices) ** 3
    for key in ("above", "below"):
        films = [
            (f.thickness_nm, f.material.index_at(wavelength).real) for f in getattr(device, key)
        ]
        if sum(length * n for length, n in films) > MAX_WAVES_AROUND * wavelength:
            raise recipe.refusal(
                f"device.{key}",
                f"its layers are past the limit of {MAX_WAVES_AROUND:g} wavelengths thick; "
                "a wafer or a thick cover is the substrate or superstrate itself",
            )
        guiding = wavelength / row_spacing(device, period, period_y)
        depth += sum(length * n**3 for length, n in films if n > guiding)
    volume = depth * period * period_y / (1 + (device.lattice == "hexagonal")) / wavelength**3
    if volume > MAX_CUBIC_WAVES:
        raise recipe.refusal(
            "device",
            f"at {wavelength:g} nm the cell holds {volume:.0f} cubic wavelengths, past the limit "
            f"of {MAX_CUBIC_WAVES:g}; shorten period_nm or thickness_nm, "
            "or raise the band's low end",
        )


def _with_edge_tolerances(recipe: Recipe, target: Target) -> Target:
    defaults = target.edge_defaults()
    given = {key: value for key in defaults if (value := getattr(target, key))}
    if recipe.fabrication.edge_error_nm:
        return target.model_copy(update=defaults | given)
    for key in given:
        cause = "it applies only with edge_error_nm under [fabrication]"
        raise recipe.refusal(f"{recipe.target.key(target)}.{key}", cause)
    return target


def _require_possible(recipe: Recipe) -> None:
    targets, band = recipe.target, recipe.band.wavelength_nm
    device = recipe.device if recipe.is_verified else None
    for target, cause in targets.conflicts(device, band):
        raise recipe.refusal(targets.key(target), cause)
    if device and device.superstrate.is_metal:
        cause = f"light can't arrive through a metal ({device.superstrate.label})"
        raise recipe.refusal("device.superstrate", f"{cause}; give a thin one under above")
    for target in targets.all:
        if device and (cause := target.obstacle(device, band)):
            raise recipe.refusal(targets.key(target), cause)
    if spread := recipe.monte_carlo:
        if not targets:
            raise recipe.refusal("monte_carlo", "a yield needs a target to meet")
        finest = min(recipe.fabrication.min_width_nm, recipe.fabrication.min_gap_nm)
        if 4 * (spread.roughness_nm + spread.edge_sigma_nm) > finest:
            cause = "roughness_nm and edge_sigma_nm may sum to a quarter of the finest rule at most"
            raise recipe.refusal("monte_carlo", cause)
        if 8 * spread.thickness_sigma_nm > recipe.device.thicknesses[0]:
            cause = "it may be an eighth of the thickness at most"
            raise recipe.refusal("monte_carlo.thickness_sigma_nm", cause)


def _assumptions(recipe: Recipe) -> Iterator[str]:
    band, materials = recipe.band.wavelength_nm, recipe.materials.values()
    yield from dict.fromkeys(m.dispersion.source for m in materials if m.file and m.dispersion)
    for target in recipe.target.all:
        yield from target.notes(recipe.target.key(target), band)
    if recipe.is_verified and tunnels(recipe.device, band[0]):
        yield "Diffracted light that tunnels through the layers is counted as absorbed."


def _stop_before_diffraction(recipe: Recipe) -> Recipe:
    longest = longest_period(recipe.device, judged(recipe.problem)[0])
    for key, (low, high) in _periods(recipe):
        if longest < low:
            cause = "what must be clear reaches wavelengths at which higher diffraction orders"
            raise recipe.refusal("target.resonance.clear_nm", f"{cause} propagate")
        if high > longest:
            reason = "a longer one has higher diffraction orders in the band"
            recipe = _cut(recipe, key, low, longest, reason)
    return recipe


def _leave_room(recipe: Recipe, is_searched: bool) -> Recipe:
    device, rules = recipe.device, recipe.fabrication
    own, apart = rules.room(bool(device.pillar))
    shapes = len(device.shapes) if is_searched else 0
    one = own + apart + 4 * ROUNDING_NM if shapes else max(own, apart)
    rows = 2 / math.sqrt(3) if device.lattice == "hexagonal" and shapes else 1
    needs = {"period_nm": one * max(shapes, rows), "period_y_nm": one}
    for key, (low, high) in _periods(recipe):
        if high < (least := math.ceil(needs[key])):
            others = [name for name in ("min_area_nm2", "bias_nm") if getattr(rules, name)]
            raise recipe.refusal(
                "fabrication",
                f"min_width_nm = {rules.min_width_nm:g} and min_gap_nm = {rules.min_gap_nm:g}"
                + "".join(f", with {name}," for name in others)
                + f" need a period of at least {least} nm, but {key} allows only {high}",
            )
        if low < least:
            recipe = _cut(recipe, key, least, high, CUT_BY_RULES)
    return recipe


def _periods(recipe: Recipe) -> list[tuple[str, tuple[int, int]]]:
    device = recipe.device
    along_y = [] if device.tied_aspect else [("period_y_nm", device.periods_y)]
    return [("period_nm", device.periods), *along_y]


def _cut(recipe: Recipe, key: str, low: int, high: int, reason: str) -> Recipe:
    device = recipe.device.model_copy(update={key: low if low == high else (low, high)})
    axis = " along y" * (key == "period_y_nm")
    note = f"The period's range{axis} is cut to {low}–{high} nm: {reason}."
    return recipe.model_copy(update={"device": device}).noting(note)


def _place_band(recipe: Recipe) -> Wavelengths:
    """The recipe's own, if it holds the targets, or else one around them."""
    device, targets, (low, high) = recipe.device, recipe.target, recipe.band.wavelength_nm
    if high == math.inf:
        if not targets:
            raise recipe.refusal("band.wavelength_nm", "required where there is no target")
        low, high = around_targets(recipe.problem, 0.04, (low, high))
        first, last = device.known_nm if recipe.has_device else (0.0, math.inf)
        if recipe.is_verified:
            first = max(first, shortest_wavelength(device, device.periods[0], device.periods_y[0]))
        needed = [end for each in targets.all for end in each.ends]
        low = min(float(math.ceil(max(low, first))), *needed)
        high = max(min(float(math.ceil(high)), last), *needed)
        return (low, high) if low < high else (low, low + 1)
    if low == high:
        raise recipe.refusal("band.wavelength_nm", "its two ends must differ")
    for target in targets.all:
        if fault := target.outside((low, high)):
            raise recipe.refusal(targets.key(target) + fault[0], fault[1])
    return low, high
