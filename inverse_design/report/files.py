"""The contents of a result's files."""

import json
from collections.abc import Iterable

import numpy as np

from inverse_design.fabrication.rules import bias_mask
from inverse_design.io.folder import ABSORPTION, BIASED_MASK, DESIGN, RESULT, TOUCHSTONE
from inverse_design.io.gds import gds_bytes
from inverse_design.io.touchstone import touchstone_bytes
from inverse_design.physics.scattering import POWERS
from inverse_design.report.page import report
from inverse_design.report.result import AnyResult, powers_by_name
from inverse_design.report.summary import picture


def file_contents(result: AnyResult) -> dict[str, bytes]:
    """By name, with result.json last."""
    wavelengths, drawn, solved = result.spectrum[:, 0], result.drawn, result.verification
    contents = {DESIGN: gds_bytes(drawn.layout)} if drawn else {}
    contents["spectrum.csv"] = _table(POWERS, wavelengths, result.spectrum.T[1:])
    if solved:
        contents[TOUCHSTONE] = touchstone_bytes(wavelengths, solved.matrix)
    contents["summary.png"] = picture(result)
    if drawn and (bias := result.recipe.fabrication.bias_nm):
        contents[BIASED_MASK] = gds_bytes(bias_mask(drawn.layout, bias))
    if result.absorbs:
        lost = powers_by_name(result.spectrum)["absorption"]
        contents[ABSORPTION] = _table((f"A{light}" for light in lost), wavelengths, lost.values())
    contents["report.html"] = report(result, [*contents, "report.html", RESULT])
    listed = result.as_dict() | {"files": list(contents)}
    return contents | {RESULT: (json.dumps(listed, indent=2) + "\n").encode()}


def _table(names: Iterable[str], wavelengths: np.ndarray, columns: Iterable[np.ndarray]) -> bytes:
    rows = (
        f"{wavelength:.7f}," + ",".join(f"{power:z.6f}" for power in row)
        for wavelength, *row in np.column_stack([wavelengths, *columns]).tolist()
    )
    return "\n".join([",".join(["wavelength_nm", *names]), *rows, ""]).encode()
