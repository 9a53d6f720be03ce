"""Training data: one safetensors file, described by JSON in its metadata."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from surrogate.domain import Channel, Domain, Record
from surrogate.storage import FORMAT, DamagedFileError, read_record

_REAL, _COMPLEX = ("parameters", "maps"), ("omega", "scattering", "poles", "radiation")


class Description(Record):
    format: int = FORMAT
    domain: Domain
    channels: tuple[Channel, ...]
    source: str  # what made the data, in words
    min_q: float | None  # `poles` lists every pole in the band this sharp or sharper; or none


@dataclass(frozen=True)
class Dataset:
    description: Description
    parameters: Tensor  # (samples, parameters), in the domain's order
    maps: Tensor  # (samples, x, y): the share of material; without pixels if there is no map
    omega: Tensor  # (samples, frequencies), on or above the real axis
    scattering: Tensor  # (samples, frequencies, ports, ports)
    poles: Tensor  # (samples, poles), padded with zeros
    radiation: Tensor  # (samples, poles, ports)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, samples: Tensor | slice) -> "Dataset":
        arrays = (getattr(self, name)[samples] for name in (*_REAL, *_COMPLEX))
        return Dataset(self.description, *arrays)

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """Of parts with one description."""
        arrays = (
            pad_sequence([row for part in parts for row in getattr(part, name)], batch_first=True)
            for name in (*_REAL, *_COMPLEX)
        )
        return Dataset(parts[0].description, *arrays)

    def save(self, path: Path) -> None:
        arrays = {name: torch.view_as_real(getattr(self, name)).contiguous() for name in _COMPLEX}
        arrays |= {name: getattr(self, name).contiguous() for name in _REAL}
        safetensors.torch.save_file(arrays, path, {"dataset": self.description.model_dump_json()})

    @staticmethod
    def load(path: Path) -> "Dataset":
        try:
            with safetensors.safe_open(path, "pt") as file:
                description = read_record(Description, (file.metadata() or {})["dataset"], path)
                # Copies: the file aligns to 8 bytes, and torch's complex kernels crash below 16.
                arrays = {
                    name: file.get_tensor(name).to(torch.get_default_device(), copy=True)
                    for name in (*_REAL, *_COMPLEX)
                }
                arrays |= {name: torch.view_as_complex(arrays[name]) for name in _COMPLEX}
                return Dataset(description, **arrays)
        except (OSError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise DamagedFileError(f"{path} is not a readable data set ({error})") from error
