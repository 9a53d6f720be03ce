"""The general model as a simulator, and the stacks that it describes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from inverse_design.geometry.designs import Design, Designs
from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import NO_SYMMETRY, SYMMETRIES, Cell, Symmetry
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif
from inverse_design.models.general import series
from inverse_design.models.general.plan import Plan, waves_for
from inverse_design.models.general.poles import poles_of
from inverse_design.models.general.reduction import Reduced
from inverse_design.models.general.stack import Layer, Stack, Window
from inverse_design.models.simulators import Indices, Surrogate
from inverse_design.objectives.target import Wavelengths
from inverse_design.physics.light import NORMAL, Direction
from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import Poles, SMatrix, all_ports
from inverse_design.runtime.devices import cached
from surrogate.correction import Corrector
from surrogate.domain import OutsideDomainError

WINDOW_RATIO = 1.17  # the widest range of wavelengths that one factorisation serves
HIGHEST_INDEX, MOST_LOSS = 4.6, 0.1  # the latter as k / n
MOST_WAVES, MOST_MODES_IN_DEPTH, MOST_EXACT_ROWS, MOST_WINDOWS = 150, 40, 100, 12
MOST_RUN = 0.03  # of a sloped wall, in periods; it is taken as upright
_WAVES_PER_LINE = 6
_PERIODS_TRIED = 7
_MAP_PIXELS = 64
_ASYMMETRY = 1e-4  # of a series, which rounding to the grid may leave

Ranges = tuple[tuple[float, float], ...]  # of the periods along x and y, and of each thickness


@dataclass(frozen=True)
class GeneralSurrogate(Surrogate):
    """A small operator, corrected by a network. It answers for any stack that `beyond` passes, and
    under any light, across the `band` and roughly a little past its ends."""

    network: Corrector
    band: Wavelengths
    symmetry: Symmetry | None = None  # that the maps are promised, if not the device's

    def __call__(self, designs: Designs, indices: Indices | None = None) -> Response:
        device, ranges = self.problem.device, _ranges(self.problem.device, designs)
        patterns = functools.cache(functools.partial(_series, device, designs))
        symmetry = self._promised & series.mirrors(patterns((8, 8)), _ASYMMETRY)

        def reduced(window: Window, direction: Direction) -> Reduced:
            plan = _plan(device, ranges, symmetry, window, direction)
            given = [series.symmetrised(each, symmetry) for each in patterns(plan.waves.grid)]
            stack = _stack(device, designs.cell, designs.thicknesses, given, window, indices)
            return Reduced.of(stack.lit(direction, window.middle_nm), plan, self.network)

        return respond(reduced, windows_of(self.band), designs.cell[:, 0])

    @property
    def wavelengths_nm(self) -> Wavelengths:
        return self.band

    def with_symmetry(self, symmetry: Symmetry) -> Self:
        return replace(self, symmetry=symmetry)

    def of_design(self, design: Design) -> Response | None:
        return Surrogate.of_design(self.with_symmetry(design.symmetry), design)

    def require(self, designs: Designs) -> None:
        device = self.problem.device
        if cause := beyond(device, self.band, [NORMAL], _ranges(device, designs)):
            raise OutsideDomainError(f"the model does not describe {cause}")

    def _map_of(self, layout: Layout) -> Tensor:
        return series.as_map(layout.pattern, layout.cell.lattice, _MAP_PIXELS)

    @property
    def _promised(self) -> Symmetry:
        device, shared = self.problem.device, Symmetry(True, True)
        for layer in device.patterned:
            own = self.symmetry or SYMMETRIES[device.symmetry]
            if layer.kind == "phc":
                own = Motif.of(layer).symmetry
            elif layer.kind == "grating":
                own = Symmetry(own.mirror_x or (layer.lines, len(device.places)) == (1, 1), True)
            shared &= own
        return shared


def windows_of(band: Wavelengths) -> list[Window]:
    """By rising wavelength."""
    count = max(1, math.ceil(math.log(band[1] / band[0], WINDOW_RATIO)))
    return [Window(*ends) for ends in itertools.pairwise(np.geomspace(*band, count + 1).tolist())]


def respond(
    reduce: Callable[[Window, Direction], Reduced],
    windows: Sequence[Window],
    period_nm: Tensor,
    direction: Direction = NORMAL,
) -> Response:
    """A window is reduced when it is first asked about, with the gradients that are on now."""
    with_gradients = torch.enable_grad() if torch.is_grad_enabled() else torch.no_grad()
    reduced = functools.cache(with_gradients(lambda place: reduce(windows[place], direction)))
    edges = torch.tensor([each.longest_nm for each in windows[:-1]], dtype=torch.float64)

    def homes(omega: Tensor) -> Tensor:
        wavelengths = 2 * math.pi * period_nm[:, None] / omega.real
        return torch.bucketize(wavelengths.detach(), edges)

    def parts(omega: Tensor) -> list[tuple[Reduced, Tensor, Tensor]]:
        """Each window that is needed, its columns, and the entries of those that are its own."""
        home = homes(omega)
        owned = ((place, home == place) for place in home.unique().tolist())
        return [(reduced(place), at := own.any(0), own[:, at]) for place, own in owned]

    def merged(omega: Tensor, found: list[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
        whole = found[0][0].new_zeros(*omega.shape, *found[0][0].shape[2:])
        for values, columns, own in found:
            whole[:, columns] += values * own.view(*own.shape, *[1] * (values.dim() - 2))
        return whole

    def at_frequencies(omega: Tensor) -> SMatrix:
        if len(windows) == 1:
            return replace(reduced(0).scattering(omega), direction=direction)
        needed = parts(omega)
        ports = all_ports(each.plan.ports for each, _, _ in needed)
        found = [(e.scattering(omega[:, at]).with_ports(ports), at, own) for e, at, own in needed]
        values, azimuths = (
            merged(omega, [(getattr(matrix, name), at, own) for matrix, at, own in found])
            for name in ("values", "azimuths")
        )
        return SMatrix(values, ports, direction, azimuths)

    def error_at(omega: Tensor) -> Tensor:
        return merged(omega, [(e.error(omega[:, at]), at, own) for e, at, own in parts(omega)])

    def poles() -> Poles:
        found = [poles_of(reduced(place)) for place in range(len(windows))]
        ports = all_ports(each.ports for each in found)
        omega = [torch.where(homes(e.omega) == n, e.omega, NO_POLE) for n, e in enumerate(found)]
        radiation = torch.cat([each.with_ports(ports).radiation for each in found], 1)
        signature = torch.cat([each.signature for each in found], 1)
        return Poles(torch.cat(omega, 1), radiation, signature, ports)

    turn = with_gradients(lambda other: respond(reduce, windows, period_nm, other))
    return Response(
        period_nm, poles, at_frequencies, "even", error_at=error_at, direction=direction, turn=turn
    )


def beyond(
    device: Device, band: Wavelengths, directions: Sequence[Direction], ranges: Ranges | None = None
) -> str:
    """What the general model does not describe of a device under that light, or an empty text."""
    layers, places, wavelengths = device.layers, device.places, np.linspace(*band, 9)
    ranges = ranges or _ranges(device)
    if any(name[-2] == "." for name in device.materials):
        return "an anisotropic material"
    if len(windows := windows_of(band)) > MOST_WINDOWS:
        return f"a band whose ends are more than {WINDOW_RATIO**MOST_WINDOWS:.1f} times apart"
    media = [[device.superstrate], *([e.material, e.fill] for e in layers), [device.substrate]]
    for place, material in ((n, e) for n in range(places[0], places[-1] + 3) for e in media[n]):
        index = material.index(wavelengths.clip(*material.range_nm))
        if (index.imag > index.real / 2).any():
            return "a metal in or on a pattern"
        if place - 1 in places and (index.imag > MOST_LOSS * index.real).any():
            return f"a pattern whose k is above {MOST_LOSS:g} n"
        if place - 1 in places and not 0.99 < index.real.min() <= index.real.max() < HIGHEST_INDEX:
            return f"a pattern whose index is not from 1 to {HIGHEST_INDEX:g}"
    for layer, (_, thickest) in zip(layers, ranges[2:], strict=True):
        if thickest * abs(math.tan(math.radians(layer.sidewall_deg))) > MOST_RUN * ranges[0][0]:
            return f"walls that lean by more than {MOST_RUN:.0%} of the period"
    if _waves(device, _probe(device, ranges, windows[0])) > MOST_WAVES:
        return "a cell of so many wavelengths"
    steepest = max(directions, key=lambda each: abs(each.polar_deg))
    plan = _plan(device, ranges, NO_SYMMETRY, windows[0], steepest)
    if sum(plan.degrees) + len(plan.degrees) > MOST_MODES_IN_DEPTH:
        return "patterns that reach across so many wavelengths in depth"
    return "so many open orders" * (plan.exact.face.shape[1] > MOST_EXACT_ROWS)


def _ranges(device: Device, designs: Designs | None = None) -> Ranges:
    """The device's, widened where designs lie more than a nanometre outside them."""
    own = (device.periods, device.periods_y, *(each.thicknesses for each in device.layers))
    if designs is None:
        return own
    ends = torch.cat([designs.cell, designs.thicknesses], 1).detach().aminmax(dim=0)
    return tuple(
        (least if least < low - 1 else low, most if most > high + 1 else high)
        for (low, high), least, most in zip(own, ends.min.tolist(), ends.max.tolist(), strict=True)
    )


