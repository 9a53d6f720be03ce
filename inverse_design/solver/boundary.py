"""The surroundings' term Y(ω) and the ports, on the faces of the patterned layers.

A row is one transverse amplitude on one face. Y joins a row to at most three others: to the face
across a gap between two layers, and, as an order's wave vector turns away from its frame, to the
other polarisation. So it is held as (frequencies, links, rows), and `links` names the other rows.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from inverse_design.physics.light import SIDES
from inverse_design.physics.medium import Band
from inverse_design.physics.scattering import ZERO_ORDERS, Port
from inverse_design.physics.surroundings import Surroundings, Tilt
from inverse_design.solver.frame import Frame
from inverse_design.solver.sweep import rough_rows

# The Y of an order far from propagating is smooth enough to be a polynomial through a few nodes,
# so it costs nothing per frequency. These span a fixed width of ω², as low-Q poles lie far from
# even a narrow band. The polynomial is tried further out, and is then good to 1e-7 in the band.
_SPAN, _TRIALS, _SMOOTH = 0.35, [-0.45, -0.5j, 0.45], 1e-5
_STEP = 1e-5  # of the wave vector, for a slope
ENTRIES_AT_ONCE = 2**18  # in one batch of frequencies: more would not stay in a CPU's cache


class Boundary:
    """Some of the rows on the `faces`, or all of them. They run face by face."""

    def __init__(
        self,
        outside: Surroundings,
        frame: Frame,
        tilt: Tilt,
        faces: tuple[int, ...],
        rows: Tensor | None = None,
    ) -> None:
        self.outside, self.frame, self.tilt, self.faces = outside, frame, tilt, faces
        self.drifts = tilt.follows or (tilt.fixed or 0) != frame.k  # away from the frame's k
        size, every = len(frame.g), torch.arange(len(faces) * len(frame.g))
        self.rows = every if rows is None else rows
        place, self.amplitude = self.rows // size, self.rows % size
        self.face = torch.tensor(faces)[place]
        self.is_outer, self.side = (place == 0) | (place == len(faces) - 1), (place > 0).long()
        self.g, self.is_tm, self.exists, self._ahead, self._aside = (
            each[self.amplitude]
            for each in (frame.g, frame.is_tm, frame.exists, frame.ahead, frame.aside)
        )
        self._turns = self.drifts and bool(frame.aside.any())
        own = torch.arange(len(self.rows))
        within = torch.full_like(every, -1).index_put((self.rows,), own)
        across = place.where(self.is_outer, place + 2 * (place % 2) - 1)
        links = torch.stack(
            [
                within[face * size + amplitude]
                for face in (place, across)[: 1 + (not self.is_outer.all())]
                for amplitude in (self.amplitude, frame.partner[self.amplitude])[: 1 + self._turns]
            ]
        )
        self.links = links.where(links >= 0, own)

    def part(self, chosen: Tensor) -> "Boundary":
        return Boundary(self.outside, self.frame, self.tilt, self.faces, self.rows[chosen])

    def admittance(
        self, omega: Tensor, sheet: float | None = None, k: Tensor | None = None
    ) -> Tensor:
        """Y(ω), at the light's wave vector unless `k` is given. On the real axis its real part
        leaves out what is lost. `Surroundings.passage` explains the sheet."""
        omega = omega.to(torch.complex128)
        (g2, *turn), outer = self._waves(omega, k), self.is_outer
        if len(self.links) == 1 + self._turns:
            outer = slice(None)  # type: ignore[assignment]
        real = None if sheet is None else omega.new_full((1,), sheet)
        like = None if real is None else (real, self._waves(real, None)[0][..., outer])
        beyond = self.outside.passage(
            omega, self.side[outer], g2[..., outer], self.is_tm[outer], like
        )
        if isinstance(outer, slice):
            return self._in_frame(beyond.admittance, *turn)
        own, across = omega.new_zeros(2, len(omega), len(self.rows)).unbind()
        own, across = own.clone(), across.clone()
        own[:, outer] = beyond.admittance
        for face in self.faces[1:-1:2]:
            upper, lower = self.face == face, self.face == face + 1
            free, gain, held = self.outside.between(
                omega, face // 2, g2[..., upper], self.is_tm[upper]
            )
            own[:, upper], own[:, lower] = free + gain**2 / held, 1 / held
            across[:, upper] = across[:, lower] = -gain / held
        return torch.cat([self._in_frame(own, *turn), self._in_frame(across, *turn)], 1)

    def ports(self, omega: Tensor) -> tuple[Tensor, Tensor]:
        """Those of `Surroundings.ports`, laid out as Y is. All rows must be on the outer faces."""
        g2, *turn = self._waves(omega + 0j, None)
        gain, direct = self.outside.ports(omega, self.side, g2, self.is_tm)
        return self._in_frame(gain, *turn), self._in_frame(direct, *turn)

    def apply(self, linked: Tensor, values: Tensor) -> Tensor:
        """A matrix (..., links, rows) on values (..., rows). It is symmetric."""
        total = linked[..., 0, :] * values
        for place in range(1, len(self.links)):
            total = total + linked[..., place, :] * values[..., self.links[place]]
        return total

    def project(self, linked: Tensor, faces: Tensor) -> Tensor:
        """Matrices (count, links, rows) between fields with these face values (size, rows)."""
        if linked.is_complex() and not faces.is_complex():
            real = self.project(linked.real, faces) + 0j
            return real + 1j * self.project(linked.imag, faces) if linked.imag.any() else real
        own, count = faces.conj().resolve_conj(), max(1, ENTRIES_AT_ONCE // max(faces.numel(), 1))
        values = [own, *(own[:, each] for each in self.links[1:])]

        def projected(linked: Tensor) -> Tensor:
            total = linked[:, None, 0] * own
            for place in range(1, len(values)):
                total.addcmul_(linked[:, None, place], values[place])
            return total @ faces.T

        parts = list(map(projected, linked.split(count)))
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _waves(self, omega: Tensor, k: Tensor | None) -> tuple[Tensor, ...]:
        """Each row's g². If the wave vectors turn, also their parts along and across the frame."""
        if not self.drifts:
            return (self.g**2,)
        drift = ((self.tilt(omega) if k is None else k) - self.frame.k)[:, None]
        ahead, aside = self.g + drift * self._ahead, drift * self._aside
        return (ahead**2 + aside**2, ahead, aside) if self._turns else (ahead**2,)

    def _in_frame(self, values: Tensor, *turn: Tensor) -> Tensor:
        """From values for true TE and TM waves."""
        if not turn:
            return values[:, None]
        ahead, aside = turn
        step = (values[:, self.links[1]] - values) * aside / (ahead**2 + aside**2 + 1e-100)
        return torch.stack([values + step * aside, step * ahead * (1 - 2 * self.is_tm.long())], 1)


