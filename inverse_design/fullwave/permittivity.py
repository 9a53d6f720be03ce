"""The mass matrices: the only place where the pattern enters.

The part of E along an edge is continuous and takes [[ε]]; the part across it jumps and takes
[[1/ε]]⁻¹ (Li's rules). With Δ the difference of the two and P = [[n nᵀ]] for the edge normal n,

    ε_t = [[ε]] − (ΔP + PΔ) / 2        ε_z = [[ε]]

Both are the fill's permittivity times a function of the contrast, which is the material's over the
fill's. With loss or dispersion that function is interpolated between a few fixed contrasts, so the
matrices stay real and do not depend on the frequency.
"""

import math
from dataclasses import dataclass, field

import scipy.fft
import torch
from torch import Tensor

from inverse_design.fullwave.basis import Parity, PlaneBasis, circular_orders
from inverse_design.fullwave.medium import Band
from inverse_design.fullwave.structure import Media, Structure
from inverse_design.geometry.lattice import Lattice
from inverse_design.geometry.pattern import Pattern

_MIN_REACH = 24  # the normals need this many orders even when the field has fewer
_NORMAL_LENGTH = 0.01  # periods over which an edge's direction is spread
_FLOOR = 1e-5  # far from any edge J is rounding noise, and n nᵀ goes smoothly to I / 2
_NEARLY_REAL = 0.05  # the largest loss tangent that real contrasts stand for
_LINEAR = 0.01  # the largest change of the contrast that two of them stand for


@dataclass(frozen=True)
class Layer:
    """Fourier series of a patterned layer."""

    pattern: Pattern
    density: Tensor
    normals: Tensor  # n_x n_x, n_x n_y, n_y n_y
    # What the sectors share: [[ε]] and [[1/ε]]⁻¹, by the contrast and the parity.
    products: dict[tuple[complex, Parity], tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def filling(self) -> float:
        centre = len(self.density) // 2
        return float(self.density[centre, centre].detach().real)


def layer_series(structure: Structure, orders: int) -> Layer:
    nominal = structure.lattice.nominal
    least = round(_MIN_REACH * math.sqrt(max(nominal.aspect, 1 / nominal.aspect)))
    density = structure.pattern.series(max(2 * int(circular_orders(orders, nominal).max()), least))
    return Layer(structure.pattern, density, normal_series(density, structure.lattice))


def normal_series(density: Tensor, lattice: Lattice) -> Tensor:
    """n nᵀ = J / tr J, where J is ∇ρ ∇ρᵀ spread out from the edges. Batch axes go second."""
    reach, reciprocal = density.shape[-1] // 2, lattice.reciprocal
    size = 2 * scipy.fft.next_fast_len(2 * reach + 1)  # even, and no aliasing in the product
    orders = torch.arange(-reach, reach + 1)
    along_x, along_y = (  # against ringing, and alike in every direction
        torch.exp(-((3 * orders.double() / reach * step / min(reciprocal)) ** 2) / 2)
        for step in reciprocal
    )
    tapered = 1j * density * along_y * along_x[:, None]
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


def is_lossy(contrast: complex) -> bool:
    """Whether it takes complex matrices."""
    return abs(contrast.imag) > _NEARLY_REAL * contrast.real


class Permittivity:
    """The mass at any frequency of a band: Σ weights(ω) × terms."""

    def __init__(self, layer: Layer, basis: PlaneBasis, media: Media, band: Band) -> None:
        self._media = media
        contrasts = media.contrast(torch.linspace(*band, 9, dtype=torch.float64) + 0j)
        middle = complex(contrasts[4])
        self._is_complex = is_lossy(middle)
        self.contrast = middle if self._is_complex else middle.real
        spread = float((contrasts / self.contrast - 1).abs().max())
        steps = [0.0, _LINEAR] if spread < _LINEAR else [0.0, min(spread, 0.3), -min(spread, 0.3)]
        fixed = media.material.is_constant and media.fill.is_constant and spread < 1e-14
        self._nodes = [self.contrast * (1 + step) for step in steps[: 1 if fixed else None]]
        ends = torch.tensor(band, dtype=torch.complex128)
        self.at_ends = ends[:, None] ** 2 * self.weights(ends)  # ω² times the weights
        self.middle = mass_matrices(layer, basis, self.contrast)
        self.terms: list[tuple[Tensor, Tensor]] = []
        for count, node in enumerate(self._nodes):
            masses = mass_matrices(layer, basis, node) if count else self.middle
            for part in (torch.real, torch.imag)[: 1 + self._is_complex]:
                self.terms.append(
                    (part(masses.transverse).contiguous(), part(masses.normal).contiguous())
                )

    def weights(self, omega: Tensor) -> Tensor:
        """As (frequencies, terms), for complex `omega`."""
        fill, weights = self._media.fill(omega) ** 2, []
        for node in self._nodes:
            others = (each for each in self._nodes if each != node)
            shares = ((self._media.contrast(omega) - each) / (node - each) for each in others)
            weight = math.prod(shares, start=fill)
            weights += [weight, 1j * weight] if self._is_complex else [weight]
        return torch.stack(weights, -1)


def mass_matrices(layer: Layer, basis: PlaneBasis, contrast: complex) -> Masses:
    """For a fill of permittivity 1."""
    x, y, is_real = basis.parity_x, basis.parity_y, not isinstance(contrast, complex)
    permittivity = (contrast - 1) * layer.density
    permittivity[len(permittivity) // 2, len(permittivity) // 2] += 1

    def matrix(series: Tensor, parity: Parity, sign: int = 1) -> Tensor:
        if is_real:
            return _padded(basis.multiplier(series, parity, sign))
        mirrored = series.flip(0, 1).conj()
        parts = (series + mirrored) / 2, (series - mirrored) / 2j
        return _padded(torch.complex(*(basis.multiplier(each, parity, sign) for each in parts)))

    if missing := [parity for parity in {x, y} if (contrast, parity) not in layer.products]:
        series = layer.pattern.inverse(layer.density, contrast)
        for parity in missing:
            other = matrix(series, parity)
            other = (
                torch.cholesky_inverse(torch.linalg.cholesky(other)) if is_real else other.inverse()
            )
            layer.products[contrast, parity] = matrix(permittivity, parity), other
    plain, across = ({each: layer.products[contrast, each][n] for each in (x, y)} for n in (0, 1))
    jump = {parity: plain[parity] - across[parity] for parity in plain}

    nxx, nxy, nyy = (n.to(plain[x]) for n in map(basis.multiplier, layer.normals, (x, y, y)))
    xx, yy = jump[x] @ nxx, jump[y] @ nyy
    xx, yy = plain[x] - (xx + xx.T) / 2, plain[y] - (yy + yy.T) / 2
    xy = -(jump[x] @ nxy + nxy @ jump[y]) / 2

    order, (along_x, along_y) = basis.order, basis.direction.T
    to_x = xx[:, order] * along_x + xy[:, order] * along_y
    to_y = xy.T[:, order] * along_x + yy[:, order] * along_y
    transverse = along_x[:, None] * to_x[order] + along_y[:, None] * to_y[order]
    normal = matrix(permittivity, basis.parity_z, sign=-1)[basis.tm][:, basis.tm]
    return Masses(transverse, normal, (across[x], across[y]), (jump[x], jump[y]), (nxx, nxy, nyy))


def _padded(matrix: Tensor) -> Tensor:
    """Puts a one on the diagonal for each function that the parity forbids, whose row is zero."""
    return matrix + torch.diag((matrix.diagonal().abs() < 1e-6).double())
