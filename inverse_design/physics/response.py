"""What targets ask of a batch of designs, whether the solver or a surrogate answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from inverse_design.physics.medium import Band
from inverse_design.physics.scattering import Poles, SMatrix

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

    def s_matrix(self, wavelength_nm: Tensor) -> SMatrix:
        return SMatrix(self.scattering(wavelength_nm))

    def error(self, wavelength_nm: Tensor) -> Tensor:
        """The expected mean squared error of the entries of S, as (designs, wavelengths)."""
        return self.error_at(2 * math.pi * self.period_nm[:, None] / wavelength_nm)

    def powers(self, wavelength_nm: Tensor) -> Tensor:
        """Tx, Rx, Ty and Ry for light from the top, on the last axis."""
        return powers(self.scattering(wavelength_nm))


def powers(scattering: Tensor) -> Tensor:
    return SMatrix(scattering).powers()


def frequencies(wavelengths_nm: tuple[float, float], period_nm: float) -> Band:
    return 2 * math.pi * period_nm / wavelengths_nm[1], 2 * math.pi * period_nm / wavelengths_nm[0]