class FarOrders(NamedTuple):
    """Y as a polynomial across a band, on the rows where that holds."""

    centre: float
    power: int  # the polynomial is in (ω / centre)^power − 1
    terms: Tensor  # (terms, links, rows); where k drifts, the last is the slope by k
    near: Boundary  # the other rows

    @staticmethod
    def of(boundary: Boundary, band: Band, ports: Tensor) -> "FarOrders":
        centre, (power, count) = (
            math.hypot(*band) / math.sqrt(2),
            (1, 7) if boundary.drifts else (2, 5),
        )
        nodes = [_SPAN * math.cos((node + 0.5) * math.pi / count) for node in range(count)]
        omega = centre * (1 + torch.tensor(nodes + _TRIALS, dtype=torch.complex128)).sqrt()
        exact, vander = (
            boundary.admittance(omega),
            torch.linalg.vander((omega / centre) ** power - 1, N=count),
        )
        terms = torch.linalg.solve(vander[:count], exact[:count].flatten(1))
        error = (vander[count:] @ terms).view_as(exact[count:]) - exact[count:]
        # A film's own modes may couple too weakly to show in the trial.
        guiding = max(
            (axis.middle.real for m in boundary.outside.film_media for axis in m.axes), default=0
        )
        reach = (1.1 * guiding * band[1] + boundary.tilt.sine * (band[1] - band[0])) * bool(guiding)
        near = ~(error.abs() < _SMOOTH * exact[count:, :1].abs()).all(1).all(0) | (
            boundary.g <= reach
        )
        near[ports] = True
        near = near[boundary.links].any(0) & boundary.exists
        terms = terms.view(count, *exact.shape[1:])
        if boundary.drifts:
            middle = omega.new_full((2,), centre)
            sides = boundary.admittance(
                middle, k=boundary.tilt(middle) + torch.tensor([-_STEP, _STEP])
            )
            terms = torch.cat([terms, sides.diff(dim=0) / (2 * _STEP)])
        return FarOrders(
            centre, power, terms.where(~near & boundary.exists, 0), boundary.part(near)
        )

    def factors(self, omega: Tensor, k: Tensor | None) -> Tensor:
        """Of `terms`, as (frequencies, terms)."""
        drifts = self.near.drifts
        places = (omega / self.centre) ** self.power - 1
        powers = torch.linalg.vander(places, N=len(self.terms) - drifts)
        if not drifts:
            return powers
        return torch.cat(
            [powers, (0 * omega if k is None else k - self.near.tilt(omega))[:, None]], 1
        )


