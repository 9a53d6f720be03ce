"""What the solver is given. Lengths are in periods and c = 1, so ω = 2π period / wavelength."""

from dataclasses import dataclass

import torch
from torch import Tensor

from inverse_design.geometry.lattice import NO_SYMMETRY, SQUARE, Lattice, Symmetry
from inverse_design.geometry.pattern import Pattern


@dataclass(frozen=True)
class Stack:
    """Refractive indices of one patterned layer between two half spaces."""

    material: float
    substrate: float
    superstrate: float = 1.0

    @property
    def fill(self) -> float:
        return self.superstrate

    @property
    def half_spaces(self) -> Tensor:
        """Indices beyond the top and the bottom face."""
        return torch.tensor([self.superstrate, self.substrate], dtype=torch.float64)

    def admittance(self, omega: Tensor, face: Tensor, g: Tensor, is_tm: Tensor) -> Tensor:
        """The exact term Y(ω) that the outside adds to a face's energy, as (frequencies, rows).

        A row is a TE or TM order of wavenumber g on face 0 (top) or 1. With κ = √(g² − εω²), Y is
        κ for TE and −εω²/κ for TM; at g = 0 both become the outgoing wave's −i n ω.
        """
        wavenumber = self.half_spaces[face] * omega.to(torch.complex128)[:, None]
        decay = torch.where(g == 0, -1j * wavenumber, (g**2 - wavenumber**2).sqrt())
        return torch.where(is_tm, -(wavenumber**2) / decay, decay)


@dataclass(frozen=True)
class Structure:
    """A pattern in a stack.

    The symmetry is a promise by the caller. It splits the problem into blocks, so gradients hold
    only for changes that keep it.
    """

    pattern: Pattern
    thickness: Tensor
    stack: Stack
    symmetry: Symmetry = NO_SYMMETRY
    lattice: Lattice = SQUARE

    @property
    def threshold(self) -> float:
        """The frequency at which the first diffraction order starts to propagate."""
        return min(self.lattice.reciprocal) / float(self.stack.half_spaces.max())
