"""Where higher diffraction orders start to carry light away.

They are harmless while each side has something in which they die away: its half space, or a layer
that they must tunnel through. What does tunnel through is counted as loss.
"""

import functools
import math

from inverse_design.geometry.device import Device, Side
from inverse_design.physics.materials.material import Material

_CLEAR = 1.001  # of the threshold
_BARRIER = 0.5  # the least κd of a layer that counts: it lets through 1/e of the power
_TIGHT = 5.0  # the κd of one that lets through less than 5e-5


def row_spacing(device: Device, period: float, period_y: float) -> float:
    """Between the lattice's rows, where that is widest: 2π over the first order's wavenumber."""
    if device.lattice == "hexagonal":
        return (math.sqrt(3) * period + 0.5) / 2  # however the cell is rounded
    return max(period, period_y)


def longest_period(device: Device, wavelength_nm: float) -> int:
    """The longest period, in whole nanometres, from which no higher order escapes."""
    spacing = _widest(device.sides, wavelength_nm)
    longest = (2 * spacing - 0.5) / math.sqrt(3) if device.lattice == "hexagonal" else spacing
    return math.floor(longest + 1e-9)


@functools.lru_cache(maxsize=64)
def shortest_wavelength(device: Device, period: float, period_y: float) -> float:
    """The wavelength just above that at which the first order escapes."""
    spacing = row_spacing(device, period, period_y)
    low, high = 1.0, 1e8
    for steps in (300, 300, *[2] * 33):  # finely at first, as dispersion can make several crossings
        grid = [low * (high / low) ** (step / steps) for step in range(steps + 1)]
        escaping = (n for n in reversed(range(steps)) if _widest(device.sides, grid[n]) < spacing)
        last = next(escaping, 0)
        low, high = grid[last : last + 2]
    return round(high, 8)


def tunnels(device: Device, wavelength_nm: float) -> bool:
    """Whether an order propagates in a half space, behind its barrier."""
    bare = tuple(((), half_space) for _, half_space in device.sides)
    spacing = row_spacing(device, device.periods[1], device.periods_y[1])
    return _widest(bare, wavelength_nm) < spacing


def leaks(device: Device, wavelength_nm: float) -> bool:
    """Whether enough of it may tunnel through to pass for absorption."""
    spacing = row_spacing(device, device.periods[1], device.periods_y[1])
    return _widest(device.sides, wavelength_nm, _TIGHT) < spacing


def _widest(sides: tuple[Side, ...], wavelength_nm: float, barrier: float = _BARRIER) -> float:
    """The widest spacing of rows whose first order both sides hold back."""

    def held_by(material: Material, thickness_nm: float) -> float:
        start, end = material.range_nm
        permittivity = (material.index_at(min(max(wavelength_nm, start), end)) ** 2).real
        least = permittivity * (2 * math.pi / wavelength_nm) ** 2
        return 2 * math.pi / math.sqrt(max(least + (barrier / thickness_nm) ** 2, 1e-30))

    each_side = [
        max([held_by(half, math.inf), *(held_by(f.material, f.thickness_nm) for f in films)])
        for films, half in sides
    ]
    return min(each_side) / _CLEAR
