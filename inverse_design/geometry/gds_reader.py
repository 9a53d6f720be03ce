"""A GDS file's material, in nanometres. Run as a script, it prints that, or a refusal, as JSON."""

import functools
import json
import os
import sys
import warnings
from typing import Any

import gdstk
import numpy as np
import shapely

CELL, LAYER = "UNIT", (1, 0)
MAX_VERTICES, MAX_CROSSINGS, MAX_DEPTH = 100_000, 100_000, 100
MAX_OUTLINES = 1000  # pieces and holes, once the polygons are merged
TOO_MANY_OUTLINES = f"it is past the limit of {MAX_OUTLINES} pieces and holes"
_FARTHEST_NM = 2**31
_AT_ONCE = 32  # edges whose neighbours are looked up


def c_name(path: str | os.PathLike[str]) -> Any:
    """The bytes for gdstk to open a path by. On Windows it would pass UTF-8 to `fopen`, which takes
    the ANSI code page. Its annotations leave out that it accepts bytes."""
    return os.fspath(path).encode("mbcs") if sys.platform == "win32" else os.fsencode(path)


def drawn(path: str) -> np.ndarray:
    """The polygons on the material's layer, as the file has them. Raises ValueError."""
    cell = _top(gdstk.read_gds(c_name(path), unit=1e-9, tolerance=0.1))
    _require_few_vertices(cell)
    polygons = cell.get_polygons()
    material = [np.array(each.points) for each in polygons if (each.layer, each.datatype) == LAYER]
    if polygons and not material:
        layers = ", ".join(sorted({f"{each.layer}/{each.datatype}" for each in polygons})[:10])
        raise ValueError(
            f"the material must be on layer 1/0, but cell {cell.name!r} uses only {layers}"
        )
    if not all((abs(points) < _FARTHEST_NM).all() for points in material):
        raise ValueError(f"a coordinate is past the limit of {_FARTHEST_NM} nm; check its units")
    return np.array([shapely.Polygon(each.round(6)) for each in material if len(each) >= 3], object)


def merged(polygons: np.ndarray) -> shapely.Geometry:
    """On the 1 nm grid."""
    return shapely.union_all(valid(polygons), grid_size=1)


def valid(shape: shapely.Geometry | np.ndarray) -> shapely.Geometry:
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def outlines(shape: shapely.Geometry) -> int:
    return len(shapely.get_rings(shapely.get_parts(shape)))


def _top(library: gdstk.Library) -> gdstk.Cell:
    named = [cell for cell in library.cells if cell.name.upper() == CELL]
    cells = named or [cell for cell in library.top_level() if not cell.name.startswith("$$$")]
    if len(cells) != 1 or not isinstance(cells[0], gdstk.Cell):
        names = [cell.name[:60] for cell in cells[:10]]
        raise ValueError(
            f"needs a cell named {CELL}, or a single top cell, but its top cells are {names}"
        )
    return cells[0]


def _require_few_vertices(top: gdstk.Cell) -> None:
    """Counted without flattening, which nested arrays could make endless."""

    def require(count: int) -> int:
        if count > MAX_VERTICES:
            raise ValueError(f"cell {top.name!r} is past the limit of {MAX_VERTICES} vertices")
        return count

    @functools.cache
    def vertices(cell: gdstk.Cell, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise ValueError(
                f"cell {top.name!r} contains itself, or nests past the limit of {MAX_DEPTH} levels"
            )
        count = sum(max(polygon.size, 1) for polygon in cell.polygons)
        for path in cell.paths:  # a wide one has many vertices on its round ends
            count = require(count + max(sum(each.size for each in path.to_polygons()), 1))
        for reference in cell.references:
            if not isinstance(reference.cell, gdstk.Cell):
                raise ValueError(f"it refers to the cell {reference.cell_name!r}, which it lacks")
            count += max(reference.repetition.size, 1) * max(vertices(reference.cell, depth + 1), 1)
        return require(count)

    vertices(top, 0)


def _require_few_crossings(polygons: np.ndarray) -> None:
    """Merging makes a vertex of each, and they can grow as the square of the edges."""
    points, owner = shapely.get_coordinates(polygons, return_index=True)
    same = owner[:-1] == owner[1:]
    edges = np.stack([points[:-1], points[1:]], 1)[same]
    lines, ends = shapely.linestrings(edges), edges @ [1, 1j]
    tree, crossings = shapely.STRtree(lines), 0

    def straddles(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return ((one - other[:, :1]) * np.diff(other).conj()).imag.prod(1) < 0

    for start in range(0, len(lines), _AT_ONCE):
        own, near = tree.query(lines[start : start + _AT_ONCE])
        one, other = ends[start + own], ends[near]
        crossings += (straddles(one, other) & straddles(other, one)).sum() / 2
        if crossings > MAX_CROSSINGS:
            raise ValueError(f"its edges are past the limit of {MAX_CROSSINGS} crossings")


def _material(path: str, simple: bool) -> shapely.Geometry:
    polygons = drawn(path)
    _require_few_crossings(polygons)
    if simple and outlines(shapely.disjoint_subset_union_all(valid(polygons))) > MAX_OUTLINES:
        raise ValueError(TOO_MANY_OUTLINES)  # far sooner than merging on the grid would show it
    if (shape := merged(polygons)).area < 0.5 and len(polygons):
        raise ValueError("nothing is left of its polygons on a 1 nm grid; check its units")
    return shape


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    try:
        answer = {"material": _material(sys.argv[1], sys.argv[2] == "1").wkb_hex}
    except ValueError as error:
        answer = {"refusal": str(error)}
    json.dump(answer, sys.stdout)
