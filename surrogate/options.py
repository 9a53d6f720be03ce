"""What a user may choose about a model, and what the data decide where they choose nothing."""

import math
from typing import Literal

import torch
from pydantic import Field

from surrogate.convolutional import SHELL_SIZES
from surrogate.dataset import Dataset
from surrogate.domain import Channel, Record, Symmetry, channels_of
from surrogate.network import MAX_DEPTH, MAX_MODES, MAX_WIDTH, Architecture, Head
from surrogate.rational import fitted_poles

_SPARE_MODES = 5  # for each port of a channel: they shape the background
_INSPECTED = 12  # samples whose poles are counted
_LOST = 0.005  # a mean share of the power that is no rounding
_UNLIKE = 0.1  # an rms difference between entries that should be equal, which is no noise


class Options(Record):
    """How to train. The data decide whatever is None. docs/data.md explains each."""

    steps: int = Field(default=4000, ge=0, le=10_000_000)
    seed: int = Field(default=0, ge=0, lt=2**32)
    head: Head = "hamiltonian"
    encoder: Literal["dense", "fourier", "densenet"] | None = None
    modes: int | None = Field(default=None, ge=1, le=MAX_MODES)  # in each channel
    width: int = Field(default=64, ge=2, le=MAX_WIDTH, multiple_of=2)
    depth: int = Field(default=3, ge=1, le=MAX_DEPTH)
    lossy: bool | None = None
    delays: bool | None = None
    symmetry: tuple[Symmetry, ...] | None = None

    def channels(self, data: Dataset) -> tuple[Channel, ...]:
        """Raises ValueError, which names the sample, if one contradicts the symmetry or head."""
        channels = data.description.channels
        if self.symmetry is not None:
            channels = channels_of(data.ports, self.symmetry)
            if self._encoder(data) == "fourier" and len(channels) > 1:
                raise ValueError("symmetry: for maps it needs the encoder densenet")
            _require_symmetric(data, channels)
        if self.head == "hamiltonian":
            cause = "is not reciprocal, which only the head poles allows"
            _require_equal(data, data.scattering.mT, cause)
        return channels

    def architecture(self, data: Dataset) -> Architecture:
        """Raises ValueError where the data contradict the choices."""
        described, encoder, channels = data.description, self._encoder(data), self.channels(data)
        if encoder == "fourier":
            modes = next((n for n in SHELL_SIZES if n >= (self.modes or math.inf)), SHELL_SIZES[-1])
        else:
            modes = self.modes or min(_modes(data, channels), MAX_MODES)
        has_phases = described.domain.is_imported and not described.powers
        architecture = Architecture(
            channels=channels,
            modes=modes,
            width=self.width,
            depth=self.depth,
            pixels=data.maps.shape[-1] or None,
            densenet=encoder == "densenet",
            head=self.head,
            lossy=_may_lose_power(data) if self.lossy is None else self.lossy,
            delays=has_phases if self.delays is None else self.delays,
        )
        architecture.least_weights()
        return architecture

    def _encoder(self, data: Dataset) -> str:
        pixels, periodic = data.maps.shape[-1], data.description.domain.lattice != "none"
        fits = periodic and pixels % 3 == 0 and pixels >= 27 and self.head == "hamiltonian"
        possible = ["fourier"] * fits + ["densenet"] if pixels else ["dense"]
        if self.encoder and self.encoder not in possible:
            raise ValueError(
                f"encoder: these data and this head take {' or '.join(possible)}. dense is for "
                "parameters alone; fourier is for periodic maps with the head hamiltonian, and "
                "27 pixels or more in a multiple of 3"
            )
        return self.encoder or possible[0]


def _modes(data: Dataset, channels: tuple[Channel, ...]) -> int:
    if data.description.min_q is not None:
        most = -(-int((data.poles != 0).sum(1).max()) // len(channels))
    else:
        samples = range(len(data))[:: len(data) // _INSPECTED + 1]
        blocks = len({channel.block for channel in channels})
        most = -(-max(len(fitted_poles(data, each)) for each in samples) // blocks)
    return most + _SPARE_MODES * len(channels[0].ports)


def _may_lose_power(data: Dataset) -> bool:
    """Also if no port's whole balance is known."""
    powers = data.scattering.real if data.description.powers else data.scattering.abs() ** 2
    lost = 1 - powers[data.omega.imag == 0].sum(-2).nanmean()
    return not lost < _LOST


def _require_symmetric(data: Dataset, channels: tuple[Channel, ...]) -> None:
    if data.description.powers:  # which do not split into channels
        return
    ports = torch.tensor([channel.ports for channel in channels], dtype=data.scattering.dtype)
    blocks = torch.tensor([channel.block for channel in channels])
    alike = (blocks[:, None] == blocks).to(ports.dtype)
    own = torch.einsum("cip,dfpq,cjq->dfcij", ports, data.scattering, ports)
    kept = torch.einsum("dfcij,ce,eip,ejq->dfpq", own, alike / alike.sum(1), ports, ports)
    _require_equal(data, kept, "lacks the symmetry that was asked for")


def _require_equal(data: Dataset, expected: torch.Tensor, otherwise: str) -> None:
    """Noise drops out of the product of the differences at two neighbouring frequencies."""
    misses = data.scattering - expected
    squares = (misses[:, 1:] * misses[:, :-1].conj()).real.flatten(1).nanmean(1)
    apart = squares.nan_to_num().clamp(min=0).sqrt()
    if apart.max() > _UNLIKE:
        name = data.name(int(apart.argmax()))
        raise ValueError(f"{name} {otherwise}: its S is off by {apart.max():.2g} rms")
