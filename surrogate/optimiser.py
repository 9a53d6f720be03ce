"""Adam in the eigenbasis of each layer's gradient covariance (SOAP; Vyas et al., arXiv:2409.11321).

Poles depend on the weights on very different scales, and plain Adam crawls along such valleys.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_PER_BASIS = 20
_WIDEST = 600  # a longer side is left unrotated: its eigenproblem would cost more than it gains


class Soap:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._layers = [_Layer(weight) for weight in weights]
        self._steps = torch.zeros((), dtype=torch.long)

    def state(self) -> dict[str, Tensor]:
        """The live tensors: copy a checkpoint into them to resume."""
        return {"steps": self._steps} | {
            f"{count}.{name}": value
            for count, layer in enumerate(self._layers)
            for name, value in layer.state().items()
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies the gradients, and clears them."""
        steps = int(self._steps.add_(1))
        rate *= (1 - _MEMORY**steps) ** 0.5 / (1 - _MOMENTUM**steps)
        for layer in self._layers:
            layer.step(rate, new_basis=steps % _STEPS_PER_BASIS == 1)


class _Layer:
    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        self._mean = torch.zeros_like(weight).view(len(weight), -1)
        self._square = torch.zeros_like(self._mean)
        sides = [side for side, size in enumerate(self._mean.shape) if 1 < size <= _WIDEST]
        self._covariance = {side: weight.new_zeros(2 * [self._mean.shape[side]]) for side in sides}
        self._basis = {side: torch.zeros_like(each) for side, each in self._covariance.items()}

    def state(self) -> dict[str, Tensor]:
        return (
            {"mean": self._mean, "square": self._square}
            | {f"covariance{side}": each for side, each in self._covariance.items()}
            | {f"basis{side}": each for side, each in self._basis.items()}
        )

    def step(self, rate: float, new_basis: bool) -> None:
        assert self._weight.grad is not None
        gradient, self._weight.grad = self._weight.grad.reshape_as(self._mean), None
        for side, covariance in self._covariance.items():
            rows = gradient.T if side else gradient
            covariance.addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
            if new_basis:
                self._basis[side].copy_(torch.linalg.eigh(covariance).eigenvectors)
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(self._rotated(gradient) ** 2, 1 - _MEMORY)
        move = (self._rotated(self._mean) / (self._square.sqrt() + 1e-10)).clamp(-3, 3)
        self._weight.sub_(self._rotated(move, back=True).view_as(self._weight), alpha=rate)

    def _rotated(self, matrix: Tensor, back: bool = False) -> Tensor:
        for side, basis in self._basis.items():
            basis = basis.T if back else basis
            matrix = matrix @ basis if side else basis.T @ matrix
        return matrix
