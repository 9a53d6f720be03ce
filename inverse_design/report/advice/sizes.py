"""Advice on the periods and the thickness."""

import math
from collections.abc import Iterator

from inverse_design.analysis.problem import judged
from inverse_design.geometry.diffraction import longest_period
from inverse_design.objectives.verdict import Resonance
from inverse_design.recipe.limits import CUT_BY_RULES
from inverse_design.report.result import Result

_LINEAR = 0.25  # the largest relative change of thickness for which its slope is quoted


def was_searched(result: Result) -> bool:
    return result.search.surrogate_evaluations > 0


def moving(result: Result, line: Resonance, wanted_nm: float) -> Iterator[str]:
    """How to bring a resonance to a wavelength."""
    device, period, shift = result.recipe.device, result.period_nm, wanted_nm - line.wavelength_nm
    ratio, longest = shift / line.wavelength_nm, _longest(result)
    way = "longer" if shift > 0 else "shorter"
    need = f"The line at {line.wavelength_nm:.2f} nm must move {abs(shift):.3g} nm to {way} waves."
    if not was_searched(result):
        scaled = period * (1 + ratio)
        if scaled > longest:
            yield f"{need} {_diffracts(longest)}"
        elif round(scaled) == period:
            yield f"{need} That is less than 1 nm of period would do; move the edges instead."
        else:
            yield (
                f"{need} Scale the pattern and every thickness by {1 + ratio:.4f}, "
                f"to a period of {scaled:.0f} nm."
            )
    elif device.periods[0] == device.periods[1]:
        # With the thickness kept, a line moves about half as fast as the period.
        end = min(period + round(math.copysign(period * (2 * abs(ratio) + 0.02), shift)), longest)
        low, high = sorted((period, max(end, period // 2)))
        ranged = f"The period is fixed; let it be {way}, with period_nm = [{low}, {high}]."
        yield f"{need} {ranged if low < high else _diffracts(longest)}"
    slope = result.tolerances.resonances[result.resonances.index(line)].shift_per_thickness_nm
    is_fixed = device.thicknesses[0] == device.thicknesses[1]
    if is_fixed and abs(slope) / 2 < abs(shift) < _LINEAR * result.thickness_nm * abs(slope):
        yield (
            f"A thickness of about {result.thickness_nm + shift / slope:.0f} nm would by itself "
            f"bring the line to {wanted_nm:g} nm."
        )


def ends_of_ranges(result: Result) -> Iterator[str]:
    sizes = {
        "period_nm": result.period_nm,
        "thickness_nm": result.thickness_nm,
        "period_y_nm": round(result.layout.cell.y),
    }
    for (key, size), (low, high) in zip(sizes.items(), result.recipe.device.sizes, strict=True):
        if low == high or min(size - low, high - size) > 0.02 * (high - low):
            continue
        at_top = high - size < size - low
        where = f"{key} ended at {size}, at the {'top' if at_top else 'bottom'} of its range."
        if at_top and key != "thickness_nm" and high >= _longest(result):
            yield f"{where} {_diffracts(high)}"
        elif not at_top and key != "thickness_nm" and _is_cut_by_rules(result):
            yield f"{where} A shorter one needs a smaller min_width_nm or min_gap_nm."
        else:
            yield f"{where} Extend the range {f'above {high}' if at_top else f'below {low}'}."


def _is_cut_by_rules(result: Result) -> bool:
    return any(CUT_BY_RULES in note for note in result.recipe.notes)


def _longest(result: Result) -> int:
    return longest_period(result.recipe.device, judged(result.recipe)[0])


def _diffracts(longest: float) -> str:
    return (
        f"A period above {longest} nm diffracts in the band: raise the band's low end, "
        "or use a thicker layer or a higher index."
    )
