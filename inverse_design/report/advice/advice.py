"""What to try when a target is missed."""

from collections.abc import Iterator

from inverse_design.geometry.motif import Motif
from inverse_design.objectives.targets import MaskTarget, ResonanceTarget, SpectrumTarget, Target
from inverse_design.objectives.verdict import Fit, Resonance, Verdict
from inverse_design.report.advice.curves import curve_advice
from inverse_design.report.advice.lines import line_advice
from inverse_design.report.advice.sizes import ends_of_ranges, was_searched
from inverse_design.report.result import Result
from inverse_design.report.wording import rounded_up

_NEAR_MISS = 2.0  # in tolerances
_NOT_VERIFIED = {
    True: "Plane waves describe the edges of a good metal poorly, so take these spectra only as a "
    "guide. Wider features, or a thin uniform film of the metal, converge better.",
    False: "The pattern has finer detail or a higher contrast than the plane waves resolve. With "
    "two mirrors through the middle of the cell, the solver can afford more of them.",
}


def advice(result: Result) -> list[str]:
    """First for each missed target, then for the search as a whole."""
    if result.met:
        return []
    if result.interrupted:
        return ["Give the same command again: the search goes on from here."]
    recipe, verified = result.recipe, result.verification
    if verified.failure:
        return [_NOT_VERIFIED[verified.solution.has_metal]]
    drawn = verified.observation.verdicts(recipe)
    hoped = verified.observation.taken_as_exact().verdicts(recipe)
    loosely = verified.observation.verdicts(recipe.off_edge) if verified.outer else drawn
    numbers: dict[str, list[int]] = {}
    for index, verdict in enumerate(drawn):
        tips: list[str] = []
        if not verdict.met:
            tips += _doubt(result, verdict) if hoped[index].met else _causes(result, verdict)
        outer = [each.verdicts[index] for each in verified.outer]
        if loosely[index].met and not all(each.met for each in outer):
            tips += _edges(result, verdict.wanted, outer)
        for tip in tips:
            numbers.setdefault(tip, []).append(index + 1)
    specific = [_addressed(tip, each) if len(drawn) > 1 else tip for tip, each in numbers.items()]
    return [*specific, *(_search(result) if was_searched(result) else ())]


def _addressed(tip: str, numbers: list[int]) -> str:
    return f"Target{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}: {tip}"


def _causes(result: Result, verdict: Verdict) -> Iterator[str]:
    of_kind = line_advice if isinstance(verdict.wanted, ResonanceTarget) else curve_advice
    yield from of_kind(result, verdict)
    if verdict.strain < _NEAR_MISS and (keys := _accepting(verdict)):
        yield f"If this design will do, set {keys}."


def _doubt(result: Result, verdict: Verdict) -> Iterator[str]:
    keys = _accepting(verdict)
    yield (
        "The computed value is on target; only the solver's uncertainty takes it outside. "
        + (f"Widen the tolerance to {keys}." if keys else "Leave the target a little more room.")
    )
    mirrors = result.layout.symmetry
    if not (mirrors.mirror_x and mirrors.mirror_y):
        how = 'symmetry = "mirror-xy"' if was_searched(result) else "a pattern with two mirrors"
        if result.recipe.device.kind == "freeform" or not was_searched(result):
            yield f"With {how}, the solver can afford more plane waves, and is surer."


def _accepting(verdict: Verdict) -> str:
    """The tolerances and bounds that are missed, with the values that would hold."""
    target, found, keys = verdict.wanted, verdict.reached, {}
    if isinstance(target, ResonanceTarget) and isinstance(found, Resonance):
        shift, spread = _errors(target, found)
        if shift > target.tolerance_nm:
            keys["tolerance_nm"] = rounded_up(shift)
        if target.min_q and spread > 0:
            keys["min_q"] = float(int(target.min_q * (1 - spread)))
        if target.q and target.q_tolerance < spread < 0.99:
            keys["q_tolerance"] = rounded_up(spread)
        if (contrast := max(found.contrast - found.contrast_uncertainty, 0)) < target.min_contrast:
            keys["min_contrast"] = int(100 * contrast) / 100
    elif isinstance(target, SpectrumTarget) and isinstance(found, Fit):
        errors = zip(("rms", "max_error"), _excesses(found), target.allowance, strict=True)
        keys = {
            key: min(rounded_up(own), target.full_scale) for key, own, most in errors if own > most
        }
    elif isinstance(target, MaskTarget) and isinstance(found, Fit):
        more, (low, high) = rounded_up(_excesses(found)[1]), target.sides
        keys = {"min": target.min - more} if low else {}
        keys |= {"max": target.max + more} if high else {}
        if not (target.is_phase or all(0 < bound < 1 for bound in keys.values())):
            return ""
    return " and ".join(f"{key} = {value:.7g}" for key, value in keys.items())


