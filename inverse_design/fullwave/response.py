"""What targets ask of a batch of designs, whether the solver or a surrogate answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from inverse_design.fullwave.medium import Band
from inverse_design.fullwave.solve import Poles, Solution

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
    outer: tuple["Response", ...] = ()  # of the eroded and the dilated pattern, where they count
    error_at: Callable[[Tensor], Tensor] = torch.zeros_like  # from ω; only a model has any
    outside: Tensor | float = 0.0  # how far each design is beyond a model's ranges, in their widths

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

    @staticmethod
    def with_outer(responses: Sequence["Response"]) -> "Response":
        return replace(responses[0], outer=tuple(responses[1:]))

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

    def error(self, wavelength_nm: Tensor) -> Tensor:
        """The expected mean squared error of the entries of S, as (designs, wavelengths)."""
        return self.error_at(2 * math.pi * self.period_nm[:, None] / wavelength_nm)

    def powers(self, wavelength_nm: Tensor) -> Tensor:
        """Tx, Rx, Ty and Ry for light from the top, on the last axis."""
        return powers(self.scattering(wavelength_nm))


def powers(scattering: Tensor) -> Tensor:
    from_top = scattering[..., :2]
    by_face = (from_top.real**2 + from_top.imag**2).unflatten(-2, (2, 2)).sum(-2)
    return by_face.flip(-2).mT.flatten(-2)


def frequencies(wavelengths_nm: tuple[float, float], period_nm: float) -> Band:
    return 2 * math.pi * period_nm / wavelengths_nm[1], 2 * math.pi * period_nm / wavelengths_nm[0]
