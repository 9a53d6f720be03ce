"""The poles of the general model.

At a detuning δ, T with its ports open has eigenvalues z(δ), and a pole is where δ = 1 / z(δ).
Mostly z hardly depends on δ, and one eigenproblem at the window's middle gives every pole nearly.
Beside a threshold of diffraction, or over a thick film, it depends on it steeply. Then the poles
are guessed from several places, and Newton's method refines them.
"""

import torch
from torch import Tensor

from inverse_design.models.general.reduction import LEAST_DECAY, Reduced, blockwise
from inverse_design.physics.response import NO_POLE
from inverse_design.physics.scattering import Poles

_NUDGE, _STEP = 1e-5, 1e-6  # for inverse iteration, and for a slope
_ROUNDS, _STEEP_ROUNDS, _SETTLED = 3, 5, 0.01
_SOUGHT = 2.5  # poles are sought this many half windows from the middle
_OVERREACH = 1.5  # a guess may lie so far from its place, over half the distance to the next
_LEAST_SPEED = 0.3  # of a line's frequency at a fixed wave vector, over that at a fixed angle


def poles_of(reduced: Reduced) -> Poles:
    """Those near the window, as (designs, poles), with NO_POLE for the rest."""
    stack, plan = reduced.stack, reduced.plan
    limit, is_steep = max(_SOUGHT * stack.spread, 0.3), plan.places > 1
    detuning, vectors = _guesses(reduced)
    for _ in range(_STEEP_ROUNDS if is_steep else _ROUNDS):
        last = detuning.where(detuning.abs() < limit, limit)
        opened, outward = reduced.opened(rest := reduced.own_rest(last))
        shift = (vectors.mH @ opened @ vectors).detach()
        shift = shift + 1j * _NUDGE * (shift.abs() + 1)
        shifted = opened - shift * torch.eye(opened.shape[-1])
        vectors = torch.linalg.solve_ex(shifted, vectors).result
        vectors = vectors / torch.linalg.vector_norm(vectors, dim=-2, keepdim=True)
        own, fields = _inverted((vectors.mH @ opened @ vectors)[..., 0, 0]), outward @ vectors
        pace = _pace(reduced, last, rest, own[..., None], fields)[..., 0]
        detuning = last + (own - last) / pace
    is_found = (detuning.abs() < limit) & ((detuning - last).abs() < _SETTLED * limit)
    if is_steep:
        is_found &= ~_repeated(detuning, vectors, is_found)
    detuning = detuning.where(is_found, limit)

    decay = -detuning.imag
    if stack.follows:  # a line is seen at a fixed angle, but its pole is at a fixed wave vector
        drift = (vectors.mH @ reduced.drift[:, :, None].to(vectors) @ vectors)[..., 0, 0].real
        held = _pace(reduced, last, rest, own[..., None], fields, holds_k=True)[..., 0]
        decay = decay * pace.real / (held.real - drift).clamp(min=_LEAST_SPEED)
    omega = torch.complex(1 + detuning.real, -decay.clamp(min=LEAST_DECAY)).sqrt()

    gain, _, _ = reduced.outlets(detuning.real.flatten(1))
    radiation = blockwise(gain, (fields[..., 0] @ plan.unfolding).flatten(1, 2)[..., None])[..., 0]
    faces = vectors[..., 0].detach() @ reduced.faces.detach().to(vectors)
    signature = (faces[..., None, :] * torch.eye(faces.shape[1])[:, None, :, None]).flatten(3)
    return Poles(
        torch.where(is_found, stack.omega[:, None, None] * omega, NO_POLE).flatten(1),
        torch.where(is_found.flatten(1)[..., None], radiation, 1),
        torch.nn.functional.normalize(signature.flatten(1, 2), dim=-1),
        plan.ports,
    )


@torch.no_grad()
def _guesses(reduced: Reduced) -> tuple[Tensor, Tensor]:
    """The detunings (designs, sectors, poles) nearest to the middle, and their vectors."""
    count, half = reduced.plan.places, reduced.stack.spread / reduced.plan.places
    middles = half * torch.arange(1 - count, count, 2, dtype=torch.float64)
    places = (middles + 0j).expand(*reduced.inverse.shape[:2], -1)
    opened, outward = reduced.opened(rest := reduced.own_rest(places))
    values, vectors = torch.linalg.eig(opened.nan_to_num(0, 0, 0).to(torch.cfloat))
    own, vectors = _inverted(values.to(places)), vectors.to(places)
    pace = _pace(reduced, places, rest, own, outward @ vectors)
    guesses = middles[:, None] + (own - middles[:, None]) / pace
    apart = (guesses.real.clamp(middles[0], middles[-1]) - middles[:, None]).abs()
    distance = guesses.abs().where(apart <= _OVERREACH * half, torch.inf).flatten(2)
    rank = distance.topk(min(reduced.plan.modes, distance.shape[-1]), largest=False).indices
    vectors = vectors.mT.flatten(2, 3).take_along_dim(rank[..., None], -2)
    return guesses.flatten(2).gather(-1, rank), vectors[..., None]


@torch.no_grad()
def _pace(
    reduced: Reduced,
    detuning: Tensor,
    rest: Tensor,
    own: Tensor,
    fields: Tensor,
    holds_k: bool = False,
) -> Tensor:
    """The slope of δ − 1 / z by δ, at detunings (designs, sectors, any). Each has its `rest`, some
    `own` values of 1 / z on a last axis, and their `fields` on the exact rows as columns."""
    if reduced.plan.places == 1:
        return torch.ones_like(own)
    ahead = reduced.own_rest(detuning + _STEP, detuning if holds_k else None)
    slope = (ahead - rest) / _STEP
    pace = 1 - own**2 * (reduced.times_rest(fields.mH, slope) * fields.mT).sum(-1)
    return pace.where(pace.abs() > _LEAST_SPEED, 1)


def _inverted(values: Tensor) -> Tensor:
    """A field that is only padding has no eigenvalue."""
    return 1 / values.where(values.abs() > 1e-3, 1e-3)


@torch.no_grad()
def _repeated(detuning: Tensor, vectors: Tensor, is_found: Tensor) -> Tensor:
    """Which guesses have ended on the pole of an earlier one."""
    is_alike = (vectors[..., 0].conj() @ vectors[..., 0].mT).abs() > 0.99
    is_near = (detuning[..., None] - detuning[..., None, :]).abs() < 2e-3
    return (is_alike & is_near & is_found[..., None, :]).tril(-1).any(-1)
