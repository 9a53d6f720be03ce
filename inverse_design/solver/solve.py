"""From a structure to its scattering matrix and poles across a band."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import EllipsisType

import torch
from torch import Tensor

from inverse_design.geometry.lattice import Lattice, Symmetry
from inverse_design.geometry.structure import Structure
from inverse_design.physics.light import NORMAL, SIDES, Direction
from inverse_design.physics.medium import Band
from inverse_design.physics.response import COVER_STEP
from inverse_design.physics.scattering import (
    Poles,
    Port,
    SMatrix,
    all_ports,
    places,
    ports_of,
    turned,
)
from inverse_design.physics.surroundings import Surroundings, Tilt
from inverse_design.runtime.devices import cached, side_by_side
from inverse_design.runtime.errors import SolverError
from inverse_design.solver.basis import Parity, bright_sectors, circular_orders, dark_sectors
from inverse_design.solver.expansion import Expansion
from inverse_design.solver.intensity import Intensity
from inverse_design.solver.operator import Lighting, Operator, tilt_of
from inverse_design.solver.windows import Window, signature_ports, solve_window, window_edges

DARK_Q = 1e8  # radiation weaker than this is too near the solver's noise to be given a Q
# Among many thresholds, broad poles take most of a solve's time to find, and show as no line.
_MANY_PORTS, _Q_AMONG_MANY = 8, 13.5
# The sizes of sectors that are solved side by side. With less, threads mostly wait for each other,
# and more would take too much memory.
THREADED = 200, 1300
_BROADEST_DARK_Q = 5.0


@dataclass(frozen=True)
class Settings:
    """What `solve` was asked, but for the structure and the direction."""

    band: Band
    min_q: float | None
    residual: float
    every_input: bool
    records: bool  # gradients
    axis: str | None = None
    needed_q: float = math.inf


@dataclass(frozen=True)
class Solution:
    expansion: Expansion
    settings: Settings
    direction: Direction
    windows: list[Window]
    turned: bool  # the y sector is the x sector, turned by 90°
    ranked_as: "Solution | None" = None  # of which it is a variant, and whose order of poles it has
    _intensities: dict[str, Intensity] = field(default_factory=dict, init=False, compare=False)
    _others: dict[Direction, "Solution"] = field(default_factory=dict, init=False, compare=False)

    def under(self, direction: Direction) -> "Solution":
        """For other light. It is solved when it is first asked for, and then kept."""
        if direction == self.direction:
            return self
        if direction not in self._others:
            if direction.is_normal and self.direction.is_normal:
                other = replace(self, direction=direction)
            elif self.ranked_as:
                other = self.ranked_as.under(direction).moved(self.expansion)
            else:
                other = self.towards(direction)
            self._others[direction] = other
        return self._others[direction]

    def towards(
        self,
        direction: Direction,
        band: Band | None = None,
        min_q: float | EllipsisType | None = ...,
    ) -> "Solution":
        """A new solve for other light, which shares the mass matrices of this one."""
        old, expansion = self.settings, self.expansion
        new = replace(old, band=band or old.band, min_q=old.min_q if min_q is ... else min_q)
        with torch.set_grad_enabled(old.records):
            if new.band[1] > expansion.band[1]:
                expansion = Expansion(self.structure, new.band, expansion.orders)
            return _solve(expansion, new, direction)

    def with_orders(self, orders: int) -> "Solution":
        """The same solve, with another number of plane waves."""
        expansion = Expansion(self.structure, self.settings.band, orders)
        return _solve(expansion, self.settings, self.direction)

    @cached_property
    def poles(self) -> Poles:
        """Those that radiate, by rising frequency."""
        return self.listed([window.poles for window in self.windows])

    @property
    def structure(self) -> Structure:
        return self.expansion.structure

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.windows[0].operator.lighting.ports

    @property
    def has_metal(self) -> bool:
        """In a patterned layer."""
        return any(window.operator.media.has_metal for window in self.windows)

    @property
    def is_scale_free(self) -> bool:
        """Whether it holds at any period, in units of that period."""
        return self.structure.is_scale_free and self.windows[0].operator.tilt.fixed is None

    @property
    def thresholds(self) -> list[float]:
        """The frequencies in the band at which an order grazes a half space."""
        (low, high), edges = self.settings.band, (each.operator.edge for each in self.windows)
        found = {round(each.real, 11) for edge in edges for each in edge.thresholds}
        return sorted(each for each in found if low <= each <= high)

    @property
    def radiated(self) -> Tensor:
        """For each of `poles`, the share of its loss that leaves through the ports."""
        return self._radiated[self._rank]

    @property
    def dark(self) -> Tensor:
        """Frequencies of the modes that could have radiated, by symmetry, but do not."""
        return self._frequencies.real[~self._is_bright].sort().values

    @property
    def _frequencies(self) -> Tensor:
        return torch.cat([each.poles.omega.detach() for each in self.windows] * (1 + self.turned))

    @property
    def _radiated(self) -> Tensor:
        return torch.cat([each.radiated for each in self.windows] * (1 + self.turned))

    @property
    def _is_bright(self) -> Tensor:
        return -2 * DARK_Q * self._frequencies.imag * self._radiated > self._frequencies.real

    @cached_property
    def _rank(self) -> Tensor:
        if self.ranked_as:
            return self.ranked_as._rank
        rank = self._frequencies.real.argsort(stable=True)
        return rank[self._is_bright[rank]]

    def origin(self, pole: int) -> tuple[Window, int, bool]:
        """The window of one of `poles`, its place there, and whether it was turned."""
        homes = [(each, place) for each in self.windows for place in range(len(each.vectors))]
        is_turned, index = divmod(int(self._rank[pole]), len(homes))
        return *homes[index], bool(is_turned)

    @torch.no_grad()
    def varied(self, structure: Structure) -> "Solution":
        """For a structure that differs very little, and has the same mirrors. As the answers are
        stationary in the fields, these are kept, and so is the order of the poles."""
        own = self.expansion
        return self.moved(Expansion(structure, own.band, own.orders, own))

    @cached_property
    def wetted(self) -> "Solution":
        return self.varied(self.structure.wetted(COVER_STEP))

    def intensity(self, region: str) -> Intensity:
        return self._intensities.setdefault(region, Intensity(self, region))

    def evaluate(self, answer: Callable[["Solution"], Tensor]) -> Tensor:
        return answer(self)

    @torch.no_grad()
    def moved(self, expansion: Expansion) -> "Solution":
        windows = [each.varied(expansion) for each in self.windows]
        return replace(self, expansion=expansion, windows=windows, ranked_as=self)

    def misfit(self, omega: Tensor) -> Tensor:
        """That of `Structure.misfit`, for the fits that this solution used."""
        misfit = torch.zeros(len(omega), 2, dtype=torch.float64)
        for window in self.windows:
            rows = window.rows(omega)
            misfit[rows] = self.structure.misfit(window.operator.band, omega[rows])
        return misfit

    def listed(self, found: list[Poles]) -> Poles:
        """Each window's poles, or a batch of their variants, in the order of `poles`."""
        if self.turned:
            ports, marks = map(
                _swapped, (self.ports, signature_ports(self.structure.lattice.nominal))
            )
            found = found + [
                Poles(each.omega, each.radiation[..., ports], each.signature[..., marks])
                for each in found
            ]
        rank = self._rank
        return Poles(
            torch.cat([each.omega for each in found], -1)[..., rank],
            torch.cat([each.radiation for each in found], -2)[..., rank, :],
            torch.cat([each.signature for each in found], -2)[..., rank, :],
            self.ports,
        )

    def scattering(self, omega: Tensor) -> Tensor:
        """The values of `s_matrix`."""
        return self.assembled(omega, [window.model.scattering for window in self.windows])

    def s_matrix(self, omega: Tensor) -> SMatrix:
        """At real or complex frequencies in the band."""
        return self.labelled(self.scattering(omega), omega)

    def labelled(self, values: Tensor, omega: Tensor) -> SMatrix:
        """Values of S at these frequencies, with their ports and the azimuth of each."""
        if len(self.ports) == len(ports_of([])):
            return SMatrix(values, self.ports, self.direction)
        real, lengths = omega.detach().real, torch.zeros(len(omega), dtype=torch.float64)
        for window in self.windows:
            lengths = window.operator.tilt(real).where(window.rows(real), lengths)
        given = (
            [port.order for port in self.ports],
            self.structure.lattice.reciprocal,
            window.operator.tilt.unit,
        )
        orders, steps, unit = (torch.tensor(each, dtype=torch.float64) for each in given)
        x, y = (orders * steps + lengths[:, None, None] * unit).unbind(-1)
        azimuths = y.atan2(x).where(x.hypot(y) > 1e-9, self.direction.azimuth)
        return SMatrix(values, self.ports, self.direction, azimuths)

    def assembled(self, omega: Tensor, parts: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        """The sum over the sectors, from each window's part (frequencies, ports, ports, ...)."""
        total = None
        for window, part_at in zip(self.windows, parts, strict=True):
            (rows,) = torch.where(window.rows(omega))
            if len(rows):
                part = part_at(omega[rows])
                if total is None:
                    total = part.new_zeros(len(omega), *part.shape[1:])
                total = total.index_add(0, rows, part)
        if total is None:
            raise ValueError("no finite frequency was given")
        if self.turned:
            swapped = _swapped(self.ports)
            total = total + total[:, swapped][:, :, swapped[: total.shape[2]]]
        return total


@cached
def _swapped(ports: tuple[Port, ...]) -> Tensor:
    return places(turned(ports), ports)


def solve(
    structure: Structure,
    band: Band,
    orders: int,
    min_q: float | None = None,
    residual: float = 1.0,
    direction: Direction = NORMAL,
    every_input: bool = False,
    axis: str | None = None,
    needed_q: float = math.inf,
) -> Solution:
    """Solves with at least `orders` plane waves, and finds the poles if `min_q` is given. S has a
    column for each zero order or, with `every_input`, for every port. If only light along the
    `axis` "x" or "y" matters, and a mirror keeps the other apart, its S and poles are left out.
    Where many orders are open, broad poles are left out too, unless their Q is above `needed_q`.

    The results are differentiable in the patterns, their layers' thicknesses and the frequency.
    Their error goes as the square of `residual`, and that of their gradients as `residual` itself.
    Raises SolverError if the solve breaks down.
    """
    settings = Settings(band, min_q, residual, every_input, torch.is_grad_enabled(), axis, needed_q)
    return _solve(Expansion(structure, band, orders), settings, direction)


def kept_symmetry(symmetry: Symmetry, direction: Direction) -> Symmetry:
    """The mirrors that hold the plane of incidence."""
    along_x, along_y = direction.sines
    return symmetry & Symmetry(not along_x, not along_y, direction.is_normal)


def _solve(expansion: Expansion, settings: Settings, direction: Direction) -> Solution:
    symmetry = kept_symmetry(expansion.stack.symmetry, direction)
    if settings.every_input:
        symmetry = replace(symmetry, diagonal=False)
    sectors = bright_sectors(symmetry) + dark_sectors(symmetry) * settings.every_input
    if settings.axis and len(sectors) == 2:
        sectors = [sectors["xy".index(settings.axis)]]
    windows = _windows(expansion, settings, direction, sectors)
    return Solution(expansion, settings, direction, windows, symmetry.diagonal)


@torch.no_grad()
def forbidden_modes(structure: Structure, band: Band, orders: int) -> Tensor:
    """Frequencies of the modes whose parity keeps them from light at normal incidence."""
    expansion, settings = (
        Expansion(structure, band, orders),
        Settings(band, _BROADEST_DARK_Q, 1, False, False),
    )
    windows = _windows(expansion, settings, NORMAL, dark_sectors(expansion.stack.symmetry))
    found = [window.poles.omega.real for window in windows]
    return torch.cat([torch.zeros(0, dtype=torch.float64), *found])


def _windows(
    expansion: Expansion, settings: Settings, direction: Direction, sectors: list[Parity]
) -> list[Window]:
    stack, band = expansion.stack, settings.band
    edges = window_edges(stack, band)
    ports = all_ports(
        _open_ports(
            stack.over(part).outside,
            tilt_of(expansion, direction, part),
            part,
            stack.lattice,
            expansion.orders,
        )
        for part in itertools.pairwise(edges)
    )
    lighting, min_q = Lighting(direction, ports, settings.every_input), settings.min_q
    if min_q is not None and len(ports) > _MANY_PORTS and not stack.lattice.lines:
        min_q = max(min_q, min(settings.needed_q, _Q_AMONG_MANY))

    def sector(parity: Parity) -> list[Window]:
        windows, start, lowest = [], band[0], -math.inf
        for count, edge in enumerate(edges[1:], 2):
            try:
                operator = Operator(expansion, parity, (start, edge), lighting)
                window = solve_window(
                    operator, min_q, settings.residual, lowest, count == len(edges)
                )
            except torch.linalg.LinAlgError as error:
                raise SolverError("the solver met a singular matrix") from error
            operator.release()
            windows.append(window)
            start = lowest = window.serves[1]
        return windows

    size = len(expansion.plane(sectors[0]).g) if sectors else 0
    threaded = THREADED[0] <= size * (2 - direction.is_normal) <= THREADED[1]
    found = side_by_side(sector, sectors) if threaded else map(sector, sectors)
    return [window for windows in found for window in windows]


@functools.lru_cache(maxsize=64)
def _open_ports(
    outside: Surroundings, tilt: Tilt, band: Band, lattice: Lattice, count: int
) -> tuple[Port, ...]:
    """Those of the basis that propagate somewhere in the band."""
    orders, omega = (
        circular_orders(count, lattice.nominal),
        torch.linspace(*band, 17, dtype=torch.float64),
    )
    steps, unit = (torch.tensor(e, dtype=torch.float64) for e in (lattice.reciprocal, tilt.unit))
    g2 = (orders * steps + tilt(omega)[:, None, None] * unit).square().sum(-1)
    found = (orders[outside.propagates(omega, side, g2)].tolist() for side in range(2))
    return ports_of(
        (side, (m, n)) for side, some in zip(SIDES, found, strict=True) for m, n in some
    )
