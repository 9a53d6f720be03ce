"""Training data: one safetensors file, described by JSON in its metadata."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from surrogate.domain import (
    MAX_PIXELS,
    Channel,
    Domain,
    Record,
    channels_of,
    ports_of,
    require_domain,
)
from surrogate.migrations import current_arrays, current_record
from surrogate.storage import FORMAT, reading, require_file, write_whole

MAX_BYTES = 8_000_000_000
_AT_ONCE = 20_000  # frequencies, over all designs of a batch
_REAL, _COMPLEX = ("parameters", "maps"), ("omega", "scattering", "poles", "radiation")
_NAMES = TypeAdapter(tuple[str, ...])


class Description(Record):
    format: int = FORMAT
    domain: Domain
    channels: tuple[Channel, ...]
    source: str  # what made the data, in words
    min_q: float | None  # `poles` lists every pole in the band this sharp or sharper; or none
    powers: bool = False  # `scattering` holds |S|² alone


@dataclass(frozen=True)
class Dataset:
    description: Description
    parameters: Tensor  # (samples, parameters), in the domain's order
    maps: Tensor  # (samples, x, y): the share of material; without pixels if there is no map
    omega: Tensor  # (samples, frequencies), on or above the real axis
    scattering: Tensor  # (samples, frequencies, ports, ports); NaN where not known
    poles: Tensor  # (samples, poles), padded with zeros
    radiation: Tensor  # (samples, poles, ports)
    names: tuple[str, ...] = ()  # of the samples, if they have any

    @staticmethod
    def of(
        parameters: Mapping[str, ArrayLike],
        wavelengths_nm: Sequence[ArrayLike],
        scattering: Sequence[ArrayLike],
        *,
        maps: ArrayLike | None = None,
        periodic: bool = False,
        powers: bool = False,
        names: Sequence[str] = (),
        source: str = "imported",
    ) -> "Dataset":
        """From each sample's parameters, its own wavelengths, and its S as (wavelengths, ports,
        ports) with time as exp(−iωt). `maps` are (samples, pixels, pixels)."""
        axes = [np.array(each, float) for each in wavelengths_nm]
        unit = min(float(axis.min()) for axis in axes)
        omega, values = [], []
        for axis, matrices in zip(axes, map(np.asarray, scattering), strict=True):
            if matrices.shape != (len(axis), *2 * np.shape(scattering[0])[-1:]):
                raise ValueError("each S must be (wavelengths, ports, ports), with the same ports")
            order = np.argsort(-axis)
            order = order[~np.isnan(matrices[order]).all((1, 2))]
            omega.append(torch.tensor(2 * math.pi * unit / axis[order], dtype=torch.cdouble))
            values.append(torch.tensor(matrices[order], dtype=torch.cdouble))
        count, ports = len(axes), values[0].shape[-1]
        columns = np.array(list(parameters.values()), float).reshape(len(parameters), count)
        domain = Domain(
            family="imported",
            parameters={n: (c.min(), c.max()) for n, c in zip(parameters, columns, strict=True)},
            omega=(min(float(each[0].real) for each in omega), 2 * math.pi),
            lattice="rectangular" if periodic else "none",
            unit_nm=unit,
        )
        channels = channels_of(ports, ())
        no_poles = torch.zeros(count, 0, ports, dtype=torch.cdouble)
        return Dataset(
            Description(domain=domain, channels=channels, source=source, min_q=None, powers=powers),
            torch.tensor(columns.T.copy()),
            torch.zeros(count, 0, 0) if maps is None else torch.tensor(np.array(maps, np.float32)),
            _stacked("omega", omega, domain),
            _stacked("scattering", values, domain),
            no_poles[..., 0],
            no_poles,
            tuple(names),
        )

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, samples: Tensor | slice) -> "Dataset":
        arrays = {name: getattr(self, name)[samples] for name in (*_REAL, *_COMPLEX)}
        places = torch.arange(len(self))[samples].tolist() if self.names else []
        return replace(self, names=tuple(self.names[place] for place in places), **arrays)

    @property
    def ports(self) -> int:
        return self.scattering.shape[-1]

    @property
    def known(self) -> Tensor:
        """As (samples, frequencies, entries)."""
        return ~self.scattering.isnan().flatten(2)

    def name(self, sample: int) -> str:
        return self.names[sample] if self.names else f"sample {sample + 1}"

    def with_description(self, **changes: object) -> "Dataset":
        """The same arrays, with changes to the description."""
        return replace(self, description=self.description.model_copy(update=changes))

    def batches(self) -> Iterator["Dataset"]:
        """Small enough for a network to take at once."""
        size = min(_AT_ONCE // self.omega.shape[1] + 1, 256)
        return (self[start : start + size] for start in range(0, len(self), size))

    def split(self, share: float = 0.1, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The rest, and a share drawn at random."""
        order = torch.tensor(np.random.default_rng(seed).permutation(len(self)))
        count = max(round(share * len(self)), 1)
        return self[order[count:]], self[order[:count]]

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """Of parts with one description."""
        described = parts[0].description
        arrays = {
            name: _stacked(name, [row for p in parts for row in getattr(p, name)], described.domain)
            for name in (*_REAL, *_COMPLEX)
        }
        return Dataset(described, names=sum((part.names for part in parts), ()), **arrays)

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        arrays = {name: torch.view_as_real(getattr(self, name)).contiguous() for name in _COMPLEX}
        arrays |= {name: getattr(self, name).contiguous() for name in _REAL}
        if self.names:  # in an array, as safetensors orders entries of the metadata by chance
            arrays["names"] = torch.tensor(list(json.dumps(self.names).encode()), dtype=torch.uint8)
        return safetensors.torch.save(arrays, {"dataset": self.description.model_dump_json()})

    @staticmethod
    def load(path: str | Path) -> "Dataset":
        """Raises DamagedFileError."""
        with reading(Path(path), "is not a readable data set"):
            require_file(Path(path), MAX_BYTES)
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            description = Description.model_validate(current_record(metadata["dataset"]))
            stored = current_arrays(safetensors.torch.load_file(path), metadata)
            names = _NAMES.validate_json(stored["names"].numpy(force=True).tobytes())
            # Copies: the file aligns to 8 bytes, and torch's complex kernels crash below 16.
            device = torch.get_default_device()
            arrays = {name: stored[name].to(device, copy=True) for name in (*_REAL, *_COMPLEX)}
            arrays |= {name: torch.view_as_complex(arrays[name]) for name in _COMPLEX}
            data = Dataset(description, names=names, **arrays)
            data._require_sound()
        return data

    def _require_sound(self) -> None:
        """The arrays must fit each other and the description."""
        require_domain(domain := self.description.domain)
        ports = ports_of(self.description.channels)
        if (self.omega.ndim, self.poles.ndim, self.maps.ndim) != (2, 2, 3):
            raise ValueError("omega and poles need two axes, and maps three")
        samples, frequencies = self.omega.shape
        poles, side = self.poles.shape[1], self.maps.shape[1]
        if not samples * frequencies or len(self.names) not in (0, samples):
            raise ValueError("it has no spectrum, or not one name for each")
        if side > MAX_PIXELS:
            raise ValueError(f"its maps are past the limit of {MAX_PIXELS} pixels a side")
        wanted = {
            "parameters": ((samples, len(domain.parameters)), [torch.double]),
            "maps": ((samples, side, side), [torch.float, torch.double]),
            "omega": ((samples, frequencies), [torch.cdouble]),
            "scattering": ((samples, frequencies, ports, ports), [torch.cdouble]),
            "poles": ((samples, poles), [torch.cdouble]),
            "radiation": ((samples, poles, ports), [torch.cdouble]),
        }
        for name, (shape, types) in wanted.items():
            array = getattr(self, name)
            if array.shape != shape or array.dtype not in types:
                found = f"{tuple(array.shape)} of {array.dtype}"
                raise ValueError(f"{name} must be {shape} of {types[-1]}, not {found}")
            if (array.isinf() if name == "scattering" else ~array.isfinite()).any():
                raise ValueError(f"{name} holds a value that is no finite number")
        if not self.known.flatten(1).any(1).all():
            raise ValueError("a sample's scattering is nothing but NaN")


