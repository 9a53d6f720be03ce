"""The Python calls take paths or loaded objects."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely
import torch
from shapely import affinity
from torch import Tensor

from inverse_design.geometry.designs import Design
from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.polygons import canonical, extent, valid
from inverse_design.io.canvas import MAX_VERTICES
from inverse_design.io.drawing import Drawing, read_drawing, require_simple
from inverse_design.io.gds import cell_of
from inverse_design.io.maps import MAX_SIDE, SUFFIXES, PixelFile, read_map
from inverse_design.recipe.reading import load_recipe, plain_tables, revised
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.errors import InputError, choice

RecipeLike = Recipe | Mapping[str, Any] | str | Path
Geometry: TypeAlias = (
    Layout | str | Path | shapely.Geometry | Mapping[str, Any] | np.ndarray | Tensor | list
)
SIZES = "period_nm", "thickness_nm", "period_y_nm"
_ROWS = "x", "y", "screen"
_VERTICES = 96  # of a shape that is drawn from its sizes
Layer = str | int | tuple[int, int]  # as "1/0", "1/0 - 2/0", 1 or (1, 0)


def as_recipe(recipe: RecipeLike) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def numbers(key: str, given: Any, most: int) -> Tensor:
    """Real, finite numbers as a tensor, which keeps any gradient. Raises InputError."""
    refusal = InputError(
        f"{key}: must be finite, real numbers, from 1 to the limit of {most} of them"
    )
    try:
        # Counted first, as a range or a broadcast array holds more than it takes in memory.
        shape = (len(given),) if isinstance(given, range) else np.shape(given)
        if not 0 < math.prod(shape) <= most or (isinstance(given, Tensor) and given.is_complex()):
            raise refusal
        if not isinstance(given, Tensor):
            given = torch.tensor(np.asarray(given).astype(float, casting="same_kind"))
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise refusal from None
    if not given.isfinite().all():
        raise refusal
    return given.double()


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

    def __post_init__(self) -> None:
        """A list holds one geometry for each patterned layer, or is itself polygons or a map."""
        geometry: Any = self.geometry
        if isinstance(geometry, list | tuple) and geometry:
            if all(isinstance(each, shapely.Geometry) for each in geometry):
                geometry = shapely.GeometryCollection(list(geometry))
            elif len(geometry) == 1 and not isinstance(geometry[0], Real):
                geometry = Given(geometry[0]).geometry
        object.__setattr__(self, "geometry", geometry)

    @property
    def sizes(self) -> dict[str, Any]:
        """The periods and the thickness, as far as the geometry names them."""
        if isinstance(self.geometry, Design):
            return {"thickness_nm": self.geometry.thickness_nm}
        items = self.geometry.items() if isinstance(self.geometry, Mapping) else ()
        return {key: value for key, value in items if key in SIZES}

    @property
    def shape_sizes(self) -> dict[str, Any]:
        items = self.geometry.items() if isinstance(self.geometry, Mapping) else ()
        return {key: value for key, value in items if key not in SIZES}

    @cached_property
    def share(self) -> Tensor | None:
        """The map (x, y), if the geometry is an array. One of lines has a single column."""
        if isinstance(self.geometry, Layout | str | os.PathLike | shapely.Geometry | Mapping):
            return None
        if not isinstance(self.geometry, Tensor | np.ndarray | list | tuple):
            raise InputError(
                "geometry: must be a file, shapely polygons, a dict of a shape's sizes or an "
                f"array, not {self.geometry!r:.40}"
            )
        self._refuse_layers("the map")
        share = numbers("geometry", self.geometry, MAX_SIDE**2)
        if share.dim() not in (1, 2) or share.min() < -1e-6 or share.max() > 1 + 1e-6:
            raise InputError(
                "geometry: a map is indexed (x, y), or (x) for lines, and runs from 0 to 1; this "
                f"is {tuple(share.shape)}, and runs from {share.min():g} to {share.max():g}"
            )
        rows, share = choice("rows", self.rows or "x", _ROWS), share.view(len(share), -1)
        return share if rows == "x" else (share.flip(0) if rows == "screen" else share).T

    def settled(
        self,
        recipe: RecipeLike,
        period_nm: float | None,
        thickness_nm: float | None,
        period_y_nm: float | None,
    ) -> tuple[Recipe, Layout, float]:
        """The recipe with one of each size, the geometry's cell, and the thickness."""
        sizes = dict(zip(SIZES, (period_nm, thickness_nm, period_y_nm), strict=True))
        given = {key: value for key, value in sizes.items() if value is not None}
        recipe, cell, thickness = self.fixed(as_recipe(recipe), plain_tables(self.sizes | given))
        return self._noted(recipe), self.layout(cell, recipe.device), thickness

    def fixed(self, recipe: Recipe, sizes: dict[str, Any]) -> tuple[Recipe, Cell, float]:
        """The recipe with these sizes and the geometry's own, its cell and its thickness."""
        recipe = _resized(recipe, sizes)
        if self.share is None and (own := self._own_cell(recipe)):
            along_y = {} if recipe.device.tied_aspect else {"period_y_nm": own.y}
            recipe = _resized(recipe, {"period_nm": own.x} | along_y)
        device = recipe.device
        for key, (low, high) in zip(SIZES, device.sizes, strict=True):
            if low < high:
                raise recipe.refusal(
                    f"device.{key}",
                    f"the recipe leaves it to the search ({low} to {high}); "
                    f"give the geometry's own with --{key.replace('_', '-')}",
                )
        cell = Cell.of(device, device.periods[0], device.periods_y[0])
        return recipe, cell.on_grid(), device.thicknesses[0]

    def as_start(
        self, recipe: Recipe, period_nm: float | None, period_y_nm: float | None
    ) -> tuple[Recipe, Layout]:
        """A map is stretched over the middle periods, unless it is told which it has."""
        device, sizes = recipe.device, {k: numbers(k, v, 1).item() for k, v in self.sizes.items()}
        period_nm, period_y_nm = (
            period_nm or sizes.get("period_nm"),
            period_y_nm or sizes.get("period_y_nm"),
        )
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
        layout = self.layout(Cell.of(device, *periods).on_grid(), device)
        if thickness := sizes.get("thickness_nm"):
            layout = Design(layout.cell, layout.material, thickness)
        return self._noted(recipe), layout

    @cached_property
    def _content(self) -> Layout | PixelFile | Drawing | None:
        """None for a shape's sizes, which need a cell to be drawn in."""
        rows, etched = (
            self.rows and choice("rows", self.rows, _ROWS),
            is_etched(self.tone),
        )
        layer = self.layer
        if isinstance(layer, tuple | list):
            layer = "/".join(map(str, layer))
        if isinstance(self.geometry, Layout):
            self._refuse_layers("the layout")
            return self.geometry
        if isinstance(self.geometry, Mapping):
            return None
        if isinstance(self.geometry, shapely.Geometry):
            self._refuse_layers("the polygons")
            return Drawing(_areas(self.geometry, self.simple), [], None)
        if self.share is not None:
            share = self.share.numpy(force=True)
            how = f"The map of {len(share)} x {share.shape[1]} pixels was cut at one half."
            return PixelFile(Path("the map"), 1 - share if etched else share, how)
        assert isinstance(self.geometry, str | os.PathLike)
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
        if not isinstance(content, Drawing):
            return None
        if content.frame:
            return allowed(*content.frame)
        if is_etched(self.tone) or (shape := content.shape).is_empty:
            return None
        # A slab with holes spans its cell, and so does a pattern that runs on into the next.
        return allowed(*extent(shape)) if device.hole or _is_periodic(shape) else None

    def layout(self, cell: Cell, device: Device) -> Layout:
        is_file = isinstance(self.geometry, str | os.PathLike)
        content, name, slack = self._content, str(self.geometry) if is_file else "geometry", 1.0
        if content is None:
            motif, size = Motif.of(device), torch.tensor(cell.size, dtype=torch.float64)
            values = shape_values(device, self.shape_sizes, size).detach()
            outlines = motif.outlines(values, size[None], _VERTICES)[0].numpy(force=True)
            return Layout.of_shapes(cell, outlines, motif.pillars)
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
            if isinstance(self.geometry, shapely.Geometry) and not self.simple:  # off the grid
                whole = layout.tiled(content.shape).intersection(layout.box)
                layout = (
                    Layout(cell, canonical(whole))
                    if layout.box.buffer(min(cell.size)).covers(content.shape)
                    else layout
                )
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


