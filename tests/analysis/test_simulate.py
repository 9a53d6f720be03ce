"""Converged solves of given geometries, through the public calls."""

import itertools
import json

import numpy as np
import pytest
import shapely
import torch

import inverse_design as qd
from inverse_design.analysis.truncation import Truncation
from inverse_design.analysis.verification import verify
from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.solver.solve import solve
from tests.support import (
    DATA,
    assert_physical,
    command,
    design_of,
    disc,
    recipe,
    recipe_file,
    saved_gds,
    slab_a,
    with_holes,
)

REFERENCE = DATA / "reference"
# Wavelength, Q and x share at 1517 plane waves.
POLES = {
    "slab": [
        (2421.7, 249.3, 1),
        (2421.7, 249.3, 0),
        (2619.4, 205.4, 1),
        (2619.4, 205.4, 0),
    ],
    "freeform": [
        (1465.8, 78.7, 0.81),
        (1486.05, 1074, 0.32),
        (1504.7, 52.9, 0.64),
        (1615.6, 14.4, 0.16),
    ],
}


@pytest.mark.parametrize("name", POLES)
def test_the_references_are_reproduced_within_the_stated_uncertainty(name):
    result = qd.simulate(REFERENCE / f"{name}.toml", REFERENCE / f"{name}.gds")
    for found, (wavelength, q, x_share) in zip(result.resonances, POLES[name], strict=True):
        assert abs(found.wavelength_nm - wavelength) <= found.wavelength_uncertainty_nm
        assert abs(found.q / q - 1) <= found.q_uncertainty
        assert found.wavelength_uncertainty_nm <= 5e-4 * wavelength
        assert found.q_uncertainty <= 0.03
        assert found.x_share == pytest.approx(x_share, abs=0.03)
    if name == "freeform":
        wanted = np.genfromtxt(REFERENCE / "freeform.csv", delimiter=",", names=True)
        ours = np.genfromtxt(result.folder / "spectrum.csv", delimiter=",", names=True)
        assert (np.diff(ours["wavelength_nm"]) > 0).all()
        for column in wanted.dtype.names[1:]:
            there = np.interp(wanted["wavelength_nm"], ours["wavelength_nm"], ours[column])
            rms = np.sqrt(np.mean((there - wanted[column]) ** 2))
            assert rms <= min(0.005, result.verification.spectrum_uncertainty)


def test_a_slab_without_a_hole():
    film, stack = with_holes(600), recipe(band=(1000, 2500))
    transmission = abs(qd.scattering(stack, film, [1400, 1550, 1700])[:, 2, 0]) ** 2
    assert transmission == pytest.approx([0.823337, 0.996315, 0.806436], abs=1e-5)
    found = verify(stack.problem, design_of(film)).resonances
    assert [each.x_share for each in found] == [1, 0]
    for each in found:
        assert (each.wavelength_nm, each.q) == pytest.approx((1531.2, 2.656), rel=2e-4)


def test_nothing_but_air(tmp_path):
    (tmp_path / "air.gds").write_bytes(saved_gds(Layout.wrapped(Cell(600, 600), shapely.Polygon())))
    result = qd.simulate(recipe(), "air.gds")
    assert not result.resonances
    assert np.allclose(result.spectrum[:, 1:], [1, 0, 1, 0], atol=1e-6)


def test_a_nearly_dark_mode_is_found_and_a_dark_one_has_no_q():
    def solved(d):
        lines = Layout.of_lines(Cell(700, 700, lines=True), [250, 450 - d / 2, 600 + d / 2, 800])
        wanted = recipe(band=(1150, 1210), period_nm=700, kind="grating")
        return verify(wanted.problem, design_of(lines))

    sharpest = [
        max((each for each in solved(d).resonances if each.x_share < 0.5), key=lambda r: r.q)
        for d in (8, 4, 2)
    ]
    for wider, narrower in itertools.pairwise(sharpest):
        assert narrower.q / wider.q == pytest.approx(4, rel=0.05)
    even = solved(0)
    limit = 2 * sharpest[2].wavelength_nm - sharpest[1].wavelength_nm
    assert min(abs(each - limit) for each in even.dark_nm) < 0.5
    assert all(abs(each.wavelength_nm - limit) > 1 or each.q < 1e4 for each in even.resonances)


def test_the_spectrum_shows_a_line_far_narrower_than_its_even_grid():
    result = verify(
        recipe(band=(1400, 1750)).problem, design_of(with_holes(600, disc(300, 300, 25)))
    )
    line = max(result.resonances, key=lambda each: each.q)
    wavelength, tx = result.spectrum[:, :2].T
    near = abs(wavelength - line.wavelength_nm) < 3 * line.wavelength_nm / line.q
    assert line.q > 1e4
    assert np.ptp(tx[near]) == pytest.approx(line.contrast, abs=0.02)
    assert line.contrast > 0.9


