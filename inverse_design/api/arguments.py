"""The arguments of `solve` as one structure, whose numbers may be tensors that need gradients."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from inverse_design.api.inputs import Given, RecipeLike, is_etched, numbers, shape_values
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.lattice import NO_SYMMETRY, Cell, Symmetry
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.pattern import Pattern, PixelMap
from inverse_design.geometry.structure import Structure
from inverse_design.models.simulators import Surrogate
from inverse_design.objectives.target import Wavelengths
from inverse_design.recipe.limits import require_device
from inverse_design.recipe.reading import load_recipe, read_tables, validated
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.errors import InputError
from inverse_design.solver.gradients import Number, aspect, film_thickness, index, period

_VERTICES = 256  # of a shape that is given by its sizes
INDICES = "material", "fill", "superstrate", "substrate"  # in the order of `Structure.indices`


@dataclass(frozen=True)
class Specimen:
    """One geometry in one stack. Its sizes are exact, where the recipe has them on the grid."""

    asked: Recipe  # with any ranges of sizes, by which a surrogate is chosen
    recipe: Recipe  # with one of each size
    sizes: Tensor  # period, thickness and period along y
    geometry: Layout | Mapping[str, Any] | Tensor  # polygons, a shape's sizes, or a map
    device: Mapping[str, Any]  # as the user wrote it, with any tensors

    @staticmethod
    def of(
        recipe: RecipeLike, given: Given, keywords: Mapping[str, Any], band: Wavelengths
    ) -> "Specimen":
        device = _folded(_folded(recipe).get("device"))
        written = {key: device.get(key) for key in keywords} | given.sizes
        written |= {key: value for key, value in keywords.items() if value is not None}
        exact = {
            key: numbers(key, value, 1).reshape(())
            for key, value in written.items()
            if isinstance(value, Real | Tensor) or keywords[key] is not None
        }
        plain = {key: value.item() for key, value in exact.items()}
        plain |= {key: round(value) for key, value in plain.items() if key != "thickness_nm"}
        asked = _loaded(recipe, plain, band)
        require_device(asked, "a solve")
        recipe, cell, thickness = given.fixed(asked, plain)
        usual = torch.tensor([cell.x, thickness, cell.y], dtype=torch.float64)
        x, z, y = (exact.get(key, each).to(each) for key, each in zip(keywords, usual, strict=True))
        if recipe.device.tied_aspect:
            y = x * cell.y / cell.x
        if given.share is not None:
            geometry: Any = _map(given.share, is_etched(given.tone), cell)
        else:
            geometry = given.shape_sizes or given.layout(cell, recipe.device)
        return Specimen(asked, recipe, torch.stack([x, z, y]), geometry, device)

    @property
    def period_nm(self) -> Tensor:
        return self.sizes[0]

    @cached_property
    def cell(self) -> Cell:
        x, _, y = self.sizes.tolist()
        return Cell(x, y, self.recipe.device.lattice == "hexagonal")

    def frequencies(self, wavelength_nm: Tensor) -> Tensor:
        return 2 * math.pi * self.period_nm / wavelength_nm

    @cached_property
    def structure(self) -> Structure:
        pattern, symmetry = self._pattern()
        if self.recipe.device.lattice != "square":
            symmetry = replace(symmetry, diagonal=False)
        structure = Structure.of(self.recipe.device, pattern, 0.0, self.cell, symmetry)
        return structure.with_layer(thickness=self.sizes[1] / self.period_nm)

    @property
    def has_gradients(self) -> bool:
        shape = self.geometry.values() if isinstance(self.geometry, Mapping) else [self.geometry]
        return bool(self.numbers) or any(map(_needs_gradient, [self.sizes, *shape]))

    @cached_property
    def numbers(self) -> list[Number]:
        """The tensors that change the solver's stack, and not only its patterned layer."""
        structure, films, (x, _, y) = self.structure, self._films, self.sizes
        found = [period(x)] * (x.requires_grad and not structure.is_scale_free)
        found += [aspect(y / x)] * (y.requires_grad and not self.recipe.device.tied_aspect)
        materials = [*map(self._material, INDICES), *(film.get("material") for film in films)]
        for place, material in enumerate(materials):
            found += [index(place, *part) for part in _parts(material) if _needs_gradient(part[0])]
        for place, film in enumerate(films):
            if _needs_gradient(film["thickness_nm"]):
                found.append(film_thickness(place, film["thickness_nm"] / self.cell.x))
        return found

    def designs(self, surrogate: Surrogate) -> Designs:
        """A batch of one, as that network takes it."""
        sizes, geometry, shapes = self.sizes[None], self.geometry, self.recipe.device.shapes
        if isinstance(geometry, Mapping):
            return Designs(sizes, self.values)
        if isinstance(geometry, Tensor) and not shapes:
            return Designs(sizes, sizes[:, :0], geometry[None])
        if isinstance(geometry, Layout) and (drawn := surrogate.designs(geometry, 0)):
            stretch = sizes[:, 0] / geometry.cell.x
            values = (
                surrogate.motif.scaled(drawn.values, stretch) if surrogate.motif else drawn.values
            )
            return replace(drawn, sizes=sizes, values=values)
        raise InputError(
            'device.kind: the surrogate for "phc" needs sizes, or polygons with one hole or pillar '
            f"for each of the recipe's shapes ({', '.join(shapes)})"
        )

    def indices(self) -> dict[str, Tensor]:
        """Those that need gradients, for a network. It has none by a film."""
        for film in self._films:
            numbers = film.get("thickness_nm"), *(part for part, _ in _parts(film.get("material")))
            if any(map(_needs_gradient, numbers)):
                raise InputError("device: the surrogate has no gradient by a film; use the solver")
        found = {}
        for key in INDICES:
            parts = [
                way * part for part, way in _parts(self._material(key)) if _needs_gradient(part)
            ]
            if parts and (key != "fill" or key in self.device):
                found[key] = sum(parts[1:], parts[0]).reshape(())
        return found

    @property
    def _films(self) -> list[dict[str, Any]]:
        sides = (self.device.get(side) or () for side in ("above", "below"))
        return [
            _folded(f) for side in sides for f in ([side] if isinstance(side, Mapping) else side)
        ]

    def _material(self, key: str) -> Any:
        """As the user wrote it."""
        return self.device.get(key, self.device.get("superstrate") if key == "fill" else None)

    def _pattern(self) -> tuple[Pattern, Symmetry]:
        geometry = self.geometry
        if isinstance(geometry, Layout):
            return geometry.pattern, geometry.symmetry
        if isinstance(geometry, Tensor):
            # A mirror would hide the gradient of every change that breaks it.
            x, y = (torch.equal(geometry, geometry.flip(axis)) for axis in (0, 1))
            mirrors = Symmetry(x, y, x and y and torch.equal(geometry, geometry.T))
            return PixelMap(geometry), NO_SYMMETRY if geometry.requires_grad else mirrors
        motif, cell = Motif.of(self.recipe.device), self.sizes[::2]
        outlines = motif.outlines(self.values, cell[None], _VERTICES)[0]
        return motif.pattern(outlines, cell), motif.symmetry

    @cached_property
    def values(self) -> Tensor:
        """Of the recipe's shapes, for a geometry that gives their sizes."""
        assert isinstance(self.geometry, Mapping)
        return shape_values(self.recipe.device, self.geometry, self.sizes[::2])


