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
