"""S as a Touchstone file, version 1."""

import numpy as np

_LIGHT = 299_792_458  # in nanometres times gigahertz
_HEADER = """\
! Ports: 1 top x, 2 top y, 3 bottom x, 4 bottom y. Normalised to power, so R is a formality.
! Time goes as exp(+jwt), as is usual for this format: S is the conjugate of qnm-design's own.
# GHz S RI R 50
"""


def touchstone_bytes(wavelength_nm: np.ndarray, scattering: np.ndarray) -> bytes:
    """For ascending wavelengths. Each row of a matrix has a line of its own."""
    blocks = []
    for wavelength, matrix in zip(wavelength_nm[::-1], scattering[::-1].conj(), strict=True):
        rows = (" ".join(f"{each.real:.6f} {each.imag:.6f}" for each in row) for row in matrix)
        blocks.append(f"{_LIGHT / wavelength:.7f} " + "\n ".join(rows) + "\n")
    return (_HEADER + "".join(blocks)).encode()
