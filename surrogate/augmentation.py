"""More samples from one solve: a cell may be shifted, mirrored and, if square, turned.

The ports come in pairs, E along x and then along y. The map of a hexagonal lattice is a rhombus
whose sides are mirror images in x.
"""

import math
from dataclasses import replace

import torch

from surrogate.dataset import Dataset


def moved(data: Dataset) -> Dataset:
    """Each map shifted at random, and all turned alike by one of the lattice's symmetries."""
    maps, scattering, domain = data.maps, data.scattering, data.description.domain
    if domain.lattice == "none":
        return data
    pixels, ports = maps.shape[-1], torch.arange(scattering.shape[-1])
    orders = torch.fft.fftfreq(pixels, 1 / pixels)
    x, y = torch.exp(2j * math.pi * torch.rand(2, len(maps), 1, device="cpu").to(orders) * orders)
    maps = torch.fft.ifft2(torch.fft.fft2(maps) * x[:, :, None] * y[:, None]).real
    if domain.is_imported:  # its ports may be anything
        return replace(data, maps=maps)
    mirror_x, mirror_y, diagonal = (torch.rand(3, device="cpu") < 0.5).tolist()
    lattice = domain.lattice
    for axis, mirrored in enumerate((mirror_x, mirror_y)):
        if mirrored:
            sign = 1 - 2 * (ports % 2 == axis)
            scattering = scattering * sign * sign[:, None]
            if lattice == "hexagonal":
                maps = maps.mT.flip(1, 2) if axis else maps.mT
            else:
                maps = maps.flip(1 + axis)
    if diagonal and lattice == "square":
        maps, scattering = maps.mT, scattering[..., ports ^ 1, :][..., ports ^ 1]
    return replace(data, maps=maps, scattering=scattering)
