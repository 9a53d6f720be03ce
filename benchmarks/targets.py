"""How often a target with a known solution is met, for every hole shape.

Each target is one or two visible resonances of a hidden random design on a silicon membrane.

python -m benchmarks.targets [CASES FOR EACH SHAPE]
"""

import sys
import tempfile

import numpy as np
import torch

import inverse_design as qd
from inverse_design import progress
from inverse_design.geometry.space import HoleSpace
from inverse_design.output.wording import wanted_text
from inverse_design.recipe.reading import revised
from inverse_design.verify.verification import verify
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
    space = HoleSpace(recipe)
    while True:
        point = space.whole_nanometres(random.uniform(0.03, 0.97, space.dimension))[0]
        design = space.designs(torch.tensor(point[None]))
        numbers = space.rounded(point[None], space.vertices(design))[0]
        found = verify(recipe, space.layout(numbers), round(numbers[1])).resonances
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


def outcome(result: qd.Result) -> str:
    wanted = "; ".join(wanted_text(each.wanted) for each in result.targets)
    causes = "; ".join(cause for each in result.targets for cause in each.causes)
    return f"{result.search.seconds:.0f} s, {wanted}: {causes or 'met'}"


def main(cases: int) -> None:
    progress.console.quiet = True
    met = []
    for index, (hole, symmetry) in enumerate(SHAPES):
        device = {"hole": hole, "symmetry": symmetry, "thickness_nm": [200, 250]}
        recipe = revised(qd.load_recipe(Q200), device=device, target={"resonance": []})
        for case in range(cases):
            targets = hidden_targets(recipe, 1 + case % 2, np.random.default_rng([index, case]))
            with tempfile.TemporaryDirectory() as folder:
                result = qd.run(revised(recipe, target={"resonance": targets}), folder)
            met.append(result.met)
            print(f"{hole} {symmetry} {case}: {outcome(result)}", flush=True)
    print(f"{sum(met)} of {len(met)} met")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6)
