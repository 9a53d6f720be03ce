"""What a sweep found: as a value, as sweep.csv and as a table for the terminal."""

import csv
import io
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inverse_design.recipe.variation import Value
from inverse_design.report.wording import printable
from inverse_design.runtime.errors import InputError

TABLE, PLOT = "sweep.csv", "sweep.png"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Case:
    value: Value
    met: bool
    figures: dict[str, float | None]  # the cell, what each target reached, and the shape's sizes
    spectrum: np.ndarray  # rows of wavelength_nm, Tx, Rx, Ty, Ry
    folder: Path
    failure: str | None = None  # why the solver gave no result

    @staticmethod
    def failed(value: Value, folder: Path, failure: str) -> "Case":
        return Case(value, False, {}, np.empty((0, 5)), folder, failure)

    @staticmethod
    def read(value: Value, folder: Path) -> "Case":
        try:
            result = json.loads((folder / "result.json").read_bytes())
            spectrum = np.loadtxt(folder / "spectrum.csv", delimiter=",", skiprows=1, ndmin=2)
            return Case(value, result["met"], _figures(result), spectrum, folder)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{folder}: its results can't be read ({error}); delete it to run it again"
            ) from error


@dataclass(frozen=True)
class Sweep:
    key: str
    cases: list[Case]
    folder: Path

    @property
    def met(self) -> bool:
        return all(case.met for case in self.cases)

    @property
    def columns(self) -> list[str]:
        """The names of the figures, of which a case may lack some."""
        return list(dict.fromkeys(name for case in self.cases for name in case.figures))

    @property
    def rows(self) -> list[dict[str, Value | None]]:
        """The content of sweep.csv."""
        return [
            {"value": case.value, "met": case.met}
            | {name: case.figures.get(name) for name in self.columns}
            | {"folder": case.folder.name, "failure": case.failure}
            for case in self.cases
        ]


def table_bytes(sweep: Sweep) -> bytes:
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    writer.writerow(sweep.rows[0])
    writer.writerows(map(_cell, row.values()) for row in sweep.rows)
    return file.getvalue().encode(errors="replace")


def sweep_summary(sweep: Sweep) -> str:
    rows = [[sweep.key, "met", *sweep.columns, "folder"]]
    for case in sweep.cases:
        found = map(case.figures.get, sweep.columns)
        figures = ("none" if each is None else f"{each:.6g}" for each in found)
        rows.append([str(case.value), "yes" if case.met else "NO", *figures, case.folder.name])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        *(f"{case.folder.name} FAILED: {case.failure}" for case in sweep.cases if case.failure),
        f"{sum(case.met for case in sweep.cases)} of {len(sweep.cases)} cases meet every target",
        f"Table:   {sweep.folder / TABLE}",
        f"Plot:    {sweep.folder / PLOT}",
    ]
    return printable("\n".join(lines))


def _figures(result: dict[str, Any]) -> dict[str, float | None]:
    along_y = ["period_y_nm"] if result["recipe"]["device"]["lattice"] == "rectangular" else []
    figures = {name: result[name] for name in ("period_nm", *along_y, "thickness_nm")}
    counts: Counter[str] = Counter()
    for target in result["targets"]:
        kind, reached = target["kind"], target["reached"]
        counts[kind] += 1
        for name in ("wavelength_nm", "q") if kind == "resonance" else ("rms", "max_error"):
            figures[f"{kind}[{counts[kind]}].{name}"] = reached and reached[name]
    for layer in result.get("layers", ()):
        figures |= layer["sizes"]
    return figures


def _cell(value: Value | None) -> Value | None:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
