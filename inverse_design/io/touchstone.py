"""S as a Touchstone file, version 1."""

import numpy as np
import skrf

from inverse_design.physics.scattering import SMatrix

_LIGHT = 299_792_458  # in nanometres times gigahertz
_SIDES = {"superstrate": "top", "substrate": "bottom"}


def touchstone_bytes(wavelength_nm: np.ndarray, matrix: SMatrix) -> bytes:
    """Takes S at ascending wavelengths."""
    ports = enumerate(matrix.ports, 1)
    names = (f"{number} {_SIDES[port.side]} {port.polarization}" for number, port in ports)
    network = skrf.Network(
        frequency=skrf.Frequency.from_f(_LIGHT / wavelength_nm[::-1], unit="GHz"),
        s=matrix.values.numpy(force=True)[::-1].conj(),
        name="scattering",
        comments=f" Ports: {', '.join(names)}. Normalised to power, so R is a formality.\n"
        " Time goes as exp(+jwt), as is usual for this format: "
        "S is the conjugate of qnm-design's own.",
    )
    return network.write_touchstone(
        return_string=True,
        skrf_comment=False,
        format_spec_freq="{:.7f}",
        format_spec_A="{:.6f}",
        format_spec_B="{:.6f}",
    ).encode()
