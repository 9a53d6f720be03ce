"""S as a Touchstone file, version 1."""

from collections.abc import Sequence

import numpy as np
import skrf

from inverse_design.physics.scattering import ZERO_ORDERS, Port

_LIGHT = 299_792_458  # in nanometres times gigahertz
_SIDES = {"superstrate": "top", "substrate": "bottom"}


def touchstone_bytes(
    wavelength_nm: np.ndarray, scattering: np.ndarray, ports: Sequence[Port] = ZERO_ORDERS
) -> bytes:
    """Takes ascending wavelengths, and S as (wavelengths, ports, ports)."""
    names = (f"{n} {_SIDES[port.side]} {port.polarization}" for n, port in enumerate(ports, 1))
    network = skrf.Network(
        frequency=skrf.Frequency.from_f(_LIGHT / wavelength_nm[::-1], unit="GHz"),
        s=scattering[::-1].conj(),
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
