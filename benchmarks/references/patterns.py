"""Patterns with at least one mirror: edge elements on prisms, graded towards edges and faces.

The field is E_t(x, y) φ(z) + ẑ E_z(x, y) ψ(z), and its energy is

    |curl E_t|² + |∂E_t / ∂z − grad E_z|² − ω² ε |E|²

A mirror across the incident E is an electric wall, and one along it is a magnetic wall.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely
from scipy import sparse
from shapely import affinity

from benchmarks.references import Structure
from benchmarks.references.band import Form, System, normal_wavenumber
from benchmarks.references.elements import Interval, Triangles, graded, integral
from benchmarks.references.mesh import triangulate
from benchmarks.references.pardiso import Factors

_MARGIN = 0.2  # how far the mesh reaches into each half space


@dataclass(frozen=True)
class Resolution:
    degree: int
    size: float  # of the largest triangles, in periods
    layers: tuple[float, ...]  # how far from the edges the triangles are cut, in falling order
    thinnest: float  # of the slices beside the faces, in periods
    reach: float  # the highest plane wave on the outer planes, in units of 2π / period


def discretise(structure: Structure, polarization: str, resolution: Resolution) -> System:
    """The system of one polarisation, on the part of the cell that the mirrors leave."""
    period, height = structure.period_nm, structure.thickness_nm / structure.period_nm
    polygons = structure.polygons
    mirrored = np.array(
        [
            polygons.equals(affinity.scale(polygons, *signs, origin=(period / 2, period / 2)))
            for signs in ((-1, 1), (1, -1))
        ]
    )
    if not mirrored.any():
        raise ValueError(f"{structure.name} has no mirror, so its polarisations do not separate")
    pattern = shapely.transform(polygons, lambda points: points / period)
    extent = tuple(np.where(mirrored, 0.5, 1))
    vertices, triangles = triangulate(pattern, extent, resolution.size, resolution.layers)
    labels = np.unique(vertices.round(10) % 1, axis=0, return_inverse=True)[1]
    plane = Triangles(vertices, triangles, labels, resolution.degree)

    axis = "xy".index(polarization)
    free_vectors, free_scalars = (
        ~(mirrored[axis] & (places[:, axis].round(10) % 0.5 == 0))
        for places in (plane.vector_places, plane.scalar_places)
    )
    vectors, curls = plane.vectors[:, free_vectors], plane.curls[:, free_vectors]
    scalars, gradients = plane.scalars[:, free_scalars], plane.gradients[:, free_scalars]
    solid = shapely.contains_xy(pattern, *plane.points.T)
    contrast = np.real_if_close(structure.material**2 - structure.superstrate**2)

    z = _depth(height, abs(structure.material) * period / structure.band_nm[0], resolution)
    layer = 1.0 * ((z.points > 0) & (z.points < height))
    background = np.where(z.points < 0, structure.substrate, structure.superstrate) ** 2.0
    coupling = -vectors.T @ gradients, integral(z.slopes, z.broken)
    stiffness = Form(
        (0, 0, curls.T @ curls, integral(z.values, z.values)),
        (0, 0, vectors.T @ vectors, integral(z.slopes, z.slopes)),
        (0, 1, *coupling),
        (1, 0, coupling[0].T, coupling[1].T),
        (1, 1, gradients.T @ gradients, integral(z.broken, z.broken)),
    )
    masses = []
    for block, across, down, inside in (
        (0, vectors, z.values, np.repeat(solid, 2)),
        (1, scalars, z.broken, solid),
    ):
        part = sparse.csr_array(across)[inside]
        masses.append((block, block, across.T @ across, integral(down, down, background)))
        masses.append((block, block, contrast * (part.T @ part), integral(down, down, layer)))

    fields, g, is_tm = _plane_waves(plane.points, mirrored, axis, resolution.reach)
    fields = fields * np.repeat(plane.root_weights, 2)[:, None]
    traces = vectors.T @ (fields / np.linalg.norm(fields, axis=0))
    faces = np.eye(z.values.shape[1])
    waves = np.zeros((stiffness.starts[-1], 2 * len(g)))
    waves[: stiffness.starts[1]] = np.c_[
        np.kron(traces, faces[:, -1:]), np.kron(traces, faces[:, :1])
    ]
    index = np.repeat([structure.superstrate, structure.substrate], len(g))
    g, is_tm = np.tile(g, 2), np.tile(is_tm, 2)

    def admittance(omega: complex) -> np.ndarray:
        k_z = normal_wavenumber(index, g, omega)
        return np.where(is_tm, (index * omega) ** 2 / k_z, k_z)

    weak_loss = bool(0 < contrast.imag < 0.2 * abs(contrast.real))
    return System(stiffness, Form(*masses), waves, admittance, Factors, weak_loss)


def _depth(height: float, waves_per_period: float, resolution: Resolution) -> Interval:
    """Slices that grow away from both faces, with higher degrees in the thicker ones."""
    outside = graded(_MARGIN, resolution.thinnest, _MARGIN, 6)
    inside = graded(height / 2, resolution.thinnest, 0.5, 6)
    nodes = np.r_[-outside[:0:-1], inside, height - inside[-2:0:-1], height + outside]
    widths = np.diff(nodes)
    waves = np.where((nodes[1:] > 0) & (nodes[:-1] < height), max(waves_per_period, 1), 1)
    extra = np.floor(3.5 * widths * waves + 0.5) - (widths < 0.04) - (widths < 0.008)
    return Interval(nodes, np.maximum(resolution.degree + extra, 2).astype(int).tolist())


def _plane_waves(
    points: np.ndarray, mirrored: np.ndarray, axis: int, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standing waves that the walls allow: their E at the points, their g, and which are TM.

    A TM wave is the gradient of a product of sines and cosines, and a TE wave is that turned by
    90°. At an electric wall the first product has a node, and at a magnetic wall the second.
    """
    waves = [(np.tile(np.eye(2)[axis], len(points)), 0.0, False)]
    orders = range(int(reach) + 1)
    for m, n, *odd, is_tm in product(orders, orders, (0, 1), (0, 1), (False, True)):
        g = 2 * np.pi * np.array([m, n])
        allowed = ~mirrored | (np.array(odd) == ((np.arange(2) == axis) == is_tm))
        if 0 < np.hypot(m, n) <= reach and allowed.all() and (g >= odd).all():
            phase = g * points - np.pi / 2 * np.array(odd)
            gradient = g * np.sin(phase) * np.cos(phase)[:, ::-1]
            field = gradient if is_tm else gradient[:, ::-1] * [1, -1]
            waves.append((field.ravel(), np.hypot(*g), is_tm))
    fields, g, is_tm = zip(*waves, strict=True)
    return np.transpose(fields), np.array(g), np.array(is_tm)
