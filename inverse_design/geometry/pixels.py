"""Periodic pixel maps, as (..., x, y): mirrors, the filter and the projection.

Pixel i is centred at (i + ½) / pixels of the cell. Pixels are nearly square, and lengths are in
periods along x. A level is a smooth map that is positive in the material.
"""

import math

import torch
from torch import Tensor

from inverse_design.geometry.lattice import SQUARE, Lattice, Symmetry

_EDGE_PIXELS = 1.4  # the sharpest edge whose area still changes smoothly as it crosses a pixel


def grid_of(pixels: int, lattice: Lattice) -> tuple[int, int]:
    """The numbers of pixels along x and y, given an even number along x."""
    return pixels, 2 * round(pixels * lattice.aspect / 2)


def symmetrised(maps: Tensor, symmetry: Symmetry) -> Tensor:
    """The mean of the mirror images."""
    if symmetry.mirror_x:
        maps = (maps + maps.flip(-2)) / 2
    if symmetry.mirror_y:
        maps = (maps + maps.flip(-1)) / 2
    return (maps + maps.mT) / 2 if symmetry.diagonal else maps


def wavenumbers(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The wavenumbers along x and y of the entries of `rfft2(maps)`."""
    nx, ny = maps.shape[-2:]
    kx, ky = (2 * math.pi * torch.fft.fftfreq(n, 1 / nx, dtype=maps.dtype) for n in (nx, ny))
    return kx[:, None], ky[: ny // 2 + 1].abs()


def weighted(maps: Tensor, weights: Tensor, lattice: Lattice) -> Tensor:
    """Weights the entries of `rfft2(maps)`, and drops the orders that the lattice lacks."""
    nx, ny = maps.shape[-2:]
    orders = torch.fft.fftfreq(nx, 1 / nx).round()[:, None] + torch.arange(ny // 2 + 1)
    weights = weights * (orders % 2 == 0) if lattice.centred else weights
    return torch.fft.irfft2(torch.fft.rfft2(maps) * weights, s=(nx, ny))


def filtered(maps: Tensor, sigma: float, lattice: Lattice = SQUARE) -> Tensor:
    """Blurred by a periodic Gaussian."""
    kx, ky = wavenumbers(maps)
    return weighted(maps, torch.exp(-(kx**2 + ky**2) * sigma**2 / 2), lattice)


def slope(maps: Tensor, axis: int) -> Tensor:
    """The central difference along x (axis −2) or y (−1)."""
    return (maps.roll(-1, axis) - maps.roll(1, axis)) * (maps.shape[-2] / 2)


def eroded(level: Tensor, depth: Tensor | float) -> Tensor:
    """The level of a material that has lost `depth` at every edge."""
    return level - depth * (slope(level, -2) ** 2 + slope(level, -1) ** 2 + 1e-12).sqrt()


def projected(level: Tensor, steepness: float = math.inf) -> Tensor:
    """The share of material in each pixel.

    However steep the projection, an edge stays about a pixel wide, and so keeps its gradient (after
    Hammond et al., arXiv:2503.20189).
    """
    rise = (slope(level, -2) ** 2 + slope(level, -1) ** 2) * (_EDGE_PIXELS / level.shape[-2]) ** 2
    return torch.sigmoid(4 * level * (rise + steepness**-2 + 1e-12).rsqrt())


def resampled(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The same Fourier series on another grid, without the orders that either grid can't hold."""
    given = maps.shape[-2:]
    reach_x, reach_y = ((min(pair) - 1) // 2 for pair in zip(given, shape, strict=True))
    x, y = torch.arange(-reach_x, reach_x + 1), torch.arange(reach_y + 1)
    shift_x, shift_y = (
        torch.exp(1j * math.pi * (1 / new - 1 / old) * orders.to(maps.dtype))
        for orders, new, old in zip((x, y), shape, given, strict=True)
    )
    spectrum = torch.fft.rfft2(maps, norm="forward")[..., x, : reach_y + 1]
    padded = spectrum.new_zeros(*maps.shape[:-2], shape[0], shape[1] // 2 + 1)
    padded[..., x, : reach_y + 1] = spectrum * shift_x[:, None] * shift_y
    return torch.fft.irfft2(padded, s=shape, norm="forward")


def random_levels(
    count: int,
    pixels: int,
    symmetry: Symmetry,
    generator: torch.Generator,
    lattice: Lattice = SQUARE,
) -> Tensor:
    """Blobs, holes and stripes of many sizes, with a spread of one and 20% to 95% of material."""

    def uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, generator=generator)

    noise = torch.randn(count, *grid_of(24, lattice), generator=generator)
    kx, ky = wavenumbers(noise)
    cutoff = 2 * math.pi * uniform(1.1, 3.2) * max(1, 1 / lattice.aspect) ** 0.5
    stretch = torch.exp(1.2 * uniform(-1, 1) ** 3 * (not symmetry.diagonal))
    radius = ((kx * stretch) ** 2 + (ky / stretch) ** 2).sqrt() / cutoff
    envelope = torch.exp(-(radius ** uniform(2, 5))) * (radius > 0)
    envelope = envelope * (1 - uniform(0, 1) ** 3 * (kx**2 + ky**2 < 40))  # some lack first orders
    waves = symmetrised(weighted(noise, envelope, lattice), symmetry)
    waves = waves / waves.std((1, 2), keepdim=True)
    rank = ((uniform(0.03, 0.6) + uniform(0.01, 0.2)) * noise[0].numel()).long()
    return resampled(
        waves - waves.flatten(1).sort().values.gather(1, rank[:, 0])[..., None],
        grid_of(pixels, lattice),
    )