def test_a_pattern_that_converges_badly_gets_a_wide_uncertainty_and_is_not_met():
    """Slits of 4 nm in a very high index are far finer than the plane waves."""
    slits = with_holes(600, shapely.box(298, 100, 302, 500), shapely.box(100, 298, 500, 302))
    stack = {"band": (2500, 4500), "material": 9, "thickness_nm": 150}
    found = max(
        verify(recipe(**stack).problem, design_of(slits, thickness=150)).resonances,
        key=lambda r: r.q_uncertainty,
    )
    assert found.wavelength_uncertainty_nm > 1e-3 * found.wavelength_nm
    exactly_that = {"wavelength_nm": found.wavelength_nm, "q": found.q, "min_contrast": 0}
    assert not verify(
        recipe(targets=[exactly_that], **stack).problem, design_of(slits, thickness=150)
    ).met


def test_a_broken_rule_is_reported_and_the_geometry_is_still_solved(tmp_path):
    (tmp_path / "slab.gds").write_bytes(saved_gds(slab_a()))
    path = recipe_file(rules={"min_gap_nm": 320}, period_nm=[500, 700], thickness_nm=[200, 300])
    unsettled = command("simulate", path, "--geometry", "slab.gds")
    assert unsettled.exit_code == 2
    assert "--thickness-nm" in unsettled.stderr

    done = command("simulate", path, "--geometry", "slab.gds", "--thickness-nm", 220, "--out", "o")
    written = json.loads((tmp_path / "o/result.json").read_text())
    assert done.exit_code == 0
    assert "BROKEN" in done.stdout
    assert {each["rule"] for each in written["fabrication"]["violations"]} == {"min_gap_nm"}
    assert (written["period_nm"], written["thickness_nm"]) == (600, 220)
    assert written["resonances"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"wavelengths_nm": [1.55]}, "nanometres"),
        ({"wavelengths_nm": [float("nan")]}, "finite"),
        ({"wavelengths_nm": [1550], "orders": 10**7}, "orders"),
        ({"wavelengths_nm": [1550], "model": "oracle"}, "model"),
        ({"wavelengths_nm": [1550], "period_nm": 500}, "period"),
    ],
)
def test_scattering_refuses_bad_arguments(keywords, cause):
    with pytest.raises(qd.InputError, match=cause):
        qd.scattering(recipe(), slab_a(), **keywords)


def test_a_map_too_intricate_for_the_rule_check_still_scatters():
    np.save("noise.npy", np.random.default_rng(0).random((100, 100)) > 0.5)
    assert_physical(torch.tensor(qd.scattering(recipe(), "noise.npy", [1550], orders=21)), 1e-6)
    with pytest.raises(qd.InputError, match="1000 pieces"):
        qd.simulate(recipe(), "noise.npy")


def test_a_truncation_that_fails_leaves_the_answer_of_those_below(monkeypatch):
    def failing(structure, band, orders, min_q, **keywords):
        if orders > 441:
            raise qd.SolverError
        return solve(structure, band, orders, min_q, **keywords)

    given = recipe(band=(1150, 1450))
    whole = verify(given.problem, design_of(slab_a()))
    monkeypatch.setattr("inverse_design.analysis.truncation.solve", failing)
    short = verify(given.problem, design_of(slab_a()))
    assert short.orders == 441 < whole.orders
    for line, finer in zip(short.resonances, whole.resonances, strict=True):
        assert abs(line.wavelength_nm - finer.wavelength_nm) < line.wavelength_uncertainty_nm


def test_a_tiny_hole_whose_answers_waver_is_given_their_spread():
    layout = with_holes(700, disc(350, 350, 35))
    found = verify(recipe(band=(1700, 1900), period_nm=700).problem, design_of(layout))
    wavered = 0
    for number, line in enumerate(found.resonances):
        answers = np.array([step.wavelength_nm[number] for step in found.steps[-4:]])
        if len(set(np.sign(np.diff(answers)))) > 1:
            wavered += 1
            assert line.wavelength_uncertainty_nm > 0.999 * np.ptp(answers[-3:])
    assert wavered


def test_rungs_that_agree_leave_the_spectrum_the_floor_of_its_amplitudes():
    weak = recipe(material=1.5, substrate=1.0)
    found = verify(weak.problem, design_of(with_holes(600, disc(300, 300, 45))))
    assert found.steps[0].spectrum_change < 1e-4
    reflected = found.spectrum[:, 2].min()
    turned = np.sin(np.arcsin(reflected**0.5) + 1 / found.orders) ** 2
    assert found.spectrum_uncertainty > turned - reflected > 1e-4


def test_a_broad_line_that_a_target_asks_for_is_found_among_many_open_orders():
    index, thickness, period = 2.5, 620, 1650
    at, q = index * thickness, np.pi / np.log((index + 1) / (index - 1))  # a film's second pole
    device = {"kind": "freeform", "period_nm": period, "thickness_nm": thickness, "material": index}
    wanted = recipe((1530, 1570), [{"wavelength_nm": at, "q": q}], **device)
    lines = qd.solve(wanted, np.ones((8, 8)), at, orders=21).resonances
    assert (lines.wavelength_nm - at).abs().min() < 0.1
    assert lines.q.min() == pytest.approx(q, 1e-3)

    film = Design.of(wanted.device, [with_holes(period)], [thickness]).structure(wanted.device)
    for targets, is_found in ((wanted.target, True), (None, False)):
        solved = Truncation.of(film, (1530, 1570), 21, targets=targets)
        assert ((solved.poles.q - q).abs() < 0.01).any() == is_found
