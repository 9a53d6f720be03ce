"""A stack without its pattern, as the closed forms and fmmax are told it."""

from typing import NamedTuple

from inverse_design.geometry.lattice import NO_SYMMETRY, SQUARE
from inverse_design.geometry.structure import Structure


class Stack(NamedTuple):
    """Films are (index, thickness in periods), from the pattern outwards."""

    material: object
    substrate: object
    superstrate: object = 1.0
    fill: object = None
    above: tuple = ()
    below: tuple = ()
    period_nm: float = 1.0

    @staticmethod
    def of(device, period):
        above, below = (
            tuple((film.material, film.thickness_nm / period) for film in films)
            for films in (device.above, device.below)
        )
        indices = device.material, device.substrate, device.superstrate, device.fill
        return Stack(*indices, above, below, period)

    @property
    def indices(self):
        fill = self.superstrate if self.fill is None else self.fill
        films = [index for index, _ in (*self.above, *self.below)]
        return [self.material, fill, self.superstrate, self.substrate, *films]


def layered(pattern, thickness, stack, symmetry=NO_SYMMETRY, lattice=SQUARE):
    return Structure.slab(pattern, thickness, **stack._asdict(), symmetry=symmetry, lattice=lattice)