def _probe(device: Device, ranges: Ranges, window: Window) -> Stack:
    """Stacks without patterns, across the ranges of the sizes."""
    counts = (_PERIODS_TRIED, 1 if device.tied_aspect else 3, 3)
    x, y, depth = torch.cartesian_prod(*(torch.linspace(0, 1, n).double() for n in counts)).T
    low, high = torch.tensor(ranges, dtype=torch.float64).T
    sizes = low + (high - low) * torch.column_stack([x, y, *[depth] * len(device.layers)])
    if device.tied_aspect:
        sizes[:, 1] = device.tied_aspect * sizes[:, 0]
    sizes = sizes.unique(dim=0)
    empty = [torch.zeros(len(sizes), 1, 1, dtype=torch.complex64)] * len(device.places)
    return _stack(device, sizes[:, :2], sizes[:, 2:], empty, window)


def _waves(device: Device, probe: Stack) -> int:
    lines = max(each.lines for each in device.layers) * device.is_grating
    return max(waves_for(probe), _WAVES_PER_LINE * lines)


@cached
def _plan(
    device: Device, ranges: Ranges, symmetry: Symmetry, window: Window, direction: Direction
) -> Plan:
    with torch.inference_mode(False):  # a later caller may want gradients
        probe = replace(_probe(device, ranges, window), symmetry=symmetry)
        return Plan.of(probe.lit(direction, window.middle_nm), _waves(device, probe))


