"""`solve` and `scattering`: a given geometry's response, in memory and with gradients."""

import contextlib
import inspect
import itertools
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from inverse_design.analysis.convergence import MARGIN, USUAL_TOP, Convergence, converging
from inverse_design.analysis.problem import focus, within_reach
from inverse_design.api.arguments import Specimen
from inverse_design.api.inputs import Geometry, Given, Layer, RecipeLike, numbers
from inverse_design.models.choice import surrogate_for
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.physics.response import Fields, Resonances, Scattering, frequencies
from inverse_design.physics.scattering import Incidence, SMatrix
from inverse_design.recipe.limits import require_solvable, require_verified
from inverse_design.runtime.errors import ConvergenceWarning, InputError, choice, whole
from inverse_design.runtime.executor import Executor, executing
from inverse_design.runtime.keys import MAX_LENGTH
from inverse_design.solver import solve as solver
from inverse_design.solver.fields import driven_fields
from inverse_design.solver.gradients import RESIDUAL, Differentiable
from inverse_design.solver.memory import fits_in_memory
from surrogate.domain import OutsideDomainError

MAX_WAVELENGTHS, MAX_FIELD_POINTS = 1_000_000, 10_000_000
MAX_ORDERS = 10_000  # more than the solver's memory allows for any cell
CONVERGED_S = 0.01  # the uncertainty of an entry of S
_AT_ONCE = 10_000  # wavelengths


def solve(
    recipe: RecipeLike,
    geometry: Geometry,
    wavelength_nm: ArrayLike | Tensor,
    polar_deg: float = 0,
    azimuth_deg: float = 0,
    orders: int | None = None,
    model: Literal["solver", "surrogate"] = "solver",
    *,
    period_nm: float | Tensor | None = None,
    period_y_nm: float | Tensor | None = None,
    thickness_nm: float | Tensor | None = None,
    rows: str | None = None,
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    device: str = "cpu",
) -> Scattering:
    """Solves a geometry in the recipe's stack, and writes nothing. Raises InputError.

    The geometry is a file, shapely polygons in nanometres, a dict of a shape's sizes, or an array
    of the material's share, indexed (x, y). Gradients flow to every tensor that is passed in, also
    inside a recipe that is a dict.

    `orders` is the least number of plane waves. Without it, the solver takes more until S has
    converged, and a ConvergenceWarning names any wavelength at which it has not.
    """
    wavelengths = _wavelengths("wavelength_nm", wavelength_nm)
    band = float(wavelengths.detach().min()), float(wavelengths.detach().max())
    if numbers("polar_deg", polar_deg, 1).any():
        raise InputError("polar_deg: only normal incidence is solved, so it must be 0")
    azimuth = float(numbers("azimuth_deg", azimuth_deg, 1))
    orders = None if orders is None else max(whole("orders", orders, 1, MAX_ORDERS), 5)
    model_name = choice("model", model, ("solver", "surrogate"))
    sizes = {"period_nm": period_nm, "thickness_nm": thickness_nm, "period_y_nm": period_y_nm}
    given = Given(geometry, rows, tone, layer, cell, simple=False)
    with executing(device=device) as executor, executor.here():
        specimen, wavelengths = (
            Specimen.of(recipe, given, sizes, band),
            wavelengths.to(executor.device),
        )
        if model_name == "solver":
            require_verified(specimen.recipe, 'model="solver"')
        if specimen.recipe.is_verified:
            require_solvable(specimen.recipe, band)
        if model_name == "surrogate":
            answer = _predict(specimen, wavelengths, band, executor)
        else:
            gradients = torch.is_grad_enabled() and specimen.has_gradients
            answer = _Solve(specimen, wavelengths, band, orders, device, gradients).answer()
    return replace(answer, azimuth_deg=azimuth)


def scattering(
    recipe: RecipeLike,
    geometry: Geometry,
    wavelengths_nm: ArrayLike,
    orders: int | None = None,
    model: Literal["solver", "surrogate"] = "solver",
    **options: Any,
) -> np.ndarray:
    """S as (wavelengths, 4, 4), between the ports top x, top y, bottom x and bottom y.

    This is the matrix of `solve`, which describes the arguments, as a NumPy array.
    """
    if unknown := options.keys() - inspect.signature(solve).parameters.keys():
        raise InputError(f"{min(unknown)}: scattering takes no such argument")
    with torch.no_grad():
        wavelengths = _wavelengths("wavelengths_nm", wavelengths_nm)
        answer = solve(recipe, geometry, wavelengths, orders=orders, model=model, **options)
    return answer.matrix.values.numpy(force=True)


def _wavelengths(key: str, given: ArrayLike | Tensor) -> Tensor:
    wavelengths = numbers(key, given, MAX_WAVELENGTHS).flatten()
    if wavelengths.min() < 100 or wavelengths.max() > MAX_LENGTH:
        raise InputError(f"{key}: must be from 100 to the limit of {MAX_LENGTH:.0f} nanometres")
    return wavelengths


