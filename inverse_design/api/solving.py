"""The scattering matrix of a given geometry, from the solver or the surrogate."""

import itertools
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from inverse_design.analysis.convergence import MARGIN, USUAL_TOP, converging
from inverse_design.analysis.problem import focus, within_reach
from inverse_design.analysis.verification import structure_of
from inverse_design.api.inputs import Geometry, Given, Layer, as_recipe
from inverse_design.geometry.layout import Layout
from inverse_design.models.library import model_for
from inverse_design.models.own import fitted, own_model
from inverse_design.models.prediction import Predictor
from inverse_design.objectives.targets import Wavelengths
from inverse_design.physics.response import Response, frequencies
from inverse_design.recipe.limits import require_device, require_solvable, require_verified
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.errors import ConvergenceWarning, InputError, whole
from inverse_design.runtime.executor import Executor, executing
from inverse_design.runtime.keys import MAX_LENGTH
from inverse_design.solver.memory import fits_in_memory
from inverse_design.solver.solve import respond, solve
from surrogate.domain import OutsideDomainError
from surrogate.model import Model

MAX_WAVELENGTHS = 1_000_000
MAX_ORDERS = 10_000  # more than the solver's memory allows for any cell
_AT_ONCE = 10_000  # wavelengths
CONVERGED_S = 0.01  # the uncertainty of an entry of S


@torch.no_grad()
def scattering(
    recipe: Recipe | str | Path,
    geometry: Geometry,
    wavelengths_nm: ArrayLike,
    orders: int | None = None,
    model: Literal["solver", "surrogate"] = "solver",
    *,
    period_nm: float | None = None,
    period_y_nm: float | None = None,
    thickness_nm: float | None = None,
    rows: str | None = None,
    tone: str | None = None,
    layer: Layer | None = None,
    cell: str | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """S as (wavelengths, 4, 4), between the ports top x, top y, bottom x and bottom y."""
    if model not in ("solver", "surrogate"):
        raise InputError(f'model must be "solver" or "surrogate", not {model!r}')
    wavelengths = _wavelengths(wavelengths_nm)
    orders = None if orders is None else whole("orders", orders, 1, MAX_ORDERS)
    recipe = as_recipe(recipe)
    require_device(recipe, "the S of a geometry")
    if model == "solver":
        require_verified(recipe, 'model="solver"')
    fixed, layout, thickness = Given(geometry, rows, tone, layer, cell, simple=False).settled(
        recipe, period_nm, thickness_nm, period_y_nm
    )
    band = float(wavelengths.min()), float(wavelengths.max())
    if recipe.is_verified:
        require_solvable(fixed, band)
    with executing(device=device) as executor, executor.here():
        grid = torch.tensor(wavelengths)
        if model == "surrogate":
            return _predicted(recipe, layout, thickness, grid, band, executor).numpy(force=True)
        return _solved(fixed, layout, thickness, grid, band, orders).numpy(force=True)


def _wavelengths(given: ArrayLike) -> np.ndarray:
    refusal = InputError(
        f"wavelengths_nm must be finite numbers, from 100 to {MAX_LENGTH:.0f} nanometres, "
        f"and from 1 to the limit of {MAX_WAVELENGTHS} of them"
    )
    try:
        # Counted first, as a range or a broadcast array holds more than it takes in memory.
        if (len(given) if isinstance(given, range) else np.size(given)) > MAX_WAVELENGTHS:
            raise refusal
        wavelengths = np.array(given, dtype=float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise refusal from None
    if not (len(wavelengths) and ((wavelengths >= 100) & (wavelengths <= MAX_LENGTH)).all()):
        raise refusal
    return wavelengths


def _solved(
    recipe: Recipe,
    layout: Layout,
    thickness: float,
    wavelengths: Tensor,
    band: Wavelengths,
    orders: int | None,
) -> Tensor:
    structure, period = structure_of(layout, thickness, recipe.device), layout.period
    if orders is not None:
        if not fits_in_memory(structure, omega := frequencies(band, period), orders):
            raise InputError(f"orders: {orders} is past the limit of the solver's 2 GB here")
        solution = solve(structure, omega, max(orders, 5))
        response = respond([solution])
        return _in_parts(response, wavelengths)
    # A line just beyond the wavelengths may still move onto them.
    wide = within_reach(recipe, (band[0] / MARGIN, band[1] * MARGIN), *layout.cell.size)
    asked = wavelengths.numpy(force=True)
    for found in converging(structure, band, wide):
        known = found.scattering(wavelengths[:0])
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
        warning = ConvergenceWarning(message, asked[doubtful].tolist(), errors[doubtful].tolist())
        warnings.warn(warning, stacklevel=4)
    return _in_parts(found.top.response, wavelengths)


def _runs(wavelengths: np.ndarray, chosen: np.ndarray) -> str:
    """Neighbours among the chosen wavelengths are written as a range."""
    groups = itertools.groupby(sorted(zip(wavelengths, chosen, strict=True)), lambda pair: pair[1])
    runs = ([f"{each:g}" for each, _ in run] for is_chosen, run in groups if is_chosen)
    return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in runs)


def _predicted(
    recipe: Recipe,
    layout: Layout,
    thickness: float,
    wavelengths: Tensor,
    band: Wavelengths,
    executor: Executor,
) -> Tensor:
    near = focus(recipe)
    covered = near if near[0] <= band[0] and band[1] <= near[1] else recipe.band.wavelength_nm
    model = _own(recipe, band) if recipe.model else model_for(recipe, covered, executor)
    try:
        if not (response := Predictor(model, recipe).of_layout(layout, thickness)):
            raise InputError(
                f'{recipe.source}: the surrogate for kind = "phc" needs a geometry with one hole '
                f"or pillar for each of the recipe's shapes ({', '.join(recipe.device.shapes)})"
            )
        return _in_parts(response, wavelengths)
    except OutsideDomainError as error:
        units = "" if model.card.domain.is_imported else "in units of the period, "
        way_out = "; use the solver" * recipe.is_verified
        raise InputError(f"{recipe.source}: {units}{error}{way_out}") from error


def _in_parts(response: Response, wavelengths: Tensor) -> Tensor:
    return torch.cat([response.scattering(part)[0] for part in wavelengths.split(_AT_ONCE)])


def _own(recipe: Recipe, band: Wavelengths) -> Model:
    fitted(recipe, model := own_model(recipe))
    if model.card.errors.of_powers:
        raise recipe.refusal("model.folder", "the model learnt powers alone, so it knows no S")
    if imported := Predictor(model, recipe).imported:
        low, high = imported.wavelengths_nm
        if band[0] < low or band[1] > high:
            raise InputError(f"wavelengths_nm: the model knows only {low:g} to {high:g} nm")
    return model
