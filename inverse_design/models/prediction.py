"""A model's answer for designs in nanometres."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.problem import focus
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif, fit_motif
from inverse_design.models.core import Core, Embedded
from inverse_design.models.data import network_map, network_maps
from inverse_design.models.imported import Imported, by_name
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from surrogate.domain import OutsideDomainError
from surrogate.model import Model


@dataclass(frozen=True)
class Predictor:
    """Raises OutsideDomainError for a design, and later a frequency, that the model never saw.
    Only for a layout does an imported model do so, as a search may step outside its ranges.

    Sizes are (designs, 3): period, thickness, and period along y.
    """

    model: Model
    recipe: Recipe

    @cached_property
    def core(self) -> Core:
        return Core.of(self.recipe)

    @cached_property
    def imported(self) -> Imported | None:
        return Imported(self.model, self.recipe) if self.model.card.domain.is_imported else None

    @cached_property
    def _motif(self) -> Motif | None:
        return Motif.of(self.recipe.device) if self.recipe.device.kind == "phc" else None

    def __call__(self, designs: Designs) -> Response:
        if designs.maps is None:
            return self.of_shapes(designs)
        return self.of_maps(designs.sizes, designs.maps)

    def of_shapes(self, designs: Designs) -> Response:
        assert self._motif
        if self.imported:
            return self.imported.respond(by_name(designs, self._motif), len(designs.sizes))
        values = self._motif.scaled(designs.values, 1 / designs.sizes[:, 0])
        shape = dict(zip(self._motif.parameters, values.T, strict=True))
        return self._response(self.parameters(designs.sizes, shape), designs.sizes, None)

    def of_maps(self, sizes: Tensor, shares: Tensor) -> Response:
        """For maps of the whole cell, on any grid."""
        if self.imported:
            named = by_name(Designs(sizes, sizes[:, :0]), None)
            return self.imported.respond(named, len(sizes), self.imported.seen(shares))
        maps = network_maps(shares, self.recipe.device.lattice == "hexagonal")
        return self._response(self.parameters(sizes), sizes, maps)

    def of_layout(self, layout: Layout, thickness: float) -> Response | None:
        designs = self.designs(layout, thickness)
        return self.of_drawn(layout, designs) if designs else None

    def designs(self, layout: Layout, thickness: float) -> Designs | None:
        """A batch of one, or None if the layout does not have the recipe's holes or pillars."""
        sizes = torch.tensor([[layout.cell.x, thickness, layout.cell.y]], dtype=torch.float64)
        values = fit_motif(self._motif, layout) if self._motif else sizes[:, :0]
        return None if values is None else Designs(sizes, values)

    def of_drawn(self, layout: Layout, designs: Designs) -> Response:
        """For a layout and its own `designs`."""
        if self.imported:
            self.imported.require(by_name(designs, self._motif))
        if self._motif:
            return self.of_shapes(designs)
        if self.imported:
            side = self.model.card.architecture.pixels or 0
            return self.of_maps(designs.sizes, torch.tensor(layout.coverage((side, side)))[None])
        maps = network_map(layout.pattern, layout.cell.centred)[None]
        return self._response(self.parameters(designs.sizes), designs.sizes, maps)

    def described(self, designs: Designs) -> dict[str, float]:
        """One design's geometry by name, and whatever else the model was told."""
        fixed = {name: low for name, (low, _) in self.imported.box.items()} if self.imported else {}
        named = {name: float(each) for name, each in by_name(designs, self._motif).items()}
        return named | {name: value for name, value in fixed.items() if name not in named}

    @torch.no_grad()
    def spectrum(self, layout: Layout, thickness: float) -> np.ndarray | None:
        """Rows of wavelength, Tx, Rx, Ty and Ry near the targets, if the model knows the layout."""
        near = focus(self.recipe)
        ends = np.clip(near, *self.imported.wavelengths_nm).tolist() if self.imported else near
        grid = torch.linspace(ends[0], ends[1], 801, dtype=torch.float64)
        with contextlib.suppress(OutsideDomainError):
            if response := self.of_layout(layout, thickness):
                return torch.column_stack([grid, response.powers(grid)[0]]).numpy(force=True)
        return None

    def parameters(self, sizes: Tensor, shape: dict[str, Tensor] | None = None) -> Tensor:
        """The inputs of a network in our own units."""
        period, thickness, period_y = sizes.T
        lengths = {"thickness": thickness, "aspect": period_y, **self.core.thicknesses_nm}
        named = {name: length / period for name, length in lengths.items()} | (shape or {})
        named |= {name: torch.full_like(period, n) for name, n in self.core.indices.items()}
        return torch.stack([named[name] for name in self.model.card.domain.parameters], 1)

    def _response(self, parameters: Tensor, sizes: Tensor, maps: Tensor | None) -> Response:
        whole = Embedded(self.model(parameters, maps), self.core, sizes[:, 0])
        return Response(sizes[:, 0], whole.poles, whole.scattering, "even", error_at=whole.error)
