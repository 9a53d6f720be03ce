"""Targets with a known solution, for every hole shape.

Each target is one or two visible resonances of a hidden random design on a silicon membrane.
"""

import numpy as np
import torch

import inverse_design as qd
from inverse_design.analysis.verification import verify
from inverse_design.fabrication.space import HoleSpace
from inverse_design.recipe.reading import revised
from tests.support import Q200

SHAPES = [
    ("circle", "none"),
    ("ellipse", "none"),
    ("rectangle", "none"),
    ("rectangle", "c4v"),
    ("smooth", "c4v"),
    ("smooth", "mirror-xy"),
    ("smooth", "none"),
]


def hidden_targets(recipe: qd.Recipe, count: int, random: np.random.Generator) -> list[dict]:
    space = HoleSpace(recipe.device, recipe.fabrication)
    while True:
        point = space.whole_nanometres(random.uniform(0.03, 0.97, space.dimension))[0]
        design = space.designs(torch.tensor(point[None]))
        numbers = space.rounded(point[None], space.vertices(design))[0]
        found = verify(recipe.problem, space.layout(numbers), round(numbers[1])).resonances
        if targets := line_targets(found, count, random):
            return targets


def line_targets(found: list, count: int, random: np.random.Generator) -> list[dict]:
    """Some of the visible resonances, or none if there are too few."""
    usable = {
        round(each.wavelength_nm, 1): each
        for each in found
        if each.contrast > 0.4 and 10 < each.q < 1e5 and each.q_uncertainty < 0.03
    }
    if len(usable) < count:
        return []
    return [
        {
            "wavelength_nm": at,
            "q": round(usable[at].q, 1),
            "polarization": {0: "y", 10: "x"}.get(round(10 * usable[at].x_share), "any"),
        }
        for at in random.choice(list(usable), count, replace=False).tolist()
    ]


def hidden_recipe(number: int) -> qd.Recipe:
    """There are four for each shape."""
    index, case = divmod(number, 4)
    device = dict(zip(("hole", "symmetry"), SHAPES[index], strict=True), thickness_nm=[200, 250])
    recipe = revised(qd.load_recipe(Q200), device=device, target={"resonance": []})
    targets = hidden_targets(recipe, 1 + case % 2, np.random.default_rng([index, case]))
    return revised(recipe, target={"resonance": targets})
