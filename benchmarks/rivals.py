"""fmmax, torcwa and meent on the reference problem, in double precision and on every core.

Each runs in a process of its own, so that its idle threads cannot slow anything else.
"""

import functools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.measuring import in_fresh_process, timed
from benchmarks.spectrum import (
    MATERIAL,
    POINTS,
    REFERENCE_OMEGA,
    STACK,
    SUBSTRATE,
    THICKNESS,
    pixel_map,
)

# From ω to S, or to its transmission block alone; and the number of plane waves in use.
Solver = tuple[Callable[[float], np.ndarray], int]
# The rows of the reference where all solvers are compared: the middles of six equal parts.
PROBES = np.linspace(0, len(REFERENCE_OMEGA) - 1, 13)[1::2].round().astype(int)


@dataclass(frozen=True)
class Sweep:
    plane_waves: int
    scattering: np.ndarray
    seconds_each: float  # the median for one frequency

    @property
    def spectrum_seconds(self) -> float:
        return POINTS * self.seconds_each


@functools.cache
def probed(package: str, orders: int) -> Sweep:
    """Measured once, for all the sections that need it."""
    return sweep(package, orders, REFERENCE_OMEGA[PROBES])


def sweep(package: str, orders: int, omega: np.ndarray) -> Sweep:
    return in_fresh_process(_sweep, package, orders, omega, pixel_map())


@torch.no_grad()
def _sweep(package: str, orders: int, omega: np.ndarray, density: np.ndarray) -> Sweep:
    at, plane_waves = _PACKAGES[package](density, orders)
    at(omega[0])  # warms up, or compiles
    scattering, seconds = zip(*(timed(at, each) for each in omega.tolist()), strict=True)
    return Sweep(plane_waves, np.array(scattering), statistics.median(seconds))


def _fmmax(density: np.ndarray, orders: int) -> Solver:
    """Compiled, with a circle of orders and its Jones vector formulation."""
    from tests.fmmax_solver import fmmax_solver

    return fmmax_solver(density, THICKNESS, STACK, orders)


def _torcwa(density: np.ndarray, orders: int) -> Solver:
    """It has only a square of orders, and only the plain Fourier series of ε."""
    import torcwa

    reach, permittivity = _reach(orders), torch.tensor(1 + (MATERIAL**2 - 1) * density)

    def at(omega: float) -> np.ndarray:
        solver = torcwa.rcwa(
            omega / (2 * math.pi),
            [reach, reach],
            [1.0, 1.0],
            dtype=torch.complex128,
            device=torch.device("cpu"),
            stable_eig_grad=False,
        )
        solver.add_output_layer(SUBSTRATE**2)
        solver.set_incident_angle(0.0, 0.0)
        solver.add_layer(THICKNESS, permittivity)
        solver.solve_global_smatrix()
        entries = (
            solver.S_parameters([0, 0], polarization=out_and_in).item()
            for out_and_in in ("xx", "xy", "yx", "yy")
        )
        return np.reshape(list(entries), (2, 2))

    return at, (2 * reach + 1) ** 2


def _meent(density: np.ndarray, orders: int) -> Solver:
    """With its exact series of the pixels, which is found once, and Li's rules along x and y."""
    import meent
    from meent.on_numpy.emsolver.convolution_matrix import to_conv_mat_raster_continuous

    reach = _reach(orders)
    index = (1 + (MATERIAL - 1) * density).T[None, ::-1]  # rows count y, from the top
    solver = meent.call_mee(
        n_bot=SUBSTRATE, phi=0.0, ucell=index, thickness=[THICKNESS], fto=[reach, reach]
    )
    convolutions = to_conv_mat_raster_continuous(index, reach, reach)

    def at(omega: float) -> np.ndarray:
        result = solver.solve_for_conv(2 * math.pi / omega, *convolutions)
        # T_p is an amplitude of H, and time runs as exp(iωt). TM comes in along −x, and TE along y.
        columns = [
            [1j * each.T_p[reach, reach] / SUBSTRATE, each.T_s[reach, reach]]
            for each in (result.res_tm_inc, result.res_te_inc)
        ]
        return math.sqrt(SUBSTRATE) * np.transpose(columns).conj() * [-1, 1]

    return at, (2 * reach + 1) ** 2


def _reach(orders: int) -> int:
    """The highest order of the square with about this many plane waves."""
    return round((math.sqrt(orders) - 1) / 2)


_PACKAGES = {"fmmax": _fmmax, "torcwa": _torcwa, "meent": _meent}
