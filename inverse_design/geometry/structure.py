"""A periodic stack, as a simulator is given it.

Lengths are in periods and c = 1, so ω = 2π period / wavelength.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import NO_SYMMETRY, SQUARE, Cell, Lattice, Symmetry
from inverse_design.geometry.pattern import Pattern
from inverse_design.physics.materials.material import Material, is_metal
from inverse_design.physics.medium import Band, Medium
from inverse_design.physics.surroundings import Surroundings

Index = complex | Material
Films = Sequence[tuple[Index, float]]  # and their thicknesses, from the pattern outwards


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
class Layer:
    """A uniform film or, with a pattern, a material in its fill."""

    thickness: float | Tensor
    material: Index
    pattern: Pattern | None = None
    fill: Index = 1.0


@dataclass(frozen=True)
class Structure:
    """Layers, from the top down, between two half spaces.

    The symmetry is a promise by the caller. It splits the problem into blocks, so gradients hold
    only for changes that keep it.
    """

    layers: tuple[Layer, ...]
    substrate: Index
    superstrate: Index = 1.0
    symmetry: Symmetry = NO_SYMMETRY
    lattice: Lattice = SQUARE
    period_nm: float = 1.0  # gives a dispersive material its wavelengths
    index_shifts: tuple[complex, ...] = ()  # added to the first of `indices`, for their slopes

    @staticmethod
    def slab(
        pattern: Pattern,
        thickness: float | Tensor,
        material: Index,
        substrate: Index,
        superstrate: Index = 1.0,
        fill: Index | None = None,
        above: Films = (),
        below: Films = (),
        **cell: Any,
    ) -> "Structure":
        """One patterned layer among films. Its fill is the superstrate, unless it is given."""
        thickness = torch.as_tensor(thickness, dtype=torch.float64)
        core = Layer(thickness, material, pattern, superstrate if fill is None else fill)
        top, bottom = ([Layer(d, index) for index, d in films] for films in (above, below))
        return Structure((*reversed(top), core, *bottom), substrate, superstrate, **cell)

    @staticmethod
    def of(
        device: Device,
        pattern: Pattern,
        thickness_nm: float | Tensor,
        cell: Cell,
        symmetry: Symmetry,
    ) -> "Structure":
        above, below = (
            [(film.material, film.thickness_nm / cell.x) for film in films]
            for films in (device.above, device.below)
        )
        indices = device.material, device.substrate, device.superstrate, device.fill
        placed: dict[str, Any] = {
            "symmetry": symmetry,
            "lattice": cell.lattice,
            "period_nm": cell.x,
        }
        return Structure.slab(pattern, thickness_nm / cell.x, *indices, above, below, **placed)

    @cached_property
    def _place(self) -> int:
        (place,) = (n for n, layer in enumerate(self.layers) if layer.pattern)
        return place

    @property
    def patterned(self) -> Layer:
        """The one layer with a pattern: the solver takes no more."""
        return self.layers[self._place]

    @property
    def pattern(self) -> Pattern:
        assert self.patterned.pattern
        return self.patterned.pattern

    @property
    def films(self) -> tuple[tuple[Layer, ...], tuple[Layer, ...]]:
        """Above and below the patterned layer, each from there outwards."""
        return self.layers[: self._place][::-1], self.layers[self._place + 1 :]

    def with_layer(self, place: int | None = None, **changes: Any) -> "Structure":
        """With changes to one layer: by default, the patterned one."""
        layers, place = list(self.layers), self._place if place is None else place
        layers[place] = replace(layers[place], **changes)
        return replace(self, layers=tuple(layers))

    @property
    def indices(self) -> list[Index]:
        """In the order of `Media.all`."""
        core, films = self.patterned, [film.material for side in self.films for film in side]
        return [core.material, core.fill, self.superstrate, self.substrate, *films]

    @property
    def is_scale_free(self) -> bool:
        """Whether nothing but the patterned layer changes with the period."""
        dispersive = any(isinstance(each, Material) and each.dispersion for each in self.indices)
        return not dispersive and len(self.layers) == 1

    def scaled(self, factor: float) -> "Structure":
        """For a period that is longer by a factor. The patterned layer grows with it."""
        layers = (
            layer if layer.pattern else replace(layer, thickness=layer.thickness / factor)
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers), period_nm=self.period_nm * factor)

    def over(self, band: Band) -> Media:
        media = [Medium.of(index, band, self.period_nm) for index in self.indices]
        for place, shift in enumerate(self.index_shifts):
            media[place] += shift
        material, fill, top, bottom, *rest = media
        films = iter(rest)
        above, below = (
            tuple((next(films), float(f.thickness)) for f in side) for side in self.films
        )
        opaque = _is_metal(self.superstrate), _is_metal(self.substrate)
        return Media(material, fill, Surroundings((top, bottom), (above, below), opaque), band)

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