def _errors(target: ResonanceTarget, found: Resonance) -> tuple[float, float]:
    """In wavelength, and relative in Q, with the uncertainty added."""
    ratio = found.q / target.aimed_q
    return (
        abs(found.wavelength_nm - target.wavelength_nm) + found.wavelength_uncertainty_nm,
        (1 - ratio if target.min_q else abs(ratio - 1)) + ratio * found.q_uncertainty,
    )


def _excesses(fit: Fit) -> tuple[float, float]:
    return fit.rms + fit.rms_uncertainty, fit.max_error + fit.max_error_uncertainty


def _edges(result: Result, target: Target, outer: list[Verdict]) -> Iterator[str]:
    needs: dict[str, float] = {}
    for verdict in outer:
        for key, need in _edge_needs(target, verdict).items():
            if need > needs.get(key, getattr(target, key)):
                needs[key] = need
    keys = " and ".join(f"{key} = {rounded_up(need):g}" for key, need in needs.items())
    yield (
        f"An edge error of {result.recipe.fabrication.edge_error_nm:g} nm takes it off target. "
        + (
            f"The eroded and dilated patterns need {keys}. Allow that, or lower "
            if keys
            else "Lower "
        )
        + "edge_error_nm if the process is better than this."
    )
    if "edge_tolerance_nm" in needs:
        yield (
            "A line moves less where less of its field lies on the edges: look for that in the "
            "field map. A lower index contrast with the fill helps too."
        )


def _edge_needs(target: Target, outer: Verdict) -> dict[str, float]:
    found = outer.reached
    if isinstance(target, ResonanceTarget) and isinstance(found, Resonance):
        shift, spread = _errors(target, found)
        return {"edge_tolerance_nm": shift} | (
            {"edge_q_tolerance": spread} if spread < 0.99 else {}
        )
    if isinstance(target, SpectrumTarget) and isinstance(found, Fit):
        rms, worst = _excesses(found)
        return {"edge_tolerance": max(rms - target.rms, worst - target.max_error)}
    if isinstance(target, MaskTarget) and isinstance(found, Fit):
        return {"edge_tolerance": (target.edge_tolerance or 0) + _excesses(found)[1]}
    return {}


def _search(result: Result) -> Iterator[str]:
    recipe, device, targets = result.recipe, result.recipe.device, result.recipe.target
    yield from ends_of_ranges(result)
    if device.kind == "phc":
        free = Motif.of(device).dimension + sum(low < high for low, high in device.sizes)
        fixed = sum(1 + bool(each.q) for each in targets.resonance) + len(targets.mask)
        if targets.spectrum or fixed > free:
            ways = ["a range for thickness_nm"] * (device.thicknesses[0] == device.thicknesses[1])
            if device.shapes == ("circle",) and device.symmetry != "c4v":
                ways.append(f'{"hole" if device.hole else "pillar"} = "ellipse"')
            asked = "a whole spectrum" if targets.spectrum else fixed
            yield (
                f"The search has {free} number{'s' * (free > 1)} to vary, and the targets fix "
                f"{asked}. Give it more: " + ", or ".join([*ways, 'kind = "freeform"']) + "."
            )
    method = ', or method = "hybrid"' * (recipe.search.method != "hybrid")
    yield f"Another start may end better: try --seed {(recipe.search.seed + 1) % 2**32}{method}."
