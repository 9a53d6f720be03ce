"""How far a network is from data."""

from dataclasses import dataclass

import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.domain import Record
from surrogate.network import Network


class Errors(Record):
    """Pole errors are relative, and None where the data have no poles."""

    scattering_mse: float  # of the complex entries of S, on the real axis
    median_frequency: float | None = None
    median_q: float | None = None
    false_poles: float | None = None  # predicted poles that stand for no true one, per design


@dataclass(frozen=True)
class Pairing:
    true: Tensor
    predicted: Tensor  # for each true pole, the nearest in its channel
    false: Tensor  # predicted poles well inside the listed region that are nearest to none


def pair_poles(network: Network, predicted: Tensor, data: Dataset) -> Pairing:
    """`predicted` is (designs, blocks, modes)."""
    predicted = predicted[:, network.blocks]
    channel = torch.einsum("dmp,cip->dmci", data.radiation, network.ports).norm(dim=-1).argmax(-1)
    design, slot = torch.where(data.poles != 0)
    true, channel = data.poles[design, slot], channel[design, slot]
    nearest = distance(predicted.detach()[design, channel], true[:, None]).argmin(-1)

    low, high = data.description.domain.omega
    real, margin = predicted.detach().real, 0.03 * (high - low)
    spare = (real > low + margin) & (real < high - margin)
    spare &= real > -4 * (data.description.min_q or 0) * predicted.detach().imag
    spare[design, channel, nearest] = False
    return Pairing(true, predicted[design, channel, nearest], predicted[spare])


def distance(predicted: Tensor, true: Tensor) -> Tensor:
    """Relative error of a pole, counting its radiated amplitude so that sharp lines matter too."""
    amplitude = [(1e-8 - pole.imag / true.real).sqrt() for pole in (predicted, true)]
    shift = (predicted.real - true.real) / true.real
    return (shift**2 + (0.3 * (amplitude[0] - amplitude[1])) ** 2 + 1e-8).sqrt()


@torch.no_grad()
def evaluate(network: Network, data: Dataset) -> Errors:
    expansion = network(data.parameters, data.maps).double()
    squares = (network.scattering(expansion, data.omega) - data.scattering).abs() ** 2
    mean_square = float(squares[data.omega.imag == 0].mean())
    if data.description.min_q is None:
        return Errors(scattering_mse=mean_square)
    poles = pair_poles(network, expansion.modes().poles, data)
    frequency = poles.predicted.real / poles.true.real
    q = frequency * poles.true.imag / poles.predicted.imag
    return Errors(
        scattering_mse=mean_square,
        median_frequency=float((frequency - 1).abs().median()) if len(q) else None,
        median_q=float((q - 1).abs().median()) if len(q) else None,
        false_poles=len(poles.false) / len(data),
    )
