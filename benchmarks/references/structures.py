"""The seeded structures. Both sets come from the same families, and differ only in their seeds."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import gdstk
import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity

from benchmarks.references import SetName, Structure

# A family draws the material about the cell's centre, in nm, for a period.
Family = Callable[[Generator, int], shapely.Geometry]

_SEEDS = {"tuning": 1, "held-out": 2}
_METALS = (0.05 + 4.8j, 0.52 + 10.7j, 3.5 + 4j)
_FAULTS = Path(__file__).parents[2] / "tests" / "data" / "faults"


def _strips(period: int, *walls: float) -> shapely.Geometry:
    pairs = np.reshape(walls, (-1, 2))
    return shapely.union_all([shapely.box(a, -period / 2, b, period / 2) for a, b in pairs])


def _outline(radius: Callable[[np.ndarray], np.ndarray], count: int = 48) -> shapely.Polygon:
    angle = 2 * np.pi * np.arange(count) / count
    return shapely.Polygon(np.c_[np.cos(angle), np.sin(angle)] * radius(angle)[:, None])


def _oval(width: float, length: float, count: int = 48) -> shapely.Polygon:
    return affinity.scale(_outline(np.ones_like, count), width / 2, length / 2, origin=(0, 0))


def _rounded(width: float, length: float, radius: float) -> shapely.Polygon:
    x, y = width / 2 - radius, length / 2 - radius
    return shapely.box(-x, -y, x, y).buffer(radius, quad_segs=4)


def _pair(shape: shapely.Geometry, gap: float) -> shapely.Geometry:
    right = affinity.translate(shape, gap / 2 - shape.bounds[0])
    return right | affinity.scale(right, -1, 1, origin=(0, 0))


def _etched(family: Family) -> Family:
    return lambda rng, p: shapely.box(-p / 2, -p / 2, p / 2, p / 2) - family(rng, p)


def _ridge(rng: Generator, p: int) -> shapely.Geometry:
    return _strips(p, *np.array([-0.5, 0.5]) * p * rng.uniform(0.25, 0.8))


def _two_ridges(rng: Generator, p: int) -> shapely.Geometry:
    return _strips(p, *p * (np.array([-0.42, -0.05, 0.15, 0.38]) + rng.uniform(-0.05, 0.05, 4)))


def _narrow_line(rng: Generator, p: int) -> shapely.Geometry:
    return _strips(p, *np.array([-0.5, 0.5]) * rng.uniform(50, 120))


def _split_ridge(rng: Generator, p: int) -> shapely.Geometry:
    gap, (left, right) = rng.uniform(20, 60), p * rng.uniform(0.2, 0.42, 2)
    return _strips(p, -left, -gap / 2, gap / 2, right)


def _wide_ridge(rng: Generator, p: int) -> shapely.Geometry:
    return _strips(p, *np.array([-0.5, 0.5]) * (p - rng.uniform(20, 60)))


def _disc(rng: Generator, p: int) -> shapely.Geometry:
    diameter = p * rng.uniform(0.35, 0.75)
    return _oval(diameter, diameter)


def _ellipse(rng: Generator, p: int) -> shapely.Geometry:
    return _oval(p * rng.uniform(0.3, 0.5), p * rng.uniform(0.55, 0.8))


def _rectangle(rng: Generator, p: int) -> shapely.Geometry:
    x, y = p * rng.uniform(0.18, 0.38, 2)
    return shapely.box(-x, -y, x, y)


def _patch(rng: Generator, p: int) -> shapely.Geometry:
    width, length = p * rng.uniform(0.35, 0.7, 2)
    return _rounded(width, length, rng.uniform(30, 60))


def _blob(rng: Generator, p: int) -> shapely.Geometry:
    depths = rng.uniform(-1, 1, 3) * [0.2, 0.2, 0.06]
    return _outline(lambda angle: 0.3 * p * (1 + np.cos(np.outer(angle, [2, 4, 6])) @ depths), 64)


def _bar(rng: Generator, p: int) -> shapely.Geometry:
    width = rng.uniform(50, min(120, 0.16 * p))
    return _rounded(width, rng.uniform(max(5 * width, 0.6 * p), 0.88 * p), 0.4 * width)


def _bars(rng: Generator, p: int) -> shapely.Geometry:
    return _pair(_bar(rng, p), p * rng.uniform(0.15, 0.35))


def _tilted_bars(rng: Generator, p: int) -> shapely.Geometry:
    width = rng.uniform(70, min(120, 0.15 * p))
    bar = _oval(width, rng.uniform(max(5 * width, 0.6 * p), 0.8 * p), 32)
    bar = affinity.rotate(bar, rng.uniform(5, 15))
    return _pair(bar, p / 2 - 2 * bar.bounds[2])


def _dimer(rng: Generator, p: int) -> shapely.Geometry:
    block = _rounded(p * rng.uniform(0.25, 0.36), p * rng.uniform(0.4, 0.75), rng.uniform(30, 60))
    return _pair(block, rng.uniform(20, 60))


def _close_discs(rng: Generator, p: int) -> shapely.Geometry:
    diameter = p - rng.uniform(20, 60)
    return _oval(diameter, diameter)


def _slot(rng: Generator, p: int) -> shapely.Geometry:
    width = rng.uniform(20, 60)
    return _rounded(width, p * rng.uniform(0.4, 0.8), 0.4 * width)


# For each family: its kind, how it is drawn, and how many the tuning and held-out sets hold.
_FAMILIES: dict[str, tuple[str, Family, int, int]] = {
    "ridge": ("ordinary", _ridge, 2, 4),
    "two-ridges": ("ordinary", _two_ridges, 2, 4),
    "narrow-line": ("slender", _narrow_line, 1, 2),
    "split-ridge": ("thin-gap", _split_ridge, 1, 2),
    "wide-ridge": ("thin-gap", _wide_ridge, 1, 1),
    "metal-lines": ("metal", _ridge, 3, 3),
    "hole": ("ordinary", _etched(_disc), 1, 3),
    "pillar": ("ordinary", _disc, 1, 2),
    "oval-hole": ("ordinary", _etched(_ellipse), 1, 1),
    "oval-pillar": ("ordinary", _ellipse, 0, 1),
    "block": ("ordinary", _rectangle, 1, 1),
    "blob": ("ordinary", _blob, 1, 2),
    "blob-hole": ("ordinary", _etched(_blob), 1, 2),
    "bar": ("slender", _bar, 1, 1),
    "bars": ("slender", _bars, 1, 2),
    "tilted-bars": ("slender", _tilted_bars, 0, 1),
    "dimer": ("thin-gap", _dimer, 1, 2),
    "close-pillars": ("thin-gap", _close_discs, 0, 1),
    "slot": ("thin-gap", _etched(_slot), 1, 1),
    "metal-patch": ("metal", _patch, 2, 3),
    "metal-hole": ("metal", _etched(_disc), 0, 2),
}


def names(set_name: SetName) -> list[str]:
    """The names of a set's structures."""
    column = list(_SEEDS).index(set_name)
    drawn = [f"{name}-{i + 1}" for name, row in _FAMILIES.items() for i in range(row[2:][column])]
    return drawn + (list(_FILES) if set_name == "tuning" else [])


