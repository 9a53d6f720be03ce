"""What the surrogate buys. Each study writes a table and a figure, from three seeds."""

import argparse
import contextlib
import importlib
from pathlib import Path

from benchmarks.studies.jobs import Study

STUDIES = ("holes", "freeform", "poles", "modes", "noise", "estimate")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies", description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results/studies"),
        help="the folder; it also keeps finished trainings in .jobs, so delete that to start anew",
    )
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.studies:
        study, table = Study(arguments.out), arguments.out / f"{name}.md"
        with table.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            importlib.import_module(f"benchmarks.studies.{name}").main(study)
        study.figure.savefig(arguments.out / f"{name}.png", dpi=90)
        print(table.read_text("utf-8"))


if __name__ == "__main__":
    main()
