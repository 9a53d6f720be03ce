"""A thickness is not on the mask's grid, so it need not be whole."""

import json

import numpy as np
import pytest
import shapely

import inverse_design as qd
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from tests.support import recipe, recipe_file, slab_a


def test_a_film_of_a_fractional_thickness_follows_airys_formula():
    film, wavelengths = Layout(Cell(600, 600), shapely.box(0, 0, 600, 600)), np.array([1400, 1700])
    found = qd.scattering(recipe(), film, wavelengths, thickness_nm=219.6)[:, 2, 0]
    phase = 2 * np.pi * 3.48 * 219.6 / wavelengths
    exact = 1 / (1 + ((3.48 - 1 / 3.48) / 2 * np.sin(phase)) ** 2)
    assert abs(found) ** 2 == pytest.approx(exact, abs=3e-4)  # 220 nm would be 2e-3 or more away


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (220.0, "220"),
        ([200.0, 240], "[200, 240]"),
        (219.6, "219.6"),
        ([199.5, 240], "[199.5, 240]"),
    ],
)
def test_a_thickness_is_kept_as_given_and_a_whole_one_as_an_integer(given, written):
    assert json.dumps(recipe(thickness_nm=given).as_dict()["device"]["thickness_nm"]) == written


def test_a_sweep_reports_fractional_thicknesses(tmp_path):
    path = recipe_file(below=[{"material": 1.45, "thickness_nm": 20.5}], band=(1500, 1560))
    qd.sweep(path, "device.thickness_nm", "219.6", "out", geometry=slab_a(), workers=1)
    (result,) = (json.loads(each.read_text()) for each in tmp_path.glob("out/*/result.json"))
    assert result["thickness_nm"] == 219.6
    assert result["recipe"]["device"]["below"][0]["thickness_nm"] == 20.5


@pytest.mark.parametrize(
    ("thickness", "allowed"), [(219.6, {219.6}), ([219.2, 220.4], {219.2, 220, 220.4})]
)
def test_a_search_stays_within_a_fractional_thickness(thickness, allowed):
    target = {"wavelength_nm": 1550, "q": 200}
    given = recipe(targets=[target], period_nm=[560, 780], thickness_nm=thickness, band=None)
    result = qd.run(given, "out", workers=1)
    assert result.met
    assert result.thickness_nm in allowed
