"""Brings what earlier releases stored to today's format, so that other code knows only that."""

import json
from typing import Any

import torch
from torch import Tensor

from surrogate.storage import FORMAT, NewerFormatError

WHITENING = "doubt.whitening"  # the error estimator's matrix, as weight files have always named it


def current_record(text: str) -> dict[str, Any]:
    """The fields of a card or a description. Format 1 lacks only keys that have defaults."""
    fields = json.loads(text)
    if fields["format"] not in range(1, FORMAT + 1):
        raise NewerFormatError(fields["format"])
    return fields | {"format": FORMAT}


def current_card(text: str) -> dict[str, Any]:
    """A model without an error estimator expects the error of its test everywhere."""
    fields = current_record(text)
    if not fields.get("calibration"):
        fields["calibration"] = {"scale": fields["errors"]["scattering_mse"]}
    return fields


def current_weights(weights: dict[str, Tensor], features: int, is_even: bool) -> dict[str, Tensor]:
    """Such an even estimate was stored without a matrix, and any matrix serves it."""
    return {WHITENING: torch.eye(features + 1)} | weights if is_even else weights


def current_arrays(arrays: dict[str, Tensor], metadata: dict[str, str]) -> dict[str, Tensor]:
    """The samples' names of a data set were once a second entry of its metadata."""
    names = torch.tensor(list(metadata.get("names", "[]").encode()), dtype=torch.uint8)
    return {"names": names} | arrays
