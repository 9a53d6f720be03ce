"""Rising numbers of plane waves, and the error that is left on the last rung."""

from collections.abc import Sequence

import torch
from torch import Tensor

from inverse_design.fullwave.medium import Band
from inverse_design.fullwave.permittivity import is_lossy
from inverse_design.fullwave.solve import depth_degree
from inverse_design.fullwave.structure import Structure

RUNGS = (121, 221, 441, 885, 1517, 2561, 4001)
USUAL_TOP = 1517  # only a target's tolerance makes the solver climb higher
TOP_WITHOUT_MIRRORS = 885  # where a verdict is sure by then: the next rung takes five times as long
MAX_BYTES = 2e9
_SAFETY = 1.25


def affordable(structure: Structure, band: Band, orders: int, doubled: bool = False) -> bool:
    """The solver holds a square matrix for each depth mode, and about fourteen more; twice
    as many where the layer absorbs strongly, or if `doubled`."""
    symmetry = structure.symmetry
    side = 2 * orders / 2 ** (symmetry.mirror_x + symmetry.mirror_y)
    media = structure.stack.over(band)
    is_complex = is_lossy(complex(media.material.middle / media.fill.middle) ** 2)
    matrices = (depth_degree(structure, band, orders) + 15) * (1 + (is_complex or doubled))
    return 8 * side**2 * matrices <= MAX_BYTES


def rungs(structure: Structure, band: Band) -> list[int]:
    """At least the three that an estimate of the error needs. A layer that disperses has a second
    set of matrices, which the solution keeps and the sensitivities make again."""
    media = structure.stack.over(band)
    disperses = not (media.material.is_constant and media.fill.is_constant)
    return [*RUNGS[:3], *(n for n in RUNGS[3:] if affordable(structure, band, n, disperses))]


def remaining_error(orders: Sequence[int], changes: Sequence[Tensor]) -> Tensor:
    """The error on the last rung, from how far each earlier rung's answer is from its own.

    Errors fall at least as fast as 1/N, so a change d from N′ to N leaves d N′ / (N − N′). They do
    not fall steadily, and two rungs can agree by chance: the worst earlier rung counts.
    """
    *earlier, last = orders
    bounds = [change * n / (last - n) for n, change in zip(earlier, changes, strict=True)]
    return _SAFETY * torch.stack(bounds).amax(0)


def wavering(changes: Sequence[Tensor]) -> Tensor:
    """The spread of the last three rungs' answers, where the last four do not move one way; else 0.

    A feature that is finer than the plane waves resolve, such as a tiny hole, makes answers waver.
    `changes` are the earlier rungs' answers less the last one's.
    """
    answers = torch.stack([*changes[-3:], torch.zeros_like(changes[0])])
    steps = answers.diff(dim=0)
    turned = (steps[1:] * steps[:-1] < 0).any(0)
    return turned * (answers[-3:].amax(0) - answers[-3:].amin(0))