def _stacked(name: str, rows: Sequence[Tensor], domain: Domain) -> Tensor:
    """A shorter spectrum goes on at the top of the band, as not known."""
    filler = {"omega": domain.omega[1], "scattering": math.nan}.get(name, 0.0)
    return pad_sequence(list(rows), batch_first=True, padding_value=filler)


def augmented(data: Dataset) -> Dataset:
    """Shifts each map at random, and turns all alike by one of the lattice's symmetries.

    The ports come in pairs, E along x and then along y. The map of a hexagonal lattice is a rhombus
    whose sides are mirror images in x.
    """
    maps, scattering, domain = data.maps, data.scattering, data.description.domain
    if domain.lattice == "none":
        return data
    pixels, ports = maps.shape[-1], torch.arange(scattering.shape[-1])
    orders = torch.fft.fftfreq(pixels, 1 / pixels)
    x, y = torch.exp(2j * math.pi * torch.rand(2, len(maps), 1, device="cpu").to(orders) * orders)
    maps = torch.fft.ifft2(torch.fft.fft2(maps) * x[:, :, None] * y[:, None]).real
    if domain.is_imported:  # its ports may be anything
        return replace(data, maps=maps)
    mirror_x, mirror_y, diagonal = (torch.rand(3, device="cpu") < 0.5).tolist()
    lattice = domain.lattice
    for axis, mirrored in enumerate((mirror_x, mirror_y)):
        if mirrored:
            sign = 1 - 2 * (ports % 2 == axis)
            scattering = scattering * sign * sign[:, None]
            if lattice == "hexagonal":
                maps = maps.mT.flip(1, 2) if axis else maps.mT
            else:
                maps = maps.flip(1 + axis)
    if diagonal and lattice == "square":
        maps, scattering = maps.mT, scattering[..., ports ^ 1, :][..., ports ^ 1]
    return replace(data, maps=maps, scattering=scattering)
