"""The problem that every solver is given, and our solver's spectrum for it.

It is the free-form reference pattern, as a pixel map. Lengths are in periods.
"""

import functools
import math

import numpy as np
import shapely
import torch
from torch import Tensor

import inverse_design as qd
from benchmarks.measuring import CORES, median_seconds
from inverse_design.geometry.lattice import NO_SYMMETRY, Symmetry
from inverse_design.geometry.pattern import PixelMap
from inverse_design.io.gds import read_material
from inverse_design.runtime.devices import computing
from inverse_design.solver.solve import solve
from tests.stacks import Stack, layered
from tests.support import DATA

PIXELS, POINTS, ORDERS = 128, 200, 121

_DEVICE = qd.load_recipe(DATA / "reference/freeform.toml").device
_PERIOD_NM = _DEVICE.periods[0]
THICKNESS = _DEVICE.thicknesses[0] / _PERIOD_NM
MATERIAL, SUBSTRATE = _DEVICE.material.n, _DEVICE.substrate.n
STACK = Stack(MATERIAL, SUBSTRATE)

_TABLE = np.genfromtxt(DATA / "reference/freeform.csv", delimiter=",", names=True)
REFERENCE_OMEGA = 2 * math.pi * _PERIOD_NM / _TABLE["wavelength_nm"]
_REFERENCE_T = np.column_stack([_TABLE["Tx"], _TABLE["Ty"]])
BAND = float(REFERENCE_OMEGA.min()), float(REFERENCE_OMEGA.max())


@functools.cache
def pixel_map(pixels: int = PIXELS) -> np.ndarray:
    """Indexed (x, y): 1 where a pixel's centre is in the material."""
    centres = (np.arange(pixels) + 0.5) * _PERIOD_NM / pixels
    material = read_material(DATA / "reference/freeform.gds")
    return shapely.contains_xy(material, centres[:, None], centres).astype(float)


def rms_error(scattering: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
    """In Tx and Ty at some rows of the reference, from S or from its transmission block alone."""
    transmission = (abs(scattering[:, -2:, :2]) ** 2).sum(1)
    return float(np.sqrt(np.mean((transmission - _REFERENCE_T[rows]) ** 2)))


def across_band(points: int = POINTS) -> np.ndarray:
    return np.linspace(*BAND, points)


def spectrum(
    density: np.ndarray,
    omega: np.ndarray,
    orders: int = ORDERS,
    symmetry: Symmetry = NO_SYMMETRY,
) -> Tensor:
    """From the pattern to S, on every core."""
    with computing("cpu", threads=CORES), torch.no_grad():
        return _scattering(torch.as_tensor(density), omega, orders, symmetry)


def spectrum_seconds(
    density: np.ndarray, orders: int = ORDERS, symmetry: Symmetry = NO_SYMMETRY
) -> float:
    return median_seconds(lambda: spectrum(density, across_band(), orders, symmetry))


def gradient(density: np.ndarray) -> Tensor:
    """Of a loss over the whole band, by the density of every pixel."""
    with computing("cpu", threads=CORES):
        pixels = torch.tensor(density, requires_grad=True)
        scattering = _scattering(pixels, across_band(), ORDERS, NO_SYMMETRY)
        transmission = scattering[:, 2:, :2].abs().square().sum(1)
        return torch.autograd.grad((transmission - 0.5).square().mean(), pixels)[0]


def _scattering(density: Tensor, omega: np.ndarray, orders: int, symmetry: Symmetry) -> Tensor:
    thickness = torch.tensor(THICKNESS, dtype=torch.float64)
    structure = layered(PixelMap(density), thickness, STACK, symmetry)
    return solve(structure, BAND, orders).scattering(torch.tensor(omega))
