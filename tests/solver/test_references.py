"""The finite-element references: their solver for lines, and what is stored."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from threadpoolctl import threadpool_limits

from benchmarks.references import Structure, lines, load
from benchmarks.references.solving import listed, solve


@pytest.fixture(autouse=True)
def one_thread():
    """The other cores are busy with tests, and BLAS threads would wait for them."""
    with threadpool_limits(1):
        yield


def film(index, thickness_nm):
    whole = shapely.box(0, 0, 500, 500)
    return Structure("film", "ordinary", 500, thickness_nm, index, 1.444, 1.0, (900, 1030), whole)


@pytest.mark.parametrize("polarization", "xy")
@pytest.mark.parametrize(
    ("index", "thickness"), [(3.5 + 0j, 400), (2 + 0.1j, 90), (0.05 + 4.8j, 30)]
)
def test_a_film_has_airys_spectrum(index, thickness, polarization):
    structure = film(index, thickness)
    found = solve(structure, lines.discretise(structure, polarization, 5))

    phase = np.exp(2j * np.pi * index * thickness / np.linspace(900, 1030, 41))
    top, bottom = (1 - index) / (1 + index), (index - 1.444) / (index + 1.444)
    echoes = 1 + top * bottom * phase**2
    t, r = (1 + top) * (1 + bottom) * phase / echoes, (top + bottom * phase**2) / echoes
    assert found.powers == pytest.approx(np.array([1.444 * abs(t) ** 2, abs(r) ** 2]), abs=1e-5)


@pytest.mark.parametrize("polarization", "xy")
def test_a_film_has_fabry_and_perots_pole_and_not_its_guided_modes(polarization):
    structure = film(4 + 0j, 480)
    found = listed(structure, solve(structure, lines.discretise(structure, polarization, 5)))

    q = -4 * np.pi / np.log(3 / 5 * (4 - 1.444) / (4 + 1.444))
    assert found == pytest.approx(np.array([[960, q, q]]), rel=1e-5)


def test_stored_lines_are_solved_again_wherever_the_cell_starts():
    stored = next(each for each in load("tuning") if each.structure.name == "two-ridges-1")
    moved = shapely.transform(stored.structure.polygons, lambda points: np.add(points, [7, 0]))
    structure = replace(stored.structure, polygons=moved)
    assert structure.is_lines
    for axis in "xy":
        found = solve(structure, lines.discretise(structure, axis, 4))
        expected = np.array([stored.power["T" + axis], stored.power["R" + axis]])
        assert found.powers == pytest.approx(expected, abs=1e-3)
        wavelengths = [pole.wavelength_nm for pole in stored.poles if pole.polarization == axis]
        assert sorted(listed(structure, found)[:, 0]) == pytest.approx(wavelengths, rel=1e-5)


@pytest.mark.parametrize("set_name", ["tuning", "held-out"])
def test_stored_structures_are_on_the_grid_do_not_diffract_and_conserve_energy(set_name):
    references = load(set_name)
    assert len(references) >= 20
    for reference in references:
        structure = reference.structure
        assert structure.polygons.is_valid
        assert not (shapely.get_coordinates(structure.polygons) % 1).any()
        assert structure.band_nm[0] > 1.03 * structure.substrate * structure.period_nm
        for axis in "xy":
            absorbed = 1 - reference.power["T" + axis] - reference.power["R" + axis]
            assert (absorbed > 0).all() if structure.material.imag else abs(absorbed).max() < 1e-6
