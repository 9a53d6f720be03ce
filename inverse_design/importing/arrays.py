"""NPZ files: an axis named by its unit, and `s` or `power`. No pickle is ever loaded."""

import io
import zipfile
from pathlib import Path

import numpy as np

from inverse_design.importing.spectrum import Spectrum
from inverse_design.recipe.files import read_bytes
from inverse_design.recipe.headers import is_axis, is_spectral

MAX_BYTES = 200_000_000  # packed or unpacked


def read_arrays(path: Path) -> Spectrum:
    data = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {
                each.filename.lower().removesuffix(".npy"): each for each in archive.filelist
            }
            if sum(each.file_size for each in archive.filelist) > MAX_BYTES:
                raise ValueError(f"unpacked, it is past the limit of {MAX_BYTES} bytes")
            axes = list(filter(is_spectral, members)) or list(filter(is_axis, members))
            kind = next((key for key in ("s", "power") if key in members), None)
            if not (axes and kind):
                raise ValueError(
                    "it needs an axis such as wavelength_nm or frequency_ghz, and s or power; "
                    f"it has {', '.join(list(members)[:10]) or 'nothing'}"
                )
            name = next((each for each in axes if "_" in each), axes[0])
            axis, values = (_array(archive, members[key]) for key in (name, kind))
    except zipfile.BadZipFile as error:
        raise ValueError("not an NPZ file, or a damaged one") from error
    axis, values = axis.squeeze(), values[:, None, None] if values.ndim == 1 else values
    if axis.ndim != 1 or np.iscomplexobj(axis):
        raise ValueError(f"{name} must be one row of real numbers")
    if values.ndim != 3 or values.shape != (len(axis), values.shape[2], values.shape[2]):
        raise ValueError(f"{kind} must be ({len(axis)}, ports, ports), not {values.shape}")
    if np.iscomplexobj(values) != (kind == "s"):
        raise ValueError("s must be complex, and power real; give |S|² alone as power")
    values = values.astype(complex if kind == "s" else float)
    return Spectrum.of(axis.astype(float), name, values, [])


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    try:
        with archive.open(member) as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # the layers of ZIP and NPY fail in many ways
        raise ValueError(f"{member.filename} in it is damaged, or no array of numbers") from error
    if values.dtype.kind not in "iufc":
        raise ValueError(f"{member.filename} in it holds {values.dtype}, not numbers")
    return values