def _loaded(recipe: RecipeLike, sizes: dict[str, float], band: Wavelengths) -> Recipe:
    """With these sizes where it has no range, and with the band if nothing else places one."""
    if not isinstance(recipe, str | Path | Mapping):
        return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    tables = _folded(recipe if isinstance(recipe, Mapping) else read_tables(Path(recipe)))
    if not (tables.get("band") or tables.get("target")):
        tables["band"] = {"wavelength_nm": [band[0], max(band[1], band[0] + 1e-3)]}
    if isinstance(tables.get("device"), Mapping):
        device = _folded(tables["device"])
        ranges = {key: each for key, each in device.items() if isinstance(each, list | tuple)}
        tables["device"] = device | sizes | ranges
    return load_recipe(tables) if isinstance(recipe, Mapping) else validated(tables, Path(recipe))


def _map(share: Tensor, etched: bool, cell: Cell) -> Tensor:
    half = [side // 2 for side in share.shape]
    if cell.centred and not torch.allclose(share, share.roll(half, (0, 1)), atol=1e-6):
        raise InputError(
            "geometry: a hexagonal lattice is given as its rectangular cell, in which the map "
            "repeats after half of each side; this does not"
        )
    return 1 - share if etched else share


def _parts(material: Any) -> Iterator[tuple[Any, complex]]:
    """n and k, each with its direction in the complex plane."""
    if isinstance(material, Tensor):
        yield from (
            ((material.real, 1), (material.imag, 1j)) if material.is_complex() else [(material, 1)]
        )
    else:
        yield from ((_folded(material).get(key), way) for key, way in (("n", 1), ("k", 1j)))


def _needs_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _folded(table: Any) -> dict[str, Any]:
    """With its keys in lower case; empty if it is no table."""
    items = table.items() if isinstance(table, Mapping) else ()
    return {str(key).strip().lower(): value for key, value in items}
