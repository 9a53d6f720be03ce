"""A wrong time convention is noticed on broad lines too, and a right one is never refused."""

import numpy as np
import pytest

import inverse_design as qd
from surrogate.rational import time_sign

GRID = np.linspace(1600, 1500, 100)


def two_port(r, t):
    return np.moveaxis(np.array([[r, t], [t, r]]), -1, 0)


def notch(q, centre=1550):
    r = -1 / (1 - 2j * q * (centre / GRID - 1))
    return two_port(r, 1 + r)


def film(thickness, n=3.48):
    """Airy's formulas."""
    trip, face = np.exp(2j * np.pi * n * thickness / GRID), (1 - n) / (1 + n)
    echoes = 1 - (face * trip) ** 2
    return two_port(face * (1 - trip**2) / echoes, (1 - face**2) * trip / echoes)


@pytest.mark.parametrize("s", [notch(20), notch(40), film(2000), film(5000)], ids=range(4))
def test_a_wrong_sign_is_refused(s, tmp_path):
    np.savez("a.npz", wavelength_nm=GRID, s=s)
    (tmp_path / "designs.csv").write_text("file,n\na.npz,1\n")
    with pytest.raises(qd.InputError, match="--time=-iwt"):
        qd.dataset(".", "out", time="+jwt")
    assert np.allclose(qd.dataset(".", "out", time="-iwt").data.scattering[0], s)


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-3, 0.02])
def test_no_delay_makes_a_causal_spectrum_run_backwards(noise):
    random, axis = np.random.default_rng(0), (1 / GRID - 1 / 1600) / np.ptp(1 / GRID)
    for _ in range(8):
        advance = np.exp(-2j * np.pi * 10 ** random.uniform(-1, 1) * axis)[:, None, None]
        for s in (notch(100, 1000), notch(random.uniform(5, 80)), film(random.uniform(100, 9000))):
            rough = s * advance + noise * random.normal(size=(len(GRID), 2, 4)).view(complex)
            assert time_sign(1 / GRID, rough) >= 0


@pytest.mark.parametrize("noise", [1e-4, 0.02])
def test_neither_a_long_delay_nor_noise_passes_for_a_growing_line(noise):
    """A fit makes up poles for both, and only a few spectra in a thousand show it."""
    nm, random = np.linspace(1600, 1500, 400), np.random.default_rng(0)
    axis = (1 / nm - 1 / 1600) / np.ptp(1 / nm)
    for turns in random.uniform(-12, -1, 150):
        line = np.exp(2j * np.pi * turns * axis) + noise * random.normal(size=800).view(complex)
        assert time_sign(1 / nm, line[:, None, None]) == 0
