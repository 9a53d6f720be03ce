"""A batch of designs in one device, and what answers for them."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from inverse_design.geometry.layout import Layout
from inverse_design.physics.response import Response


@dataclass(frozen=True)
class Design(Layout):
    """A layout that knows the thickness of its layer."""

    thickness_nm: float


@dataclass(frozen=True)
class Designs:
    """Structures that differ only in their sizes and patterns, as tensors in nanometres."""

    sizes: Tensor  # (designs, 3): period, thickness, and period along y
    values: Tensor  # (designs, the motif's parameters); free form has none
    maps: Tensor | None = None  # (designs, x, y): in free form, the material's share

    @property
    def cell(self) -> Tensor:
        return self.sizes[:, ::2]


class Simulator(Protocol):
    """The solver is one, and so is every network. Gradients flow back to the designs."""

    def __call__(self, designs: Designs) -> Response: ...
