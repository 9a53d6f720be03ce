"""The membrane recipe by every method on five seeds, and the nitride one from an empty cache.

python -m benchmarks.acceptance
"""

import os
import tempfile
from pathlib import Path

import inverse_design as qd
from inverse_design import progress
from inverse_design.output.summary import reached_text
from inverse_design.recipe.reading import revised
from inverse_design.search.holes.methods import METHODS
from tests.support import DATA, Q200


def main() -> None:
    progress.console.quiet = True
    jobs = [(Q200, method, seed) for method in METHODS for seed in range(5)]
    jobs.append((DATA / "acceptance/phc_nitride.toml", "hybrid", 0))
    for path, method, seed in jobs:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["QNM_DESIGN_CACHE"] = folder
            recipe = revised(qd.load_recipe(path), search={"method": method, "seed": seed})
            result = qd.run(recipe, Path(folder, "out"))
        reached = result.targets[0].reached
        print(
            f"{path.stem} {method} seed {seed}: {'met' if result.met else 'MISSED'} "
            f"in {result.search.seconds:.1f} s; {reached and reached_text(reached)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
