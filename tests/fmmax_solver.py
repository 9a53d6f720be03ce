"""The 4 x 4 S from fmmax, in this project's conventions: the outside check on the solver."""

import math

import fmmax
import jax
import jax.numpy as jnp
import numpy as np

from inverse_design.physics.materials.material import Material

jax.config.update("jax_enable_x64", True)


def fmmax_solver(density, thickness, stack, orders, cell=((1, 0), (0, 1))):
    """A function from ω to S, and its number of plane waves. Lengths are in periods, and `density`
    spans the two vectors of the `cell`."""
    lattice = fmmax.LatticeVectors(*(jnp.asarray(vector, float) for vector in cell))
    expansion = fmmax.generate_expansion(lattice, orders, fmmax.Truncation.CIRCULAR)
    count = expansion.num_terms
    zero_order = jnp.array([0, count])
    unit = jnp.eye(2 * count, dtype=complex)[:, zero_order]
    above, below = ([length for _, length in films] for films in (stack.above, stack.below))
    thicknesses = [jnp.asarray(each) for each in (0.0, *above[::-1], thickness, *below, 0.0)]

    def port_fields(layer, index, forward):
        """Power-normalised (E_x, E_y) for each zero-order amplitude of fmmax."""
        amplitudes = (unit, 0 * unit) if forward else (0 * unit, unit)
        (ex, ey, _), _ = fmmax.fields_from_wave_amplitudes(*amplitudes, layer)
        return jnp.sqrt(index.real) * jnp.stack([ex[0], ey[0]])

    @jax.jit
    def scattering(omega, indices):
        material, fill, top, bottom, *films = (jnp.full((1, 1), each**2) for each in indices)
        pattern = fill + (material - fill) * density
        layers = [
            fmmax.eigensolve_isotropic_media(
                2 * jnp.pi / omega,
                jnp.zeros(2),
                lattice,
                permittivity,
                expansion,
                fmmax.Formulation.JONES_DIRECT_FOURIER,
            )
            for permittivity in (
                top,
                *films[: len(above)][::-1],
                pattern,
                *films[len(above) :],
                bottom,
            )
        ]
        s = fmmax.stack_s_matrix(layers, thicknesses)
        blocks = [[s.s21, s.s22], [s.s11, s.s12]]
        matrix = jnp.block([[b[jnp.ix_(zero_order, zero_order)] for b in row] for row in blocks])
        top, bottom = (layers[0], indices[2]), (layers[-1], indices[3])
        incoming = jax.scipy.linalg.block_diag(port_fields(*top, True), port_fields(*bottom, False))
        outgoing = jax.scipy.linalg.block_diag(port_fields(*top, False), port_fields(*bottom, True))
        return outgoing @ matrix @ jnp.linalg.inv(incoming)

    def at(omega):
        wavelength = 2 * math.pi * stack.period_nm / omega
        indices = [
            complex(each.index(wavelength) if isinstance(each, Material) else each)
            for each in stack.indices
        ]
        return np.asarray(scattering(float(omega), indices))

    return at, count
