"""The Python calls take paths or loaded objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import shapely
from shapely import affinity

from inverse_design.errors import InputError
from inverse_design.geometry.gds import cell_of, extent, read_material
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.maps import SUFFIXES, PixelFile, read_map
from inverse_design.recipe.reading import load_recipe, revised
from inverse_design.recipe.schema import Recipe

Geometry = Layout | str | Path


def as_recipe(recipe: Recipe | str | Path) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def choice(key: str, value: str, known: Sequence[str]) -> str:
    if (folded := value.strip().lower()) not in known:
        raise InputError(f"{key}: must be one of {', '.join(known)}, not {value!r}")
    return folded


def is_etched(tone: str) -> bool:
    return choice("tone", tone, ("material", "etched")) == "etched"


@dataclass(frozen=True)
class Given:
    """A user's geometry, and how to read it."""

    geometry: Geometry
    rows: str | None = None
    tone: str = "material"

    def settled(
        self, recipe: Recipe | str | Path, period_nm: float | None, thickness_nm: float | None
    ) -> tuple[Recipe, Layout, int]:
        """The recipe with one period and one thickness, the geometry's cell, and that thickness."""
        sizes = {"period_nm": period_nm, "thickness_nm": thickness_nm}
        recipe = revised(as_recipe(recipe), device=sizes)
        if period := self._own_period(recipe):
            recipe = revised(recipe, device={"period_nm": period})
        device = recipe.device
        for key, (low, high) in (("period", device.periods), ("thickness", device.thicknesses)):
            if low < high:
                raise InputError(
                    f"{recipe.source}: device.{key}_nm: the recipe leaves it to the search "
                    f"({low} to {high}); give the geometry's own with --{key}-nm"
                )
        return self._noted(recipe), self._cell(device.periods[0]), device.thicknesses[0]

    def as_start(self, recipe: Recipe, period_nm: float | None) -> tuple[Recipe, Layout]:
        """A map is stretched over the middle period, unless `period_nm` says which it has."""
        if recipe.device.kind != "freeform":
            raise InputError(f'{recipe.source}: device.kind: only a "freeform" run takes a start')
        low, high = recipe.device.periods
        known = low == high or isinstance(self._content, PixelFile)
        period = period_nm or self._own_period(recipe) or (known and (low + high) // 2)
        if not low <= period <= high:
            raise InputError(
                f"{recipe.source}: device.period_nm: give the start's own, "
                f"from {low} to {high}, with --period-nm"
            )
        return self._noted(recipe), self._cell(round(period))

    @cached_property
    def _content(self) -> Layout | PixelFile | shapely.Geometry:
        rows, etched = (
            self.rows and choice("rows", self.rows, ("x", "y", "screen")),
            is_etched(self.tone),
        )
        if isinstance(self.geometry, Layout):
            return self.geometry
        path = Path(self.geometry)
        return (
            read_map(path, rows, etched) if path.suffix.lower() in SUFFIXES else read_material(path)
        )

    def _own_period(self, recipe: Recipe) -> int | None:
        content, (low, high) = self._content, recipe.device.periods
        if isinstance(content, Layout):
            if not low <= content.period <= high:
                raise InputError(
                    f"{recipe.source}: device.period_nm: the layout's is {content.period} nm"
                )
            return content.period
        if isinstance(content, PixelFile) or is_etched(self.tone) or content.is_empty:
            return None
        # A slab with a hole spans its cell, and so does a pattern that runs on into the next.
        width, height = extent(content)
        spans = recipe.device.kind == "phc" or _is_periodic(content)
        return width if spans and low <= width == height <= high else None

    def _cell(self, period: int) -> Layout:
        content = self._content
        if isinstance(content, PixelFile):
            return content.layout(period)
        if not isinstance(content, Layout):
            content = cell_of(content, period, Path(str(self.geometry)))
        return Layout(period, content.empty) if is_etched(self.tone) else content

    def _noted(self, recipe: Recipe) -> Recipe:
        notes = [self._content.how] if isinstance(self._content, PixelFile) else []
        if is_etched(self.tone) and not notes:
            notes = ["The geometry's polygons were read as the etched part."]
        return recipe.model_copy(update={"notes": (*recipe.notes, *notes)})


def _is_periodic(shape: shapely.Geometry) -> bool:
    """Whether it was cut from the origin on, with the same edges on opposite sides."""
    left, bottom, right, top = shape.bounds
    across, up = (
        shape.intersection(affinity.translate(shape, *by)).length for by in ((right, 0), (0, top))
    )
    return left == bottom == 0 and (across > 0 or up > 0)
