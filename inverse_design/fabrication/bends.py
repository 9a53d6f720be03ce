"""The rules as smooth bounds on a level's edge.

A ball as wide as the rule must roll along the edge, inside and outside. The largest that touches at
p, with the normal n, and leaves out another point p + d has the radius |d|² / (2 d·n). Nearby
points so bound the curvature, and distant ones the necks and gaps.

Edges whose directions differ by more than a right angle must also be a rule apart. So a bend that
goes on that far, as at a tip, must be wider than the ball.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from inverse_design.fabrication.morphology import pieces
from inverse_design.fabrication.process import Fabrication
from inverse_design.geometry.levelset import Edge, LevelSet
from inverse_design.runtime.leastsquares import Linear

_WATCHED = 2.0  # balls up to this many times the rule get a row
_WATCHED_TIPS = 0.25  # and tips that are within this share of the rule
# The change of the normal from which points must be a rule apart. It stops short of a right angle,
# as a polygon's edges turn on beyond its vertices, and the grid turns them at random.
_FULL_TURN = 2 * math.sin(math.radians(75) / 2)
_AREA_MARGIN = 1.06  # areas are counted in pixels


class _Ball(NamedTuple):
    side: int  # −1 in the material, and 1 outside it
    radius: float
    apart: Tensor  # (points, points, 2): from each point to the others' copies nearest to its ball
    squares: Tensor  # of those distances


def rule_misses(
    level: LevelSet,
    edge: Edge,
    directions: Tensor,
    period: float,
    rules: Fabrication,
    margin_nm: float,
) -> Linear:
    """How far the edge misses the rules, in nanometres of radius, as steps are measured too."""
    if not len(edge.points):
        return Linear(np.zeros(0), np.zeros(0, bool), np.zeros((0, len(directions))))
    shifts = edge.shifts(directions)
    turns = _turns(level, edge, directions, shifts)
    parts = []
    for side, least in ((-1, rules.min_width_nm), (1, rules.min_gap_nm)):
        radius = (least / 2 + margin_nm) / period
        apart = edge.points - edge.points[:, None]
        apart -= ((apart - side * radius * edge.normals[:, None]) / edge.size).round() * edge.size
        ball = _Ball(side, radius, apart, apart.square().sum(-1))
        parts += [bound(edge, ball, shifts, turns) for bound in (_balls, _tips)]
    if rules.min_area_nm2:
        parts += [
            _areas(level, edge, side, rules.min_area_nm2 / period**2, shifts) for side in (-1, 1)
        ]
    values, slopes = (torch.cat(each).numpy(force=True) for each in zip(*parts, strict=True))
    return Linear(period * values, np.ones(len(values), bool), slopes)


def _tangents(edge: Edge) -> Tensor:
    return edge.normals.flip(1) * torch.tensor([-1, 1])


def _turns(level: LevelSet, edge: Edge, directions: Tensor, shifts: Tensor) -> Tensor:
    """How far each normal swings towards its tangent, as (directions, points)."""
    (nx, ny), (tx, ty) = edge.normals.T, _tangents(edge).T
    xx, xy, yy = (edge.sampled(level.values, *by) for by in ((2, 0), (1, 1), (0, 2)))
    twist = tx * (xx * nx + xy * ny) + ty * (xy * nx + yy * ny)
    slope = tx * edge.sampled(directions, 1, 0) + ty * edge.sampled(directions, 0, 1)
    return -(slope + twist * shifts) / edge.rise


def _balls(edge: Edge, ball: _Ball, shifts: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
    """Finds for each point the smallest ball that a near point allows, and that a far one does."""
    side, radius, apart, squares = ball
    normals = side * edge.normals
    curvature = 2 * (apart * normals[:, None]).sum(-1) / squares.clamp(min=1e-12)
    near = (squares > (0.02 * radius) ** 2) & (squares < radius**2)
    tightest, other = torch.stack([curvature * near, curvature * (squares >= radius**2)]).max(-1)
    watched = tightest * radius * _WATCHED > 1
    own, other, tightest = watched.nonzero()[:, 1], other[watched], tightest[watched]

    chord = apart[own, other]
    pull = normals[own] - tightest[:, None] * chord
    change = (
        shifts[:, other] * (pull * edge.normals[other]).sum(1)
        - shifts[:, own] * (pull * edge.normals[own]).sum(1)
        + turns[:, own] * side * (chord * _tangents(edge)[own]).sum(1)
    )
    return radius - 1 / tightest, (2 * change / squares[own, other] / tightest**2).T


def _tips(edge: Edge, ball: _Ball, shifts: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
    """Finds for each point the one across a bend that is nearest for how far the edge has turned.

    The distance that is needed falls off smoothly below a full turn. Necks are left to the balls.
    """
    side, radius, apart, squares = ball
    normals, tangents = edge.normals, _tangents(edge)
    own, other = (squares < (2 * radius * (1 + _WATCHED_TIPS)) ** 2).nonzero().T
    chord, cosine = apart[own, other], (normals[own] * normals[other]).sum(1)
    turned = (2 - 2 * cosine) / _FULL_TURN**2
    miss = radius * turned.clamp(max=1) - squares[own, other].sqrt() / 2
    watched = (turned > 0.5) & (cosine > -0.5) & (miss > -_WATCHED_TIPS * radius)
    watched &= side * (chord * normals[own]).sum(1) > 0
    watched &= side * (chord * normals[other]).sum(1) < 0
    ranked = watched.nonzero()[:, 0][miss[watched].argsort(descending=True, stable=True)]
    worst = ranked[np.unique(own[ranked].numpy(force=True), return_index=True)[1]]
    own, other = own[worst], other[worst]

    along = torch.nn.functional.normalize(chord[worst])
    rise = -2 * radius / _FULL_TURN**2 * (turned[worst] < 1)
    change = sum(
        turns[:, one] * rise * (tangents[one] * normals[two]).sum(1)
        + shifts[:, one] * sign * (along * normals[one]).sum(1) / 2
        for one, two, sign in ((own, other, 1), (other, own, -1))
    )
    return miss[worst], torch.as_tensor(change).T


def _areas(
    level: LevelSet, edge: Edge, side: int, least: float, shifts: Tensor
) -> tuple[Tensor, Tensor]:
    """Measures each piece of material (side −1) or hole by the radius of a disc of its area."""
    pixels = 8 * len(level.values)
    labels, endless = pieces((side * level.on_pixels(pixels) < 0).numpy(force=True))
    shape = torch.tensor(labels.shape)
    within = (edge.points / edge.size * shape + 1.5 * side * edge.normals).floor().long() % shape
    owner = torch.tensor(labels)[*within.T]
    finite = [label for label in owner.unique().tolist() if label and not endless[label]]
    radii = torch.tensor(
        [math.sqrt(np.mean(labels == label) * level.lattice.aspect / math.pi) for label in finite]
    ).double()
    lengths = (owner == torch.tensor(finite)[:, None]) * edge.lengths
    growth = -side * lengths @ shifts.T / (2 * math.pi * radii[:, None])
    return math.sqrt(_AREA_MARGIN * least / math.pi) - radii, -growth