def candidates(set_name: SetName, name: str) -> Iterator[Structure]:
    """Draws for a name, all of the same materials. The first with a few resonances is kept."""
    if name in _FILES:
        yield _from_file(name)
        return
    family, number = name.rsplit("-", 1)
    kind, draw, *_ = _FAMILIES[family]
    rng = np.random.default_rng([_SEEDS[set_name], *name.encode()])
    if kind == "metal":
        material = _METALS[(int(number) - 1) % len(_METALS)]
    else:
        index = rng.uniform(1.5 if kind == "ordinary" else 2.4, 4)
        loss = 10 ** rng.uniform(-3, -1) if rng.random() < 0.3 else 0
        material = complex(round(index, 2), round(loss, 4))
    substrate = 1.444 if rng.random() < 0.6 and abs(material) > 1.9 else 1.0
    for _ in range(20):
        period = 20 * int(rng.integers(20, 36) if material == _METALS[0] else rng.integers(30, 56))
        thickness = round(period * rng.uniform(0.05, 0.3 if kind == "metal" else 0.8))
        shortest = int(np.ceil(1.031 * substrate * period * 1.7 ** (rng.random() ** 2)))
        band = shortest, round(shortest * rng.uniform(1.105, 1.15))
        centred = shapely.transform(draw(rng, period), np.round)
        polygons = affinity.translate(centred, period / 2, period / 2).simplify(0)
        yield Structure(name, kind, period, thickness, material, substrate, 1.0, band, polygons)


_FILES = {
    "slender-bars": ("slender", 1000, 260, 3.48 + 0j, 1.444, 1.0, (1490, 1660)),
    "silver-holes": ("metal", 400, 30, 0.033 + 5.2j, 1.45, 1.0, (700, 800)),
}


def _from_file(name: str) -> Structure:
    library = gdstk.read_gds(_FAULTS / f"{name.replace('-', '_')}.gds", unit=1e-9)
    cell = cast(gdstk.Cell, library.cells[0])
    rings = [shapely.Polygon(np.round(polygon.points)) for polygon in cell.polygons]
    polygons = shapely.union_all([ring.buffer(0) for ring in rings]).simplify(0)
    return Structure(name, *_FILES[name], polygons)
