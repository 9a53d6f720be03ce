"""Training data from the full-wave solver, for a family of holes in units of the period."""

import functools
import math

import torch
from torch import Tensor

from inverse_design import progress
from inverse_design.fullwave.solve import solve
from inverse_design.fullwave.structure import Stack, Structure
from inverse_design.geometry.holes import Hole
from inverse_design.geometry.pattern import perforated
from inverse_design.parallel import Executor
from surrogate.dataset import Dataset, Description
from surrogate.domain import Channel, Domain

_MIN_Q = 5.0
_ON_AXIS, _ABOVE_AXIS = 12, 20  # frequencies for each design
_HEIGHTS = (0.002, 0.08)  # the range of Im ω / Re ω above the axis


def make_dataset(
    hole: Hole, domain: Domain, samples: int, orders: int, seed: int, executor: Executor
) -> Dataset:
    parameters = _draw_designs(hole, domain, samples, seed)
    omega = _draw_frequencies(domain, samples, seed)
    work = functools.partial(_solve_design, hole, domain, orders)
    answers = []
    with progress.bar(f"Solving {samples} designs", samples) as advance:
        tasks = zip(parameters.tolist(), omega.tolist(), strict=True)
        for answer in executor.map(work, tasks):
            answers.append(answer)
            advance()
    description = Description(
        domain=domain,
        channels=_channels(hole, domain),
        source=f"solved with {orders} plane waves",
        min_q=_MIN_Q,
    )
    arrays = (
        torch.nn.utils.rnn.pad_sequence(list(part), True) for part in zip(*answers, strict=True)
    )
    return Dataset(description, parameters, omega, *arrays)


def _draw_designs(hole: Hole, domain: Domain, samples: int, seed: int) -> Tensor:
    """Evenly over the box, a few on its walls, and only holes that fit the cell."""
    low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
    sequence = torch.quasirandom.SobolEngine(len(low), scramble=True, seed=seed)
    cube = (1.06 * sequence.draw(8 * samples, dtype=torch.float64) - 0.03).clamp(0, 1)
    parameters = torch.lerp(low, high, cube)
    reach = hole.outline(parameters[:, : len(hole.parameters)], 96).abs().amax((1, 2))
    return parameters[reach < 0.5][:samples]


def _draw_frequencies(domain: Domain, samples: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    low, high = domain.omega

    def spread(count: int) -> Tensor:
        jitter = torch.rand(samples, count, generator=generator, dtype=torch.float64)
        return low + (high - low) * (torch.arange(count) + jitter) / count

    heights = torch.empty(samples, _ABOVE_AXIS, dtype=torch.float64)
    heights.uniform_(*map(math.log, _HEIGHTS), generator=generator)
    return torch.cat([spread(_ON_AXIS), spread(_ABOVE_AXIS) * (1 + 1j * heights.exp())], 1)


@torch.no_grad()
def _solve_design(
    hole: Hole, domain: Domain, orders: int, task: tuple[list[float], list[complex]]
) -> tuple[Tensor, Tensor, Tensor]:
    values, omega = task
    named = dict(zip(domain.parameters, values, strict=True))
    shape = torch.tensor([[named[name] for name in hole.parameters]], dtype=torch.float64)
    structure = Structure(
        perforated(hole.outline(shape, 96)[0]),
        torch.tensor(named["thickness"], dtype=torch.float64),
        Stack(named["material"], named["substrate"], named["superstrate"]),
        hole.symmetry,
    )
    solution = solve(structure, domain.omega, orders, _MIN_Q)
    scattering = solution.scattering(torch.tensor(omega, dtype=torch.complex128))
    return scattering, solution.poles.omega, solution.poles.radiation


def _channels(hole: Hole, domain: Domain) -> tuple[Channel, ...]:
    """A mirror keeps x and y apart; equal half spaces keep even and odd fields apart."""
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
