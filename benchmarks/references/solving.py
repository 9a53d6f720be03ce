"""A structure's reference: a fine solve, with its distance from a coarser one as the error."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from benchmarks.references import Pole, Reference, Structure
from benchmarks.references.band import Band, System

_POINTS = 41


@dataclass(frozen=True)
class Solution:
    """One discretisation's T and R, and its poles as rows of wavelength, Q and radiative Q."""

    powers: np.ndarray
    poles: np.ndarray


def solve(structure: Structure, system: System) -> Solution:
    """The spectrum, and the poles that radiate, in and just beside the band."""
    omegas = 2 * np.pi * structure.period_nm / np.linspace(*structure.band_nm, _POINTS)
    band = Band(system, omegas[-1], omegas[0])
    poles = []
    for omega, mode in band.poles:
        q = omega.real / (2 * abs(omega.imag) + 1e-30)
        share = band.radiated_share(omega, mode)
        if q < 1e8 * share:
            poles.append((2 * np.pi * structure.period_nm / omega.real, q, q / share))
    return Solution(band.powers(omegas), np.reshape(poles, (-1, 3)))


def listed(structure: Structure, solution: Solution) -> np.ndarray:
    """The poles inside the band with a Q from 5 to 10⁶."""
    (shortest, longest), (wavelength, q, _) = structure.band_nm, solution.poles.T
    return solution.poles[(shortest < wavelength) & (wavelength < longest) & (q > 5) & (q < 1e6)]


def compare(
    structure: Structure, coarse: dict[str, Solution], fine: dict[str, Solution]
) -> Reference:
    """The reference from two solutions for each polarisation."""

    def place(poles: np.ndarray) -> np.ndarray:
        return (1 - 0.5j / poles[..., 1]) / poles[..., 0]

    power, error, poles = {}, {}, []
    for axis in "xy":
        for key, old, new in zip("TR", coarse[axis].powers, fine[axis].powers, strict=True):
            # Two spectra cross here and there, so a point's error is the worst beside it too.
            power[key + axis], error[key + axis] = new, maximum_filter1d(abs(new - old), 3)
        for pole in listed(structure, fine[axis]):
            others = coarse[axis].poles
            change = abs(pole - others[abs(place(others) - place(pole)).argmin()])
            wavelength, q, q_radiative = pole
            poles.append(Pole(wavelength, q, q_radiative, axis, change[0], change[1]))
    poles.sort(key=lambda pole: pole.wavelength_nm)
    wavelengths = np.linspace(*structure.band_nm, _POINTS)
    return Reference(structure, wavelengths, power, error, tuple(poles))
