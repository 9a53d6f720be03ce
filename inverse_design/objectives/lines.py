"""The resonances behind a wanted spectrum."""

from typing import Any

from inverse_design.objectives.guide import GuidePoles


class Lines:
    @staticmethod
    def of(recipe: Any) -> GuidePoles | None:
        return GuidePoles.of(recipe.target, recipe.band.wavelength_nm)
