"""Triangles that fit a pattern's polygons, with thin layers along its edges and at its corners."""

from itertools import pairwise, permutations, product

import numpy as np
import shapely
import triangle


def triangulate(
    pattern: shapely.Geometry, extent: tuple[float, float], size: float, layers: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles from (0, 0) to `extent`. Opposite sides match if it is 1."""
    box = shapely.box(0, 0, *extent)
    edges = shapely.line_merge(pattern.boundary.intersection(box).difference(box.boundary))
    vertices, triangles = _coarse(edges, extent, size)
    corners = shapely.multipoints(_corners(pattern))
    for target, thickness in product((corners, edges), layers):
        vertices, triangles = _refined(vertices, triangles, target, thickness)
    return vertices, triangles


def _coarse(
    edges: shapely.Geometry, extent: tuple[float, float], size: float
) -> tuple[np.ndarray, np.ndarray]:
    """A Delaunay mesh. Where two sides must match, the outline gets no further vertices."""
    outline = shapely.box(0, 0, *extent).boundary
    drawn = shapely.segmentize(shapely.union(edges, outline), size)
    pairs = [pair for line in drawn.geoms for pair in pairwise(line.coords)]
    points, segments = np.unique(np.reshape(pairs, (-1, 2)), axis=0, return_inverse=True)
    graph = {"vertices": points, "segments": segments.reshape(-1, 2)}
    quality = f"pq18a{size**2 / 2:.8f}"
    mesh = triangle.triangulate(graph, quality + ("Y" if 1 in extent else ""))
    return mesh["vertices"], mesh["triangles"]


def _corners(pattern: shapely.Geometry) -> np.ndarray:
    """The vertices inside the cell at which the outline turns by more than 50°."""
    found = []
    for ring in shapely.get_rings(shapely.get_parts(pattern)):
        points = np.array(ring.coords)[:-1]
        steps = (np.roll(points, -1, axis=0) - points) @ [1, 1j]
        sharp = abs(np.angle(steps / np.roll(steps, 1))) > np.radians(50)
        found.append(points[sharp & (points % 1 != 0).all(axis=1)])
    return np.vstack(found)


def _refined(
    vertices: np.ndarray, triangles: np.ndarray, target: shapely.Geometry, thickness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Cuts each edge that leads far from the target, at about `thickness` from it."""

    def distance(points: np.ndarray) -> np.ndarray:
        return shapely.distance(shapely.points(points), target)

    for bridges in (True, False):
        sides = np.unique(triangles[:, list(permutations(range(3), 2))].reshape(-1, 2), axis=0)
        start, end = distance(vertices)[sides].T
        if bridges:  # An edge from the target to the target is halved first.
            far = distance(vertices[sides].mean(axis=1)) > 2.5 * thickness
            cut = far & (start + end < 1e-9) & (sides[:, 0] < sides[:, 1])
            shares = np.full(cut.sum(), 0.5)
        else:
            cut = (start < 1e-9) & (end > 2.5 * thickness)
            shares = thickness / end[cut]
        for (a, b), share in zip(sides[cut], shares, strict=True):
            split = ((triangles == a) | (triangles == b)).sum(axis=1) == 2
            halves = [
                np.where(triangles[split] == v, len(vertices), triangles[split]) for v in (a, b)
            ]
            vertices = np.vstack([vertices, vertices[a] + share * (vertices[b] - vertices[a])])
            triangles = np.vstack([triangles[~split], *halves])
    return vertices, triangles
