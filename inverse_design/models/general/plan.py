"""How small the operator may be for a range of stacks. It is settled once for a problem, so that a
design's answer does not depend on the others in its batch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from inverse_design.models.general.stack import Stack
from inverse_design.models.general.waves import Rows, Waves, plane_waves
from inverse_design.physics.light import SIDES
from inverse_design.physics.scattering import Port, ports_of

LEAST_WAVES, LEAST_LINE_WAVES = 55, 21
_RESOLVED, _RESOLVED_LINES = 0.55, 0.3  # the most that nω may be of the cutoff
_UNFELT = 2.5  # the κd of the first order, behind which a film's guided modes do not show
_MOST_FILMS = 3  # on each side of the patterns, in the core
_BENT = 8e-4  # how far the bend of an order's admittance may move a mode, in detuning
_STEEP, _PLACES = 0.03, 5  # past such a bend, poles are guessed from so many places
_LEAKY = 1e-5  # the share of an order's admittance that must radiate for it to be a port
_LEAST_LOADS = 6  # with fewer, the steps of the Krylov space would be many and small
_SPARE = 9  # fields of the Krylov space, besides the modes near the window
_CLEAR = 1e-6  # an imaginary permittivity that counts as none


@dataclass(frozen=True)
class Plan:
    waves: Waves
    core: range  # the layers that are expanded in depth: the patterns, and films that may guide
    degrees: tuple[int, ...]  # of each of those
    is_exact: Tensor  # (faces, orders): their admittance is no straight line across the window
    exact: Rows  # the zero orders come first
    loads: Rows  # `exact`, and then others from which modes are sought
    ports: tuple[Port, ...]
    unfolding: Tensor  # what each exact row adds to each port
    blocks: int  # of the Krylov space
    modes: int  # the poles that are sought in each sector
    places: int  # in the window, from which they are guessed
    absorbs: bool
    disperses: bool

    @staticmethod
    @torch.no_grad()
    def of(stack: Stack, count: int | None = None) -> "Plan":
        """For these stacks, and all between them. `count` sets the number of plane waves."""
        lit = tuple(stack.k.any(0).tolist())
        waves = plane_waves(count or waves_for(stack), stack.lattice, stack.symmetry, lit)
        core, top = core_of(stack), stack.omega * math.sqrt(1 + stack.spread)
        layers = stack.layers[core.start : core.stop]
        first = 2 * math.pi / stack.aspect.clamp(max=1)
        phases = (e.thickness * (e.highest * top**2 + first**2).sqrt() for e in layers)
        degrees = tuple(math.ceil(0.6 * float(phase.max()) + 1.7) for phase in phases)

        energy = sum(each.thickness * each.highest for each in layers) * stack.omega**2
        bend, is_port = _admittances(stack, core, waves, energy)
        is_exact, is_steep = is_port | (bend > _BENT), float(bend.max()) > _STEEP
        exact, others = waves.rows(is_exact), waves.rows(~is_exact)
        more = max(_LEAST_LOADS - exact.face.shape[1], 0)
        loads = Rows(*(torch.cat([a, b[:, :more]], 1) for a, b in zip(exact, others, strict=True)))

        # Weyl's law counts the modes up to the window's top, of which a share lies near it.
        volume = sum(e.thickness * e.highest**1.5 for e in layers) * top**3 / (3 * math.pi**2)
        area = sum(e.thickness * e.highest for e in layers) * top**2 / (2 * math.pi)
        below = area if stack.lattice.lines else volume * stack.aspect / (1 + stack.lattice.centred)
        share = float(waves.exists[:, :2].sum((1, 2)).max()) / (2 * waves.count)
        near = share * float(below.max()) * max(4 * stack.spread, 0.3)
        blocks = 1 + math.ceil((near + _SPARE) / loads.face.shape[1])
        orders = ((SIDES[f], e) for f, at in is_port.nonzero().tolist() for e in waves.images(at))
        ports = ports_of(orders)
        return Plan(
            waves,
            core,
            degrees,
            is_exact,
            exact,
            loads,
            ports,
            waves.unfolding(exact, ports),
            blocks,
            math.ceil(near + 3),
            _PLACES if is_steep else 1,
            bool((stack.media[..., 0].imag > _CLEAR).any()),
            any(bool(e.material[:, 1].any() or e.fill[:, 1].any()) for e in layers),
        )


def waves_for(stack: Stack) -> int:
    """The basis grows with the cell, so that it resolves the waves in the densest layer."""
    patterned = [each for each in stack.layers if each.series is not None]
    densest = torch.stack([each.highest for each in patterned]).amax(0)
    wavenumber = stack.omega * ((1 + stack.spread) * densest).sqrt()
    if stack.lattice.lines:
        return max(LEAST_LINE_WAVES, math.ceil(float(wavenumber.max()) / _RESOLVED_LINES / math.pi))
    cells = stack.aspect / (1 + stack.lattice.centred)
    stretch = 1 if stack.lattice.centred else max(stack.lattice.aspect, 1 / stack.lattice.aspect)
    needed = float((cells * (wavenumber / _RESOLVED) ** 2).max()) / (4 * math.pi)
    return math.ceil(max(needed, LEAST_WAVES * math.sqrt(stretch)))


def core_of(stack: Stack) -> range:
    """The patterns, all between them, and the films beside them that may guide light."""
    places = [place for place, each in enumerate(stack.layers) if each.series is not None]
    first = 2 * math.pi / stack.aspect.clamp(min=1) * (2 if stack.lattice.centred else 1)
    first = (first - stack.k.norm(dim=1)).relu()
    counts = []
    for side, films in enumerate((stack.layers[: places[0]][::-1], stack.layers[places[-1] + 1 :])):
        beyond = [*(film.highest for film in films), stack.half_spaces[:, side, 0].real]
        depth, count = torch.zeros_like(first), 0
        for place, film in enumerate(films[:_MOST_FILMS]):
            squared = first**2 - film.highest * stack.omega**2 * (1 + stack.spread)
            if (film.highest < 1).any():  # a metal
                break
            guides = (squared < 0) & (film.highest > torch.stack(beyond[place + 1 :]).amin(0))
            count = place + 1 if (guides & (depth < _UNFELT)).any() else count
            depth = depth + squared.relu().sqrt() * film.thickness
        counts.append(count)
    return range(places[0] - counts[0], places[-1] + 1 + counts[1])


def _admittances(stack: Stack, core: range, waves: Waves, energy: Tensor) -> tuple[Tensor, Tensor]:
    """For the orders on each face: how far their bend may move a mode, and which are ports."""
    count, places = len(waves.orders), torch.linspace(-1, 1, 9, dtype=torch.float64)
    detuning = (stack.spread * places).expand(len(stack), -1)
    wavevectors = stack.wavevectors(waves.orders.repeat(2, 1), detuning)
    passage = stack.passage(core, torch.arange(2).repeat_interleave(count), wavevectors, detuning)
    values = passage.admittance
    line = values[:, 4:5] + (values[:, -1:] - values[:, :1]) / 2 * places[:, None, None]
    bend = ((values - line).abs() / 2 / energy[:, None, None, None]).amax((0, 1, 3))
    leak = (passage.gain.abs() ** 2 / values.abs()).amax((0, 1, 3))
    is_port = (leak > _LEAKY).view(2, count)
    is_port[:, 0] = True
    return bend.view(2, count), is_port
