"""Guesses at the poles inside a circle, from A(ω)⁻¹ along it (Beyn's method with higher moments).

A film that guides light gives A poles of its own, near which no linearisation holds. A⁻¹ has only
the true ones.
"""

import math

import torch
from torch import Tensor

from inverse_design.runtime.devices import seeded
from inverse_design.solver.reduced import ReducedModel

_POINTS, _PROBES, _BLOCKS = 40, 12, 6
_NOISE = 1e-10  # of the moments, relative to A⁻¹
_FULL = 0.85  # the share of the Hankel matrix's rank past which poles may be lost
_TRUE = 1e-4  # the relative Newton step under which a guess is no artefact of the noise


def enclosed_poles(
    model: ReducedModel, centre: complex, radius: float
) -> tuple[Tensor, Tensor] | None:
    """And their null vectors, or None if the circle has too many."""
    turns = (torch.arange(_POINTS, dtype=torch.float64) + 0.37) / _POINTS
    circle = torch.exp(2j * math.pi * turns)
    generator = seeded(0)
    probes = torch.randn(model.size, _PROBES, generator=generator, dtype=torch.float64).to(circle)
    answers = torch.linalg.solve(model.matrix(centre + radius * circle, centre.real), probes[None])
    weights = circle ** torch.arange(1, 2 * _BLOCKS + 1)[:, None] / _POINTS
    moments = torch.tensordot(weights, answers, 1)
    small, block = probes.T @ moments, torch.arange(_BLOCKS)
    first, second = (
        small[block + block[:, None] + shift].transpose(1, 2).flatten(2).flatten(0, 1)
        for shift in (0, 1)
    )
    left, sizes, right = torch.linalg.svd(first)
    rank = int((sizes > _NOISE * (probes.T @ answers).norm(dim=(1, 2)).median()).sum())
    if rank > _FULL * len(sizes):
        return None
    basis = right[:rank].mH / sizes[:rank]
    places, mixing = torch.linalg.eig(left[:, :rank].mH @ second @ basis)
    inside = places.abs() < 0.95
    omega = centre + radius * places[inside]
    vectors = (moments[:_BLOCKS].transpose(0, 1).flatten(1) @ basis @ mixing[:, inside]).T
    residual, slope = (
        (matrix @ vectors[..., None]).norm(dim=(1, 2))
        for matrix in (model.matrix(omega), model.slope(omega))
    )
    true = residual < _TRUE * abs(centre) * slope
    return omega[true], vectors[true]
