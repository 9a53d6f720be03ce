"""Run as a script: prints a GDS file's material as JSON, in nanometres, or why it is refused."""

import functools
import json
import sys
import warnings

import gdstk
import numpy as np

CELL, LAYER = "UNIT", (1, 0)
MAX_VERTICES = 100_000
_FARTHEST_NM = 2**31


def polygons_or_refusal(path: str) -> list[list[list[float]]] | str:
    library = gdstk.read_gds(path, unit=1e-9, tolerance=0.1)
    named = [cell for cell in library.cells if cell.name.upper() == CELL]
    cells = named or [cell for cell in library.top_level() if not cell.name.startswith("$$$")]
    if len(cells) != 1 or not isinstance(cell := cells[0], gdstk.Cell):
        names = [cell.name for cell in cells[:10]]
        return f"needs a cell named {CELL}, or a single top cell, but its top cells are {names}"
    try:
        if _vertices(cell) > MAX_VERTICES:
            return f"cell {cell.name!r} is past the limit of {MAX_VERTICES} vertices"
    except RecursionError:
        return f"cell {cell.name!r} contains itself, or nests too deeply"
    except KeyError as missing:
        return f"it refers to the cell {missing}, which it lacks"
    polygons = cell.get_polygons()
    material = [np.array(each.points) for each in polygons if (each.layer, each.datatype) == LAYER]
    if polygons and not material:
        layers = ", ".join(sorted({f"{each.layer}/{each.datatype}" for each in polygons})[:10])
        return f"the material must be on layer 1/0, but cell {cell.name!r} uses only {layers}"
    if not all((abs(points) < _FARTHEST_NM).all() for points in material):
        return "its coordinates are out of range; check its units"
    return [points.round(6).tolist() for points in material]


@functools.cache
def _vertices(cell: gdstk.Cell) -> int:
    """Counted without flattening, which nested arrays could make endless."""
    count = sum(polygon.size for polygon in cell.polygons) + sum(path.size for path in cell.paths)
    for reference in cell.references:
        if not isinstance(reference.cell, gdstk.Cell):
            raise KeyError(reference.cell_name)
        count += max(reference.repetition.size, 1) * max(_vertices(reference.cell), 1)
    return count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(polygons_or_refusal(sys.argv[1]), sys.stdout)
