"""What targets ask of a batch of designs, whether the solver or a surrogate answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from inverse_design.fullwave.solve import Band, Poles, Solution
from inverse_design.fullwave.structure import Stack
from inverse_design.recipe.schema import Device

# Fills the rows of designs with fewer poles: broad, and far from any target.
NO_POLE = 1e-6 - 1e-3j


@dataclass(frozen=True)
class Response:
    period_nm: Tensor  # (designs,)
    find_poles: Callable[[], Poles]
    at_frequencies: Callable[[Tensor], Tensor]  # ω (designs, F) to S (designs, F, 4, 4)
    # Where to sample spectra: around each design's own lines, around the first design's, or, if
    # narrow lines can't be trusted, evenly.
    grids: Literal["own", "shared", "even"] = "own"

    @staticmethod
    def solved(period_nm: Tensor, solutions: Sequence[Solution]) -> "Response":
        def stacked(name: str, filler: complex) -> Tensor:
            rows = [getattr(solution.poles, name) for solution in solutions]
            count = max(1, *map(len, rows))
            fillers = (row.new_full((count - len(row), *row.shape[1:]), filler) for row in rows)
            return torch.stack([torch.cat(pair) for pair in zip(rows, fillers, strict=True)])

        def at_frequencies(omega: Tensor) -> Tensor:
            pairs = zip(solutions, omega, strict=True)
            return torch.stack([solution.scattering(row) for solution, row in pairs])

        def poles() -> Poles:
            omega = stacked("omega", NO_POLE)
            return Poles(omega, stacked("radiation", 1), stacked("signature", 0))

        return Response(period_nm, poles, at_frequencies)

    @cached_property
    def poles(self) -> Poles:
        """As (designs, poles), with ω in units of each design's period."""
        return self.find_poles()

    @property
    def wavelength_nm(self) -> Tensor:
        """Of the poles."""
        return 2 * math.pi * self.period_nm[:, None] / self.poles.omega.real

    def scattering(self, wavelength_nm: Tensor) -> Tensor:
        """S as (designs, wavelengths, 4, 4), at wavelengths that are shared or given by design."""
        return self.at_frequencies(2 * math.pi * self.period_nm[:, None] / wavelength_nm)

    def powers(self, wavelength_nm: Tensor) -> Tensor:
        """Tx, Rx, Ty and Ry for light from the top, on the last axis."""
        scattering = self.scattering(wavelength_nm)[..., :2]
        by_face = (scattering.real**2 + scattering.imag**2).unflatten(-2, (2, 2)).sum(-2)
        return by_face.flip(-2).mT.flatten(-2)


def frequencies(wavelengths_nm: tuple[float, float], period_nm: float) -> Band:
    return 2 * math.pi * period_nm / wavelengths_nm[1], 2 * math.pi * period_nm / wavelengths_nm[0]


def stack_of(device: Device) -> Stack:
    return Stack(device.material.n, device.substrate.n, device.superstrate.n)
