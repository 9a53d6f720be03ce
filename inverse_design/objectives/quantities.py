from typing import Any

from inverse_design.physics.scattering import SMatrix


def measured(curve: Any, scattering: Any, wavelength_nm: Any) -> Any:
    return curve.measure(SMatrix(scattering), wavelength_nm)
