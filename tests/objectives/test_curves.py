"""Spectrum and mask targets: their files, their conflicts and their verdicts."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import inverse_design as qd
from inverse_design.analysis.spectra import Sampled, UncertainS, halved, s_matrix_of
from inverse_design.analysis.verification import verify
from inverse_design.objectives.mask import MaskTarget
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.spectrum import SpectrumTarget
from inverse_design.objectives.verdict import Spectrum
from inverse_design.physics.response import frequencies
from inverse_design.solver.batch import respond
from inverse_design.solver.solve import solve
from tests.objectives.test_targets import LINE, judge
from tests.support import command, design_of, disc, recipe, recipe_file, slab_a, tensor, with_holes

CLEAN = "wavelength_nm,T\n1500,0.25\n1550.5,0.5\n1600,1.02\n"
BAND = (1400, 1700)


def solved(layout, band=BAND):
    structure = design_of(layout).structure(recipe().device)
    return respond([solve(structure, frequencies(band, layout.period), 69, min_q=2)])


def read(content, **keys):
    Path("s.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    wanted = {"file": "s.csv", "quantity": "transmission", "polarization": "x"} | keys
    (spectrum,) = recipe(spectra=[wanted]).target.spectrum
    return spectrum.wavelength_nm, spectrum.values


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN, {}),
        (CLEAN.replace("\n", "\r\n\r\n").encode("utf-16"), {}),
        ("My filter\n\n" + CLEAN.replace(",", ";").replace(".", ",") + ";\n", {}),
        (CLEAN.replace(",", "\t").upper(), {"column": "t"}),
        ("note,T,nm,\na,0.25,1500,\nb,0.5,1550.5,\n,1.02,1600,", {"column": 2}),
        ("1600  1.02\n 1500   0.25\n1550.5 0.5", {}),
        ('"λ (µm)","T (%)"\n"1,5","25"\n"1,5505","50"\n"1,6","102"', {}),
        (
            "n,Ty,Tx,l\n1,0,25,1.5\n2,0,50,1.5505\n3,0,102,1.6",
            {"axis_column": 4, "unit": "um", "scale": "percent"},
        ),
    ],
    ids=range(8),
)
def test_a_spectrum_as_people_save_it(content, keys):
    assert read(content, **keys) == ((1500, 1550.5, 1600), (0.25, 0.5, 1))


def test_other_axes_and_scales():
    wavelengths, values = read("f (THz),S21 (dB)\n187.37029,-10\n199.86164,-3.0103")
    assert wavelengths == pytest.approx((1500, 1600))
    assert values == pytest.approx((0.5, 0.1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("0.5\n", "O.5\n"), "line 3"),
        (CLEAN.replace("0.25", "nan"), "line 2"),
        (CLEAN.replace("0.25", "25"), "set scale"),
        (CLEAN.replace("1600", "1500"), "two different values"),
        ("x,T\n1.5,0\n1.6,1", "set unit"),
        ("nm,A,B\n1500,0,0\n1600,1,1", "set column.*A, B"),
        ("nm,T\n500,0\n600,1", "outside the band"),
        ("nm,T\n1500,0,25\n1600,0,5", "does not fit"),
        ("", "no table"),
        ("n/a,0,0\n1500,0,0\n1600,1,1", "line 1"),
        (CLEAN.replace("1500", "n/a").replace("wavelength_nm,T\n", ""), "unit"),
    ],
)
def test_an_unclear_spectrum_is_refused_with_the_cause(content, cause):
    with pytest.raises(qd.InputError, match=cause):
        read(content)


def test_check_prints_the_spectrum_and_the_band_defaults_to_it():
    Path("s.csv").write_text(CLEAN)
    path = recipe_file(band=None, spectra=[{"file": "s.csv", "quantity": "transmission"}])
    printed = json.loads(command("check", path).stdout)
    assert printed["band"]["wavelength_nm"] == [1500, 1600]
    assert printed["target"]["spectrum"][0]["values"] == [0.25, 0.5, 1]


def mask(quantity, start=1500, end=1600, polarization="x", **bounds):
    return {
        "quantity": quantity,
        "wavelength_nm": [start, end],
        "polarization": polarization,
    } | bounds


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (mask("transmission", 1590, 1650, max=0.5), "contradicts target.mask.2. at 1590"),
        (mask("reflection", polarization="any", min=0.5), "sum to 1"),
        (mask("reflection", end=1800, max=0.5), "outside the band"),
        (mask("reflection", min=0.6, max=0.5), "below max"),
        (mask("reflection"), "give a min"),
    ],
)
def test_masks_that_contradict_are_refused(other, cause):
    with pytest.raises(qd.InputError, match=cause):
        recipe(masks=[mask("transmission", min=0.6), other])
    assert recipe(
        masks=[mask("transmission", min=0.6), mask("reflection", polarization="y", min=0.6)]
    )


def test_spectra_whose_t_and_r_sum_above_one_are_refused():
    def both(reflection):
        flat = {"wavelength_nm": [1500, 1600]}
        return recipe(
            spectra=[
                flat | {"quantity": "transmission", "values": [0.5, 0.5]},
                flat | {"quantity": "reflection", "values": [reflection] * 2},
            ]
        )

    assert both(0.55)
    with pytest.raises(qd.InputError, match="sum to 1"):
        both(0.6)


def test_a_curve_must_hold_with_the_uncertainty_added():
    grid = np.linspace(*BAND, 31)
    spectrum = Spectrum(grid, np.tile([0.98, 0.5], (31, 1)), np.full((31, 2), 0.015))
    flat = {"quantity": "transmission", "wavelength_nm": [1500, 1600], "values": [0.96, 0.96]}
    for target in (
        MaskTarget(**mask("transmission", min=0.97)),
        SpectrumTarget(**flat, polarization="x"),
    ):
        assert not target.verdict(spectrum, BAND).met
        assert target.verdict(spectrum.taken_as_exact(), BAND).met
    assert SpectrumTarget(**flat).verdict(spectrum, BAND).reached.rms == pytest.approx(0.46)


def test_a_line_narrower_than_any_grid_breaks_a_mask_and_the_worst_error():
    layout, band = with_holes(600, disc(300, 300, 25)), (1400, 1750)
    line = max(
        verify(recipe(band=band).problem, design_of(layout)).resonances, key=lambda each: each.q
    )
    start, end = line.wavelength_nm - 20, line.wavelength_nm + 20
    ends = abs(qd.scattering(recipe(band=band), layout, [start, end], 121)[:, 2, 0]) ** 2
    smooth = {
        "quantity": "transmission",
        "wavelength_nm": [start, end],
        "values": ends.tolist(),
        "rms": 0.2,
    }
    wanted = recipe(band=band, masks=[mask("transmission", start, end, min=0.2)], spectra=[smooth])
    spectrum, masked = verify(wanted.problem, design_of(layout)).verdicts
    assert ["worst error" in cause for cause in spectrum.causes] == [True]
    assert not masked.met
    assert masked.reached.worst_nm == pytest.approx(line.wavelength_nm, abs=0.5)


@pytest.mark.parametrize(
    ("shift", "x_share", "met"), [(19, 1, False), (21, 1, True), (5, 0, True), (5, 0.3, False)]
)
def test_clear_nm_keeps_away_other_lines_of_that_polarisation(shift, x_share, met):
    other = replace(LINE, wavelength_nm=1550 + shift, x_share=x_share)
    for polarization in ("x", "any"):
        target = ResonanceTarget(wavelength_nm=1550, q=200, clear_nm=20, polarization=polarization)
        assert judge([target], [LINE, other])[0].met == met


def test_only_the_ratios_of_weights_count():
    def squares(first, second):
        masks = [
            mask("transmission", min=0.99, weight=first),
            mask("reflection", max=0.01, weight=second),
        ]
        wanted = recipe(masks=masks)
        return float(wanted.problem.objective.residuals(response).squares)

    response = solved(with_holes(600))
    assert squares(1, 1) > 0
    assert squares(0.01, 0.01) == pytest.approx(squares(1, 1))
    assert squares(2, 6) == pytest.approx(2 * squares(1, 1))  # the two masks say the same


def test_a_mask_that_the_edge_tolerance_leaves_no_bound_asks_nothing_of_the_outer_patterns():
    wanted = recipe(masks=[mask("transmission", min=0.04)], rules={"edge_error_nm": 5})
    drawn = solved(with_holes(600))
    alone, with_outer = map(
        wanted.problem.objective.residuals, (drawn, replace(drawn, outer=(drawn,) * 2))
    )
    assert with_outer.values.equal(alone.values)


def test_an_objective_without_targets_has_no_residuals():
    problem = recipe().problem
    residuals = problem.objective.residuals(solved(with_holes(600)))
    assert (residuals.values.shape, residuals.squares.tolist()) == ((1, 0), [0])
    assert (problem.objective.allowance(1, 1), problem.objective.guide) == (0, None)


@pytest.mark.parametrize("noise", [0, 0.003])
def test_the_lines_behind_a_spectrum_are_found(noise):
    grid = np.linspace(1450, 1650, 401)
    values = 0.9 - 0.7 / (1 + ((grid - 1500) / 3) ** 2) - 0.5 / (1 + ((grid - 1600) / 10) ** 2)
    values += noise * np.random.default_rng(0).normal(size=401)
    listed = {"quantity": "transmission", "wavelength_nm": grid.tolist(), "values": values.tolist()}
    lines = recipe(spectra=[listed, listed]).problem.objective.guide
    assert sorted(lines.wavelength_nm.tolist()) == pytest.approx([1500, 1600], abs=1)
    assert sorted(lines.q.tolist()) == pytest.approx([80, 250], rel=0.1)


def test_a_small_uncertainty_is_not_printed_as_none():
    spectrum = Spectrum(np.array([1500.0, 1600]), np.full((2, 2), 4e-4), np.full((2, 2), 3e-5))
    mask = MaskTarget(quantity="transmission", wavelength_nm=(1500, 1600), max=1e-4)
    assert "is 0.00040 ± 0.00003 at" in mask.verdict(spectrum, BAND).causes[0]


def test_the_uncertainty_covers_the_spectrum_between_its_points():
    band = 1150.0, 1450.0
    response = solved(slab_a(), band)
    mask = MaskTarget(quantity="transmission", wavelength_nm=(1200.3, 1400.7), max=0.5)
    grid = halved(Sampled.of(response, band, 10).wavelength_nm[::2], tensor(mask.wavelength_nm))
    stated = UncertainS(grid, s_matrix_of(response, grid), [], 0, 0, []).spectrum(mask)
    assert set(mask.wavelength_nm) <= set(stated.wavelength_nm)
    at = np.random.default_rng(0).uniform(*band, 2000)
    values, doubt = (
        np.interp(at, stated.wavelength_nm, each[:, 0])
        for each in (stated.values, stated.uncertainty)
    )
    error = np.abs(values - response.s_matrix(tensor(at)).powers()[0, :, 0].numpy())
    assert np.mean(error <= doubt) > 0.99
    assert 1e-5 < error.max() < doubt.max() < 3 * error.max()
