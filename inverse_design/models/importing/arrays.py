"""NPZ files: an axis named by its unit, and `s` or `power`. No pickle is ever loaded."""

import io
from pathlib import Path

import numpy as np

from inverse_design.models.importing.spectrum import Spectrum, require_size
from inverse_design.runtime.files import read_bytes
from inverse_design.tables.archives import unpacked
from inverse_design.tables.headers import may_be_axis, meaning

MAX_BYTES = 200_000_000  # packed or unpacked


def read_arrays(path: Path) -> Spectrum:
    files = unpacked(read_bytes(path, MAX_BYTES), MAX_BYTES, "an NPZ file")
    members = {name.lower().removesuffix(".npy"): name for name in files}
    axes = [name for name in members if meaning(name).is_axis] or list(filter(may_be_axis, members))
    kind = next((key for key in ("s", "power") if key in members), None)
    if not (axes and kind):
        raise ValueError(
            "it needs an axis such as wavelength_nm or frequency_ghz, and s or power; "
            f"it has {', '.join(list(members)[:10]) or 'nothing'}"
        )
    name = next((each for each in axes if meaning(each).unit), axes[0])
    axis, values = (_array(members[key], files[members[key]]) for key in (name, kind))
    axis, values = axis.squeeze(), values[:, None, None] if values.ndim == 1 else values
    if axis.ndim != 1 or np.iscomplexobj(axis):
        raise ValueError(f"{name} must be one row of real numbers")
    if values.ndim != 3 or values.shape != (len(axis), values.shape[2], values.shape[2]):
        raise ValueError(f"{kind} must be ({len(axis)}, ports, ports), not {values.shape}")
    if np.iscomplexobj(values) != (kind == "s"):
        raise ValueError("s must be complex, and power real; give |S|² alone as power")
    require_size(len(axis), values.shape[2])
    values = values.astype(complex if kind == "s" else float)
    return Spectrum.of(axis.astype(float), name, values, [])


def _array(name: str, content: bytes) -> np.ndarray:
    try:
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy fails in many ways
        raise ValueError(f"{name} in it is damaged, or no array of numbers") from error
    if values.dtype.kind not in "iufc":
        raise ValueError(f"{name} in it holds {values.dtype}, not numbers")
    return values
