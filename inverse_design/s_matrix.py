"""The scattering matrix of a given geometry, from the solver or the surrogate."""

import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from inverse_design.errors import InputError
from inverse_design.fullwave.response import Response, frequencies
from inverse_design.fullwave.solve import solve
from inverse_design.geometry.layout import Layout
from inverse_design.inputs import Geometry, Given, as_recipe
from inverse_design.models.library import model_for
from inverse_design.models.own import fitted, own_model
from inverse_design.models.prediction import Predictor
from inverse_design.parallel import Executor, executing
from inverse_design.recipe.band import focus
from inverse_design.recipe.limits import require_device, require_solvable, require_verified
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import Wavelengths
from inverse_design.verify.ladder import USUAL_TOP, affordable, remaining_error, rungs
from inverse_design.verify.verification import structure_of
from surrogate.domain import OutsideDomainError
from surrogate.model import Model

MAX_WAVELENGTHS = 1_000_000
_CONVERGED, _DOUBTFUL = 0.005, 0.05  # rms errors of S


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
    tone: str = "material",
    device: str = "cpu",
) -> np.ndarray:
    """S as (wavelengths, 4, 4), between the ports top x, top y, bottom x and bottom y."""
    recipe = as_recipe(recipe)
    require_device(recipe, "the S of a geometry")
    if model == "solver":
        require_verified(recipe, 'model="solver"')
    fixed, layout, thickness = Given(geometry, rows, tone).settled(
        recipe, period_nm, thickness_nm, period_y_nm
    )
    wavelengths = np.array(wavelengths_nm, dtype=float).ravel()
    if (
        not 0 < len(wavelengths) <= MAX_WAVELENGTHS
        or not (np.isfinite(wavelengths) & (wavelengths >= 100)).all()
    ):
        raise InputError(
            f"wavelengths_nm must be 1 to {MAX_WAVELENGTHS} finite numbers, in nanometres"
        )
    band = float(wavelengths.min()), float(wavelengths.max())
    if recipe.is_verified:
        require_solvable(fixed, band)
    if model not in ("solver", "surrogate"):
        raise InputError(f'model must be "solver" or "surrogate", not {model!r}')
    with executing(device=device) as executor, executor.here():
        grid = torch.tensor(wavelengths)
        if model == "surrogate":
            return _predicted(recipe, layout, thickness, grid, band, executor).numpy(force=True)
        return _solved(fixed, layout, thickness, grid, band, orders).numpy(force=True)


def _solved(
    recipe: Recipe,
    layout: Layout,
    thickness: int,
    wavelengths: Tensor,
    band: Wavelengths,
    orders: int | None,
) -> Tensor:
    structure, omega = (
        structure_of(layout, thickness, recipe.device),
        frequencies(band, layout.period),
    )
    period = torch.tensor([layout.period], dtype=torch.float64)

    def solved(orders: int) -> Tensor:
        return Response.solved(period, [solve(structure, omega, orders)]).scattering(wavelengths)[0]

    if orders is not None:
        if orders < 1 or not affordable(structure, omega, orders):
            raise InputError(f"orders = {orders} is below 1, or needs more than the solver's 2 GB")
        return solved(max(int(orders), 5))
    ladder, answers = [each for each in rungs(structure, omega) if each <= USUAL_TOP], []
    for count, orders in enumerate(ladder, 1):
        answers.append(solved(orders))
        changes = [(earlier - answers[-1]).abs().square().mean().sqrt() for earlier in answers[:-1]]
        if count >= 3 and (error := remaining_error(ladder[:count], changes)) <= _CONVERGED:
            break
    if error > _DOUBTFUL:
        warnings.warn(f"S is uncertain by {error:.2g} rms at {orders} plane waves", stacklevel=4)
    return answers[-1]


def _predicted(
    recipe: Recipe,
    layout: Layout,
    thickness: int,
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
        return torch.cat([response.scattering(part)[0] for part in wavelengths.split(10_000)])
    except OutsideDomainError as error:
        units = "" if model.card.domain.is_imported else "in units of the period, "
        way_out = "; use the solver" * recipe.is_verified
        raise InputError(f"{recipe.source}: {units}{error}{way_out}") from error


def _own(recipe: Recipe, band: Wavelengths) -> Model:
    fitted(recipe, model := own_model(recipe))
    if model.card.errors.of_powers:
        raise recipe.refusal("model.folder", "the model learnt powers alone, so it knows no S")
    if imported := Predictor(model, recipe).imported:
        low, high = imported.wavelengths_nm
        if band[0] < low or band[1] > high:
            raise InputError(f"wavelengths_nm: the model knows only {low:g} to {high:g} nm")
    return model
