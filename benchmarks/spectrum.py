"""A 200-point spectrum at 121 plane waves, against compiled fmmax on the same cores.

python -m benchmarks.spectrum
"""

import math
import statistics
import time

import numpy as np
import shapely
import torch

import inverse_design as qd
from inverse_design.fullwave.solve import solve
from inverse_design.fullwave.structure import Stack, Structure
from inverse_design.geometry.gds import read_material
from inverse_design.geometry.pattern import PixelMap
from tests.fmmax_solver import fmmax_solver
from tests.support import DATA

PIXELS, POINTS, ORDERS = 128, 200, 121


def main() -> None:
    recipe = qd.load_recipe(DATA / "reference/freeform.toml")
    period, thickness = recipe.device.periods[0], recipe.device.thicknesses[0]
    stack = Stack(recipe.device.material.n, recipe.device.substrate.n)
    centres = (np.arange(PIXELS) + 0.5) * period / PIXELS
    material = read_material(DATA / "reference/freeform.gds")
    density = shapely.contains_xy(material, centres[:, None], centres).astype(float)
    omega = 2 * math.pi * period / np.linspace(*recipe.band.wavelength_nm, POINTS)

    def ours(orders: int) -> np.ndarray:
        depth = torch.tensor(thickness / period, dtype=torch.float64)
        structure = Structure(PixelMap(torch.tensor(density)), depth, stack)
        solution = solve(structure, (omega.min(), omega.max()), orders)
        return solution.scattering(torch.tensor(omega)).numpy()

    seconds = []
    for _ in range(15):
        start = time.perf_counter()
        our_s = ours(ORDERS)
        seconds.append(time.perf_counter() - start)

    fmmax, count = fmmax_solver(density, thickness / period, stack, ORDERS)
    fmmax(omega[0])  # compiles
    start = time.perf_counter()
    their_s = np.array([fmmax(each) for each in omega])
    their_seconds, our_seconds = time.perf_counter() - start, statistics.median(seconds)

    def rms(one: np.ndarray, other: np.ndarray) -> float:
        transmissions = [(abs(s[:, 2:, :2]) ** 2).sum(1) for s in (one, other)]
        return float(np.sqrt(np.mean(np.subtract(*transmissions) ** 2)))

    converged = ours(1517)
    print(f"fmmax, {count} plane waves: {their_seconds:.1f} s")
    print(f"ours, {ORDERS} plane waves: {our_seconds:.3f} s")
    print(f"ratio: {their_seconds / our_seconds:.0f}")
    print(f"rms difference in T: {rms(our_s, their_s):.4f}")
    print(
        f"from ours at 1517: fmmax {rms(their_s, converged):.4f}, ours {rms(our_s, converged):.4f}"
    )


if __name__ == "__main__":
    main()
