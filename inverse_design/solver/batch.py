"""Solutions as the `Response` of a batch of designs, which is what targets ask of."""

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from inverse_design.geometry.structure import Structure
from inverse_design.physics.light import Direction
from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import (
    Poles,
    SMatrix,
    all_ports,
)
from inverse_design.solver.solve import Solution


class Solved(Protocol):
    @property
    def structure(self) -> Structure: ...
    @property
    def direction(self) -> Direction: ...
    @property
    def poles(self) -> Poles: ...
    @property
    def wetted(self) -> Solution: ...
    def evaluate(self, answer: Callable[[Solution], Tensor]) -> Tensor: ...
    def s_matrix(self, omega: Tensor) -> SMatrix: ...
    def under(self, direction: Direction) -> "Solved": ...


def respond(solutions: Sequence[Solved]) -> Response:
    """As a batch of designs."""

    def at_frequencies(omega: Tensor) -> SMatrix:
        pairs = zip(solutions, omega, strict=True)
        return SMatrix.joined([solution.s_matrix(row) for solution, row in pairs], stack=True)

    def poles() -> Poles:
        ports = all_ports(each.poles.ports for each in solutions)
        found = [each.poles.with_ports(ports) for each in solutions]
        count = max(1, *(len(each.omega) for each in found))

        def stacked(name: str, filler: complex) -> Tensor:
            rows = [getattr(each, name) for each in found]
            fillers = (row.new_full((count - len(row), *row.shape[1:]), filler) for row in rows)
            return torch.stack([torch.cat(pair) for pair in zip(rows, fillers, strict=True)])

        parts = stacked("omega", NO_POLE), stacked("radiation", 1), stacked("signature", 0)
        return Poles(*parts, ports)

    def turn(direction: Direction) -> Response:
        return respond([each.under(direction) for each in solutions])

    def intensities(region: str, omega: Tensor) -> SMatrix:
        def of_one(solved: Solved, row: Tensor) -> Tensor:
            return solved.evaluate(lambda each: each.intensity(region).values(row))

        return SMatrix(torch.stack(list(map(of_one, solutions, omega))), direction=direction)

    def probe(name: str) -> Response:
        if name == "cover":
            return respond([each.wetted for each in solutions])
        return Response(period_nm, poles, functools.partial(intensities, name), direction=direction)

    period_nm = torch.tensor([each.structure.period_nm for each in solutions], dtype=torch.float64)
    direction = solutions[0].direction
    return Response(period_nm, poles, at_frequencies, direction=direction, turn=turn, probe=probe)
