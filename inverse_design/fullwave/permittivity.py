"""The mass matrices: the only place where the pattern enters.

The part of E along an edge is continuous and takes [[ε]]; the part across it jumps and takes
[[1/ε]]⁻¹ (Li's rules). With Δ the difference of the two and P = [[n nᵀ]] for the edge normal n,

    ε_t = [[ε]] − (ΔP + PΔ) / 2        ε_z = [[ε]]
"""

from dataclasses import dataclass

import scipy.fft
import torch
from torch import Tensor

from inverse_design.fullwave.basis import PlaneBasis, circular_orders
from inverse_design.fullwave.structure import Structure

_MIN_REACH = 24  # the normals need this many orders even when the field has fewer
_NORMAL_LENGTH = 0.01  # periods over which an edge's direction is spread
_FLOOR = 1e-5  # far from any edge J is rounding noise, and n nᵀ goes smoothly to I / 2


@dataclass(frozen=True)
class Layer:
    """Fourier series of a patterned layer."""

    density: Tensor
    permittivity: Tensor
    inverse: Tensor
    normals: Tensor  # n_x n_x, n_x n_y, n_y n_y

    @property
    def mean_permittivity(self) -> float:
        centre = len(self.permittivity) // 2
        return float(self.permittivity[centre, centre].detach().real)


def layer_series(structure: Structure, orders: int) -> Layer:
    material, fill = structure.stack.material**2, structure.stack.fill**2
    reach = max(2 * int(circular_orders(orders, structure.lattice).max()), _MIN_REACH)
    density, inverse = structure.pattern.series(reach, material, fill)
    permittivity = (material - fill) * density
    permittivity[reach, reach] += fill
    return Layer(
        density, permittivity, inverse, normal_series(density, structure.lattice.reciprocal)
    )


def normal_series(density: Tensor, reciprocal: tuple[float, float]) -> Tensor:
    """n nᵀ = J / tr J, where J is ∇ρ ∇ρᵀ spread out from the edges. Batch axes go second."""
    reach = density.shape[-1] // 2
    size = 2 * scipy.fft.next_fast_len(2 * reach + 1)  # even, and no aliasing in the product
    orders = torch.arange(-reach, reach + 1)
    taper = torch.exp(-((3 * orders.double() / reach) ** 2) / 2)  # against ringing
    tapered = 1j * density * taper * taper[:, None]
    spectrum = density.new_zeros(2, *density.shape[:-2], size, reach + 1)
    spectrum[0, ..., orders, :] = (tapered * reciprocal[0] * orders[:, None])[..., reach:]
    spectrum[1, ..., orders, :] = (tapered * reciprocal[1] * orders)[..., reach:]
    dx, dy = torch.fft.irfft2(spectrum, s=(size, size), norm="forward")

    kx = torch.fft.fftfreq(size, 1 / size, dtype=torch.float64)[:, None] * reciprocal[0]
    ky = torch.fft.rfftfreq(size, 1 / size, dtype=torch.float64) * reciprocal[1]
    spread = (1 + (kx**2 + ky**2) * _NORMAL_LENGTH**2) ** -2
    tensor = torch.fft.irfft2(torch.fft.rfft2(torch.stack([dx * dx, dx * dy, dy * dy])) * spread)
    tensor = tensor + _FLOOR * torch.tensor([1.0, 0.0, 1.0]).view(3, *[1] * dx.dim())
    # Spreading mixes the directions along a curved edge. Squaring twice leaves the main one, and
    # so makes the poles of small holes converge about three times faster.
    for _ in range(2):
        xx, xy, yy = _unit_trace(tensor)
        tensor = torch.stack([xx * xx + xy * xy, xy * (xx + yy), yy * yy + xy * xy])
    half = torch.fft.rfft2(_unit_trace(tensor), norm="forward")[..., orders, : reach + 1]
    return torch.cat([half[..., 1:].flip(-2, -1).conj(), half], -1)


def _unit_trace(tensor: Tensor) -> Tensor:
    return tensor / (tensor[0] + tensor[2])


@dataclass(frozen=True)
class Masses:
    transverse: Tensor  # ε_t, over the transverse amplitudes
    normal: Tensor  # ε_z
    across: tuple[Tensor, Tensor]  # [[1/ε]]⁻¹ for E_x and for E_y
    jump: tuple[Tensor, Tensor]  # Δ, likewise
    projector: tuple[Tensor, Tensor, Tensor]  # P: xx, xy and yy


def mass_matrices(layer: Layer, basis: PlaneBasis) -> Masses:
    x, y = basis.parity_x, basis.parity_y
    plain, across, jump = {}, {}, {}
    for parity in {x, y}:
        plain[parity] = _padded(basis.multiplier(layer.permittivity, parity))
        inverse = _padded(basis.multiplier(layer.inverse, parity))
        across[parity] = torch.cholesky_inverse(torch.linalg.cholesky(inverse))
        jump[parity] = plain[parity] - across[parity]

    nxx, nxy, nyy = map(basis.multiplier, layer.normals, (x, y, y))
    xx, yy = jump[x] @ nxx, jump[y] @ nyy
    xx, yy = plain[x] - (xx + xx.T) / 2, plain[y] - (yy + yy.T) / 2
    xy = -(jump[x] @ nxy + nxy @ jump[y]) / 2

    order, (along_x, along_y) = basis.order, basis.direction.T
    to_x = xx[:, order] * along_x + xy[:, order] * along_y
    to_y = xy.T[:, order] * along_x + yy[:, order] * along_y
    transverse = along_x[:, None] * to_x[order] + along_y[:, None] * to_y[order]
    normal = _padded(basis.multiplier(layer.permittivity, basis.parity_z, sign=-1))
    normal = normal[basis.tm][:, basis.tm]
    return Masses(transverse, normal, (across[x], across[y]), (jump[x], jump[y]), (nxx, nxy, nyy))


def _padded(matrix: Tensor) -> Tensor:
    """Puts a one on the diagonal for each function that the parity forbids, whose row is zero."""
    return matrix + torch.diag((matrix.diagonal().abs() < 1e-6).double())
