"""What the solver is given. Lengths are in periods and c = 1, so ω = 2π period / wavelength."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from inverse_design.fullwave.medium import Band, Medium
from inverse_design.fullwave.surroundings import Surroundings
from inverse_design.geometry.lattice import NO_SYMMETRY, SQUARE, Lattice, Symmetry
from inverse_design.geometry.pattern import Pattern
from inverse_design.recipe.device import Device
from inverse_design.recipe.media import Material, is_metal

Index = complex | Material
Layers = tuple[tuple[Index, float], ...]  # and their thicknesses, from the pattern outwards


@dataclass(frozen=True)
class Media:
    """A stack across one band."""

    material: Medium
    fill: Medium
    outside: Surroundings
    band: Band

    @property
    def all(self) -> list[Medium]:
        return [self.material, self.fill, *self.outside.half_spaces, *self.outside.film_media]

    @property
    def absorbs(self) -> bool:
        return any(medium.absorbs for medium in self.all)

    def contrast(self, omega: Tensor) -> Tensor:
        """The material's permittivity over the fill's."""
        return (self.material(omega) / self.fill(omega)) ** 2

    @cached_property
    def middle_contrast(self) -> complex:
        return complex(self.contrast(torch.tensor([sum(self.band) / 2], dtype=torch.complex128)))

    @property
    def has_metal(self) -> bool:
        """In the patterned layer."""
        return is_metal(self.material.middle) or is_metal(self.fill.middle)

    @property
    def is_plain(self) -> bool:
        """Whether the patterned layer neither absorbs nor disperses."""
        return all(each.is_constant and not each.absorbs for each in (self.material, self.fill))

    def weights(self, omega: Tensor) -> Tensor:
        """The permittivities that multiply the terms of the mass, as (frequencies, terms)."""
        media = [self.fill] if self.is_plain else [self.material, self.fill]
        return torch.stack([medium(omega) ** 2 for medium in media], -1)


@dataclass(frozen=True)
class Stack:
    """Refractive indices of one patterned layer, and of all around it."""

    material: Index
    substrate: Index
    superstrate: Index = 1.0
    fill: Index | None = None  # the superstrate, unless it is given
    above: Layers = ()
    below: Layers = ()
    period_nm: float = 1.0  # gives a dispersive material its wavelengths
    cover_shifts: tuple[float, float] = (0.0, 0.0)  # added to n of the superstrate, and of the fill

    @staticmethod
    def of(device: Device, period_nm: float) -> "Stack":
        above, below = (
            tuple((film.material, film.thickness_nm / period_nm) for film in films)
            for films in (device.above, device.below)
        )
        indices = device.material, device.substrate, device.superstrate, device.fill
        return Stack(*indices, above, below, period_nm)

    @property
    def indices(self) -> list[Index]:
        """In the order of `Media.all`."""
        films = [index for index, _ in (*self.above, *self.below)]
        fill = self.superstrate if self.fill is None else self.fill
        return [self.material, fill, self.superstrate, self.substrate, *films]

    @property
    def is_scale_free(self) -> bool:
        """Whether it is the same at any period."""
        dispersive = any(isinstance(each, Material) and each.dispersion for each in self.indices)
        return not (dispersive or self.above or self.below)

    def scaled(self, factor: float) -> "Stack":
        """The same stack, for a period that is longer by a factor."""
        above, below = (
            tuple((index, thickness / factor) for index, thickness in films)
            for films in (self.above, self.below)
        )
        return replace(self, above=above, below=below, period_nm=self.period_nm * factor)

    def over(self, band: Band) -> Media:
        material, fill, top, bottom, *films = (
            Medium.of(index, band, self.period_nm) for index in self.indices
        )
        top, fill = top + self.cover_shifts[0], fill + self.cover_shifts[1]
        layers = tuple(zip(films, [d for _, d in (*self.above, *self.below)], strict=True))
        count = len(self.above)
        opaque = _is_metal(self.superstrate), _is_metal(self.substrate)
        outside = Surroundings((top, bottom), (layers[:count], layers[count:]), opaque)
        return Media(material, fill, outside, band)

    def misfit(self, media: Media, omega: Tensor) -> Tensor:
        """How far the fitted n and k are from their data at real frequencies, as (frequencies, 2):
        relative, and the worst of any material. Light hardly enters a metal, which counts less."""
        worst = torch.zeros(len(omega), 2, dtype=torch.float64)
        for index, medium in zip(self.indices, media.all, strict=True):
            if isinstance(index, Material) and index.dispersion:
                wavelengths = (2 * math.pi * self.period_nm / omega).clamp(*index.range_nm)
                exact = torch.tensor(index.index(wavelengths.numpy(force=True)))
                error = (medium(omega.to(exact)) - exact) / exact.abs() / exact.imag.clamp(min=1)
                worst = worst.maximum(torch.view_as_real(error).abs())
        return worst


def _is_metal(index: Index) -> bool:
    return is_metal(complex(index.n, index.k) if isinstance(index, Material) else index)


@dataclass(frozen=True)
class Structure:
    """A pattern in a stack.

    The symmetry is a promise by the caller. It splits the problem into blocks, so gradients hold
    only for changes that keep it.
    """

    pattern: Pattern
    thickness: Tensor
    stack: Stack
    symmetry: Symmetry = NO_SYMMETRY
    lattice: Lattice = SQUARE
