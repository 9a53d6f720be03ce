"""Hierarchical finite elements on an interval and on triangles. Lengths are in periods."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations, pairwise

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import signal, sparse


class Interval:
    """Continuous piecewise polynomials φ, and the broken ones ψ that hold their slopes.

    `values` and `slopes` have a row for each Gauss point, scaled by the root of its weight, so
    that the integral of a product is a product of matrices. The first φ is the only one that is
    not zero at the start, and the last at the end.
    """

    def __init__(self, nodes: np.ndarray, degrees: Sequence[int]) -> None:
        t, weights = legendre.leggauss(max(degrees) + 4)
        widths = np.diff(nodes)
        self.points = (nodes[:-1, None] + widths[:, None] * (t + 1) / 2).ravel()
        self.root_weights = np.sqrt(widths[:, None] * weights / 2).ravel()
        shape = (len(widths), len(t), sum(degrees) + 1)
        values, slopes, broken = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        p = legendre.legvander(t, max(degrees))
        for i, (first, last) in enumerate(pairwise(np.cumsum([0, *degrees]))):
            k = np.arange(1, last - first)
            bubbles = (p[:, k + 1] - p[:, k - 1]) / (2 * k + 1)
            values[i, :, first : last + 1] = np.c_[1 - t, bubbles, 1 + t] / 2
            slopes[i, :, first : last + 1] = np.c_[-p[:, 0], p[:, k], p[:, 0]] / widths[i]
            broken[i, :, first:last] = p[:, : last - first] / widths[i]
        self.values, self.slopes, self.broken = (
            self.root_weights[:, None] * table.reshape(len(self.points), -1)
            for table in (values, slopes, broken[..., :-1])
        )


def integral(u: np.ndarray, v: np.ndarray, weight: np.ndarray | float = 1) -> sparse.csr_array:
    """∫ u weight v on an interval, without the rounding that orthogonal polynomials leave."""
    matrix = (u.T * weight) @ v
    bound = np.abs(u.T * weight) @ np.abs(v)
    return sparse.csr_array(np.where(abs(matrix) > 1e-12 * bound, matrix, 0))


def graded(length: float, smallest: float, largest: float, ratio: float) -> np.ndarray:
    """Nodes from 0 to `length` whose steps grow from `smallest` by `ratio`, up to `largest`."""
    nodes, node = [0.0], smallest
    while node < min(length / 2, largest):
        nodes.append(node)
        node *= ratio
    steps = int(np.ceil((length - nodes[-1]) / largest))
    return np.r_[nodes[:-1], np.linspace(nodes[-1], length, steps + 1)]


class Triangles:
    """Nédélec elements of the first kind for E in the plane, and nodal ones for E_z.

    `vectors` and `gradients` have two rows for each Gauss point, x and y, and `scalars` and `curls`
    have one. Rows are scaled by the root of the point's weight. Vertices with the same `labels`
    are one, which makes a side periodic.
    """

    def __init__(
        self, vertices: np.ndarray, triangles: np.ndarray, labels: np.ndarray, degree: int
    ) -> None:
        # With each triangle's vertices in rising order, neighbours agree on an edge's direction.
        triangles = np.take_along_axis(triangles, labels[triangles].argsort(axis=1), axis=1)
        corners, ids = vertices[triangles], labels[triangles]
        pairs = list(combinations(range(3), 2))
        edges = np.unique(ids[:, pairs].reshape(-1, 2), axis=0, return_inverse=True)[1]
        edges = edges.reshape(-1, 3)
        cells = np.arange(len(triangles))[:, None]

        t, w = legendre.leggauss(degree + 2)
        t, w = (t + 1) / 2, w / 2
        u, v = np.repeat(t, len(t)), np.outer(1 - t, t).ravel()
        jacobian = corners[:, 1:] - corners[:, :1]
        inverse, area = np.linalg.inv(jacobian), np.linalg.det(jacobian)
        root = np.sqrt(abs(area)[:, None] * np.outer(w * (1 - t), w).ravel())
        self.points = (corners[:, :1] + np.c_[u, v] @ jacobian).reshape(-1, 2)
        self.root_weights = root.ravel()

        def sampled(shapes: np.ndarray) -> np.ndarray:
            return polynomial.polyval2d(u, v, np.moveaxis(shapes, (-2, -1), (0, 1)))

        def covariant(shapes: np.ndarray) -> np.ndarray:
            return np.einsum("tq,tij,fjq->tqif", root, inverse, sampled(shapes))

        scalars, vectors = _shapes(degree)
        curls = _gradient(vectors[:, 1])[:, 0] - _gradient(vectors[:, 0])[:, 1]
        middles = corners[:, pairs].mean(axis=2)
        centres = corners.mean(axis=1, keepdims=True)
        scalar_dofs, self.scalar_places = _numbered(
            (ids, corners, 1),
            (edges, middles, degree - 1),
            (cells, centres, (degree - 1) * (degree - 2) // 2),
        )
        vector_dofs, self.vector_places = _numbered(
            (edges, middles, degree), (cells, centres, degree * (degree - 1))
        )
        self.scalars = _gathered(root[..., None] * sampled(scalars).T, scalar_dofs)
        self.gradients = _gathered(covariant(_gradient(scalars)), scalar_dofs)
        self.vectors = _gathered(covariant(vectors), vector_dofs)
        self.curls = _gathered((root / area[:, None])[..., None] * sampled(curls).T, vector_dofs)


def _gradient(shapes: np.ndarray) -> np.ndarray:
    """The gradients of polynomials, whose last two axes hold the powers of x and of y."""
    powers = np.arange(shapes.shape[-1])
    slopes = np.roll(shapes * powers[:, None], -1, axis=-2), np.roll(shapes * powers, -1, axis=-1)
    return np.stack(slopes, axis=-3)


def _shapes(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The scalar and the vector shapes on the unit triangle: of vertices, edges, then inside."""
    size = degree + 1
    lam = np.zeros((3, size, size))  # the barycentric coordinates
    lam[:, :2, :2] = [[[1, -1], [-1, 0]], [[0, 0], [1, 0]], [[0, 1], [0, 0]]]

    def times(*factors: np.ndarray) -> np.ndarray:
        return reduce(signal.convolve2d, factors)[:size, :size]

    def whitney(i: int, j: int, *factors: np.ndarray) -> list[np.ndarray]:
        slopes = _gradient(lam)
        form = lam[i] * slopes[j, :, :1, :1] - lam[j] * slopes[i, :, :1, :1]
        return [times(component, *factors) for component in form]

    def monomials(total: int) -> list[list[np.ndarray]]:
        return [
            [lam[0]] * a + [lam[1]] * b + [lam[2]] * (total - a - b)
            for a in range(total + 1)
            for b in range(total + 1 - a)
        ]

    scalars, vectors = list(lam), []
    for i, j in combinations(range(3), 2):
        on_edge = [times(lam[i], lam[j], *[lam[j] - lam[i]] * k) for k in range(degree - 1)]
        scalars += on_edge
        vectors += [whitney(i, j), *map(_gradient, on_edge)]
    scalars += [times(*lam, *factors) for factors in monomials(degree - 3)]
    for factors in monomials(degree - 2):
        vectors += [whitney(0, 1, lam[2], *factors), whitney(1, 2, lam[0], *factors)]
    return np.array(scalars), np.array(vectors)


def _numbered(*entities: tuple[np.ndarray, np.ndarray, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's unknowns, and where each unknown lies, from (ids, places, count on each)."""
    dofs, places, start = [], [], 0
    for ids, place, count in entities:
        dofs.append((start + count * ids[..., None] + np.arange(count)).reshape(len(ids), -1))
        places.append(np.repeat(place, count, axis=1))
        start += count * (ids.max() + 1)
    located = np.zeros((start, 2))
    located[np.hstack(dofs)] = np.hstack(places)
    return np.hstack(dofs), located


def _gathered(table: np.ndarray, dofs: np.ndarray) -> sparse.csc_array:
    """Samples by (triangle, ..., shape), as one matrix with a column for each unknown."""
    table = table.reshape(len(dofs), -1, dofs.shape[1])
    columns = np.broadcast_to(dofs[:, None], table.shape).ravel()
    starts = np.arange(0, table.size + 1, dofs.shape[1])
    return sparse.csr_array((table.ravel(), columns, starts)).tocsc()
