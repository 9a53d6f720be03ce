"""The holes or pillars of one cell: a single shape, a row along x, or a mirrored pair."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from inverse_design.geometry.device import TILTED_BARS, Device
from inverse_design.geometry.lattice import Symmetry
from inverse_design.geometry.pattern import Polygons
from inverse_design.geometry.shapes import FAMILIES, Hole, Limits, Ranges, TiltedBar
from inverse_design.runtime.errors import InputError


@dataclass(frozen=True)
class Motif:
    """Values are (designs, parameters): those of each shape in turn. A cell is (designs, 2)."""

    shapes: tuple[Hole, ...]
    mirrored: bool = False  # the one shape is followed by its mirror image
    pillars: bool = False
    lattice: str = "square"

    @staticmethod
    def of(device: Device) -> "Motif":
        mirrored = TILTED_BARS in device.shapes
        shapes = (
            [TiltedBar()] if mirrored else [FAMILIES[s](device.symmetry) for s in device.shapes]
        )
        return Motif(tuple(shapes), mirrored, bool(device.pillar), device.lattice)

    @property
    def family(self) -> str:
        return "+".join(shape.family for shape in self.shapes) + "-pillars" * self.pillars

    @property
    def count(self) -> int:
        """Of the shapes in a row."""
        return len(self.shapes) + self.mirrored

    @property
    def is_centred(self) -> bool:
        return self.lattice == "hexagonal"

    @property
    def symmetry(self) -> Symmetry:
        first = self.shapes[0].symmetry
        if self.count == 1:
            return Symmetry(
                first.mirror_x, first.mirror_y, first.diagonal and self.lattice == "square"
            )
        return Symmetry(self.mirrored, all(shape.symmetry.mirror_y for shape in self.shapes))

    @property
    def dimension(self) -> int:
        return sum(shape.dimension for shape in self.shapes)

    @property
    def parameters(self) -> list[str]:
        many = len(self.shapes) > 1
        return [
            f"{name}_{count}" if many else name
            for count, shape in enumerate(self.shapes, 1)
            for name in shape.parameters
        ]

    @property
    def size_names(self) -> list[str]:
        """The parameters as users see them, with their unit."""
        pairs = zip(self.parameters, self.is_length.tolist(), strict=True)
        return [name + "_nm" * is_length for name, is_length in pairs]

    @property
    def is_length(self) -> Tensor:
        return torch.tensor([name in s.lengths for s in self.shapes for name in s.parameters])

    def values(self, sizes: Mapping[str, Any]) -> Tensor:
        """The values (1, parameters) of one design, from numbers or tensors under `size_names`."""
        if set(sizes) != set(names := self.size_names):
            given = ", ".join(map(str, sizes)) or "none"
            raise InputError(f"geometry: its sizes must be {', '.join(names)}, not {given:.200}")
        pairs = zip(names, self.is_length.tolist(), strict=True)
        return torch.stack([_size(name, sizes[name], is_length) for name, is_length in pairs])[None]

    def limits(
        self, cell: Tensor, clear: Tensor, convex: Tensor, corner: Tensor, concave: float
    ) -> Limits:
        """For each shape, which keeps `clear` of the border of its share of the cell."""
        box = cell / torch.tensor([2 * self.count, 2 + 2 * self.is_centred]) - clear
        reach = (
            (cell[:, :1] / 2 - clear).expand(-1, 2) if self.is_centred and self.count == 1 else None
        )
        reach = reach if reach is None else reach.maximum(convex)
        return Limits(box.maximum(convex), reach, convex, corner, concave)

    def sized(self, cube: Tensor, limits: Limits) -> Tensor:
        parts = cube.split([shape.dimension for shape in self.shapes], 1)
        return torch.cat(
            [s.sized(part, limits) for s, part in zip(self.shapes, parts, strict=True)], 1
        )

    def ranges(self, limits: Limits) -> Ranges:
        """A box around all the values that these limits allow."""
        spans = [span for shape in self.shapes for span in shape.ranges(limits).values()]
        return dict(zip(self.parameters, spans, strict=True))

    def fits(self, values: Tensor, cell: Tensor) -> Tensor:
        """Whether no two shapes can touch."""
        none = cell.new_zeros(())
        limits = self.limits(cell, none, none, none, 0)
        return torch.stack([shape.fits(own, limits) for shape, own in self._each(values)]).all(0)

    def scaled(self, values: Tensor, factor: Tensor) -> Tensor:
        return torch.where(self.is_length, values * factor[:, None], values)

    def eroded(self, values: Tensor, depth: float) -> Tensor:
        """Nearly the shapes that are left once the material has lost `depth` at every edge."""
        return values + self.is_length * (-depth if self.pillars else depth)

    def bend(self, values: Tensor) -> float:
        return max(float(shape.bend(own).max()) for shape, own in self._each(values))

    def outlines(self, values: Tensor, cell: Tensor, vertices: int) -> Tensor:
        """As (designs, rings, vertices, 2), anticlockwise and from the cell's centre."""
        rings = [shape.outline(own, vertices) for shape, own in self._each(values)]
        if self.mirrored:
            rings.append(rings[0].flip(1) * torch.tensor([-1, 1]))
        places = (torch.arange(self.count, dtype=torch.float64) + 0.5) / self.count - 0.5
        centres = torch.stack([places, 0 * places], 1)[:, None] * cell[:, None, None]
        row = torch.stack(rings, 1) + centres
        return torch.cat([row, row + cell[:, None, None] / 2], 1) if self.is_centred else row

    def pattern(self, outlines: Tensor, cell: Tensor) -> Polygons:
        """Of one design."""
        rings = outlines / cell + 0.5
        return Polygons(tuple(rings if self.pillars else rings.flip(1)), float(not self.pillars))

    def _each(self, values: Tensor) -> list[tuple[Hole, Tensor]]:
        parts = values.split([len(shape.parameters) for shape in self.shapes], 1)
        return list(zip(self.shapes, parts, strict=True))


def _size(name: str, given: Any, is_length: bool) -> Tensor:
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if not (isinstance(given, bool) or torch.as_tensor(given).is_complex()):
            size = torch.as_tensor(given, dtype=torch.float64, device=torch.get_default_device())
            if size.isfinite() and (size > 0 or not is_length):
                return size.reshape(())
    wanted = "one positive length" if is_length else "one finite number"
    raise InputError(f"geometry: {name} must be {wanted}, not {given!r:.40}")
