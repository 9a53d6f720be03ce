"""GDS files: cell UNIT, layer 1/0, micrometres on a 1 nm grid."""

import datetime
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gdstk
import numpy as np
import shapely

from inverse_design.errors import InputError
from inverse_design.geometry import gds_reader
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout, rings

MAX_BYTES = 20_000_000
_MAX_SECONDS = 30
_MAX_POLYGON = 4000  # vertices; half of what the format holds, and all that some tools read
_TIMESTAMP = datetime.datetime(2000, 1, 1)  # the same design gives the same bytes

Point = tuple[float, float]


def cell_of(shape: shapely.Geometry, cell: Cell, path: Path) -> Layout:
    """The cell that a file's material fills, wherever it was drawn."""
    if not shape.is_empty and np.greater(size := extent(shape), cell.size).any():
        raise InputError(
            f"{path}: the material spans {size[0]} x {size[1]} nm, more than the period of "
            f"{cell.x} x {cell.y} nm; give one cell, or set the period"
        )
    return Layout.wrapped(cell, shape)


def read_material(path: Path) -> shapely.Geometry:
    """The merged polygons, on the 1 nm grid."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a GDS file of one cell is at most {MAX_BYTES} bytes")
        # In a process of its own, as gdstk can crash on a damaged file.
        command = [sys.executable, "-P", gds_reader.__file__, str(path)]
        answer = subprocess.run(command, capture_output=True, check=True, timeout=_MAX_SECONDS)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except subprocess.SubprocessError as error:
        raise InputError(f"{path}: not a GDS file, or a damaged one") from error
    return _merged(json.loads(answer.stdout), path)


def _merged(polygons: list[list[list[float]]] | str, path: Path) -> shapely.Geometry:
    if isinstance(polygons, str):
        raise InputError(f"{path}: {polygons}")
    shapes = [shapely.Polygon(points) for points in polygons if len(points) >= 3]
    valid = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    return shapely.union_all(valid, grid_size=1)


def extent(shape: shapely.Geometry) -> tuple[int, int]:
    left, bottom, right, top = shape.bounds
    return round(right - left), round(top - bottom)


def gds_bytes(layout: Layout) -> bytes:
    with saved(_unit(layout)) as path:
        return path.read_bytes()


def as_exported(layout: Layout) -> Layout:
    """The layout that is read back from its own file."""
    with saved(_unit(layout)) as path:
        return cell_of(_merged(gds_reader.polygons_or_refusal(str(path)), path), layout.cell, path)


def new_library() -> gdstk.Library:
    return gdstk.Library("qnm-design", unit=1e-6, precision=1e-9)


def new_cell(library: gdstk.Library, name: str, shape: shapely.MultiPolygon) -> gdstk.Cell:
    polygons = (gdstk.Polygon(np.array(ring) / 1000, *gds_reader.LAYER) for ring in keyholed(shape))
    return library.new_cell(name).add(*polygons)


@contextmanager
def saved(library: gdstk.Library, suffix: str = ".gds") -> Iterator[Path]:
    """A temporary GDS or OASIS file, as gdstk writes only to a path."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"design{suffix}")
        if suffix == ".gds":
            library.write_gds(path, max_points=0, timestamp=_TIMESTAMP)
        else:
            library.write_oas(path)
        yield path


def _unit(layout: Layout) -> gdstk.Library:
    new_cell(library := new_library(), gds_reader.CELL, layout.material)
    return library


def keyholed(shape: shapely.MultiPolygon) -> Iterator[list[Point]]:
    """Rings without holes, which GDS lacks, that cover the shape exactly.

    Each grows from a triangle by taking in its neighbours. So cuts run between existing vertices,
    and add none that the grid would move.
    """
    apex: dict[tuple[Point, Point], Point] = {}
    for triangle in rings(shapely.constrained_delaunay_triangles(shape)):
        a, b, c = map(tuple, triangle[:3].tolist())
        apex |= {(a, b): c, (b, c): a, (c, a): b}

    def take(a: Point, b: Point) -> Point:
        c = apex.pop((a, b))
        del apex[b, c], apex[c, a]
        return c

    while apex:
        a, b = min(apex)
        c = take(a, b)
        ring: list[Point] = []
        edges = [(c, a), (b, c), (a, b)]
        while edges:
            a, b = edges.pop()
            if (b, a) in apex and len(ring) + len(edges) + 2 < _MAX_POLYGON:
                c = take(b, a)
                edges += [(c, b), (a, c)]
            else:
                ring.append(a)
        yield ring
