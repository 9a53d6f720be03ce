"""The resonances behind a wanted spectrum."""

from typing import Any

from inverse_design.objectives.guide import GuidePoles


class Lines:
    @staticmethod
    def of(recipe: Any) -> GuidePoles | None:
        return getattr(recipe, "problem", recipe).objective.guide
