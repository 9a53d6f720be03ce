"""The solver's hot loops against this machine's matrix multiplication, and the ways of solving that
it does not use. All on one thread, for the free-form pattern without mirrors."""

import math
import time
from collections.abc import Iterator
from unittest import mock

import torch

from benchmarks.markdown import Row, duration, figure, print_table
from benchmarks.measuring import median_seconds
from benchmarks.spectrum import pixel_map
from benchmarks.speed import multiplication_rate
from inverse_design.geometry.pattern import Coverage
from inverse_design.geometry.pixels import eroded, filtered, projected
from inverse_design.runtime.devices import computing
from inverse_design.solver import operator as operators
from inverse_design.solver import subspace
from inverse_design.solver.operator import Factorisation, Operator
from inverse_design.solver.solve import Window, solve
from tests.stacks import Stack, layered

BAND = 2 * math.pi * 880 / 1650, 2 * math.pi * 880 / 1450
MIDDLE = sum(BAND) / 2


def _window(orders: int, erosion_nm: float = 0) -> Window:
    level = filtered(torch.as_tensor(pixel_map()), 0.01) - 0.5
    pattern = Coverage(projected(eroded(level, erosion_nm / 880)))
    structure = layered(pattern, torch.tensor(0.25).double(), Stack(3.48, 1.444))
    return solve(structure, BAND, orders).windows[0]


def _rates(orders: int) -> Iterator[Row]:
    window = _window(orders)
    own, fields = window.operator, window.fields
    size, modes, upright = own.transverse_count, len(own.k), len(own.g_tm)
    matrices = torch.rand(modes, size, size) + size * torch.eye(size)
    faces = torch.rand(2 * size, 2 * size)
    loops = [
        (
            "Depth modes' inverses",
            lambda: operators._invert(matrices, torch.empty_like(matrices)),
            modes * 4 / 3 * size**3,
            torch.float32,
        ),
        ("LU of the faces", lambda: torch.linalg.lu_factor(faces), 16 / 3 * size**3, torch.float32),
        (
            "Mass times fields",
            lambda: own.mass(fields),
            2 * len(fields) * modes * (size**2 + upright**2),
            torch.float64,
        ),
    ]
    for name, loop, operations, dtype in loops:
        seconds = median_seconds(loop)
        yield (
            name,
            orders,
            duration(seconds),
            f"{operations / seconds / multiplication_rate(1024, dtype):.0%}",
        )


def _diagonalised(own: Operator) -> float:
    """One eigenproblem would serve every depth mode."""
    matrix = torch.rand(own.transverse_count, own.transverse_count)
    matrices = matrix.expand(len(own.k), -1, -1) + len(matrix) * torch.eye(len(matrix))
    inverses = median_seconds(lambda: operators._invert(matrices, torch.empty_like(matrices)))
    return median_seconds(lambda: torch.linalg.eig(matrix)) / inverses


def _batched(own: Operator) -> float:
    """The inverses of eight designs at once."""
    size = own.transverse_count
    many = torch.rand(8 * len(own.k), size, size) + size * torch.eye(size)

    def invert(batches: int) -> None:
        for some in many.chunk(batches):
            operators._invert(some, torch.empty_like(some))

    return median_seconds(lambda: invert(1)) / median_seconds(lambda: invert(8))


def _borrowed(own: Operator, inverse: object) -> float:
    """The whole reduction, with something else in place of its own factorisation."""
    usual = median_seconds(lambda: subspace.reduce(own, None))
    with mock.patch.object(subspace, "Factorisation", lambda *_, **__: inverse):
        return median_seconds(lambda: subspace.reduce(own, None)) / usual


class _Iterative:
    """Exact for the lowest 121 orders, and diagonal beyond: the reduction itself then iterates.

    Its products with the mass are dense here. The comparison leaves them out, as if FFTs were free.
    """

    def __init__(self, own: Operator) -> None:
        coarse = Operator(
            own.structure,
            type(own.layer)(own.layer.pattern, own.layer.density, own.layer.normals),
            _window(121).operator.plane,
            own.depth,
            BAND,
        )
        count, self._coarse = own.te_count, Factorisation(coarse, MIDDLE)
        self._low = torch.cat([torch.arange(coarse.te_count) + part * count for part in range(3)])
        mean = 1 + (3.48**2 - 1) * own.layer.filling
        ones = torch.ones(1, len(own.k), 3 * count, dtype=torch.float64)
        self._mass, self._k, self._g = -(MIDDLE**2) * mean * ones, own.k, own.g_tm

    def solve(self, loads: torch.Tensor) -> torch.Tensor:
        k, g, mass = self._k, self._g, self._mass[0, 0, 0]
        a, b, c = loads.chunk(3, -1)
        whole = mass * (k**2 + g**2 + mass)
        parts = (
            a / (k**2 + g**2 + mass),
            ((g**2 + mass) * b + k * g * c) / whole,
            ((k**2 + mass) * c + k * g * b) / whole,
        )
        fields = torch.cat(parts, -1)
        fields[..., self._low] = self._coarse.solve(loads[..., self._low])
        return fields


def _iterated(own: Operator) -> float:
    mass = (
        median_seconds(lambda: own.mass(torch.zeros(100, len(own.k), 3 * own.te_count).double()))
        / 100
    )
    usual = median_seconds(lambda: subspace.reduce(own, None))
    iterative = _Iterative(own)
    with mock.patch.multiple(
        subspace, Factorisation=lambda *_, **__: iterative, _STEPS_PER_PLACE=200
    ):
        start = time.perf_counter()
        size = subspace.reduce(own, None).model.size
        return (time.perf_counter() - start - size * mass) / usual


def _alternatives() -> Iterator[Row]:
    for orders in (121, 441):
        own = _window(orders).operator
        nearby = Factorisation(_window(orders, 2).operator, MIDDLE)
        yield (
            "One diagonalisation for all depth modes",
            "the inverses",
            orders,
            figure(_diagonalised(own)),
        )
        yield "Batches of eight designs", "the inverses", orders, figure(_batched(own))
        yield (
            "The factorisation of a design 2 nm away",
            "the reduction",
            orders,
            figure(_borrowed(own, nearby)),
        )
    yield "Iterating from 121 plane waves", "the reduction", 441, figure(_iterated(own))


def main() -> None:
    with computing(), torch.no_grad():
        heads = "Loop", "Plane waves", "Time", "Share of the multiplication rate"
        print_table("The hot loops.", heads, (row for n in (121, 441) for row in _rates(n)))
        heads = "Way", "In place of", "Plane waves", "Time, over the usual"
        print_table("Other ways of solving.", heads, _alternatives())
