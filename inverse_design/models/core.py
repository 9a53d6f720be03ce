"""The part of a stack that a network learns: what the evanescent orders reach, without loss or
dispersion. Beyond it only plane waves travel, and `embedding` adds their echoes exactly."""

import functools
import math
from dataclasses import dataclass

from inverse_design.analysis.problem import Problem, focus
from inverse_design.geometry.device import Device, Side
from inverse_design.geometry.diffraction import row_spacing
from inverse_design.geometry.lattice import Lattice, Symmetry
from inverse_design.geometry.pattern import Pattern, Polygons
from inverse_design.geometry.structure import Films, Structure
from inverse_design.objectives.targets import Wavelengths
from inverse_design.physics.materials.material import Material
from inverse_design.physics.response import frequencies
from inverse_design.physics.surroundings import Surroundings

_OUT_OF_REACH = 2.0  # the κd of a film past which the first order hardly returns
_HALF_SPACES = ("substrate", "superstrate")
_UNNOTICED = 1e-5  # damping, beside the width of any line that a network resolves
_OPAQUE = 0.5  # periods of metal
# Roughly a mode's share of energy in the material, the fill and each neighbour of the layer.
_SHARES = 0.75, 0.1, 0.075


@dataclass(frozen=True)
class Core:
    """A negative index stands for the imaginary one of a metal without loss."""

    indices: dict[str, float]  # by the names that a model's domain gives them
    thicknesses_nm: dict[str, float]  # of the films, likewise
    beyond: Structure  # the rest, in nanometres; its films start where the core's half spaces do
    band_nm: Wavelengths
    damping: float  # the Im ω / ω that absorption adds to a mode

    @staticmethod
    def of(problem: Problem) -> "Core":
        return _core(problem.device, focus(problem))

    @functools.cached_property
    def outside(self) -> Surroundings:
        return self.beyond.over(frequencies(self.band_nm, 1)).outside

    @property
    def is_whole(self) -> bool:
        """Whether it scatters as the stack itself does."""
        return not (self.damping > _UNNOTICED or any(self.beyond.films))


@functools.lru_cache(maxsize=8)
def _core(device: Device, band: Wavelengths) -> Core:
    device = device.at(sum(band) / 2)
    indices = {"material": _lossless(device.material)}
    films, thicknesses, beyond = {}, {}, {}
    for name, key, side in zip(_HALF_SPACES, ("below", "above"), device.sides[::-1], strict=True):
        inner, indices[name], beyond[key] = _split(side, device, band[0])
        for count, (index, thickness) in enumerate(inner, 1):
            films[f"{key}_{count}"], thicknesses[f"{key}_{count}_thickness"] = index, thickness
    if (fill := _lossless(device.fill)) != indices["superstrate"]:
        indices["fill"] = fill
    neighbours = [side[0].material if side else half_space for side, half_space in device.sides]
    parts = zip((device.material, device.fill, *neighbours), (*_SHARES, _SHARES[-1]), strict=True)
    damping = sum(share * each.k / each.n for each, share in parts if each.k < each.n)
    rest = Structure.slab(
        Polygons(()),
        0,
        1,
        device.substrate,
        device.superstrate,
        1,
        beyond["above"],
        beyond["below"],
    )
    return Core(indices | films, thicknesses, rest, band, damping)


def _split(
    side: Side, device: Device, wavelength: float
) -> tuple[list[tuple[float, float]], float, Films]:
    """The core's films and its half space, and the films beyond."""
    films, half_space = side
    layers = [*((film.material, film.thickness_nm) for film in films), (half_space, math.inf)]
    first = 2 * math.pi / row_spacing(device, device.periods[1], device.periods_y[1])
    squares = [first**2 - (2 * math.pi * _lossless(m) / wavelength) ** 2 for m, _ in layers]
    barriers = [n for n, (each, _) in enumerate(layers) if _lossless(each) > 0 and squares[n] > 0]
    thick = [n for n in barriers if math.sqrt(squares[n]) * layers[n][1] >= _OUT_OF_REACH]
    metals = [n for n, (each, _) in enumerate(layers) if _lossless(each) < 0]
    cut = min(thick, default=len(layers) if metals else max(barriers, default=0))
    inner = [
        (
            _lossless(each),
            length if _lossless(each) > 0 else min(length, _OPAQUE * device.periods[0]),
        )
        for each, length in layers[: min(cut, len(layers) - (len(films) not in metals))]
    ]
    return inner, _lossless(layers[cut][0]) if cut < len(layers) else 1.0, tuple(layers[cut:-1])


def _lossless(material: Material) -> float:
    permittivity = material.n**2 - material.k**2
    return round(math.copysign(math.sqrt(abs(permittivity)), permittivity), 3)


def core_structure(
    pattern: Pattern, symmetry: Symmetry, lattice: Lattice, named: dict[str, float]
) -> Structure:
    """From a model's parameters."""

    def films(side: str) -> Films:
        names = [name for name in named if name.startswith(side) and name[-1].isdigit()]
        return tuple(
            (named[name] if named[name] > 0 else -1j * named[name], named[f"{name}_thickness"])
            for name in names
        )

    indices = named["material"], named["substrate"], named["superstrate"]
    return Structure.slab(
        pattern,
        named["thickness"],
        *indices,
        named.get("fill"),
        films("above"),
        films("below"),
        symmetry=symmetry,
        lattice=lattice,
    )