def shape_values(device: Device, sizes: Mapping[str, Any], cell: Tensor) -> Tensor:
    """The values of the device's shapes, from their sizes by name. Raises InputError."""
    if not device.shapes:
        raise InputError('geometry: sizes describe the shapes of a recipe with kind = "phc"')
    values = (motif := Motif.of(device)).values(sizes).to(cell)
    if not motif.fits(values, cell[None]).all():
        raise InputError("geometry: shapes of these sizes touch their neighbours; give polygons")
    return values


def _resized(recipe: Recipe, sizes: dict[str, Any]) -> Recipe:
    same = all(getattr(recipe.device, key) == value for key, value in sizes.items())
    return recipe if same else revised(recipe, device=sizes)


def _areas(shape: shapely.Geometry, simple: bool) -> shapely.Geometry:
    parts = shapely.get_parts(shapely.get_parts(shape))
    points = shapely.get_coordinates(shape)
    if (shapely.get_dimensions(parts) != 2).any() or not np.isfinite(points).all():
        raise InputError("geometry: only polygons with finite corners are material")
    if len(points) > MAX_VERTICES:
        raise InputError(f"geometry: it is past the limit of {MAX_VERTICES} corners")
    merged = canonical(shapely.union_all([valid(each) for each in parts]))
    if simple:
        require_simple(merged, Path("geometry"))
    return merged


def _is_periodic(shape: shapely.Geometry) -> bool:
    """Whether it was cut from the origin on, with the same edges on opposite sides."""
    left, bottom, right, top = shape.bounds
    across, up = (
        shape.intersection(affinity.translate(shape, *by)).length for by in ((right, 0), (0, top))
    )
    return left == bottom == 0 and (across > 0 or up > 0)
