"""The functions in which the field is expanded.

In the plane: cas(G·r) = cos + sin for the orders G inside a circle, which makes a lossless problem
real and symmetric. E_z takes cas(−G·r). Each order has a TE amplitude (across G), a TM amplitude
(along G) and one for E_z. A mirror only permutes these functions, so sums over mirror images split
the problem into sectors, each of one parity.

In depth: Legendre polynomials, rotated so that their derivatives are orthogonal too.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from inverse_design.geometry.lattice import Lattice, Symmetry
from inverse_design.runtime.devices import cached

Parity = tuple[int, int]  # under x -> -x and y -> -y; 0 where the pattern has no such mirror
_KEPT_UP_TO = 300  # plane waves; the tables of indices for more would take much memory


def bright_sectors(symmetry: Symmetry) -> list[Parity]:
    """Parities of E_x in the fields that normal light excites. With a diagonal mirror the y sector
    is the x sector turned by 90°, and is left out."""
    x, y = int(symmetry.mirror_x), int(symmetry.mirror_y)
    return [(x, y)] if symmetry.diagonal or not (x or y) else [(x, y), (-x, -y)]


def dark_sectors(symmetry: Symmetry) -> list[Parity]:
    return [(1, -1), (-1, 1)] if symmetry.mirror_x and symmetry.mirror_y else []


@cached
def circular_orders(count: int, lattice: Lattice) -> Tensor:
    """The smallest circular set of at least `count` orders (m, n), by rising |G|."""
    stretch = max(lattice.aspect, 1 / lattice.aspect) * (1 + lattice.centred)
    span = torch.arange(-(reach := math.ceil(math.sqrt(count * stretch))), reach + 1)
    orders = torch.cartesian_prod(span, span)
    orders = orders[orders.sum(1) % (1 + lattice.centred) == 0]
    radius, rank = (orders * _steps(lattice)).norm(dim=1).sort(stable=True)
    return orders[rank[radius <= radius[count - 1] * (1 + 1e-9)]]


def _steps(lattice: Lattice) -> Tensor:
    return torch.tensor(lattice.reciprocal, dtype=torch.float64)


class Rows(NamedTuple):
    """A row is one transverse amplitude on the top face or, after all those, on the bottom face."""

    face: Tensor
    g: Tensor
    is_tm: Tensor


class PlaneBasis:
    """One sector. Transverse amplitudes run over `te`, then `tm`; E_z runs over `tm`.

    Both index `orders`, which has one member of each set of mirror images. Both begin with the zero
    order (TE along y, TM along x), which is coupled to nothing where the parity forbids it.
    """

    def __init__(self, count: int, lattice: Lattice, parity: Parity) -> None:
        self.count, orders = count, circular_orders(count, lattice.nominal)
        mirrored = torch.tensor(parity) != 0
        self.orders = orders[((orders >= 0) | ~mirrored).all(1)]
        self._kept: dict[tuple[int, Parity], tuple[Tensor, Tensor, Tensor | None]] = {}
        self.parity_x: Parity = parity
        self.parity_y: Parity = (-parity[0], -parity[1])
        self.parity_z: Parity = (-parity[0], parity[1])
        self._scale = (1.0 + ((self.orders == 0) & mirrored).double()).prod(1).rsqrt()

        self.wavevectors = self.orders * _steps(lattice)
        length = self.wavevectors.norm(dim=1)
        along = self.wavevectors / length[:, None]
        along[0] = torch.tensor([1.0, 0.0])
        across = torch.stack([-along[:, 1], along[:, 0]], 1)
        exists = torch.stack([self.exists(self.parity_x), self.exists(self.parity_y)], 1)
        self.te, self.tm = (
            torch.where(((direction != 0) & exists).any(1) | (length == 0))[0]
            for direction in (across, along)
        )
        self.order = torch.cat([self.te, self.tm])
        self.direction = torch.cat([across[self.te], along[self.tm]])
        self.g = length[self.order]
        self.is_tm = torch.arange(len(self.order)) >= len(self.te)
        faces = torch.arange(2).repeat_interleave(len(self.g))
        self.rows = Rows(faces, self.g.repeat(2), self.is_tm.repeat(2))
        self.row_exists = ((self.direction != 0) & exists[self.order]).any(1).repeat(2)
        self.shells = tuple(length.round(decimals=9).unique()[1:].tolist())  # each |G| but 0

    def exists(self, parity: Parity) -> Tensor:
        return ~((self.orders == 0) & (torch.tensor(parity) < 0)).any(1)

    def cartesian(self, transverse: Tensor) -> tuple[Tensor, Tensor]:
        """From transverse amplitudes, on the last axis, to those of E_x and E_y over `orders`."""
        empty = transverse.new_zeros(*transverse.shape[:-1], len(self.orders))
        x, y = (empty.index_add(-1, self.order, transverse * along) for along in self.direction.T)
        return x, y

    def upright(self, normal: Tensor) -> Tensor:
        """From the amplitudes of E_z over `tm` to those over `orders`."""
        return normal.new_zeros(*normal.shape[:-1], len(self.orders)).index_add(-1, self.tm, normal)

    def values(self, points: Tensor, parity: Parity, sign: int = 1) -> Tensor:
        """The functions of `parity` at points (x, y) of the cell, as (orders, points)."""
        total, images = points.new_zeros(()), list(_images(parity))
        for flips, character in images:
            phase = 2 * math.pi * (self.orders * torch.tensor(flips)).double() @ points.T
            total = total + character * (phase.cos() + sign * phase.sin())
        return total * self._scale[:, None] / math.sqrt(len(images))

    def multiplier(self, series: Tensor, parity: Parity, sign: int = 1) -> Tensor:
        """The matrix [[f]] = Re f̂(G − G′) − sign Im f̂(G + G′) of a real f, acting on functions of
        `parity`.

        `sign` is −1 for E_z. Rows and columns run over `orders`.
        """
        signs, differences, sums = self._entries(len(series), parity)
        real, imaginary = series.real.flatten(), series.imag.flatten()
        matrix = signs @ real.take(differences)
        if sums is not None:
            matrix = matrix - sign * signs @ imaginary.take(sums)
        return matrix.view(len(self.orders), -1) * self._scale * self._scale[:, None]

    def _entries(self, width: int, parity: Parity) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each mirror image's sign, and where its G − G′ and G + G′ lie in a flat series."""
        if (width, parity) in self._kept:
            return self._kept[width, parity]
        flips, signs = zip(*_images(parity), strict=True)
        stride = torch.tensor([width, 1])
        rows = ((self.orders * stride).sum(1) + width**2 // 2)[:, None]
        columns = (self.orders * (stride * torch.tensor(flips))[:, None]).sum(2)[:, None]
        sums = None if all(parity) else (rows + columns).flatten(1)  # two mirrors make f̂ real
        entries = torch.tensor(signs, dtype=torch.float64), (rows - columns).flatten(1), sums
        if self.count <= _KEPT_UP_TO:
            self._kept[width, parity] = entries
        return entries


def _images(parity: Parity) -> Iterator[tuple[tuple[int, ...], int]]:
    """The signs that each mirror image gives to an order, and to a function of this parity."""
    for flips in itertools.product(*((1, -1) if p else (1,) for p in parity)):
        yield flips, math.prod(p for p, flip in zip(parity, flips, strict=True) if flip < 0)


plane_basis = cached(PlaneBasis)


@dataclass(frozen=True)
class DepthBasis:
    """Orthonormal φ_m across a layer of unit thickness, with ∫ φ_m′ φ_n′ = k_m² δ_mn.

    E_z uses φ_m′ / k_m. The constant mode has none: its E_z amplitudes are coupled to nothing.
    """

    k: Tensor  # (modes,)
    faces: Tensor  # (2, modes): the values on the top and bottom face
    legendre: np.ndarray  # (degrees, modes): each mode's series, from −1 at the bottom to 1 on top


@cached
def depth_basis(degree: int) -> DepthBasis:
    n = np.arange(degree + 1)
    norm = np.sqrt(2 * n + 1)
    lower = np.minimum.outer(n, n)
    stiffness = 2 * lower * (lower + 1) * (np.add.outer(n, n) % 2 == 0) * np.outer(norm, norm)
    k_squared, modes = np.linalg.eigh(stiffness)
    k_squared[0] = 0
    faces = np.stack([norm, norm * (-1.0) ** n]) @ modes
    return DepthBasis(
        torch.as_tensor(np.sqrt(k_squared)), torch.as_tensor(faces), norm[:, None] * modes
    )
