"""Remakes the stored references. It needs the `bench` extra, Linux on x86-64 and 8 GB."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import numpy as np
import shapely

from benchmarks.references import FOLDER, Reference, SetName, Structure, lines, patterns, structures
from benchmarks.references.patterns import Resolution
from benchmarks.references.solving import Solution, compare, listed, solve

# The first of each only looks for resonances. The last gives the answer, and the second its error.
_LINE_DEGREES = (3, 4, 6)
_RESOLUTIONS = (
    Resolution(degree=2, size=0.2, layers=(), thinnest=0.03, reach=1.5),
    Resolution(degree=3, size=0.18, layers=(0.025,), thinnest=0.008, reach=2.5),
    Resolution(degree=4, size=0.18, layers=(0.015,), thinnest=0.004, reach=3.1),
)
# A metal's field crowds into its skin and its edges.
_METAL_RESOLUTIONS = (
    Resolution(degree=2, size=0.2, layers=(0.02,), thinnest=0.01, reach=1.5),
    Resolution(degree=3, size=0.18, layers=(0.025, 0.005), thinnest=0.003, reach=2.5),
    Resolution(degree=4, size=0.18, layers=(0.02, 0.003), thinnest=0.0015, reach=3.1),
)


def solved(structure: Structure, level: int) -> dict[str, Solution]:
    """Both polarisations at one level of discretisation."""

    def along(axis: str) -> Solution:
        if structure.is_lines:
            return solve(structure, lines.discretise(structure, axis, _LINE_DEGREES[level]))
        resolutions = _METAL_RESOLUTIONS if structure.kind == "metal" else _RESOLUTIONS
        return solve(structure, patterns.discretise(structure, axis, resolutions[level]))

    turned = shapely.transform(structure.polygons, np.fliplr)
    x = along("x")
    return {"x": x, "y": x if turned.equals(structure.polygons) else along("y")}


def chosen(set_name: SetName, name: str) -> Structure:
    """The first draw whose band holds one to four resonances, or else the last."""
    for structure in structures.candidates(set_name, name):
        if 1 <= sum(len(listed(structure, one)) for one in solved(structure, 0).values()) <= 4:
            break
    return structure


def write(reference: Reference, set_name: SetName, path: Path) -> None:
    """Stores a reference, with one line for each key. The errors include the rounding."""
    structure = reference.structure
    stored = asdict(structure) | {
        "set": set_name,
        "material": [structure.material.real, structure.material.imag],
        "polygons": shapely.to_wkt(structure.polygons),
        "wavelength_nm": reference.wavelength_nm.round(6).tolist(),
    }
    for key, power in reference.power.items():
        stored[key] = power.round(7).tolist()
        stored[f"{key}_error"] = (reference.error[key] + 1e-7).round(7).tolist()
    stored["poles"] = [
        {
            key: value if key == "polarization" else float(f"{value:.9g}")
            for key, value in pole.items()
        }
        for pole in map(asdict, reference.poles)
    ]
    rows = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in stored.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.references", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="SET/NAME", help="all by default")
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder that holds the sets")
    arguments = parser.parse_args()
    known = {f"{s}/{name}": (s, name) for s in get_args(SetName) for name in structures.names(s)}
    if unknown := [key for key in arguments.only if key not in known]:
        parser.error(f"no structure is called {unknown[0]!r}; choose from {', '.join(known)}")
    for key in arguments.only or known:
        structure = chosen(*known[key])
        reference = compare(structure, solved(structure, 1), solved(structure, 2))
        write(reference, known[key][0], arguments.out / f"{key}.json")
        power = max(error.max() for error in reference.error.values())
        shifts = [pole.wavelength_error_nm / pole.wavelength_nm for pole in reference.poles]
        print(
            f"{key}: {len(shifts)} poles within {max(shifts, default=0):.0e} of their wavelengths, "
            f"and powers within {power:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
