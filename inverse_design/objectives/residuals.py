"""The smooth side of a recipe's targets."""

from inverse_design.objectives.curves import curve_misses
from inverse_design.objectives.misses import Residuals
from inverse_design.objectives.resonances import DRIFT_AIM, resonance_misses
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe

_DRIFT = (0.95 / DRIFT_AIM) ** 2  # no line stays quite still as the edges move


def residuals(recipe: Recipe, response: Response, blur: float = 0.0) -> Residuals:
    """Nothing finer than `blur`, a fraction of the wavelength, is told apart: an inexact response
    can't see past its own error, and a line feels its target only once the two overlap."""
    parts = [*resonance_misses(recipe, response, blur), *curve_misses(recipe, response, blur)]
    for outer in response.outer:
        parts += curve_misses(recipe.off_edge, outer, blur)
    return Residuals.joined(parts)


def allowance(recipe: Recipe, each_spectrum: float, rest: float) -> float:
    """Squared misses, weighted as the residuals are: some for each spectrum, which can't be matched
    exactly, and some for all the other targets together."""
    targets, patterns = recipe.target, len(recipe.fabrication.erosions)
    spectra = sum(targets.weight(each) * len(each.lights) for each in targets.spectrum)
    others = max(map(targets.weight, (*targets.resonance, *targets.mask)), default=0)
    drifts = sum(map(targets.weight, targets.resonance)) * (patterns - 1)
    return each_spectrum * spectra * patterns + rest * others + _DRIFT * drifts
