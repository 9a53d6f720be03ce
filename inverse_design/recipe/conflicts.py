from typing import Any


def loses_light(recipe: Any) -> bool:
    return recipe.problem.loses_light