def _stack(
    device: Device,
    cell: Tensor,
    thicknesses: Tensor,
    patterns: Sequence[Tensor],
    window: Window,
    indices: Indices | None = None,
) -> Stack:
    def medium(owner: object, name: str, home: str = "") -> Tensor:
        """A given index has the material's own value, so only its gradient is added."""
        own = window.medium(getattr(owner, name))
        if (index := (indices or {}).get(home + name)) is not None:
            change = 2 * own[0, 0].sqrt() * (index - index.detach())
            own = own + change * torch.tensor([1, 0])
        return own.expand(len(cell), -1)

    given, layers, period = iter(patterns), [], cell[:, 0].double()
    for place, (each, thickness) in enumerate(zip(device.layers, thicknesses.T, strict=True)):
        home = f"layer[{place + 1}]." * (place != device.places[0])
        material = medium(each, "material", home)
        fill = medium(each, "fill", home) if each.kind else material
        layers.append(Layer(thickness / period, material, fill, next(given) if each.kind else None))
    middle = Cell.of(device, *(math.sqrt(a * b) for a, b in (device.periods, device.periods_y)))
    return Stack(
        middle.lattice.nominal,
        NO_SYMMETRY,
        2 * math.pi * period / window.middle_nm,
        window.spread,
        torch.full_like(period, device.tied_aspect) if device.tied_aspect else cell[:, 1] / period,
        torch.stack([medium(device, "superstrate"), medium(device, "substrate")], 1),
        tuple(layers),
        period.new_zeros(len(cell), 2),
    )


def _series(device: Device, designs: Designs, grid: tuple[int, int]) -> list[Tensor]:
    reach, found = (grid[0] // 2 - 1, max(grid[1] // 2 - 1, 0)), []
    for layer, pattern in zip(device.patterned, designs.patterns, strict=True):
        if pattern.dim() == 3:
            found.append(series.of_maps(pattern, reach))
        elif layer.kind == "grating":
            found.append(series.of_lines(pattern / designs.cell[:, :1], reach))
        else:
            found.append(series.of_shapes(Motif.of(layer), pattern, designs.cell, reach))
    return found
