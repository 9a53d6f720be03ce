"""Stands in for your own solver: Touchstone files of a nitride membrane with round holes."""

import argparse
from pathlib import Path

import fmmax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.constants
import scipy.stats
import skrf

INDEX, THICKNESS_NM = 2.0, 300
PERIODS_NM, RADII_NM, BAND_NM = (1050, 1130), (180, 280), (1450, 1680)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--designs", type=int, default=40)
    parser.add_argument("--orders", type=int, default=45)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    unit_cell = fmmax.LatticeVectors(fmmax.X, fmmax.Y)
    expansion = fmmax.generate_expansion(unit_cell, arguments.orders)
    x, y = np.meshgrid(*2 * [(np.arange(96) + 0.5) / 96 - 0.5], indexing="ij")

    @jax.jit
    def two_port(wavelength: float, radius: float, thickness: float) -> jax.Array:
        """For one polarisation. Lengths are in periods."""
        material = jnp.clip(96 * (np.hypot(x, y) - radius) + 0.5, 0, 1)
        air, slab = (
            fmmax.eigensolve_isotropic_media(
                wavelength,
                jnp.zeros(2),
                unit_cell,
                each,
                expansion,
                fmmax.Formulation.JONES_DIRECT_FOURIER,
            )
            for each in (jnp.ones((1, 1)), 1 + (INDEX**2 - 1) * material)
        )
        s = fmmax.stack_s_matrix([air, slab, air], [jnp.zeros(()), thickness, jnp.zeros(())])
        return jnp.array([[s.s21[0, 0], s.s22[0, 0]], [s.s11[0, 0], s.s12[0, 0]]])

    wavelengths, rows = np.linspace(*BAND_NM[::-1], 50), ["file,period_nm,radius_nm"]
    hertz = skrf.Frequency.from_f(1e9 * scipy.constants.c / wavelengths, unit="Hz")
    cube = scipy.stats.qmc.Halton(2, seed=0).random(arguments.designs)
    designs = scipy.stats.qmc.scale(cube, *zip(PERIODS_NM, RADII_NM, strict=True)).round()
    for count, (period, radius) in enumerate(designs, 1):
        s = [two_port(nm / period, radius / period, THICKNESS_NM / period) for nm in wavelengths]
        # fmmax has time as exp(−iωt), and Touchstone as exp(+jωt).
        skrf.Network(frequency=hertz, s=np.conj(s)).write_touchstone(arguments.folder / f"{count}")
        rows.append(f"{count}.s2p,{period:g},{radius:g}")
    (arguments.folder / "designs.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main()