class Outlets(NamedTuple):
    """How a sector's rows reach the ports."""

    boundary: Boundary  # the rows that do
    waves: Tensor  # (ports, rows): each port's part in a row
    inlets: Boundary  # those of them that light comes in by
    taken: Tensor  # (rows, inlets): ones where they are the same
    columns: Tensor  # (inlets, the ports that light comes in by)

    @staticmethod
    def of(boundary: Boundary, ports: tuple[Port, ...], every_input: bool) -> "Outlets":
        waves = face_waves(boundary, ports)
        inputs = waves[: None if every_input else len(ZERO_ORDERS)]
        leaves, enters = waves.any(0), inputs.any(0)
        taken = torch.eye(int(leaves.sum()), dtype=waves.dtype)[:, enters[leaves]]
        parts = boundary.part(leaves), waves[:, leaves], boundary.part(enters)
        return Outlets(*parts, taken, inputs[:, enters].mH)

    def factors(self, omega: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What `scattering` needs at these frequencies."""
        gain, direct = self.boundary.ports(omega)
        entering = self.taken @ self.columns
        loads, passed = (self.boundary.apply(e[:, None], entering.T).mT for e in (gain, direct))
        return gain, -2j * omega[:, None, None] * (self.taken.T @ loads), self.waves @ passed

    def leaving(self, gain: Tensor, values: Tensor) -> Tensor:
        """The ports' amplitudes, from the field on the rows (..., rows)."""
        return self.boundary.apply(gain, values) @ self.waves.T

    def scattering(self, factors: tuple[Tensor, Tensor, Tensor], answers: Tensor) -> Tensor:
        """From the answers on the rows to unit loads on the inlets, (..., rows, inlets)."""
        gain, loads, direct = factors
        return self.leaving(gain[:, None], (answers @ loads).mT).mT + direct


def face_waves(boundary: Boundary, ports: tuple[Port, ...]) -> Tensor:
    """E_x or E_y of each port's order on its outer face, for a unit amplitude on each row."""
    frame, orders = boundary.frame, torch.tensor([port.order for port in ports[::2]])
    size = len(frame.g)
    (used,) = torch.where(
        torch.isin(frame.plane.order, frame.plane.locate(torch.cat([orders, -orders]), (0, 0))[0])
    )
    units = torch.nn.functional.one_hot(used, size).double()
    waves = torch.zeros(len(ports), size, dtype=torch.complex128)
    waves[:, used] = frame.waves(orders, units).flatten(1).T.detach().to(waves)
    sides = torch.tensor([SIDES.index(port.side) for port in ports])[:, None]
    return waves[:, boundary.amplitude] * ((boundary.side == sides) & boundary.is_outer)


class Edge:
    """One sector's boundary across one band, with all that does not depend on the pattern."""

    def __init__(
        self,
        outside: Surroundings,
        frame: Frame,
        tilt: Tilt,
        faces: tuple[int, ...],
        band: Band,
        ports: tuple[Port, ...],
        every_input: bool,
    ) -> None:
        self.whole, self._band = Boundary(outside, frame, tilt, faces), band
        self.outlets = Outlets.of(self.whole, ports, every_input)
        self.far = FarOrders.of(self.whole, band, self.outlets.boundary.rows)
        self.at_ends = self.whole.admittance(torch.tensor(band, dtype=torch.float64)).detach()
        self.waves = functools.cache(functools.partial(face_waves, self.whole))
        self.for_sweep = functools.cache(self._for_sweep)

    def _for_sweep(self, frequency: float) -> list[Tensor]:
        """With the frame's own wave vector, and its amplitudes by falling g: Y on the top and the
        bottom face, and then each gap's `Surroundings.between`."""
        frame, outside = self.whole.frame, self.whole.outside
        omega = torch.tensor([frequency], dtype=torch.complex128)
        g2, is_tm = frame.g.detach()[frame.falling[0]] ** 2, frame.is_tm[frame.falling[0]]
        sides = torch.arange(2).repeat_interleave(len(g2))
        outer = outside.passage(omega, sides, g2.repeat(2), is_tm.repeat(2)).admittance.view(2, -1)
        gaps = (outside.between(omega, layer, g2, is_tm) for layer in range(len(outside.films) - 2))
        return [outer, *(torch.cat(each) for each in gaps)]

    @functools.cached_property
    def rough(self) -> Tensor:
        """Which of the near rows a series across the band must leave out."""
        near = self.far.near
        is_port = torch.isin(near.rows, self.outlets.boundary.rows)
        return (rough_rows(near.admittance, self._band) | is_port)[near.links].any(0)

    @functools.cached_property
    def thresholds(self) -> list[complex]:
        whole = self.whole
        return whole.outside.thresholds(whole.frame.plane.wavevectors, whole.tilt, self._band)

    @property
    def is_near_threshold(self) -> bool:
        low, high = self._band
        return any(abs(each - (low + high) / 2) < 0.55 * (high - low) for each in self.thresholds)


edge_of = functools.lru_cache(maxsize=32)(Edge)
