"""Training data: one safetensors file, described by JSON in its metadata."""

from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from surrogate.domain import Channel, Domain, Record
from surrogate.storage import FORMAT, DamagedFileError, read_record

_COMPLEX = ("omega", "scattering", "poles", "radiation")


class Description(Record):
    format: int = FORMAT
    domain: Domain
    channels: tuple[Channel, ...]
    source: str  # what made the data, in words
    min_q: float  # `poles` lists every pole in the band that is at least this sharp


@dataclass(frozen=True)
class Dataset:
    description: Description
    parameters: Tensor  # (samples, parameters), in the domain's order
    omega: Tensor  # (samples, frequencies), on or above the real axis
    scattering: Tensor  # (samples, frequencies, ports, ports)
    poles: Tensor  # (samples, poles), padded with zeros
    radiation: Tensor  # (samples, poles, ports)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, samples: Tensor | slice) -> "Dataset":
        arrays = (getattr(self, name)[samples] for name in ("parameters", *_COMPLEX))
        return Dataset(self.description, *arrays)

    def save(self, path: Path) -> None:
        arrays = {name: torch.view_as_real(getattr(self, name)).contiguous() for name in _COMPLEX}
        arrays["parameters"] = self.parameters.contiguous()
        safetensors.torch.save_file(arrays, path, {"dataset": self.description.model_dump_json()})

    @staticmethod
    def load(path: Path) -> "Dataset":
        try:
            with safetensors.safe_open(path, "pt") as file:
                description = read_record(Description, (file.metadata() or {})["dataset"], path)
                # Copies: the file aligns to 8 bytes, and torch's complex kernels crash below 16.
                arrays = [torch.view_as_complex(file.get_tensor(name).clone()) for name in _COMPLEX]
                return Dataset(description, file.get_tensor("parameters").clone(), *arrays)
        except (OSError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise DamagedFileError(f"{path} is not a readable data set ({error})") from error
