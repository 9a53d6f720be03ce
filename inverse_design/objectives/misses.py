"""What a search drives to zero. A miss of 1 is about a target's tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Residuals:
    values: Tensor  # (designs, rows)
    one_sided: Tensor  # (rows,): these are bounds, which hold while they are negative

    @staticmethod
    def of(values: Tensor, one_sided: bool, weight: float = 1.0) -> "Residuals":
        return Residuals(weight**0.5 * values, torch.full((values.shape[1],), one_sided))

    @staticmethod
    def joined(parts: Sequence["Residuals"]) -> "Residuals":
        values = torch.cat([part.values for part in parts], 1)
        return Residuals(values, torch.cat([part.one_sided for part in parts]))

    @property
    def squares(self) -> Tensor:
        """One number for each design."""
        return torch.where(self.one_sided, self.values.relu(), self.values).square().sum(1)
