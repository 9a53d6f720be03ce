"""`solve` and `scattering`: a given geometry's response, in memory and with gradients."""

import contextlib
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from inverse_design.analysis.convergence import MARGIN, converging
from inverse_design.analysis.problem import Problem, focus, hull, within_reach
from inverse_design.analysis.truncation import Truncation
from inverse_design.api.arguments import Specimen
from inverse_design.api.inputs import Geometry, Given, Layer, RecipeLike, Thicknesses, numbers
from inverse_design.geometry.structure import Structure
from inverse_design.models.choice import surrogate_for, why_no_surrogate
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.physics.light import MAX_POLAR_DEG, SIDES, Direction, Light
from inverse_design.physics.response import Fields, Rays, Resonances, Scattering, frequencies
from inverse_design.physics.scattering import ZERO_ORDERS, Orders, SMatrix
from inverse_design.recipe.limits import require_solvable, require_verified
from inverse_design.runtime.devices import side_by_side
from inverse_design.runtime.errors import ConvergenceWarning, InputError, choice, whole
from inverse_design.runtime.executor import executing
from inverse_design.runtime.keys import MAX_LENGTH
from inverse_design.solver import solve as solver
from inverse_design.solver.fields import driven_fields
from inverse_design.solver.gradients import RESIDUAL, Differentiable
from inverse_design.solver.memory import MAX_BYTES, fits_in_memory, solve_bytes
from surrogate.domain import OutsideDomainError

MAX_WAVELENGTHS, MAX_FIELD_POINTS = 1_000_000, 10_000_000  # over all angles
MAX_ANGLES = 10_000
MAX_ORDERS = 10_000  # more than the solver's memory allows for any cell
CONVERGED_S = 0.01  # the uncertainty of an entry of S
CONVERGED_CONE = 0.005  # the change of a power when a cone's rays are doubled each way
_FINENESS = 1, 2, 4, 8  # of a cone's rays
_AT_ONCE = 10_000  # wavelengths
_APART = 1.1  # wavelengths with a gap of this factor between them are solved apart
Answer = TypeVar("Answer")


def solve(
    recipe: RecipeLike,
    geometry: Geometry,
    wavelength_nm: ArrayLike | Tensor,
    polar_deg: ArrayLike | Tensor | None = None,
    azimuth_deg: float | None = None,
    orders: int | None = None,
    model: Literal["solver", "surrogate"] = "solver",
    *,
    side: str | None = None,
    cone_deg: float | None = None,
    period_nm: float | Tensor | None = None,
    period_y_nm: float | Tensor | None = None,
    thickness_nm: Thicknesses | None = None,
    rows: str | None = None,
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    device: str = "cpu",
) -> Scattering:
    """Solves a geometry in the recipe's stack, and writes nothing. Raises InputError.

    The geometry is a file, shapely polygons in nanometres, a dict of a shape's sizes, or an array
    of the material's share, indexed (x, y), or (x) for lines. For several patterned layers it is a
    list of these. Gradients flow to every tensor that is passed in, also inside a recipe that is a
    dict, but for the light's angles.

    The light is the recipe's, unless `polar_deg` (a number or a list), `azimuth_deg`, `side` or
    `cone_deg` say otherwise.

    `orders` is the least number of plane waves. Without it, the solver takes more until S has
    converged, and a ConvergenceWarning names any wavelength at which it has not.
    """
    wavelengths = _wavelengths("wavelength_nm", wavelength_nm)
    orders = None if orders is None else max(whole("orders", orders, 1, MAX_ORDERS), 5)
    is_predicted = choice("model", model, ("solver", "surrogate")) == "surrogate"
    sizes = {"period_nm": period_nm, "thickness_nm": thickness_nm, "period_y_nm": period_y_nm}
    given, band = Given(geometry, rows, tone, layer, cell, simple=False), _ends(wavelengths)
    with executing(device=device) as executor, executor.here():
        specimen, wavelengths = (
            Specimen.of(recipe, given, sizes, band),
            wavelengths.to(executor.device),
        )
        lights, polar = _lights(specimen.recipe.light, polar_deg, azimuth_deg, side, cone_deg)
        if len(lights) * len(wavelengths) > MAX_WAVELENGTHS:
            raise InputError(
                f"polar_deg: angles times wavelengths is past the limit of {MAX_WAVELENGTHS}"
            )
        if (source := getattr(specimen.recipe.device, lights[0].side)).is_metal:
            raise InputError(f"side: light can't arrive through a metal ({source.label})")
        if not is_predicted:
            require_verified(specimen.recipe, 'model="solver"')
        if specimen.recipe.is_verified:
            for chosen in _groups(wavelengths):
                require_solvable(specimen.recipe, _ends(wavelengths[chosen]))
        if is_predicted:
            return _predict(specimen, wavelengths, lights, polar)
        gradients = torch.is_grad_enabled() and specimen.has_gradients
        return _Solve(specimen, wavelengths, lights, polar, orders, device, gradients).answer()


