"""Checks a layout against the recipe's rules, in the middle cell of a 3 x 3 tiling."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely import MultiPolygon, affinity

from inverse_design.fabrication.bias import biased
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout, outline_of, rings
from inverse_design.recipe.schema import Fabrication, Recipe

_DISC_UNDERSIZE_NM, _DISC_REACH_NM = 2.0, 3.0
_FACING = -0.5  # edges face each other when the cosine between their directions is below this
_HAIR = 1e-6
_DETAILED = 20_000  # vertices, from which cropping a shape is worth while


@dataclass(frozen=True)
class Violation:
    rule: str
    cause: str
    at_nm: tuple[float, float]  # one of the places where it is broken


def violations(layout: Layout, recipe: Recipe) -> list[Violation]:
    """Of the design, and of any biased mask."""
    found = _violations(layout, recipe.fabrication, recipe.device.is_membrane)
    if bias := recipe.fabrication.bias_nm:
        of_mask = _violations(biased(layout, bias), recipe.fabrication, is_membrane=False)
        found += [replace(each, cause=f"in the biased mask, {each.cause}") for each in of_mask]
    return found


def _violations(layout: Layout, rules: Fabrication, is_membrane: bool) -> list[Violation]:
    material, empty = layout.tiled(layout.material), layout.tiled(layout.empty)
    found = faults(material, empty, rules, layout.box)
    for shape, name in (
        ((material, "material"), (empty, "empty space")) if rules.min_area_nm2 else ()
    ):
        small = _finite(shape, layout.cell, rules.min_area_nm2)
        found.append(("min_area_nm2", f"a piece of the {name} is too small", small))
    if is_membrane:
        found.append(
            ("islands", "a piece of the membrane is loose", _finite(material, layout.cell))
        )
    return [
        Violation(rule, cause, tuple(np.round(inside.representative_point().coords[0], 1).tolist()))
        for rule, cause, where in found
        if (inside := where.intersection(layout.box)).length > _HAIR
    ]


def faults(
    material: MultiPolygon,
    empty: MultiPolygon,
    rules: Fabrication,
    within: shapely.Polygon | None = None,
) -> list[tuple[str, str, shapely.Geometry]]:
    """For the width and the gap: the rule, how it can be broken, and where it is.

    Outside any `within`, the places may be wrong.
    """
    found = []
    for rule, shape, least, name in (
        ("min_width_nm", material, rules.min_width_nm, "material"),
        ("min_gap_nm", empty, rules.min_gap_nm, "empty space"),
    ):
        sharp = f"the {name} has too sharp a corner or too small a piece"
        near = shape
        if within and shapely.get_num_coordinates(shape) > _DETAILED:
            near = shape.intersection(within.buffer(least + 2 * _DISC_REACH_NM).envelope)
        found += [
            (rule, f"the {name} is too narrow", _narrow(shape, least)),
            (rule, sharp, _sharp(near, least)),
        ]
    return found


def _narrow(shape: MultiPolygon, least: float) -> shapely.Geometry:
    """Edges that face each other from less than `least` away, measured square to each."""
    if shape.is_empty:
        return shape
    edges = np.concatenate([np.stack([ring[:-1], ring[1:]], 1) for ring in rings(shape)])
    lines = shapely.linestrings(edges)
    along = edges[:, 1] - edges[:, 0]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    inward = along[:, ::-1] * (-1, 1)
    base = edges + _HAIR * np.stack([along + inward, inward - along], 1)
    far = base[:, ::-1] + (least - 2 * _HAIR) * inward[:, None]
    own, other = shapely.STRtree(lines).query(
        shapely.polygons(np.hstack([base, far])), "intersects"
    )
    facing = (along[own] * along[other]).sum(1) < _FACING
    mutual = np.isin(own * len(edges) + other, other * len(edges) + own)
    return shapely.MultiLineString(list(edges[np.unique(own[facing & mutual])]))


def _sharp(shape: MultiPolygon, least: float) -> shapely.Geometry:
    """What a disc of about the rule's diameter, kept inside the shape, can't come near."""
    radius = (least - _DISC_UNDERSIZE_NM) / 2
    centres = shape.buffer(-radius, quad_segs=32)
    return shape.difference(centres.buffer(radius + _DISC_REACH_NM, quad_segs=32))


def _finite(shape: MultiPolygon, cell: Cell, below: float = math.inf) -> MultiPolygon:
    """Pieces below an area that do not run on from cell to cell, and so overlap their own copy."""
    shifts = (cell.x, 0), (0, cell.y), (cell.x, cell.y), (cell.x, -cell.y)
    return MultiPolygon(
        [
            piece
            for piece in shape.geoms
            if piece.area < below
            and piece.intersection(outline_of(cell)).area
            and not any(piece.intersection(affinity.translate(piece, *by)).area for by in shifts)
        ]
    )
