"""Draws the filled polygons of an SVG file. Its unit is the nanometre, and its viewBox the cell.

Each colour of fill counts as a layer.
"""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely

from inverse_design.geometry.polygons import valid
from inverse_design.io.canvas import Canvas, listing, placement

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SVG, _LINK = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}href"
_UNSEEN = ("defs", "title", "desc", "metadata")
_ONLY = "which is not read; keep to filled polygons, rectangles and circles, or save it as DXF"
# Any other attribute might change what is seen.
_KNOWN = re.compile(
    r"id|version|viewBox|width|height|x|y|cx|cy|r|d|points|href|transform|fill|fill-rule"
    r"|shape-rendering|\{.*"
)


def draw_svg(path: Path, canvas: Canvas) -> None:
    def draw(
        node: ElementTree.Element, matrix: np.ndarray, style: dict[str, str], depth: int
    ) -> None:
        tag = node.tag.removeprefix(_SVG)
        if tag in _UNSEEN or tag.startswith("{"):  # the latter is an editor's own
            return
        if tag == "text":
            canvas.ignore("text")
            return
        if unknown := [name for name in node.attrib if not _KNOWN.fullmatch(name)]:
            raise ValueError(f"its <{listing([tag])}> has {listing(unknown)}, {_ONLY}")
        canvas.count_copies(1, depth)
        matrix, style = matrix @ _transform(node.get("transform", "")), style | node.attrib
        layer = style["fill"].strip().lower()
        if tag == "g" or node is root:
            for child in node:
                draw(child, matrix, style, depth + 1)
        elif tag == "use":
            if (name := node.get("href", node.get(_LINK, ""))) not in named:
                raise ValueError(f"it refers to {name[:60]!r}, which it lacks")
            draw(named[name], matrix @ placement(_lengths(node, "x y")), style, depth + 1)
        elif layer == "none":
            canvas.cannot_read(layer, f"a <{listing([tag])}> without a fill")
        elif tag == "circle":
            centre, (radius,) = _lengths(node, "cx cy"), _lengths(node, "r")
            canvas.area(layer, canvas.disc(centre, radius, matrix), matrix)
        elif tag == "rect":
            corner, size = _lengths(node, "x y"), _lengths(node, "width height")
            canvas.area(layer, shapely.box(*corner, *corner + size), matrix)
        elif tag in ("path", "polygon"):
            rings = _rings(node.get("d") or "M" + node.get("points", ""))
            canvas.area(layer, _filled(rings, style["fill-rule"] == "evenodd"), matrix)
        else:
            raise ValueError(f"it has a <{listing([tag])}>, {_ONLY}")

    content = path.read_bytes()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise ValueError("it defines XML entities, which are not read")
    root = ElementTree.fromstring(content)
    named = {f"#{node.get('id')}": node for node in root.iter() if node.get("id")}
    if len(box := _numbers(root.get("viewBox", ""))) != 4:
        raise ValueError("it needs a viewBox that spans the cell, in nanometres")
    left, top, width, height = box.tolist()
    canvas.frame = width, height
    upright = placement((-left, top + height), mirrored=True)
    draw(root, upright, {"fill": "black", "fill-rule": "nonzero"}, 0)


def _numbers(text: str) -> np.ndarray:
    if re.sub(_NUMBER, "", text).replace(",", "").strip():
        raise ValueError(f"{text[:40]!r} is not made of plain numbers")
    return np.array(re.findall(_NUMBER, text), float)


def _lengths(node: ElementTree.Element, names: str) -> np.ndarray:
    return np.array([_numbers(node.get(name, "0")).item() for name in names.split()])


def _transform(text: str) -> np.ndarray:
    matrix = np.eye(3)
    for step in filter(None, (each.strip(", \t\r\n") for each in text.split(")"))):
        name, _, numbers = step.partition("(")
        match name.strip(), _numbers(numbers).tolist():
            case "matrix", [a, b, c, d, e, f]:
                matrix = matrix @ [[a, c, e], [b, d, f], [0, 0, 1]]
            case "translate", [x, *y]:
                matrix = matrix @ placement((x, sum(y)))
            case "scale", [x, *y]:
                matrix = matrix @ np.diag([x, *(y or [x]), 1])
            case "rotate", [degrees, *about]:
                centre = np.array(about or (0, 0))
                matrix = matrix @ placement(centre, math.radians(degrees)) @ placement(-centre)
            case _:
                raise ValueError(f"it has the transform {name[:20]!r}, {_ONLY}")
    return matrix


def _rings(outline: str) -> list[list[np.ndarray]]:
    rings: list[list[np.ndarray]] = [[np.zeros(2)]]
    for letter, text in re.findall(r"([^-+.,\d\seE])([-+.,\d\seE]*)", outline):
        command, numbers = letter.upper(), _numbers(text)
        if command not in "MLHVZ":
            raise ValueError(f"a path has the curve {letter!r}, {_ONLY}")
        if command == "Z":
            rings.append([rings[-1][0]])
        axes = {"H": [0], "V": [1]}.get(command, [0, 1])
        for count, step in enumerate(numbers.reshape(-1, len(axes))):
            point = rings[-1][-1].copy()
            point[axes] = step + point[axes] * letter.islower()
            if command == "M" and not count:
                rings.append([])
            rings[-1].append(point)
    return [ring for ring in rings if len(ring) > 2]


def _filled(rings: list[list[np.ndarray]], even_odd: bool) -> shapely.Geometry:
    """The faces that the rings wind around: an odd number of times, or else at all."""
    closed = [shapely.LinearRing(ring) for ring in rings]
    if not all(shapely.is_simple(closed)):
        raise ValueError(f"an outline crosses itself, {_ONLY}")
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(closed)]))
    insides = shapely.STRtree([valid(shapely.Polygon(ring)) for ring in closed])
    face, ring = insides.query(shapely.point_on_surface(faces), "within")
    winding = np.bincount(face, 2 * shapely.is_ccw(closed)[ring] - 1, len(faces))
    return shapely.union_all(faces[(winding % 2 if even_odd else winding) != 0])
