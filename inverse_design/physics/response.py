"""What targets ask of a batch of designs, whether the solver or a surrogate answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from inverse_design.physics.light import NORMAL, Direction, Light, as_order
from inverse_design.physics.medium import Band
from inverse_design.physics.scattering import POLARIZATIONS, Order, Orders, Poles, SMatrix
from inverse_design.runtime.errors import InputError, choice

# Fills the rows of designs with fewer poles: broad, and far from any target.
NO_POLE = 1e-6 - 1e-3j
COVER_STEP = 1e-3
_BROADEST_Q = 2.0  # of a pole that is listed
_ANALYZERS = ("same", "cross", *POLARIZATIONS)


@dataclass(frozen=True)
class Response:
    period_nm: Tensor  # (designs,)
    find_poles: Callable[[], Poles]
    at_frequencies: Callable[[Tensor], SMatrix]  # from ω as (designs, frequencies)
    # Where to sample spectra: around each design's own lines, around the first design's, or, if
    # narrow lines can't be trusted, evenly.
    grids: Literal["own", "shared", "even"] = "own"
    outer: tuple["Response", ...] = ()  # of the eroded and the dilated pattern, where they count
    error_at: Callable[[Tensor], Tensor] = torch.zeros_like  # from ω; only a model has any
    outside: Tensor | float = 0.0  # how far each design is beyond a model's ranges, in their widths
    direction: Direction = NORMAL
    turn: Callable[[Direction], "Response"] | None = None  # gives it for other light
    probe: Callable[[str], "Response"] | None = None  # only the solver has one; see `probed`
    _probed: dict[str, "Response"] = field(default_factory=dict, init=False, compare=False)
    _turned: dict[Direction, "Response"] = field(default_factory=dict, init=False, compare=False)

    def under(self, direction: Direction) -> "Response":
        """For other light. Without `turn` it knows normal incidence alone, from either side."""
        if direction == self.direction:
            return self
        if direction not in self._turned:
            outer = tuple(each.under(direction) for each in self.outer)
            other = self.turn(direction) if self.turn else self._relit(direction)
            self._turned[direction] = replace(other, period_nm=self.period_nm, outer=outer)
        return self._turned[direction]

    def probed(self, name: str) -> "Response":
        """For "cover", the poles are those with COVER_STEP added to the cover's index. For
        "material" or "fill", S gives way to the form of the mean |E|² there in the light's
        amplitudes."""
        if not self.probe:
            raise InputError("target.goal: only the solver knows a sensitivity or a field")
        if name not in self._probed:
            self._probed[name] = replace(self.probe(name), period_nm=self.period_nm)
        return self._probed[name]

    def cover_shifts(self) -> Tensor:
        """How fast each pole's log λ moves with the cover's index. It carries no gradient."""
        own, wet = (each.poles.omega.real.detach() for each in (self, self.probed("cover")))
        return (own / wet).log().abs() / COVER_STEP

    def _relit(self, direction: Direction) -> "Response":
        if not direction.is_normal:
            raise InputError("light.polar_deg: this model knows normal incidence alone")

        def at_frequencies(omega: Tensor) -> SMatrix:
            return replace(self.at_frequencies(omega), direction=direction)

        return replace(
            self, find_poles=lambda: self.poles, at_frequencies=at_frequencies, direction=direction
        )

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
        return self.s_matrix(wavelength_nm).values

    def s_matrix(self, wavelength_nm: Tensor) -> SMatrix:
        """As (designs, wavelengths), at wavelengths that are shared or given by design."""
        return self.at_frequencies(2 * math.pi * self.period_nm[:, None] / wavelength_nm)

    def answers(self, wavelength_nm: Tensor, light: Light | None = None) -> list["Scattering"]:
        """For each design, with the resonances between the first and the last wavelength. The light
        is by default its own."""
        band = float(wavelength_nm.detach().min()), float(wavelength_nm.detach().max())
        beams = light.beams() if light else [((self.direction, 1.0),)]
        rays = [[(self.under(d).s_matrix(wavelength_nm), by) for d, by in beam] for beam in beams]
        angles = light.angles() if light else [self.direction.polar_deg]
        axis = light.principal if light else self.direction

        def resonances(design: int) -> Resonances | list[Resonances]:
            turned = (self.under(replace(axis, polar_deg=each)) for each in angles)
            found = [each.resonances(design, band) for each in turned]
            return found if len(found) > 1 else found[0]

        return [
            Scattering(
                wavelength_nm,
                [[(matrix[n], by) for matrix, by in beam] for beam in rays],
                partial(resonances, n),
                polar_deg=angles if len(angles) > 1 else angles[0],
            )
            for n in range(len(self.period_nm))
        ]

    def resonances(self, design: int, band_nm: tuple[float, float]) -> "Resonances":
        return Resonances.of(self.poles[torch.tensor(design)], self.period_nm[design], band_nm)

    def error(self, wavelength_nm: Tensor) -> Tensor:
        """The expected mean squared error of the entries of S, as (designs, wavelengths)."""
        return self.error_at(2 * math.pi * self.period_nm[:, None] / wavelength_nm)

    def powers(self, wavelength_nm: Tensor) -> Tensor:
        """Tx, Rx, Ty and Ry in the zero orders, on the last axis."""
        return self.s_matrix(wavelength_nm).powers()


@dataclass(frozen=True)
class Resonances:
    """Poles by rising wavelength. The shares are of the power that each radiates."""

    wavelength_nm: Tensor
    q: Tensor
    x_share: Tensor
    top_share: Tensor

    @staticmethod
    def of(poles: Poles, period_nm: Tensor, band_nm: tuple[float, float]) -> "Resonances":
        """Those of one design's poles that lie in the band."""
        wavelength = 2 * math.pi * period_nm / poles.omega.real
        inside = (band_nm[0] <= wavelength) & (wavelength <= band_nm[1]) & (poles.q >= _BROADEST_Q)
        rank = wavelength.argsort(stable=True)
        figures = wavelength, poles.q, poles.x_share, poles.top_share
        return Resonances(*(each[rank[inside[rank]]] for each in figures))

    def __len__(self) -> int:
        return len(self.q)


