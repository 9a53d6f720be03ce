"""The Python calls take paths or loaded objects."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.polygons import extent
from inverse_design.io.drawing import Drawing, read_drawing
from inverse_design.io.gds import cell_of
from inverse_design.io.maps import SUFFIXES, PixelFile, read_map
from inverse_design.recipe.reading import load_recipe, revised
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.errors import InputError, choice

RecipeLike = Recipe | Mapping[str, Any] | str | Path
Geometry = Layout | str | Path
Layer = str | int | tuple[int, int]  # as "1/0", "1/0 - 2/0", 1 or (1, 0)


def as_recipe(recipe: RecipeLike) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def is_etched(tone: str | None) -> bool:
    return tone is not None and choice("tone", tone, ("material", "etched")) == "etched"


def describes_a_file(rows: object, tone: object, layer: object, cell: object) -> bool:
    """Whether any option on how to read a geometry is set."""
    return bool(rows or cell) or tone not in (None, "material") or layer is not None


@dataclass(frozen=True)
class Given:
    """A user's geometry, and how to read it."""

    geometry: Geometry
    rows: str | None = None
    tone: str | None = None
    layer: Layer | None = None
    cell: str | None = None
    simple: bool = True  # whether it must be simple enough for the rule check

    def settled(
        self,
        recipe: Recipe | str | Path,
        period_nm: float | None,
        thickness_nm: float | None,
        period_y_nm: float | None,
    ) -> tuple[Recipe, Layout, float]:
        """The recipe with one of each size, the geometry's cell, and the thickness."""
        sizes = {"period_nm": period_nm, "thickness_nm": thickness_nm, "period_y_nm": period_y_nm}
        recipe = revised(as_recipe(recipe), device=sizes)
        if own := self._own_cell(recipe):
            along_y = None if recipe.device.tied_aspect else own.y
            recipe = revised(recipe, device={"period_nm": own.x, "period_y_nm": along_y})
        device = recipe.device
        for key, (low, high) in zip(sizes, device.sizes, strict=True):
            if low < high:
                raise recipe.refusal(
                    f"device.{key}",
                    f"the recipe leaves it to the search ({low} to {high}); "
                    f"give the geometry's own with --{key.replace('_', '-')}",
                )
        cell = Cell.of(device, device.periods[0], device.periods_y[0])
        return self._noted(recipe), self._layout(cell.on_grid()), device.thicknesses[0]

    def as_start(
        self, recipe: Recipe, period_nm: float | None, period_y_nm: float | None
    ) -> tuple[Recipe, Layout]:
        """A map is stretched over the middle periods, unless it is told which it has."""
        if (device := recipe.device).kind != "freeform":
            raise recipe.refusal("device.kind", 'only a "freeform" run takes a start')
        own = self._own_cell(recipe) or Cell(0, 0)
        axes = [("period_nm", period_nm or own.x, device.periods)]
        if not device.tied_aspect:
            axes.append(("period_y_nm", period_y_nm or own.y, device.periods_y))
        periods = []
        for key, given, (low, high) in axes:
            known = low == high or isinstance(self._content, PixelFile)
            periods.append(given or (known and (low + high) // 2))
            if not low <= periods[-1] <= high:
                option = key.replace("_", "-")
                cause = f"give the start's own, from {low} to {high}, with --{option}"
                raise recipe.refusal(f"device.{key}", cause)
        return self._noted(recipe), self._layout(Cell.of(device, *periods).on_grid())

    @cached_property
    def _content(self) -> Layout | PixelFile | Drawing:
        rows, etched = (
            self.rows and choice("rows", self.rows, ("x", "y", "screen")),
            is_etched(self.tone),
        )
        layer = self.layer
        if isinstance(layer, tuple | list):
            layer = "/".join(map(str, layer))
        if isinstance(self.geometry, Layout):
            self._refuse_layers("the layout")
            return self.geometry
        path = Path(self.geometry)
        if self.tone is None and re.search(r"_etched(_biased)?$", path.stem):
            raise InputError(
                f"{path}: its name says that it holds the etched part; "
                "give --tone etched, or --tone material if it does not"
            )
        if path.suffix.lower() in SUFFIXES:
            self._refuse_layers(path)
            return read_map(path, rows, etched)
        layer, cell = (None if each is None else str(each) for each in (layer, self.cell))
        return read_drawing(path, layer, cell, self.simple)

    def _refuse_layers(self, name: object) -> None:
        if self.layer is not None or self.cell:
            raise InputError(f"{name}: it has no layers or cells for --layer or --cell to choose")

    def _own_cell(self, recipe: Recipe) -> Cell | None:
        content, device = self._content, recipe.device

        def allowed(width: float, height: float) -> Cell | None:
            cell = Cell.of(device, width, height).on_grid()
            (low, high), (least, most) = device.periods, device.periods_y
            return cell if low <= width <= high and least <= height == cell.y <= most else None

        if isinstance(content, Layout):
            if not (cell := allowed(*content.cell.size)):
                cause = "the layout's cell is {} x {} nm".format(*content.cell.size)
                raise recipe.refusal("device.period_nm", cause)
            return cell
        if isinstance(content, PixelFile):
            return None
        if content.frame:
            return allowed(*content.frame)
        if is_etched(self.tone) or (shape := content.shape).is_empty:
            return None
        # A slab with holes spans its cell, and so does a pattern that runs on into the next.
        return allowed(*extent(shape)) if device.hole or _is_periodic(shape) else None

    def _layout(self, cell: Cell) -> Layout:
        content, name, slack = self._content, str(self.geometry), 1.0
        if isinstance(content, PixelFile):
            layout = content.layout(cell, self.simple)
            slack += max(np.divide(cell.size, content.share.shape)) / 2
        else:
            if isinstance(content, Layout):
                content, name = Drawing(content.material, [], None), "the layout"
            if content.frame and content.frame != cell.size:
                raise InputError(
                    "{}: its viewBox is {:g} x {:g}, but must be the cell in nanometres, "
                    "{} x {}".format(name, *content.frame, *cell.size)
                )
            layout = cell_of(content.shape, cell, Path(name))
            layout = layout.inverted if is_etched(self.tone) else layout
        if cell.centred and not layout.repeats_at_centre(slack):
            raise InputError(
                f"{name}: a hexagonal lattice is given as its rectangular cell of {cell.x} x "
                f"{cell.y} nm, in which the pattern repeats after half of each side; this does not"
            )
        return layout

    def _noted(self, recipe: Recipe) -> Recipe:
        if isinstance(content := self._content, PixelFile):
            return recipe.noting(content.how)
        notes = content.notes if isinstance(content, Drawing) else []
        tone = ["The geometry's polygons were read as the etched part."] * is_etched(self.tone)
        return recipe.noting(*notes, *tone)


def _is_periodic(shape: shapely.Geometry) -> bool:
    """Whether it was cut from the origin on, with the same edges on opposite sides."""
    left, bottom, right, top = shape.bounds
    across, up = (
        shape.intersection(affinity.translate(shape, *by)).length for by in ((right, 0), (0, top))
    )
    return left == bottom == 0 and (across > 0 or up > 0)
