"""Draws the model space of a DXF file."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import ezdxf.filemanagement
import ezdxf.path
import numpy as np
import shapely

from inverse_design.geometry.polygons import enclosed, valid
from inverse_design.io.canvas import SAGITTA_NM, Canvas, listing, placed, placement

# By the header's $INSUNITS. A drawing without a unit is in micrometres, as it is to KLayout.
_UNITS_NM = {0: 1e3, 1: 25.4e6, 4: 1e6, 5: 1e7, 6: 1e9, 8: 25.4, 9: 25.4e3, 11: 0.1, 12: 1, 13: 1e3}
_CURVES = ("LWPOLYLINE", "POLYLINE", "CIRCLE", "ELLIPSE", "SPLINE", "ARC", "LINE", "SOLID", "TRACE")
_TEXTS = ("TEXT", "MTEXT", "ATTDEF")


def draw_dxf(path: Path, canvas: Canvas) -> None:
    closed: dict[str, list[shapely.Geometry]] = defaultdict(list)

    def draw(entities: Any, matrix: np.ndarray, inherited: str, depth: int) -> None:
        for entity in entities:
            kind = entity.dxftype()
            own = entity.dxf.layer if entity.dxf.is_supported("layer") else "0"
            layer = inherited if own == "0" else _layer(own)
            if kind in _TEXTS:
                canvas.ignore("text")
            elif kind == "INSERT":
                block = entity.block()
                if block is None or block.block_record.is_xref:
                    name = entity.dxf.name[:60]
                    raise ValueError(f"it refers to the block {name!r}, which it lacks")
                copies = entity.multi_insert() if entity.mcount > 1 else [entity]
                canvas.count_copies(entity.mcount, depth + 1)
                for each in copies:
                    own_matrix = np.array(list(each.matrix44().rows())).T[np.ix_(*[[0, 1, 3]] * 2)]
                    draw(block, matrix @ own_matrix, layer, depth + 1)
            elif kind == "HATCH":
                rings = (_points(each, matrix) for each in ezdxf.path.from_hatch(entity))
                canvas.area(layer, enclosed(np.vstack([ring, ring[:1]]) for ring in rings), matrix)
            elif kind in _CURVES and (kind != "POLYLINE" or entity.is_2d_polyline):
                if _draw_curve(entity, canvas, layer, matrix):
                    closed[layer].append(valid(canvas.layers[layer][-1]))
            else:
                canvas.cannot_read(layer, f"an entity of the kind {listing([kind])}")

    document = ezdxf.filemanagement.readfile(path)
    # Where a file has no header, ezdxf makes one up, in metres.
    unit = document.units if b"$INSUNITS" in path.read_bytes() else 0
    if unit not in _UNITS_NM:
        raise ValueError(f"its unit, $INSUNITS = {unit}, is not read; save it in micrometres")
    if not unit:
        canvas.notes.append("It names no unit, so it was read in micrometres.")
    draw(document.modelspace(), placement(scale=_UNITS_NM[unit]), "0/0", 0)
    for layer, shapes in closed.items():
        inner = shapely.STRtree(shapes).query(shapes, "contains_properly")[1]
        if len(inner):
            what = "an outline inside another, which could be a hole,"
            canvas.cannot_read(layer, what, shapely.get_coordinates(shapes[inner[0]])[0])


def _layer(name: str) -> str:
    """Numbered layers, ours and KLayout's, are named as in GDS."""
    numbers = re.fullmatch(r"(\d{1,9})|L(\d{1,9})D(\d{1,9})", name)
    return f"{int(numbers[1] or numbers[2])}/{int(numbers[3] or 0)}" if numbers else name


def _draw_curve(entity: Any, canvas: Canvas, layer: str, matrix: np.ndarray) -> bool:
    """Returns whether it is a closed outline."""
    curve, widths = ezdxf.path.make_path(entity), _widths(entity)
    points = _points(curve, matrix)
    if not len(points):
        points = np.array([curve.start.vec2])
    if len(widths) > 1:
        canvas.cannot_read(layer, "a line whose width varies", placed(points, matrix)[0])
    elif (width := max(widths, default=0)) or not curve.is_closed:
        spine = np.vstack([points, points[1:2]]) if curve.is_closed else points
        canvas.path(layer, spine, width, (0, 0), matrix)
    else:
        canvas.polygon(layer, points, matrix)
        return True
    return False


def _widths(entity: Any) -> set[float]:
    """The widths at the ends of a polyline's legs."""
    if entity.dxftype() == "LWPOLYLINE":
        legs = [[each or entity.dxf.const_width for each in leg] for leg in entity.get_points("se")]
    elif entity.dxftype() == "POLYLINE":
        start, end = entity.dxf.default_start_width, entity.dxf.default_end_width
        legs = [
            [v.dxf.get("start_width", start), v.dxf.get("end_width", end)] for v in entity.vertices
        ]
    else:
        return set()
    return {abs(each) for leg in legs[: None if entity.is_closed else -1] for each in leg}


def _points(curve: ezdxf.path.Path, matrix: np.ndarray) -> np.ndarray:
    placed(np.array([each.vec2 for each in curve.control_vertices()]).reshape(-1, 2), matrix)
    sagitta = SAGITTA_NM / abs(matrix[:2, :2]).max()
    return np.array([each.vec2 for each in curve.flattening(sagitta)]).reshape(-1, 2)
