"""Writes a result's files."""

import json
import threading

import numpy as np

from inverse_design.fabrication.rules import biased
from inverse_design.io.folder import (
    ABSORPTION,
    BIASED_MASK,
    DESIGN,
    RESULT,
    TOUCHSTONE,
    replace_outputs,
)
from inverse_design.io.gds import gds_bytes
from inverse_design.io.touchstone import touchstone_bytes
from inverse_design.recipe.conflicts import loses_light
from inverse_design.report.page import report, unverified_report
from inverse_design.report.picture import picture
from inverse_design.report.result import Result
from inverse_design.report.unverified import UnverifiedResult

_DRAWING = threading.Lock()  # Matplotlib's settings are global, and a Dask worker may have threads


def write_files(result: Result | UnverifiedResult) -> None:
    with _DRAWING:
        contents = _contents(result)
    replace_outputs(result.folder, contents)


def _contents(result: Result | UnverifiedResult) -> dict[str, bytes]:
    wavelengths, powers = result.spectrum[:, 0], result.spectrum[:, 1:]
    drawn = result if isinstance(result, Result) else result.drawn
    contents = {DESIGN: gds_bytes(drawn.layout)} if drawn else {}
    contents["spectrum.csv"] = _table("Tx,Rx,Ty,Ry", wavelengths, powers)
    if isinstance(result, Result):
        contents[TOUCHSTONE] = touchstone_bytes(wavelengths, result.verification.scattering)
    contents["summary.png"] = picture(result)
    if drawn and (bias := result.recipe.fabrication.bias_nm):
        contents[BIASED_MASK] = gds_bytes(biased(drawn.layout, bias))
    if isinstance(result, Result):
        if loses_light(result.recipe):
            contents[ABSORPTION] = _table("Ax,Ay", wavelengths, result.absorption[:, 1:])
        contents["report.html"] = report(result, [*contents, "report.html", RESULT])
    else:
        contents["report.html"] = unverified_report(result)
    listed = result.as_dict() | {"files": list(contents)}
    return contents | {RESULT: (json.dumps(listed, indent=2) + "\n").encode()}


def _table(names: str, wavelengths: np.ndarray, powers: np.ndarray) -> bytes:
    rows = (
        f"{wavelength:.7f}," + ",".join(f"{power:z.6f}" for power in row)
        for wavelength, row in zip(wavelengths.tolist(), powers.tolist(), strict=True)
    )
    return "\n".join([f"wavelength_nm,{names}", *rows, ""]).encode()
