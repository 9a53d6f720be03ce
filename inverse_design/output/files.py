"""Writes a result's files."""

import json

from inverse_design.geometry.gds import gds_bytes
from inverse_design.output.folder import RunFolder
from inverse_design.output.picture import picture
from inverse_design.output.result import Result


def write_files(result: Result, folder: RunFolder) -> None:
    rows = [
        f"{wavelength:.7f}," + ",".join(f"{power:.6f}" for power in powers)
        for wavelength, *powers in result.spectrum.tolist()
    ]
    contents = {
        "design.gds": gds_bytes(result.layout),
        "spectrum.csv": "\n".join(["wavelength_nm,Tx,Rx,Ty,Ry", *rows, ""]).encode(),
        "summary.png": picture(result),
        "result.json": (json.dumps(result.as_dict(), indent=2) + "\n").encode(),
    }
    for name, content in contents.items():
        folder.write(name, content)
