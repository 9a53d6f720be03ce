"""Periodic pixel maps, as (..., x, y): mirrors, the filter and the projection.

Pixel i is centred at (i + ½) / pixels, and lengths are in periods. A level is a smooth map that is
positive in the material.
"""

import math

import torch
from torch import Tensor

from inverse_design.geometry.lattice import Symmetry

_EDGE_PIXELS = 1.4  # the sharpest edge whose area still changes smoothly as it crosses a pixel


def symmetrised(maps: Tensor, symmetry: Symmetry) -> Tensor:
    """The mean of the mirror images."""
    if symmetry.mirror_x:
        maps = (maps + maps.flip(-2)) / 2
    if symmetry.mirror_y:
        maps = (maps + maps.flip(-1)) / 2
    return (maps + maps.mT) / 2 if symmetry.diagonal else maps


def wavenumbers(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Along x and y, for the entries of `rfft2(maps)`."""
    pixels = maps.shape[-1]
    k = 2 * math.pi * torch.fft.fftfreq(pixels, 1 / pixels, dtype=maps.dtype)
    return k[:, None], k[: pixels // 2 + 1].abs()


def filtered(maps: Tensor, sigma: float) -> Tensor:
    """Blurred by a periodic Gaussian."""
    kx, ky = wavenumbers(maps)
    kernel = torch.exp(-(kx**2 + ky**2) * sigma**2 / 2)
    return torch.fft.irfft2(torch.fft.rfft2(maps) * kernel, s=maps.shape[-2:])


def slope(maps: Tensor, axis: int) -> Tensor:
    """The central difference along x (axis −2) or y (−1)."""
    return (maps.roll(-1, axis) - maps.roll(1, axis)) * (maps.shape[axis] / 2)


def projected(level: Tensor, steepness: float = math.inf) -> Tensor:
    """The share of material in each pixel.

    However steep the projection, an edge stays about a pixel wide, and so keeps its gradient (after
    Hammond et al., arXiv:2503.20189).
    """
    rise = (slope(level, -2) ** 2 + slope(level, -1) ** 2) * (_EDGE_PIXELS / level.shape[-1]) ** 2
    return torch.sigmoid(4 * level * (rise + steepness**-2 + 1e-12).rsqrt())


def resampled(maps: Tensor, pixels: int) -> Tensor:
    """The same Fourier series on another grid, without the orders that either grid can't hold."""
    given = maps.shape[-1]
    reach = (min(given, pixels) - 1) // 2
    orders = torch.arange(-reach, reach + 1)
    shift = torch.exp(1j * math.pi * (1 / pixels - 1 / given) * orders.to(maps.dtype))
    spectrum = torch.fft.rfft2(maps, norm="forward")[..., orders, : reach + 1]
    padded = spectrum.new_zeros(*maps.shape[:-2], pixels, pixels // 2 + 1)
    padded[..., orders, : reach + 1] = spectrum * shift[:, None] * shift[reach:]
    return torch.fft.irfft2(padded, s=(pixels, pixels), norm="forward")


def random_levels(
    count: int, pixels: int, symmetry: Symmetry, generator: torch.Generator
) -> Tensor:
    """Blobs, holes and stripes of many sizes, with a spread of one and 20% to 95% of material."""

    def uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, generator=generator)

    noise = torch.randn(count, 24, 24, generator=generator)
    kx, ky = wavenumbers(noise)
    cutoff = 2 * math.pi * uniform(1.1, 3.2)
    stretch = torch.exp(1.2 * uniform(-1, 1) ** 3 * (not symmetry.diagonal))
    radius = ((kx * stretch) ** 2 + (ky / stretch) ** 2).sqrt() / cutoff
    envelope = torch.exp(-(radius ** uniform(2, 5))) * (radius > 0)
    envelope = envelope * (1 - uniform(0, 1) ** 3 * (kx**2 + ky**2 < 40))  # some lack first orders
    waves = symmetrised(torch.fft.irfft2(torch.fft.rfft2(noise) * envelope), symmetry)
    waves = waves / waves.std((1, 2), keepdim=True)
    rank = ((uniform(0.03, 0.6) + uniform(0.01, 0.2)) * noise[0].numel()).long()
    return resampled(
        waves - waves.flatten(1).sort().values.gather(1, rank[:, 0])[..., None], pixels
    )