class Fields(NamedTuple):
    """Complex, with the components along x, y and z on the last axis. H is multiplied by the
    impedance of the vacuum, so both are in units of the incident E."""

    e: Tensor
    h: Tensor


Rays = Sequence[tuple[SMatrix, float]]  # of one beam, with weights that sum to 1


@dataclass(frozen=True, repr=False)
class Scattering:
    """How one structure scatters light, at the wavelengths that were asked for.

    Every answer is a tensor, and carries the gradients of the tensors that were passed in. Where
    `polar_deg` is a list, each has a first axis for the angles.
    """

    wavelength_nm: Tensor
    beams: Sequence[Rays]  # one for each polar angle
    find_resonances: Callable[[], "Resonances | list[Resonances]"]
    find_fields: Callable[[str, Any, Any, Any], Fields] | None = None
    polar_deg: float | list[float] = 0.0

    def power(
        self, quantity: str, polarization: str = "x", order: Any = (0, 0), analyzer: str = "all"
    ) -> Tensor:
        """The "transmission", "reflection" or "absorption", as a fraction for each wavelength.

        The light is "x", "y", "s", "p", "left", "right" or "unpolarized". The order is such as
        (1, 0), or "all". The analyzer names the outgoing polarisation that counts, or is "same",
        "cross" or "all".
        """
        light = choice("polarization", polarization, (*POLARIZATIONS, "unpolarized"))
        quantity = choice("quantity", quantity, ("transmission", "reflection", "absorption"))
        analyzers = ("all",) if quantity == "absorption" else ("all", *_ANALYZERS)
        analyzer = choice("analyzer", analyzer, analyzers)
        is_all = isinstance(order, str) and order.strip().lower() == "all"
        orders: Orders = "all" if is_all else self._order(quantity, order)

        def mean(rays: Rays) -> Tensor:
            powers = (by * ray.power(quantity, light, analyzer, orders) for ray, by in rays)
            return torch.stack(list(powers)).sum(0)

        return self.by_angle(list(map(mean, self.beams)))

    def amplitude(
        self, quantity: str, polarization: str = "x", analyzer: str = "same", order: Any = (0, 0)
    ) -> Tensor:
        """The complex "transmission" or "reflection", whose squared magnitude is the power."""
        quantity = choice("quantity", quantity, ("transmission", "reflection"))
        light, analyzer = self._light(polarization), choice("analyzer", analyzer, _ANALYZERS)
        order = self._order(quantity, order)
        return self.by_angle([e.amplitude(quantity, light, analyzer, order) for e in self.matrices])

    def orders(self, quantity: str) -> list[Order]:
        """Those of the "transmission" or "reflection" that propagate at some wavelength and angle.
        The zero order is always among them."""
        quantity = choice("quantity", quantity, ("transmission", "reflection"))
        return sorted({o for rays in self.beams for ray, _ in rays for o in ray.orders(quantity)})

    @cached_property
    def resonances(self) -> Any:
        """The `Resonances` in the band, or a list of these for a list of angles. They are found
        when they are first asked for."""
        return self.find_resonances()

    def fields(self, polarization: str, x_nm: Any, y_nm: Any, z_nm: Any) -> Fields:
        """E and H on a grid, each as (wavelengths, x, y, z, 3).

        A coordinate is a list of numbers, or one number, whose axis is then left out. z points up
        from the top of the substrate. The incident E is 1 on the face of the stack that it meets.
        """
        if not self.find_fields:
            raise InputError('fields: only qd.solve with model="solver" gives them')
        self._require_no_cone()
        return self.find_fields(self._light(polarization), x_nm, y_nm, z_nm)

    @property
    def matrices(self) -> list[SMatrix]:
        """One for each polar angle."""
        self._require_no_cone()
        return [rays[0][0] for rays in self.beams]

    def by_angle(self, answers: list[Tensor]) -> Tensor:
        return torch.stack(answers) if isinstance(self.polar_deg, list) else answers[0]

    def __repr__(self) -> str:
        low, high = self.wavelength_nm.detach().aminmax()
        angles = f"{len(self.beams)} angles, " * isinstance(self.polar_deg, list)
        return f"Scattering({angles}{len(self.wavelength_nm)} wavelengths, {low:g} to {high:g} nm)"

    def _require_no_cone(self) -> None:
        if len(self.beams[0]) > 1:
            raise InputError("cone_deg: a cone has powers, but no one phase; solve with cone_deg=0")

    def _light(self, polarization: str) -> str:
        return choice("polarization", polarization, POLARIZATIONS)

    def _order(self, quantity: str, order: Any) -> Order:
        """One that propagates only on the other side has no power on this one."""
        known = sorted({*self.orders("transmission"), *self.orders("reflection")})
        plain = order.tolist() if hasattr(order, "tolist") else order
        try:
            given = known[known.index(as_order(plain))]
        except ValueError:
            cause = f"{order!r:.40} is not among those that propagate, {known}"
            raise InputError(f"order: {cause}") from None
        if quantity == "absorption" and any(given):
            raise InputError("order: the absorption is what no order carries away, so it has none")
        return given


def powers(scattering: Tensor) -> Tensor:
    return SMatrix(scattering).powers()


def frequencies(wavelengths_nm: tuple[float, float], period_nm: float) -> Band:
    return 2 * math.pi * period_nm / wavelengths_nm[1], 2 * math.pi * period_nm / wavelengths_nm[0]
