"""The Python calls take paths or loaded objects."""

from pathlib import Path

from inverse_design.errors import InputError
from inverse_design.geometry.gds import cell_of, extent, read_material
from inverse_design.geometry.layout import Layout
from inverse_design.recipe.reading import load_recipe, revised
from inverse_design.recipe.schema import Recipe

Geometry = Layout | str | Path


def as_recipe(recipe: Recipe | str | Path) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def settled(
    recipe: Recipe | str | Path,
    geometry: Geometry,
    period_nm: float | None,
    thickness_nm: float | None,
) -> tuple[Recipe, Layout, int]:
    """The recipe with one period and one thickness, the geometry's cell, and that thickness."""
    recipe = revised(
        as_recipe(recipe), device={"period_nm": period_nm, "thickness_nm": thickness_nm}
    )
    shape = geometry.material if isinstance(geometry, Layout) else read_material(Path(geometry))
    low, high = recipe.device.periods
    if isinstance(geometry, Layout):
        spans = geometry.period, geometry.period
        if not low <= geometry.period <= high:
            raise InputError(f"{recipe.source}: device.period_nm: the layout's is {spans[0]} nm")
    else:  # a slab with a hole spans its cell
        spans = extent(shape) if recipe.device.kind == "phc" and shape.area else (0, 0)
    if low < high and low <= spans[0] == spans[1] <= high:
        recipe = revised(recipe, device={"period_nm": spans[0]})
    device = recipe.device
    for key, (low, high) in (("period", device.periods), ("thickness", device.thicknesses)):
        if low < high:
            raise InputError(
                f"{recipe.source}: device.{key}_nm: the recipe leaves it to the search "
                f"({low} to {high}); give the geometry's own with --{key}-nm"
            )
    if not isinstance(geometry, Layout):
        geometry = cell_of(shape, device.periods[0], Path(geometry))
    return recipe, geometry, device.thicknesses[0]