@dataclass
class _Solve:
    """Resonances and fields are solved for only if they are asked for."""

    specimen: Specimen
    wavelengths: Tensor
    band: Wavelengths
    orders: int | None
    device: str
    gradients: bool

    def answer(self) -> Scattering:
        if self.orders is None and not self.gradients:
            solved = Differentiable(self._converged.top.solution)
        else:
            solved = self._solve(self.band)
        omega = self.specimen.frequencies(self.wavelengths)
        values = torch.cat(list(map(solved.scattering, omega.split(_AT_ONCE))))
        return Scattering(self.wavelengths, SMatrix(values), self._resonances, self._fields)

    def _resonances(self) -> Resonances:
        band = self.specimen.recipe.band.wavelength_nm
        with self._computing():
            poles = self._solve(band, MIN_Q).poles
            return Resonances.of(poles, self.specimen.period_nm, band)

    def _fields(self, light: Incidence, *places: Any) -> Fields:
        axes = [
            numbers(f"{name}_nm", each, MAX_FIELD_POINTS)
            for name, each in zip("xyz", places, strict=True)
        ]
        if any(each.dim() > 1 for each in axes):
            raise InputError("fields: give each axis of the grid as one number or a flat list")
        shape = len(self.wavelengths), *(size for each in axes for size in each.shape)
        if np.prod(shape, dtype=float) > MAX_FIELD_POINTS:
            raise InputError(f"fields: {shape} points are past the limit of {MAX_FIELD_POINTS}")
        specimen = self.specimen
        with self._computing():
            units = specimen.period_nm, specimen.sizes[2], specimen.period_nm
            x, y, z = (
                each.flatten().to(unit) / unit for each, unit in zip(axes, units, strict=True)
            )
            omega = specimen.frequencies(self.wavelengths)
            both = driven_fields(self._solve(self.band, turns=False), omega, light, x, y, z)
            return Fields(*both.reshape(*shape, 6).chunk(2, -1))

    def _solve(
        self, band: Wavelengths, min_q: float | None = None, turns: bool = True
    ) -> Differentiable:
        structure, orders = self.specimen.structure, self.orders or self._converged.top.orders
        if not turns:
            structure = replace(structure, symmetry=replace(structure.symmetry, diagonal=False))
        omega = frequencies(band, structure.period_nm)
        if not fits_in_memory(structure, omega, orders, self.gradients):
            raise InputError(f"orders: {orders} is past the limit of the solver's 2 GB here")
        solution = solver.solve(structure, omega, orders, min_q, RESIDUAL if self.gradients else 1)
        return Differentiable.of(solution, self.specimen.numbers if self.gradients else ())

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        recording = torch.set_grad_enabled(self.gradients or self.wavelengths.requires_grad)
        with recording, executing(device=self.device) as executor, executor.here():
            yield

    @cached_property
    @torch.no_grad()
    def _converged(self) -> Convergence:
        specimen, asked, (low, high) = self.specimen, self.wavelengths.numpy(force=True), self.band
        # A line just beyond the wavelengths may still move onto them.
        wide = within_reach(
            specimen.recipe.problem, (low / MARGIN, high * MARGIN), *specimen.cell.size
        )
        for found in converging(specimen.structure, self.band, wide, gradients=self.gradients):
            known = found.scattering(self.wavelengths[:0])
            grid, errors = (each.numpy(force=True) for each in (known.wavelength_nm, known.error()))
            errors = np.interp(asked, grid, errors)
            if errors.max() <= CONVERGED_S or found.top.orders >= USUAL_TOP:
                break
        if (doubtful := errors > CONVERGED_S).any():
            message = (
                f"S has not converged at {doubtful.sum()} of {len(asked)} wavelengths, with "
                f"{found.top.orders} plane waves: at {_runs(asked, doubtful)} nm. It may be off by "
                f"{errors.max():.2g} at {asked[errors.argmax()]:g} nm."
            )
            details = asked[doubtful].tolist(), errors[doubtful].tolist()
            # It points at the caller of `solve`, past a property and a decorator.
            warnings.warn(ConvergenceWarning(message, *details), stacklevel=6 + self.gradients)
        return found


def _runs(wavelengths: np.ndarray, chosen: np.ndarray) -> str:
    """Neighbours among the chosen wavelengths are written as a range."""
    groups = itertools.groupby(sorted(zip(wavelengths, chosen, strict=True)), lambda pair: pair[1])
    runs = ([f"{each:g}" for each, _ in run] for is_chosen, run in groups if is_chosen)
    return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in runs)


def _predict(
    specimen: Specimen, wavelengths: Tensor, band: Wavelengths, executor: Executor
) -> Scattering:
    recipe, near = specimen.asked, focus(specimen.asked.problem)
    covered = near if near[0] <= band[0] and band[1] <= near[1] else recipe.band.wavelength_nm
    with recipe.blamed():
        surrogate = surrogate_for(recipe.problem, recipe.model, executor, covered)
    if surrogate.model.card.errors.of_powers:
        raise recipe.refusal("model.folder", "the model learnt powers alone, so it knows no S")
    if band[0] < (known := surrogate.wavelengths_nm)[0] or band[1] > known[1]:
        raise InputError(f"wavelength_nm: the model knows only {known[0]:g} to {known[1]:g} nm")
    try:
        with recipe.blamed():
            surrogate.require(designs := specimen.designs(surrogate))
            response = surrogate(designs, specimen.indices())
        values = torch.cat([response.scattering(part)[0] for part in wavelengths.split(_AT_ONCE)])
    except OutsideDomainError as error:
        units = "" if surrogate.model.card.domain.is_imported else "in units of the period, "
        way_out = "; use the solver" * recipe.is_verified
        raise InputError(f"{recipe.source}: {units}{error}{way_out}") from error
    values = values.masked_fill(surrogate.unknown, math.nan)
    return Scattering(wavelengths, SMatrix(values), partial(response.resonances, 0, covered))
