"""What a drawing holds, layer by layer and in nanometres, whatever the format of its file."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import shapely

from inverse_design.geometry.polygons import valid

MAX_VERTICES, MAX_DEPTH, FARTHEST_NM = 100_000, 100, 2**31
MAX_OUTLINES = 1000  # pieces and holes, once the polygons are merged
TOO_MANY_OUTLINES = f"it is past the limit of {MAX_OUTLINES} pieces and holes"
SAGITTA_NM = 0.1  # between a curve and its polygon


class TooManyVerticesError(ValueError):
    pass


class Canvas:
    """A reader draws on it, and is stopped at the limits, as nested arrays can be endless.

    A matrix is 3 x 3, and takes (x, y, 1) in a part's own coordinates to nanometres.
    """

    def __init__(self, most: int = MAX_VERTICES) -> None:
        self.layers: dict[str, list[shapely.Geometry]] = defaultdict(list)
        self.unread: dict[str, str] = {}  # for a layer, the first thing on it that is no area
        self.ignored: Counter[str] = Counter()  # by kind: what no mask would show
        self.notes: list[str] = []
        self.frame: tuple[float, float] | None = None  # the size of the cell, if the file has it
        self._most, self._vertices, self._copies = most, 0, 0

    def polygon(self, layer: str, points: np.ndarray, matrix: np.ndarray) -> None:
        self.area(layer, shapely.Polygon(points if len(points) > 2 else None), matrix)

    def area(self, layer: str, shape: shapely.Geometry, matrix: np.ndarray) -> None:
        self._count(vertices=max(shapely.get_num_coordinates(shape) - 1, 1))
        self.layers[layer].append(shapely.transform(shape, lambda points: placed(points, matrix)))

    def path(
        self,
        layer: str,
        points: np.ndarray,
        width: float,
        ends: tuple[float, float] | None,
        matrix: np.ndarray,
    ) -> None:
        """`ends` is how far it extends past its first and last points, or None for round ends."""
        self._count(vertices=len(points))
        start = placed(points, matrix)[0]
        if not width:
            self.cannot_read(layer, "a line of no width or length", start)
            return
        pieces = _stroke(points @ [1, 1j], width / 2, ends or (0, 0))
        if ends is None:
            pieces += [self.disc(each, width / 2, matrix) for each in (points[0], points[-1])]
        self.area(layer, shapely.union_all(valid(np.array(pieces, object))), matrix)

    def disc(self, centre: np.ndarray, radius: float, matrix: np.ndarray) -> shapely.Polygon:
        """A disc in a part's own coordinates, with enough vertices for its size once placed."""
        radius_nm = abs(placed(radius * np.eye(2), matrix * [1, 1, 0])).max()
        quarter = math.ceil(math.pi / 4 * math.sqrt(radius_nm / (2 * SAGITTA_NM)))
        return shapely.Point(centre).buffer(radius, quad_segs=max(quarter, 2))

    def cannot_read(self, layer: str, what: str, at_nm: np.ndarray | None = None) -> None:
        self._count(vertices=1)
        place = "" if at_nm is None else " at ({:.0f}, {:.0f}) nm".format(*at_nm)
        self.unread.setdefault(layer, what + place)

    def ignore(self, kind: str) -> None:
        self._count(copies=1)
        self.ignored[kind] += 1

    def copies(
        self, matrix: np.ndarray, offsets: Iterable[np.ndarray], count: int, depth: int
    ) -> Iterator[np.ndarray]:
        """Gives the matrix, moved by each of `count` offsets in its own coordinates."""
        self.count_copies(count, depth)
        return (matrix @ placement(offset) for offset in offsets)

    def count_copies(self, count: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(
                f"a cell contains itself, or nests past the limit of {MAX_DEPTH} levels"
            )
        self._count(copies=count)

    def _count(self, vertices: int = 0, copies: int = 0) -> None:
        self._vertices += vertices
        self._copies += copies
        if max(self._vertices, self._copies) > self._most:
            raise TooManyVerticesError(f"it is past the limit of {self._most} vertices or copies")


def placement(
    origin: Iterable[float] = (0, 0), angle: float = 0, scale: float = 1, mirrored: bool = False
) -> np.ndarray:
    """The matrix that mirrors in the x axis, scales, turns by radians, and then moves."""
    (x, y), sign = origin, -1 if mirrored else 1
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sign * sin, x], [sin, sign * cos, y], [0, 0, 1]])


def placed(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    moved = points @ matrix[:2, :2].T + matrix[:2, 2]
    if not (abs(moved) < FARTHEST_NM).all():
        raise ValueError(f"a coordinate is past the limit of {FARTHEST_NM} nm; check its units")
    return moved.round(6)


def listing(names: Iterable[str]) -> str:
    """The first few, for a message."""
    shown = ["".join(filter(str.isprintable, name))[:60] for name in names]
    return ", ".join(shown[:10]) + f" and {len(shown) - 10} more" * (len(shown) > 10)


def _stroke(spine: np.ndarray, half: float, ends: tuple[float, float]) -> list[shapely.Polygon]:
    """A box along each leg of a complex spine, and a wedge around each bend.

    As in KLayout, a bend is mitred up to a right angle, and a sharper one is cut off.
    """
    spine = spine[np.diff(spine, prepend=np.inf) != 0]
    along = np.exp(1j * np.angle(np.diff(spine))) if len(spine) > 1 else np.ones(1)
    spine = np.resize(spine, len(along) + 1)
    spine[[0, -1]] += -ends[0] * along[0], ends[1] * along[-1]
    left, turn = 1j * half * along, np.angle(along[1:] / along[:-1])
    outer, reach = -np.copysign(1, turn), half * np.tan(abs(turn) / 2).clip(max=1)
    before, after = spine[1:-1] + outer * left[:-1], spine[1:-1] + outer * left[1:]
    # The spine's own points are vertices of both, so that no sliver opens between them.
    start, end = spine[:-1], spine[1:]
    boxes = [start, start - left, end - left, end, end + left, start + left]
    wedges = [spine[1:-1], before, before + reach * along[:-1], after - reach * along[1:], after]
    return [
        shapely.Polygon(np.column_stack([ring.real, ring.imag]).round(9))
        for rings in (boxes, wedges)
        for ring in np.transpose(rings)
    ]
