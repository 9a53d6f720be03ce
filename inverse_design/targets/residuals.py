"""The smooth side of a recipe's targets."""

from inverse_design.fullwave.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.targets.curves import curve_misses
from inverse_design.targets.misses import Misses
from inverse_design.targets.resonances import resonance_misses


def residuals(recipe: Recipe, response: Response, blur: float = 0.0) -> Misses:
    """Nothing finer than `blur`, a fraction of the wavelength, is told apart: an inexact response
    can't see past its own error, and a line feels its target only once the two overlap."""
    return Misses.joined(
        [*resonance_misses(recipe, response, blur), *curve_misses(recipe, response, blur)]
    )


def allowance(recipe: Recipe, each_spectrum: float, rest: float) -> float:
    """Squared misses, weighted as the residuals are: some for each spectrum, which can't be matched
    exactly, and some for all the other targets together."""
    targets = recipe.target
    spectra = sum(targets.weight(each) * len(each.columns) for each in targets.spectrum)
    others = max(map(targets.weight, (*targets.resonance, *targets.mask)), default=0)
    return each_spectrum * spectra + rest * others
