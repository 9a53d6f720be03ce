"""How far a network is from data."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from surrogate.dataset import Dataset
from surrogate.domain import Record
from surrogate.network import Network


class Errors(Record):
    """Pole errors are relative, and None where the data have no poles."""

    scattering_mse: float  # of the complex entries of S, on the real axis
    of_powers: bool = False  # it is that of |S|² instead
    median_frequency: float | None = None
    median_q: float | None = None
    false_poles: float | None = None  # predicted poles that stand for no true one, per design


@dataclass(frozen=True)
class Pairing:
    true: Tensor
    predicted: Tensor  # for each true pole, one of its own in its channel
    false: Tensor  # predicted poles well inside the listed region that stand for none


def pair_poles(network: Network, predicted: Tensor, data: Dataset) -> Pairing:
    """`predicted` is (designs, blocks, modes)."""
    predicted = predicted[:, network.blocks]
    channel = torch.einsum("dmp,cip->dmci", data.radiation, network.ports).norm(dim=-1).argmax(-1)
    design, slot = torch.where(data.poles != 0)
    true, channel = data.poles[design, slot], channel[design, slot]
    nearest = _assigned(
        distance(predicted.detach()[design, channel], true[:, None]), design, channel
    )

    low, high = data.description.domain.omega
    real, margin = predicted.detach().real, 0.03 * (high - low)
    spare = (real > low + margin) & (real < high - margin)
    spare &= real > -4 * (data.description.min_q or 0) * predicted.detach().imag
    spare[design, channel, nearest] = False
    return Pairing(true, predicted[design, channel, nearest], predicted[spare])


def _assigned(distances: Tensor, design: Tensor, channel: Tensor) -> Tensor:
    """A mode for each row, and a different one within a channel as far as there are enough."""
    costs = distances.numpy(force=True)
    modes, groups = costs.argmin(1), (design << 16 | channel).numpy(force=True)
    claims, counts = np.unique(np.stack([groups, modes]), axis=1, return_counts=True)
    for group in set(claims[0, counts > 1]):
        members = np.flatnonzero(groups == group)
        rows, columns = scipy.optimize.linear_sum_assignment(costs[members])
        modes[members[rows]] = columns
    return torch.tensor(modes)


def distance(predicted: Tensor, true: Tensor) -> Tensor:
    """Relative error of a pole, counting its radiated amplitude so that sharp lines matter too."""
    amplitude = [(1e-8 - pole.imag / true.real).sqrt() for pole in (predicted, true)]
    shift = (predicted.real - true.real) / true.real
    return (shift**2 + (0.3 * (amplitude[0] - amplitude[1])) ** 2 + 1e-8).sqrt()


def residuals(predicted: Tensor, data: Dataset) -> tuple[Tensor, Tensor]:
    """As (designs, frequencies, entries), with zeros where the data have none; and `data.known`."""
    if data.description.powers:
        predicted = predicted * predicted.conj()
    known = data.known
    return torch.where(known, (predicted - data.scattering).flatten(2), 0), known


@torch.no_grad()
def squared_errors(network: Network, data: Dataset) -> Tensor:
    """The mean over the entries, as (designs, frequencies). NaN marks no data on the real axis."""
    rows = []
    for part in data.batches():
        expansion = network(part.parameters, part.maps).double()
        misses, known = residuals(network.scattering(expansion, part.omega), part)
        rows.append(misses.abs().square().sum(-1) / known.sum(-1))
    return torch.where(data.omega.imag == 0, torch.cat(rows), torch.nan)


@torch.no_grad()
def listed_poles(network: Network, data: Dataset) -> Pairing:
    poles = [network(part.parameters, part.maps).double().modes().poles for part in data.batches()]
    return pair_poles(network, torch.cat(poles), data)


def evaluate(network: Network, data: Dataset) -> Errors:
    mean_square = float(squared_errors(network, data).nanmean())
    if data.description.min_q is None:
        return Errors(scattering_mse=mean_square, of_powers=data.description.powers)
    poles = listed_poles(network, data)
    frequency = poles.predicted.real / poles.true.real
    q = frequency * poles.true.imag / poles.predicted.imag
    return Errors(
        scattering_mse=mean_square,
        median_frequency=float((frequency - 1).abs().median()) if len(q) else None,
        median_q=float((q - 1).abs().median()) if len(q) else None,
        false_poles=len(poles.false) / len(data),
    )
