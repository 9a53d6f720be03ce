"""What `edge_error_nm` buys.

Each design is eroded and dilated by 5 nm and verified. The shift is the larger of the two.
"""

import tempfile

import inverse_design as qd
from benchmarks.markdown import Row, print_table, verdict
from inverse_design.analysis.verification import verify
from inverse_design.recipe.reading import revised
from inverse_design.runtime import progress
from inverse_design.runtime.executor import Executor
from tests.support import DATA

ROBUST = {"edge_error_nm": 5}
BROAD = {"resonance": [{"wavelength_nm": 1550, "min_q": 30, "tolerance_nm": 0.775}]}
# The changes to the recipe, and how many seeds are run.
CASES = {
    "plain": ({}, 5),
    "robust": ({"fabrication": ROBUST}, 5),
    "robust, any Q from 30": ({"fabrication": ROBUST, "target": BROAD}, 2),
}


def measured(job: tuple[str, int]) -> Row:
    progress.console.quiet = True
    name, seed = job
    recipe = revised(qd.load_recipe(DATA / "acceptance/soi_q300.toml"), **CASES[name][0])
    with tempfile.TemporaryDirectory() as folder:
        result = qd.run(recipe, folder, seed=seed, workers=1)
    verified = result.verification
    if not verified.outer:
        verified = verify(
            revised(recipe, fabrication=ROBUST).problem, result.layout, result.thickness_nm
        )
    drawn, *outer = (each.verdicts[0].reached for each in (verified, *verified.outer))
    shift = max(abs(each.wavelength_nm - drawn.wavelength_nm) for each in outer)
    return name, seed, verdict(result.met), f"{drawn.q:.0f}", f"{shift:.2f}"


def main() -> None:
    jobs = [(name, seed) for name, (_, seeds) in CASES.items() for seed in range(seeds)]
    heads = "Design", "Seed", "Met", "Q", "Shift (nm)"
    print_table("For `soi_q300`, with edges off by 5 nm.", heads, Executor().map(measured, jobs))
