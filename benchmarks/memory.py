"""The peak memory and the wall time of `run`, for every recipe in recipes/."""

import tempfile
from pathlib import Path

from benchmarks.markdown import Row, duration, megabytes, print_table, verdict
from benchmarks.measuring import QNM_DESIGN, command_cost

RECIPES = sorted(Path(__file__).parents[1].glob("recipes/*.toml"))
GOAL_BYTES = 2e9


def main(out: Path | None = None) -> None:
    """Each run's files go to a folder in `out`, if that is given."""
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            "Resident memory, summed over the process and its workers. "
            "A recipe trains a model only if the cache has none for it.",
            ("Recipe", "Exit status", "Time", "Peak memory", f"Within {GOAL_BYTES / 1e9:g} GB"),
            (_run(recipe, Path(out or scratch, recipe.stem)) for recipe in RECIPES),
        )


def _run(recipe: Path, out: Path) -> Row:
    cost = command_cost(*QNM_DESIGN, "run", str(recipe), "--force", f"--out={out}")
    return (
        f"`{recipe.stem}`",
        cost.status,
        duration(cost.seconds),
        megabytes(cost.peak_bytes),
        verdict(cost.status == 0 and cost.peak_bytes <= GOAL_BYTES),
    )