def scattering(
    recipe: RecipeLike,
    geometry: Geometry,
    wavelengths_nm: ArrayLike,
    orders: int | None = None,
    model: Literal["solver", "surrogate"] = "solver",
    **options: Any,
) -> np.ndarray:
    """S as (wavelengths, 4, 4), between the zero orders' ports top x, top y, bottom x and bottom y.
    A list of angles adds a first axis.

    This is the matrix of `solve`, which describes the arguments, as a NumPy array.
    """
    if unknown := options.keys() - inspect.signature(solve).parameters.keys():
        raise InputError(f"{min(unknown)}: scattering takes no such argument")
    with torch.no_grad():
        wavelengths = _wavelengths("wavelengths_nm", wavelengths_nm)
        answer = solve(recipe, geometry, wavelengths, orders=orders, model=model, **options)
    zero = [each.values[..., : len(ZERO_ORDERS), :] for each in answer.matrices]
    return answer.by_angle(zero).numpy(force=True)


def _wavelengths(key: str, given: ArrayLike | Tensor) -> Tensor:
    wavelengths = numbers(key, given, MAX_WAVELENGTHS).flatten()
    if wavelengths.min() < 100 or wavelengths.max() > MAX_LENGTH:
        raise InputError(f"{key}: must be from 100 to the limit of {MAX_LENGTH:.0f} nanometres")
    return wavelengths


def _ends(wavelengths: Tensor) -> Wavelengths:
    return float(wavelengths.detach().min()), float(wavelengths.detach().max())


def _groups(wavelengths: Tensor) -> list[Tensor]:
    """The places of the wavelengths that are solved together: a band, or a single one."""
    rising, places = wavelengths.detach().sort(stable=True)
    gaps = (rising[1:] > _APART * rising[:-1]).nonzero()[:, 0] + 1
    return list(places.tensor_split(gaps.tolist()))


def _lights(
    own: Light, polar_deg: Any, azimuth_deg: Any, side: Any, cone_deg: Any
) -> tuple[list[Light], float | list[float]]:
    """The light at each polar angle, and those angles as the answer names them."""

    def angles(key: str, given: Any, usual: Any, most: int = 1) -> Tensor:
        values = numbers(key, usual if given is None else given, most)
        if values.requires_grad and torch.is_grad_enabled():
            raise InputError(
                f"{key}: there is no gradient by the light's angles; detach the tensor"
            )
        return values

    usual = own.angles() if isinstance(own.polar_deg, tuple) else own.polar_deg
    polar = angles("polar_deg", polar_deg, usual, MAX_ANGLES)
    cone = angles("cone_deg", cone_deg, own.cone_deg).item()
    if polar.dim() > 1:
        raise InputError("polar_deg: must be one angle or a flat list")
    if cone < 0:
        raise InputError("cone_deg: a half angle can't be negative")
    if (steepest := polar.abs().max().item() + cone) > MAX_POLAR_DEG:
        raise InputError(
            f"polar_deg: the light reaches {steepest:g}° from the normal, past the limit of "
            f'{MAX_POLAR_DEG}°; light from below has side="substrate"'
        )
    shared = {
        "azimuth_deg": angles("azimuth_deg", azimuth_deg, own.azimuth_deg).item(),
        "from": own.side if side is None else choice("side", side, SIDES),
        "cone_deg": cone,
    }
    each = polar.flatten().tolist()
    return [own.model_copy(update=shared | {"polar_deg": a}) for a in each], polar.tolist()


