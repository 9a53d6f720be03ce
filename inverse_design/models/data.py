"""Training data from the full-wave solver, for holes or free form, in units of the period."""

import functools
import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from inverse_design.fullwave.solve import solve
from inverse_design.fullwave.structure import Stack, Structure
from inverse_design.geometry.holes import Hole
from inverse_design.geometry.pattern import Pattern, perforated
from inverse_design.models.maps import network_map, random_pattern
from inverse_design.parallel import Executor
from surrogate.dataset import Dataset, Description
from surrogate.domain import Channel, Domain, Interval

_MIN_Q = 5.0  # of the poles that are listed; maps are learnt from their spectra alone
_ON_AXIS, _ABOVE_AXIS = 12, 20  # frequencies for each design
_HEIGHTS = (0.002, 0.08)  # the range of Im ω / Re ω above the axis


def make_dataset(
    hole: Hole | None,
    domain: Domain,
    samples: int,
    orders: int,
    seed: int,
    executor: Executor,
    advance: Callable[[], object] = lambda: None,
) -> Dataset:
    """Of free-form patterns if there is no hole. `advance` marks each design."""
    parameters = _draw_designs(hole, domain, samples, seed)
    tasks = zip(
        parameters.tolist(),
        draw_frequencies(domain.omega, samples, seed).tolist(),
        itertools.count(seed << 24),
    )
    answers = []
    for answer in executor.map(functools.partial(_solve_design, hole, domain, orders), tasks):
        answers.append(answer)
        advance()
    return Dataset.joined(answers)


def _draw_designs(hole: Hole | None, domain: Domain, samples: int, seed: int) -> Tensor:
    """Evenly over the box, a few on its walls, and only holes that fit the cell."""
    low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
    sequence = torch.quasirandom.SobolEngine(len(low), scramble=True, seed=seed)
    cube = (1.06 * sequence.draw(8 * samples, dtype=torch.float64) - 0.03).clamp(0, 1)
    parameters = torch.lerp(low, high, cube)
    if hole is None:
        return parameters[:samples]
    reach = hole.outline(parameters[:, : len(hole.parameters)], 96).abs().amax((1, 2))
    return parameters[reach < 0.5][:samples]


def draw_frequencies(band: Interval, samples: int, seed: int) -> Tensor:
    """As (samples, frequencies): some on the real axis, and more above it."""
    generator = torch.Generator().manual_seed(seed)
    low, high = band

    def spread(count: int) -> Tensor:
        jitter = torch.rand(samples, count, generator=generator, dtype=torch.float64)
        return low + (high - low) * (torch.arange(count) + jitter) / count

    heights = torch.empty(samples, _ABOVE_AXIS, dtype=torch.float64)
    heights.uniform_(*map(math.log, _HEIGHTS), generator=generator)
    return torch.cat([spread(_ON_AXIS), spread(_ABOVE_AXIS) * (1 + 1j * heights.exp())], 1)


@torch.no_grad()
def _solve_design(
    hole: Hole | None, domain: Domain, orders: int, task: tuple[list[float], list[complex], int]
) -> Dataset:
    """A data set of one design."""
    values, omega, seed = task
    named = dict(zip(domain.parameters, values, strict=True))
    pattern: Pattern
    if hole is None:
        pattern, symmetry = random_pattern(seed)
    else:
        shape = torch.tensor([[named[name] for name in hole.parameters]], dtype=torch.float64)
        pattern, symmetry = perforated(hole.outline(shape, 96)[0]), hole.symmetry
    description = Description(
        domain=domain,
        channels=_channels(hole, domain),
        source=f"solved with {orders} plane waves",
        min_q=_MIN_Q if hole else None,
    )
    structure = Structure(
        pattern,
        torch.tensor(named["thickness"], dtype=torch.float64),
        Stack(named["material"], named["substrate"], named["superstrate"]),
        symmetry,
    )
    solution = solve(structure, domain.omega, orders, description.min_q)
    frequencies = torch.tensor(omega, dtype=torch.complex128)
    arrays = (
        torch.tensor(values, dtype=torch.float64),
        torch.zeros(0, 0) if hole else network_map(pattern),
        frequencies,
        solution.scattering(frequencies),
        solution.poles.omega,
        solution.poles.radiation,
    )
    return Dataset(description, *(array[None] for array in arrays))


def _channels(hole: Hole | None, domain: Domain) -> tuple[Channel, ...]:
    """A mirror keeps x and y apart; equal half spaces keep even and odd fields apart."""
    if hole is None:
        return (Channel(block=0, ports=tuple(map(tuple, torch.eye(4).tolist()))),)
    x, y, half = (1.0, 0.0), (0.0, 1.0), math.sqrt(0.5)
    planes = [[x], [y]] if hole.symmetry.mirror_x or hole.symmetry.mirror_y else [[x, y]]
    mirrored = domain.parameters["substrate"] == domain.parameters["superstrate"]
    depths = [[(half, half)], [(half, -half)]] if mirrored else [[(1.0, 0.0), (0.0, 1.0)]]
    return tuple(
        Channel(
            block=j if hole.symmetry.diagonal else i * len(depths) + j,
            ports=tuple(
                tuple(f * e for f in face for e in field) for face in depth for field in plane
            ),
        )
        for i, plane in enumerate(planes)
        for j, depth in enumerate(depths)
    )
