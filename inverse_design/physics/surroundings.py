"""All that lies beyond the patterned layer's two faces: uniform films, then a half space.

Each order sees them alone, so they add one exact term Y(ω) to its energy on the face. With
κ = √(g² − εω²), a half space has Y = κ for TE and −εω²/κ for TM; at g = 0 both become the outgoing
wave's −i n ω. A film of admittance y and thickness d turns Y into

    (Y + y t) / (1 + Y t / y)          t = tanh κd

A row is a TE or TM order of wavenumber g on face 0 (top) or 1.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from inverse_design.physics.medium import Band, Medium

Films = tuple[tuple[Medium, float], ...]  # and their thicknesses, from the pattern outwards
_UNSEEN = 6.0  # the sum of κd behind which a threshold of diffraction leaves no trace


class Passage(NamedTuple):
    """Each as (frequencies, rows)."""

    admittance: Tensor
    gain: Tensor  # an outgoing field on the stack's outer face, over that on the layer's face
    direct: Tensor  # how the outer face answers a load, were the layer's face a perfect mirror


@dataclass(frozen=True)
class Surroundings:
    half_spaces: tuple[Medium, Medium]
    films: tuple[Films, Films]
    opaque: tuple[bool, bool] = (False, False)  # a metal half space has no ports

    @property
    def is_layered(self) -> bool:
        return any(self.films)

    @property
    def film_media(self) -> list[Medium]:
        return [medium for side in self.films for medium, _ in side]

    @property
    def adjacent(self) -> list[Medium]:
        pairs = zip(self.films, self.half_spaces, strict=True)
        return [films[0][0] if films else half_space for films, half_space in pairs]

    @property
    def optical_thickness(self) -> float:
        return sum(medium.middle.real * length for side in self.films for medium, length in side)

    def passage(
        self, omega: Tensor, face: Tensor, g: Tensor, is_tm: Tensor, sheet: float | None = None
    ) -> Passage:
        """Below the real axis, the orders that propagate at the frequency `sheet` are taken to do
        so; by default, those that do at the nearest real one."""
        omega = omega.to(torch.complex128)
        squared = self._squared(omega, face)
        decay = _root(g**2 - squared, 1 + 1j)
        if sheet is not None:
            real = torch.tensor([sheet], dtype=torch.complex128)
            decay = _root(decay**2, _root(g**2 - self._squared(real, face), 1 + 1j).conj())
        admittance = torch.where(is_tm, -squared / decay, decay)
        gain, direct = torch.ones_like(decay), torch.zeros_like(decay)
        for side, films in enumerate(self.films):
            for medium, thickness in reversed(films):
                film = _Film(medium, omega[:, None], g, is_tm, thickness * (face == side).double())
                admittance, share, answer = film.cross(admittance)
                gain, direct = gain * share, direct + gain**2 * answer
        return Passage(admittance, gain, direct)

    def profile(
        self,
        omega: Tensor,
        face: int,
        g: Tensor,
        is_tm: Tensor,
        distance: Tensor,
        field: Tensor,
        load: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The transverse E at distances beyond a face, its outward slope, and κ² there, each as
        (frequencies, distances, rows). `field` is E on the face, and `load` what comes in."""
        omega, distance = omega.to(torch.complex128)[:, None, None], distance[:, None]
        films, half_space = self.films[face], self.half_spaces[face]
        starts = [0.0, *itertools.accumulate(thickness for _, thickness in films)]
        passed = [(distance - at).clamp(0, d) for at, (_, d) in zip(starts, films, strict=False)]
        inner = [
            _Film(m, omega, g, is_tm, part) for (m, _), part in zip(films, passed, strict=True)
        ]
        outer = [
            _Film(m, omega, g, is_tm, d - part) for (m, d), part in zip(films, passed, strict=True)
        ]
        beyond = _Film(half_space, omega, g, is_tm, (distance - starts[-1]).clamp(min=0))

        # The wave that only goes out, from its admittance at each distance.
        squared, decay = beyond.squared, _root(g**2 - beyond.squared, 1 + 1j)
        here = torch.where(is_tm, -squared / decay, decay)
        for film in reversed(outer):
            here = film.cross(here)[0]
            squared = torch.where(film.thickness > 0, film.squared, squared)
        value, admittance = field[:, None] * (-decay * beyond.thickness).exp(), here
        for film in reversed(inner):
            admittance, share, _ = film.cross(admittance)
            value = value * share
        slope = value * here * torch.where(is_tm, g**2 / squared - 1, -1)

        # What comes in adds a standing wave, with a node on the face.
        standing, rising = 0 * load[:, None], load[:, None]
        for film in (*inner, beyond):
            wavenumber = film.squared.sqrt()
            cos, sin = (wavenumber * film.thickness).cos(), (wavenumber * film.thickness).sin()
            standing, rising = (
                standing * cos + rising * sin / wavenumber,
                rising * cos - standing * sin * wavenumber,
            )
        return value + standing, slope + rising, g**2 - squared

    def ports(self, omega: Tensor, face: Tensor) -> tuple[Tensor, Tensor]:
        """For zero orders: a port's amplitude over the field on the layer's face, and S were that
        face a perfect mirror. In an absorbing half space these are power waves."""
        omega = omega.to(torch.complex128)
        n = torch.stack([medium.real(omega) for medium in self.half_spaces], -1)[:, face]
        gain, direct = n.sqrt(), -torch.ones_like(n)
        if self.is_layered:
            _, through, back = self.passage(omega, face, torch.zeros(len(face)), face < 0)
            gain, direct = gain * through, direct - 2j * omega[:, None] * n * back
        if any(self.opaque):
            is_open = ~torch.tensor(self.opaque)[face]
            gain, direct = gain * is_open, direct * is_open
        return gain, direct

    def thresholds(self, shells: tuple[float, ...], band: Band) -> list[complex]:
        """The branch points at which an order starts to propagate in a half space, unless the films
        hide it."""
        found = []
        for half_space, films in zip(self.half_spaces, self.films, strict=True):
            g = torch.tensor(shells, dtype=torch.complex128)
            omega = g / half_space.middle
            for _ in range(0 if half_space.is_constant else 8):
                omega = g / half_space(omega.real.clamp(*band).to(g))
            nearest = omega.real.clamp(*band).to(g)
            depth = sum(
                ((g**2 - (medium(nearest) * nearest) ** 2).sqrt().real * d for medium, d in films),
                torch.zeros(len(g)),
            )
            found += omega[depth < _UNSEEN].tolist()
        return found

    def _squared(self, omega: Tensor, face: Tensor) -> Tensor:
        """εω² in the half spaces."""
        index = torch.stack([medium(omega) for medium in self.half_spaces], -1)
        return ((index * omega[:, None]) ** 2)[:, face]


class _Film:
    def __init__(
        self, medium: Medium, omega: Tensor, g: Tensor, is_tm: Tensor, thickness: Tensor
    ) -> None:
        self.squared = (medium(omega) * omega) ** 2  # εω²
        self.thickness, self._g, self._is_tm = thickness, g, is_tm

    def cross(self, admittance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From Y on its outer side: Y on its inner side, the outer field over the inner one, and
        how the outer side answers a load if the inner one is a perfect mirror."""
        squared, is_tm = self.squared, self._is_tm
        decay = (self._g**2 - squared + 1e-300j).sqrt()
        phase = decay * self.thickness
        times, over = phase.tanh() * decay, phase.tanh() / decay  # y t and t / y, for TE
        times, over = (
            torch.where(is_tm, -squared * over, times),
            torch.where(is_tm, -times / squared, over),
        )
        echo, faded = 1 + admittance * over, (-phase).exp()
        return (admittance + times) / echo, 2 * faded / (1 + faded**2) / echo, over / echo


def _root(value: Tensor, towards: Tensor | complex) -> Tensor:
    """The square root whose product with `towards` has a positive real part."""
    root = value.sqrt()
    return torch.where((root * towards).real < 0, -root, root)
