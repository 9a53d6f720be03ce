"""A model of imported data as a response. It describes the whole stack, in its own units."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from inverse_design.geometry.designs import Designs
from inverse_design.geometry.motif import Motif
from inverse_design.objectives.target import Wavelengths
from inverse_design.physics.response import NO_POLE, Response
from inverse_design.physics.scattering import Poles
from inverse_design.recipe.schema import Recipe
from surrogate.domain import Interval
from surrogate.model import Model

SIZES = "period_nm", "thickness_nm", "period_y_nm"  # in the order of a design's
_FINEST = 1e-4  # of the model's band
_ROUNDING = 0.02  # of a range: how far past its end a design may land on the 1 nm grid


def by_name(designs: Designs, motif: Motif | None) -> dict[str, Tensor]:
    """Our geometry, as an imported model names it."""
    names = [*SIZES, *(motif.size_names if motif else ())]
    return dict(zip(names, (*designs.sizes.T, *designs.values.T), strict=True))


@dataclass(frozen=True)
class Imported:
    """Outside its ranges and wavelengths it answers as at their nearest end."""

    model: Model
    recipe: Recipe

    @cached_property
    def box(self) -> dict[str, Interval]:
        """The parameters' ranges, as the recipe narrows them."""
        narrowed = self.recipe.model.ranges if self.recipe.model else {}
        return self.model.card.domain.parameters | narrowed

    @property
    def port_count(self) -> int:
        return self.model.network.ports.shape[-1]

    @property
    def ports(self) -> tuple[int, ...]:
        """Those that are used, counted from 1."""
        given = self.recipe.model and self.recipe.model.ports
        return given or tuple(range(1, self.port_count + 1))

    @property
    def wavelengths_nm(self) -> Wavelengths:
        low, high = (2 * math.pi * self._unit / each for each in self.model.card.domain.omega[::-1])
        return round(low, 6), round(high, 6)

    def respond(self, named: dict[str, Tensor], count: int, maps: Tensor | None = None) -> Response:
        """For `count` designs. A parameter that is not named must be a fixed one."""
        low, high = torch.tensor(list(self.box.values()), dtype=torch.float64).reshape(-1, 2).T
        asked = low.repeat(count, 1)
        for column, name in enumerate(self.box):
            asked[:, column] = named.get(name, low[column])
        inside, band = asked.clamp(low, high), self.model.card.domain.omega
        prediction = self.model(inside, maps)
        widths = (high - low).maximum(_ROUNDING * high.abs()).clamp(min=1e-9)

        def poles() -> Poles:
            modes, light = prediction.modes(), int(self.recipe.target.axes == {"y"})
            radiation = modes.amplitudes.to(torch.cdouble) @ self._wiring[light].T
            omega = modes.poles.to(torch.cdouble)
            is_spare = -2 * omega.imag < self._least_linewidth
            return Poles(torch.where(is_spare, NO_POLE, omega), radiation, modes.vectors)

        def scattering(omega: Tensor) -> Tensor:
            own = prediction.scattering(omega.real.clamp(*band) + 0j).to(torch.cdouble)
            wiring = self._wiring[: 1 if len(self.ports) == 4 else 2]
            return torch.einsum("lip,dfpq,ljq->dfij", wiring, own, wiring)

        return Response(
            torch.full((count,), self._unit, dtype=torch.float64),
            poles,
            scattering,
            error_at=lambda omega: prediction.error(omega.clamp(*band) + 0j),
            outside=((asked - inside).abs() / widths).sum(1),
        )

    def require(self, named: dict[str, Tensor]) -> None:
        """Raises OutsideDomainError for one design that is farther out than rounding takes it."""
        for name, (low, high) in self.box.items():
            value = float(named.get(name, low))
            slack = max(_ROUNDING * (high - low), name.endswith("_nm"))
            if not low - slack <= value <= high + slack:
                self.model.card.domain.require(name, value, value)

    def seen(self, shares: Tensor) -> Tensor:
        """The share of material in each of the model's pixels, from maps on any grid."""
        side = self.model.card.architecture.pixels or 0
        along_x, along_y = (_overlaps(side, each).to(shares) for each in shares.shape[-2:])
        return (along_x @ shares @ along_y.T).float()

    @property
    def _unit(self) -> float:
        return self.model.card.domain.unit_nm or 0.0

    @property
    def _least_linewidth(self) -> float:
        """Training hides the modes that it has no use for as lines too narrow for the data to
        show. So these count only if a target asks for one nearly as narrow."""
        (low, high), lines = self.model.card.domain.omega, self.recipe.target.resonance
        return min([_FINEST * (high - low), *(0.1 * low / each.aimed_q for each in lines)])

    @cached_property
    def _wiring(self) -> Tensor:
        """From the model's ports to ours, for light along x and along y: (2, 4, ports). A model
        with one port on a face serves both alike."""
        wiring = torch.zeros(2, 4, self.port_count, dtype=torch.cdouble)
        for place, port in enumerate(self.ports):
            for light in (0, 1):
                wiring[light, place if len(self.ports) == 4 else 2 * place + light, port - 1] = 1
        return wiring


def _overlaps(new: int, old: int) -> Tensor:
    """The share of each new pixel that each old one covers."""
    starts, edges = torch.arange(new)[:, None], torch.linspace(0, new, old + 1, dtype=torch.float64)
    return (edges - starts).clamp(0, 1).diff()