def _cone(light: Light, matrices: Callable[[list[Direction]], list[SMatrix]]) -> Rays:
    """Takes more rays, until the powers have settled."""

    def powers(rays: Rays) -> Tensor:
        orders: tuple[Orders, ...] = (0, 0), "all"
        asked = list(itertools.product(("transmission", "reflection"), "xy", orders))
        each = (
            by * torch.stack([ray.power(q, p, "all", o) for q, p, o in asked]) for ray, by in rays
        )
        return torch.stack(list(each)).sum(0).detach()

    earlier = None
    for fineness in _FINENESS:
        directions, weights = zip(*light.beams(fineness)[0], strict=True)
        rays = list(zip(matrices(list(directions)), weights, strict=True))
        now = powers(rays)
        if earlier is not None and not (change := (now - earlier).abs().max()) > CONVERGED_CONE:
            return rays
        earlier = now
    _warn(
        ConvergenceWarning(
            f"The mean over the cone has not converged with {len(rays)} rays: a power may be off "
            f"by {change:.2g}. A narrow line moves with the angle; average over a list of angles."
        )
    )
    return rays


def _warn(warning: ConvergenceWarning) -> None:
    """Points at the user's own call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__") == __name__:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


@dataclass(frozen=True)
class _Solve:
    """Keeps S alone, so that memory does not grow with the angles. Resonances and fields are solved
    for only if they are asked for."""

    specimen: Specimen
    wavelengths: Tensor
    lights: list[Light]
    polar_deg: float | list[float]
    orders: int | None
    device: str
    gradients: bool
    _needed: dict[Direction, int] = field(default_factory=dict)  # the plane waves that converged

    def answer(self) -> Scattering:
        axes = [light.principal for light in self.lights]
        matrices = [] if self.orders else self._converge(axes)
        if self.lights[0].cone_deg:
            beams = []
            for light, axis in zip(self.lights, axes, strict=True):
                beams.append(_cone(light, partial(self._matrices, orders=self._orders(axis))))
        else:
            if self.orders or self.gradients:
                matrices = self._matrices(axes, max(map(self._orders, axes)))
            beams = [[(matrix, 1.0)] for matrix in matrices]
        return Scattering(self.wavelengths, beams, self._resonances, self._fields, self.polar_deg)

    def _orders(self, axis: Direction) -> int:
        return self.orders or self._needed[axis]

    def _matrices(self, directions: list[Direction], orders: int) -> list[SMatrix]:
        return [
            _in_order(each, self._groups) for each in self._by_group(_s_matrix, directions, orders)
        ]

    def _resonances(self) -> Resonances | list[Resonances]:
        specimen, axes = self.specimen, [light.principal for light in self.lights]
        band, orders = specimen.recipe.band.wavelength_nm, max(map(self._orders, axes))
        with self._computing():
            poles = self._each(
                lambda solved: solved.poles, specimen.structure, axes, band, orders, MIN_Q
            )
            found = [Resonances.of(each, specimen.period_nm, band) for each in poles]
        return found if isinstance(self.polar_deg, list) else found[0]

    def _fields(self, polarization: str, *places: Any) -> Fields:
        grid = [
            numbers(f"{name}_nm", each, MAX_FIELD_POINTS)
            for name, each in zip("xyz", places, strict=True)
        ]
        if any(each.dim() > 1 for each in grid):
            raise InputError("fields: give each axis of the grid as one number or a flat list")
        shape = (
            *np.shape(self.polar_deg),
            len(self.wavelengths),
            *(n for e in grid for n in e.shape),
        )
        if np.prod(shape, dtype=float) > MAX_FIELD_POINTS:
            raise InputError(f"fields: {shape} points are past the limit of {MAX_FIELD_POINTS}")
        specimen, axes = self.specimen, [light.principal for light in self.lights]
        with self._computing():
            units = specimen.period_nm, specimen.size[1], specimen.period_nm
            x, y, z = (e.flatten().to(unit) / unit for e, unit in zip(grid, units, strict=True))
            ask = partial(driven_fields, polarization=polarization, x=x, y=y, z=z)
            found = self._by_group(ask, axes, max(map(self._orders, axes)), turns=False)
            both = torch.stack(list(map(torch.cat, found)))[:, torch.cat(self._groups).argsort()]
            return Fields(*both.reshape(*shape, 6).chunk(2, -1))

    @cached_property
    def _groups(self) -> list[Tensor]:
        return _groups(self.wavelengths)

    def _by_group(
        self,
        ask: Callable[[Differentiable, Tensor], Answer],
        directions: list[Direction],
        orders: int,
        turns: bool = True,
    ) -> list[tuple[Answer, ...]]:
        """For each direction, what each group of wavelengths answers at its frequencies."""
        omega, structure = self.specimen.frequencies(self.wavelengths), self.specimen.structure
        if not turns:
            structure = replace(structure, symmetry=replace(structure.symmetry, diagonal=False))

        def answers(rows: Tensor) -> list[Answer]:
            band = _ends(self.wavelengths[rows])
            return self._each(
                lambda each: ask(each, omega[rows]), structure, directions, band, orders
            )

        width = 1
        if len(self._groups) > len(directions):
            width = self._room(directions, _ends(self.wavelengths[self._groups[0]]), orders)
        return list(zip(*_in_batches(answers, self._groups, width), strict=True))

    def _each(
        self,
        ask: Callable[[Differentiable], Answer],
        structure: Structure,
        directions: list[Direction],
        band: Wavelengths,
        orders: int,
        min_q: float | None = None,
    ) -> list[Answer]:
        """Asks the solution for each direction. They share the matrices of the pattern."""
        width, omega = self._room(directions, band, orders), frequencies(band, structure.period_nm)
        residual, varied = (RESIDUAL, self.specimen.numbers) if self.gradients else (1, [])
        asked = structure, omega, orders, min_q, residual, directions[0]
        first = solver.solve(*asked, needed_q=self.specimen.recipe.target.needed_q)

        def answer(direction: Direction) -> Answer:
            own = first if direction == directions[0] else first.towards(direction)
            return ask(Differentiable.of(own, varied))

        return _in_batches(answer, directions, width)

    def _room(self, directions: list[Direction], band: Wavelengths, orders: int) -> int:
        """How many such solves may run at once."""
        structure = self.specimen.structure
        # Light off the axes has the fewest mirrors, and so takes the most memory.
        worst = max(directions, key=lambda each: sum(map(bool, each.sines)))
        asked = structure, frequencies(band, structure.period_nm), orders, self.gradients, worst
        if (size := solve_bytes(*asked)) > MAX_BYTES / 2 and not fits_in_memory(*asked):
            raise InputError(f"orders: {orders} is past the limit of the solver's 2 GB here")
        return max(int(MAX_BYTES / 2 // size), 1)

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        recording = torch.set_grad_enabled(self.gradients or self.wavelengths.requires_grad)
        with recording, executing(device=self.device) as executor, executor.here():
            yield

    def _converge(self, axes: list[Direction]) -> list[SMatrix]:
        """Finds the plane waves that each direction needs, and warns where none are enough."""
        specimen, groups = self.specimen, self._groups
        asked, omega = self.wavelengths.numpy(force=True), specimen.frequencies(self.wavelengths)
        problem, structure = specimen.recipe.problem, specimen.structure
        errors, matrices = np.zeros(len(asked)), []
        for axis in axes:
            parts = []
            for rows in groups:
                places = rows.numpy(force=True)
                with torch.no_grad():
                    top, own = converged(problem, structure, asked[places], axis, self.gradients)
                errors[places] = np.maximum(errors[places], own)
                self._needed[axis] = max(self._needed.get(axis, 0), top.orders)
                parts.append(_s_matrix(Differentiable(top.solution), omega[rows]))
            matrices.append(_in_order(parts, groups))
        if (doubtful := errors > CONVERGED_S).any():
            message = (
                f"S has not converged at {doubtful.sum()} of {len(asked)} wavelengths, with "
                f"{max(self._needed.values())} plane waves: at {_runs(asked, doubtful)} nm. It may "
                f"be off by {errors.max():.2g} at {asked[errors.argmax()]:g} nm."
            )
            _warn(ConvergenceWarning(message, asked[doubtful].tolist(), errors[doubtful].tolist()))
        return matrices


def converged(
    problem: Problem,
    structure: Structure,
    asked: np.ndarray,
    direction: Direction,
    gradients: bool = False,
) -> tuple[Truncation, np.ndarray]:
    """The last solve, and the error of S at each wavelength."""
    band = float(asked.min()), float(asked.max())
    # A line just beyond the wavelengths may still move onto them.
    wide = within_reach(problem, (band[0] / MARGIN, band[1] * MARGIN))
    for found in converging(structure, band, wide, id, gradients, direction):
        known = found.scattering(torch.zeros(0, dtype=torch.float64))
        grid, errors = (each.numpy(force=True) for each in (known.wavelength_nm, known.error()))
        errors = np.interp(asked, grid, errors)
        if errors.max() <= CONVERGED_S or found.is_usual_top:
            break
    return found.top, errors


def _in_batches(work: Callable[[Any], Answer], items: Sequence[Any], width: int) -> list[Answer]:
    batches = (items[start : start + width] for start in range(0, len(items), width))
    return [each for batch in batches for each in side_by_side(work, batch)]


def _s_matrix(solved: Differentiable, omega: Tensor) -> SMatrix:
    return SMatrix.joined(list(map(solved.s_matrix, omega.split(_AT_ONCE))))


def _in_order(parts: Sequence[SMatrix], groups: list[Tensor]) -> SMatrix:
    """From those of the groups, one matrix with the wavelengths as they were asked."""
    return SMatrix.joined(parts)[torch.cat(groups).argsort()]


def _runs(wavelengths: np.ndarray, chosen: np.ndarray) -> str:
    """Neighbours among the chosen wavelengths are written as a range."""
    groups = itertools.groupby(sorted(zip(wavelengths, chosen, strict=True)), lambda pair: pair[1])
    runs = ([f"{each:g}" for each, _ in run] for is_chosen, run in groups if is_chosen)
    return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in runs)


def _predict(
    specimen: Specimen, wavelengths: Tensor, lights: list[Light], polar_deg: float | list[float]
) -> Scattering:
    recipe, near, band = specimen.asked, focus(specimen.asked.problem), _ends(wavelengths)
    listed = near if near[0] <= band[0] and band[1] <= near[1] else recipe.band.wavelength_nm
    covered = hull([listed, band])
    angles = [light.polar_range[0] for light in lights]
    span = (min(angles), max(angles)) if min(angles) < max(angles) else angles[0]
    problem = replace(recipe.problem, light=lights[0].model_copy(update={"polar_deg": span}))
    with recipe.blamed():
        surrogate = surrogate_for(problem, recipe.model, covered)
    if not surrogate:
        cause = why_no_surrogate(problem, covered)
        raise InputError(f'{recipe.source}: {cause}; use model="solver"')
    if surrogate.of_powers:
        raise recipe.refusal("model.folder", "the model learnt powers alone, so it knows no S")
    if band[0] < (known := surrogate.wavelengths_nm)[0] or band[1] > known[1]:
        raise InputError(f"wavelength_nm: the model knows only {known[0]:g} to {known[1]:g} nm")

    def matrix(direction: Direction) -> SMatrix:
        parts = map(response.under(direction).s_matrix, wavelengths.split(_AT_ONCE))
        whole = SMatrix.joined([each[0] for each in parts])
        rows = len(whole.ports) - len(ZERO_ORDERS)
        unknown = torch.nn.functional.pad(surrogate.unknown, (0, 0, 0, rows))
        return replace(whole, values=whole.values.masked_fill(unknown, math.nan))

    def resonances() -> Resonances | list[Resonances]:
        found = [response.under(light.principal).resonances(0, listed) for light in lights]
        return found if isinstance(polar_deg, list) else found[0]

    beams: list[Rays] = []
    try:
        with recipe.blamed():
            surrogate.require(designs := specimen.designs(surrogate))
            response = surrogate(designs, specimen.indices())
            for light in lights:
                if light.cone_deg:
                    beams.append(_cone(light, lambda rays: list(map(matrix, rays))))
                else:
                    beams.append([(matrix(light.principal), 1.0)])
    except OutsideDomainError as error:
        units = "" if surrogate.is_imported else "in units of the period, "
        way_out = "; use the solver" * recipe.is_verified
        raise InputError(f"{recipe.source}: {units}{error}{way_out}") from error
    return Scattering(wavelengths, beams, resonances, polar_deg=polar_deg)
