"""A model's answer for designs in nanometres."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inverse_design.fullwave.response import Response
from inverse_design.geometry.fitting import fit_motif
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.space import Designs
from inverse_design.models.core import Core
from inverse_design.models.embedding import Embedded
from inverse_design.models.maps import network_map
from inverse_design.recipe.band import focus
from inverse_design.recipe.schema import Recipe
from surrogate.domain import OutsideDomainError
from surrogate.model import Model


@dataclass(frozen=True)
class Predictor:
    """Raises OutsideDomainError for a design, and later a frequency, that the model never saw.

    Sizes are (designs, 3): period, thickness, and period along y.
    """

    model: Model
    recipe: Recipe

    @cached_property
    def core(self) -> Core:
        return Core.of(self.recipe)

    @cached_property
    def _motif(self) -> Motif:
        return Motif.of(self.recipe.device)

    def of_shapes(self, designs: Designs) -> Response:
        values = self._motif.scaled(designs.values, 1 / designs.sizes[:, 0])
        shape = dict(zip(self._motif.parameters, values.T, strict=True))
        return self._response(self.parameters(designs.sizes, shape), designs.sizes, None)

    def of_maps(self, sizes: Tensor, maps: Tensor) -> Response:
        """For maps on the network's own grid."""
        return self._response(self.parameters(sizes), sizes, maps)

    def of_layout(self, layout: Layout, thickness: int) -> Response | None:
        """None if the layout does not have the recipe's holes or pillars."""
        sizes = torch.tensor([[layout.cell.x, thickness, layout.cell.y]], dtype=torch.float64)
        if self.recipe.device.kind == "freeform":
            return self.of_maps(sizes, network_map(layout.pattern, layout.cell.centred)[None])
        values = fit_motif(self._motif, layout)
        return None if values is None else self.of_shapes(Designs(sizes, values))

    @torch.no_grad()
    def spectrum(self, layout: Layout, thickness: int) -> np.ndarray | None:
        """Rows of wavelength, Tx, Rx, Ty and Ry near the targets, if the model knows the layout."""
        grid = torch.linspace(*focus(self.recipe), 801, dtype=torch.float64)
        with contextlib.suppress(OutsideDomainError):
            if response := self.of_layout(layout, thickness):
                return torch.column_stack([grid, response.powers(grid)[0]]).numpy(force=True)
        return None

    def parameters(self, sizes: Tensor, shape: dict[str, Tensor] | None = None) -> Tensor:
        """The network's inputs."""
        period, thickness, period_y = sizes.T
        lengths = {"thickness": thickness, "aspect": period_y, **self.core.thicknesses_nm}
        named = {name: length / period for name, length in lengths.items()} | (shape or {})
        named |= {name: torch.full_like(period, n) for name, n in self.core.indices.items()}
        return torch.stack([named[name] for name in self.model.card.domain.parameters], 1)

    def _response(self, parameters: Tensor, sizes: Tensor, maps: Tensor | None) -> Response:
        whole = Embedded(self.model(parameters, maps), self.core, sizes[:, 0])
        return Response(sizes[:, 0], whole.poles, whole.scattering, "even")
