"""Each acceptance recipe on five seeds, by default and by the methods named here.

python -m benchmarks.acceptance [RECIPE NAME ...]
"""

import os
import sys
import tempfile
from pathlib import Path

import inverse_design as qd
from inverse_design import progress
from inverse_design.output.wording import reached_text
from inverse_design.recipe.reading import revised
from tests.support import DATA, klayout_faults

EVERY_METHOD = ("phc_q200", "soi_q300")
ONE_SEED = ("phc_nitride",)  # it trains a model each time, as the cache starts empty


def main(names: list[str]) -> None:
    progress.console.quiet = True
    for name in names or sorted(path.stem for path in DATA.glob("acceptance/*.toml")):
        for method in ("hybrid", "gradient", "evolution")[: 3 if name in EVERY_METHOD else 1]:
            for seed in range(1 if name in ONE_SEED else 5):
                print(f"{name} {method} seed {seed}: {outcome(name, method, seed)}", flush=True)


def outcome(name: str, method: str, seed: int) -> str:
    recipe = qd.load_recipe(DATA / f"acceptance/{name}.toml")
    rules = recipe.fabrication.min_width_nm, recipe.fabrication.min_gap_nm
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QNM_DESIGN_CACHE"] = folder
        result = qd.run(revised(recipe, search={"method": method}), Path(folder, "out"), seed=seed)
        faults = sum(klayout_faults(result.folder / "design.gds", result.period_nm, *rules))
    reached = " | ".join(reached_text(each.reached) for each in result.targets if each.reached)
    verdict = "met" if result.met else "MISSED"
    return f"{verdict} in {result.search.seconds:.0f} s, {faults} KLayout faults; {reached}"


if __name__ == "__main__":
    main(sys.argv[1:])
