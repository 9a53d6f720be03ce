"""The 4 x 4 S from fmmax, in this project's conventions: the outside check on the solver."""

import fmmax
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def fmmax_solver(density, thickness, stack, orders):
    """A compiled function from ω to S, and its number of plane waves. Lengths are in periods."""
    lattice = fmmax.LatticeVectors(u=fmmax.X, v=fmmax.Y)
    expansion = fmmax.generate_expansion(lattice, orders, fmmax.Truncation.CIRCULAR)
    count = expansion.num_terms
    zero_order = jnp.array([0, count])
    unit = jnp.eye(2 * count, dtype=complex)[:, zero_order]
    permittivities = [
        jnp.full((1, 1), stack.superstrate**2),
        jnp.asarray(stack.fill**2 + (stack.material**2 - stack.fill**2) * density),
        jnp.full((1, 1), stack.substrate**2),
    ]

    def port_fields(layer, index, forward):
        """Power-normalised (E_x, E_y) for each zero-order amplitude of fmmax."""
        amplitudes = (unit, 0 * unit) if forward else (0 * unit, unit)
        (ex, ey, _), _ = fmmax.fields_from_wave_amplitudes(*amplitudes, layer)
        return jnp.sqrt(index) * jnp.stack([ex[0], ey[0]])

    @jax.jit
    def scattering(omega):
        layers = [
            fmmax.eigensolve_isotropic_media(
                2 * jnp.pi / omega,
                jnp.zeros(2),
                lattice,
                permittivity,
                expansion,
                fmmax.Formulation.JONES_DIRECT_FOURIER,
            )
            for permittivity in permittivities
        ]
        s = fmmax.stack_s_matrix(layers, [jnp.asarray(t) for t in (0.0, thickness, 0.0)])
        blocks = [[s.s21, s.s22], [s.s11, s.s12]]
        matrix = jnp.block([[b[jnp.ix_(zero_order, zero_order)] for b in row] for row in blocks])
        top, bottom = (layers[0], stack.superstrate), (layers[-1], stack.substrate)
        incoming = jax.scipy.linalg.block_diag(port_fields(*top, True), port_fields(*bottom, False))
        outgoing = jax.scipy.linalg.block_diag(port_fields(*top, False), port_fields(*bottom, True))
        return outgoing @ matrix @ jnp.linalg.inv(incoming)

    return lambda omega: np.asarray(scattering(float(omega))), count
