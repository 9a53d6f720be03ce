"""Data sets and models as the calls take them, and the files beside a model."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from inverse_design.runtime.disk import file_errors
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import read_record
from surrogate.dataset import Dataset

FORMAT = 1
HELD_OUT, RECORD = "held_out.safetensors", "training.json"
Data = Dataset | str | Path


def as_dataset(data: Data) -> Dataset:
    """On the current device, and with a name for each sample, which it keeps in any part."""
    if not isinstance(data, Dataset):
        with file_errors(Path(data)):
            if not Path(data).is_file():
                raise InputError(f"{data}: no such file; qnm-design dataset makes a data set")
            data = Dataset.load(data)
    arrays: dict[str, Any] = {k: v.to(torch.get_default_device()) for k, v in _arrays(data).items()}
    return replace(data, names=tuple(map(data.name, range(len(data)))), **arrays)


def label(data: Data, otherwise: str = "data") -> Path:
    return Path(otherwise if isinstance(data, Dataset) else data)


def fingerprint(*parts: Dataset | str) -> str:
    """Of the content: the bytes of a file also hold the chance order of its metadata."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Dataset):
            for array in _arrays(part).values():
                digest.update(array.numpy(force=True).tobytes())
            part = json.dumps([part.description.model_dump_json(), part.names])
        digest.update(json.dumps(part).encode())
    return digest.hexdigest()[:16]


def designs(data: Dataset) -> list[str]:
    """A mark for each sample, the same for the same parameters and map."""
    rows = zip(data.parameters.numpy(force=True), data.maps.numpy(force=True), strict=True)
    return [
        hashlib.sha256(row.tobytes() + pixels.tobytes()).hexdigest()[:12] for row, pixels in rows
    ]


def training_record(folder: Path) -> dict[str, Any]:
    """Empty unless `train` wrote one."""
    return read_record(folder / RECORD, FORMAT)


def _arrays(data: Dataset) -> dict[str, Tensor]:
    return {name: value for name, value in vars(data).items() if isinstance(value, Tensor)}
