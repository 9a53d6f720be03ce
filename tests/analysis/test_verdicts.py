"""Inputs that once got a confident wrong verdict, and others of their kinds."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import inverse_design as qd
from inverse_design.analysis import ladder
from inverse_design.analysis.verification import verify
from inverse_design.geometry.designs import Design
from inverse_design.geometry.pattern import PixelMap
from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.verdict import Resonance
from inverse_design.physics.materials.material import Material
from inverse_design.physics.scattering import SMatrix
from inverse_design.solver.solve import solve
from tests.objectives.test_targets import judge
from tests.stacks import Stack, layered
from tests.support import (
    DATA,
    command,
    design_of,
    disc,
    recipe,
    recipe_file,
    saved_gds,
    slab_a,
    tensor,
    with_holes,
)

FAULTS = DATA / "faults"


def simulated(name, geometry, *changes):
    text = (FAULTS / f"{name}.toml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path("given.toml").write_text(text)
    done = command("simulate", "given.toml", "--geometry", FAULTS / geometry, "--out", "out")
    return done, json.loads(Path("out/result.json").read_text())


def verdicts_at(wanted, result, error):
    """From a whole verification of the eroded and the dilated pattern, by the drawn tolerances."""
    rules = wanted.fabrication.model_copy(update={"edge_error_nm": error})
    same = {"edge_tolerance": 0.0, "edge_tolerance_nm": 30.0, "edge_q_tolerance": 0.5}
    targets = wanted.target.mapped(lambda each: each.model_copy(update=same))
    changed = wanted.model_copy(update={"fabrication": rules, "target": targets})
    return [each.met for each in verify(changed.problem, result.design).outer]


def test_light_that_symmetry_forbids_has_no_phase():
    done, written = simulated("phase_of_nothing", "round_hole.gds")
    assert (done.exit_code, written["met"]) == (3, False)
    assert "too little light" in written["targets"][0]["causes"][0]
    assert "A pattern with a mirror" in done.stdout


def test_a_phase_is_less_sure_where_its_amplitude_is_small():
    """A film reflects nothing where it is half a wave thick: at 1531.2 nm."""
    phase = {"quantity": "reflection-phase", "polarization": "x", "min": -170, "max": 170}
    found = verify(
        recipe(masks=[phase | {"wavelength_nm": [1450, 1600]}]).problem, design_of(with_holes(600))
    )
    ((curve,),) = found.curves
    at = np.interp([1450, 1521.2, 1530.2, 1531.2], curve.wavelength_nm, curve.uncertainty[:, 0])
    assert at[0] < 1 < at[1] < at[2] < at[3]
    assert curve.uncertainty.max() == 180
    assert at[2] / at[1] == pytest.approx(10, rel=0.1)
    assert not found.met


def test_the_tolerance_and_the_yield_count_the_contrast():
    more = "edge_sigma_nm = 8", "edge_sigma_nm = 8\nsamples = 24"
    Path("faint.toml").write_text((FAULTS / "faint_line.toml").read_text().replace(*more))
    result = qd.simulate("faint.toml", FAULTS / "round_hole.gds")
    stands = result.tolerances.edge_error_nm
    assert 2.5 < stands < 4
    assert verdicts_at(result.recipe, result, stands) == [True, True]
    offsets = np.array([8 * np.random.default_rng([0, n]).normal() for n in range(24)])
    # The contrast is lost at +4 nm, and the wavelength only at about 16 nm either way.
    surely, at_most = (offsets > -12) & (offsets <= stands), (offsets > -17) & (offsets < 4)
    assert surely.mean() <= result.monte_carlo.met <= at_most.mean() < np.mean(abs(offsets) < 16)


def test_a_polariser_stands_the_edge_error_that_it_claims():
    result = qd.simulate(DATA / "acceptance" / "soi_polariser.toml", FAULTS / "polariser.gds")
    stands = result.tolerances.edge_error_nm
    assert 3 < stands < 15
    assert verdicts_at(result.recipe, result, stands) == [True, True]
    assert not all(verdicts_at(result.recipe, result, 1.3 * stands))


def test_a_narrow_line_that_passes_through_a_mask_ends_the_tolerance():
    layout = with_holes(600, disc(300, 300, 40))
    line = max(
        verify(recipe(band=(1400, 1750)).problem, design_of(layout)).resonances,
        key=lambda each: each.q,
    )
    at = line.wavelength_nm + 12 * line.linewidth_nm + 1
    mask = {"quantity": "transmission", "wavelength_nm": [at, at], "min": 0.3}
    result = qd.simulate(recipe((1400, 1750), masks=[mask]), layout)
    place = min(result.resonances, key=lambda each: abs(each.wavelength_nm - line.wavelength_nm))
    slope = result.tolerances.resonances[result.resonances.index(place)].shift_per_edge_nm
    assert result.met
    assert 0 < result.tolerances.edge_error_nm < 1.3 * (at - line.wavelength_nm) / slope < 25


def test_silver_gives_out_less_than_it_gets_and_lists_no_false_line(monkeypatch):
    monkeypatch.setattr(ladder, "TRUNCATIONS", ladder.TRUNCATIONS[:4])
    _, written = simulated("silver_holes", "silver_holes.gds")
    assert np.loadtxt("out/absorption.csv", delimiter=",", skiprows=1)[:, 1:].min() > 0
    assert [round(line["q"]) for line in written["resonances"]] == [10, 10]
    assert not written["dark_modes"]


def test_what_has_not_converged_is_not_verified_and_never_met():
    """Gold discs over a thin gap, whose sharp line moves with every truncation."""
    gold = {"n": 0.52, "k": 10.7}
    stack = {"period_nm": 500, "thickness_nm": 40, "material": gold, "substrate": gold}
    stack["below"] = [{"material": 1.45, "thickness_nm": 15}]
    easy = {
        "quantity": "absorption",
        "polarization": "y",
        "wavelength_nm": [1400, 1600],
        "max": 0.9,
    }
    path = recipe_file((1300, 1700), masks=[easy], spread={"edge_sigma_nm": 1}, **stack)
    Path("discs.gds").write_bytes(saved_gds(with_holes(500, disc(250, 250, 150)).inverted))
    done = command("simulate", path, "--geometry", "discs.gds", "--out", "out")
    written = json.loads(Path("out/result.json").read_text())
    assert (done.exit_code, written["verified"], written["met"]) == (3, False, False)
    assert done.stdout.startswith("Not verified")
    assert "not converged" in written["targets"][0]["causes"][0]
    assert "not converged" in Path("out/report.html").read_text()
    assert written["solver"]["plane_waves"] <= 885
    assert (written["tolerable_edge_error_nm"], written["monte_carlo"]) == (0, None)


def test_an_answer_with_gain_is_not_verified(monkeypatch):
    power = SMatrix.power
    monkeypatch.setattr(SMatrix, "power", lambda *given: 1 - 1.001 * (1 - power(*given)))
    found = verify(recipe(material=1.5).problem, design_of(slab_a()))
    assert not found.met
    assert "1.0010 times the light" in found.failure


@pytest.mark.parametrize(("broken", "verified"), [({129}, True), ({221, 441, 885, 1517}, False)])
def test_truncations_that_break_down_are_left_out(monkeypatch, broken, verified):
    def failing(structure, band, orders, min_q, **keywords):
        if orders in broken:
            raise qd.SolverError
        return solve(structure, band, orders, min_q, **keywords)

    monkeypatch.setattr("inverse_design.analysis.truncation.solve", failing)
    result = qd.simulate(recipe(material=2.0), slab_a())
    assert (result.verified, result.met) == (verified, verified)
    assert not broken & {step.plane_waves for step in result.verification.steps}


def test_a_metal_substrate_absorbs_all_that_enters_it():
    simulated("gold_substrate", "silver_holes.gds")
    _, tx, rx, ty, _ = np.loadtxt("out/spectrum.csv", delimiter=",", skiprows=1).T
    absorbed = np.loadtxt("out/absorption.csv", delimiter=",", skiprows=1)[:, 1]
    assert not tx.any() and not ty.any()
    assert absorbed == pytest.approx(1 - rx, abs=2e-6)
    assert absorbed.min() > 0.01


@pytest.mark.parametrize(("k", "passes"), [(0.9, True), (1.1, False)])
def test_a_half_space_is_a_metal_from_k_of_half_n(k, passes):
    bare = recipe(material=1.0, substrate={"n": 2, "k": k})
    s = qd.scattering(bare, with_holes(600), [1550])[0]
    reflected = abs((1 + 1j * k) / (3 + 1j * k)) ** 2
    assert abs(s[[0, 2], 0]) ** 2 == pytest.approx([reflected, passes * (1 - reflected)], abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"substrate": "Au"}, "transmits nothing"), ({"superstrate": "Au", "fill": 1}, "arrive")],
)
def test_light_through_a_metal_half_space_is_refused(keys, cause):
    mask = {"quantity": "transmission", "wavelength_nm": [1500, 1600], "min": 0.05}
    with pytest.raises(qd.InputError, match=cause):
        recipe(masks=[mask], **keys)


def test_the_line_of_slender_bars_is_within_its_uncertainty_of_finite_elements():
    _, written = simulated("slender_bars", "slender_bars.gds", ("[1460, 1660]", "[1500, 1545]"))
    (line,) = (each for each in written["resonances"] if 100 < each["q"] < 200)
    # From benchmarks/references, which is good to 0.1 nm.
    assert abs(line["wavelength_nm"] - 1522.10) + 0.1 < line["wavelength_uncertainty_nm"] < 1.4


INDICES = st.one_of(
    st.floats(1, 4),
    st.builds(complex, st.floats(1, 4.5), st.sampled_from([1e-4, 0.01, 0.08, 0.5])),
    st.builds(complex, st.floats(0.02, 4), st.floats(1, 12)),
    st.sampled_from(["Ag", "Au", "Al", "a-Si"]).map(lambda name: Material(name=name)),
)


@settings(max_examples=60)
@given(
    INDICES, INDICES, st.integers(0, 999), st.sampled_from([5, 9, 21, 45, 69, 121]), st.booleans()
)
def test_a_passive_structure_never_gives_out_more_than_it_gets(material, fill, seed, orders, grey):
    random = np.random.default_rng(seed)
    density = random.random(random.integers(1, 9, 2))
    pattern = PixelMap(tensor(density if grey else density > random.random()))
    stack = Stack(material, 1.45 + 0.01j * (seed % 2), 1.0, fill, period_nm=400)
    structure = layered(pattern, tensor(random.uniform(0.02, 0.3)), stack)
    s = solve(structure, (3.2, 3.5), orders).scattering(torch.linspace(3.2, 3.5, 200).double())
    assert torch.linalg.matrix_norm(s, 2).max() < 1 + 1e-7


def test_scattering_names_the_wavelengths_that_have_not_converged():
    layout, stack = with_holes(600, disc(300, 300, 40)), recipe(band=(1400, 1750))
    line = max(verify(stack.problem, design_of(layout)).resonances, key=lambda each: each.q)
    assert line.wavelength_uncertainty_nm > line.linewidth_nm / 10
    beside = line.wavelength_nm + line.wavelength_uncertainty_nm / 2
    far = np.linspace(1500, 1510, 200)
    with pytest.warns(qd.ConvergenceWarning, match=f"1 of 201 .* at {beside:g} nm") as caught:
        qd.scattering(stack, layout, [*far, beside])
    assert caught[0].message.wavelengths_nm == [beside]
    with warnings.catch_warnings(action="error"):
        qd.scattering(stack, layout, far)


def test_a_miss_names_the_line_that_a_person_would():
    def named(target, *lines):
        found = [Resonance(at, q, x, 0.5, 0.9, 0.1, 0.01, 0, 0) for at, q, x in lines]
        (verdict,) = judge([ResonanceTarget(wavelength_nm=1550, **target)], found)
        return verdict.reached and verdict.reached.q

    assert named({"q": 200}, (1549, 2.6, 1), (1620, 2955, 1)) == 2955
    assert named({"q": 200}, (1549, 2.6, 1)) is None
    assert named({"q": 1e4}, (1551, 12, 1), (1565, 3e4, 1)) == 3e4
    assert named({"q": 200, "polarization": "y"}, (1551, 210, 1), (1560, 260, 0)) == 260


def test_light_that_tunnels_away_does_not_pass_for_absorption():
    """Through a thin oxide, a clear slab diffracts into the silicon of its wafer."""
    mask = {"quantity": "absorption", "wavelength_nm": [1500, 1600], "max": 0.01}
    below = [{"material": 1.444, "thickness_nm": 150}]
    wafer = recipe(masks=[mask], material="3.48+1e-8i", substrate=3.48, below=below)
    found = verify(wafer.problem, Design.of(wafer.device, [slab_a()], [220]))
    assert found.met
    assert found.power("absorption", "x").abs().max() < 1e-5
    assert (1 - found.spectrum[:, 1:3].sum(1)).max() > 0.05


def test_an_edited_design_is_not_exported_as_verified():
    qd.simulate(recipe(material=1.5), slab_a(), "out")
    Path("out/design.gds").write_bytes(saved_gds(with_holes(600, disc(300, 300, 100))))
    with pytest.raises(qd.InputError, match="changed since it was verified"):
        qd.export("out")
