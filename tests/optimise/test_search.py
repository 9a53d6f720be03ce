"""The objective, the optimisers, and whole runs."""

import functools
import gc
import itertools
import json
import signal
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch

import inverse_design as qd
from inverse_design.analysis.verification import verify
from inverse_design.optimise.optimisers import optimiser_named
from inverse_design.optimise.optimisers.gradient import descend
from inverse_design.optimise.settings import Method
from inverse_design.optimise.state import Counts, Finished, Journal
from inverse_design.recipe.reading import revised
from tests.optimise.searches import search, strategy_of
from tests.support import (
    DATA,
    Q200,
    command,
    design_of,
    disc,
    klayout_faults,
    recipe,
    recipe_file,
    slab_a,
    start,
    tensor,
    with_holes,
    with_own_model,
)

METHODS = get_args(Method)


def test_both_faces_and_both_simulators_give_one_loss():
    strategy = strategy_of(qd.load_recipe(with_own_model(Q200)))
    surrogate = strategy.landscape(Counts())
    solver = replace(surrogate, simulator=strategy.task.solver(221))
    found = descend(surrogate, surrogate.score(tensor(np.random.default_rng(0).random((4, 2)))), 30)
    assert solver.score(found.points).losses == pytest.approx(found.losses, abs=0.3)
    assert surrogate.loss(found.points) == pytest.approx(found.losses)
    inside = found.points.clip(0.01, 0.99).requires_grad_()
    assert torch.autograd.gradcheck(surrogate.loss, inside, eps=1e-7, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_meets_the_membrane_recipe_and_repeats_in_another_process(method):
    Path("r.toml").write_text(f'{Q200.read_text()}\n[search]\nmethod = "{method}"')
    other = start("run", "r.toml", "--out", "other", "--seed", 3, OMP_NUM_THREADS="1")
    result = qd.run("r.toml", seed=3)
    other.communicate()
    design = result.folder / "design.gds"
    assert result.met
    assert other.returncode == 0
    assert design.read_bytes() == Path("other/design.gds").read_bytes()
    assert klayout_faults(design, result.period_nm, 70, 70) == (0, 0)
    assert qd.simulate("r.toml", design).targets[0].reached.q == pytest.approx(
        result.targets[0].reached.q
    )


@pytest.mark.parametrize("method", METHODS)
def test_another_seed_takes_another_path_even_with_one_parameter(method):
    landscape = strategy_of(recipe(targets=[{"wavelength_nm": 1550, "q": 200}])).landscape(Counts())

    def outcome(random):
        starts = landscape.score(landscape.space.sample(64, random))
        return optimiser_named(method)(landscape, starts, random)

    one, other = (outcome(np.random.default_rng(seed)) for seed in (0, 1))
    assert one.points.shape[1] == 1
    assert not np.array_equal(one.points, other.points)


def test_a_stack_without_a_quick_model_is_met_with_no_training():
    assert qd.run(DATA / "acceptance/phc_nitride.toml", workers=1).met
    assert not Path("cache").exists()


def test_two_polarised_targets_with_period_and_thickness_searched():
    targets = [
        {"wavelength_nm": 1590, "q": 110, "polarization": "x"},
        {"wavelength_nm": 1548, "q": 110, "polarization": "y"},
    ]
    device = {"hole": "ellipse", "period_nm": [560, 780], "thickness_nm": [200, 250]}
    result = qd.run(recipe(band=(1480, 1620), targets=targets, **device))
    assert result.met
    assert [round(each.reached.x_share) for each in result.targets] == [1, 0]


def test_a_hole_meets_a_spectrum_a_mask_and_a_clear_line_together():
    design = design_of(with_holes(640, disc(320, 320, 120)))
    hidden = verify(recipe(band=(1450, 1650), period_nm=640).problem, design)
    np.savetxt("wanted.csv", hidden.spectrum[:, :2], delimiter=",")
    line, (wavelength, transmission) = hidden.resonances[0], hidden.spectrum[-1, :2]
    wanted = recipe(
        band=(1450, 1650),
        period_nm=[560, 780],
        targets=[{"wavelength_nm": line.wavelength_nm, "q": line.q, "clear_nm": 5}],
        spectra=[{"file": "wanted.csv", "quantity": "transmission", "weight": 2}],
        masks=[
            {
                "quantity": "reflection",
                "wavelength_nm": [1648, wavelength],
                "max": min(1.1 - transmission, 0.99),
            }
        ],
    )
    result = qd.run(wanted)
    assert result.met
    assert result.period_nm == pytest.approx(640, abs=2)
    assert [each["kind"] for each in result.as_dict()["targets"]] == [
        "resonance",
        "spectrum",
        "mask",
    ]


def test_a_mask_at_one_wavelength_is_met():
    mirror = {"quantity": "reflection", "wavelength_nm": [1550, 1550], "min": 0.95}
    result = qd.run(recipe(band=(1500, 1600), masks=[mirror], period_nm=[560, 780]))
    assert result.met
    assert np.interp(1550, *result.spectrum[:, [0, 2]].T) > 0.95


def test_a_target_on_the_edge_of_the_band_is_met_from_either_side():
    target = {"wavelength_nm": 1550, "q": 1000}
    for band in ((1550, 1650), (1450, 1550)):
        assert qd.run(recipe(band=band, targets=[target], period_nm=[560, 780])).met


def test_rules_win_over_a_target_that_wants_a_larger_hole():
    design = design_of(with_holes(600, disc(300, 300, 230)))
    wanted = verify(recipe(band=(1000, 1400)).problem, design).resonances[-1]
    target = {"wavelength_nm": wanted.wavelength_nm, "q": wanted.q}
    path = recipe_file(band=(1000, 1400), targets=[target], rules={"min_width_nm": 200})
    done = command("run", path, "--out", "out")
    written = json.loads(Path("out/result.json").read_text())
    assert done.exit_code == 3
    assert "MISSED" in done.stdout
    assert not written["met"]
    assert written["targets"][0]["miss_linewidths"] > 0
    assert klayout_faults("out/design.gds", 600, 200, 60) == (0, 0)


def test_a_search_resumed_after_any_step_ends_in_the_same_design():
    wanted = revised(qd.load_recipe(Q200), search={"method": "gradient"})
    strategy, states = strategy_of(wanted), []
    verified = functools.cache(functools.partial(verify, wanted.problem))
    unbroken = search(strategy, verified, Journal(0, save=lambda s: states.append(json.dumps(s))))
    assert len(states) >= 3
    assert all(search(strategy, verified, Journal(0, json.loads(s))) == unbroken for s in states)


def test_an_interrupted_run_exits_with_130_and_resumes():
    process = start("run", Q200)
    next(line for line in process.stderr if "polished" in line)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    again = command("run", Q200)
    assert again.exit_code == 0
    assert "Resuming" in again.stderr
    assert [each.name for each in Path("results").iterdir()] == ["phc_q200"]


def test_no_gradient_step_keeps_the_graph_of_an_earlier_one():
    landscape, alive = strategy_of(qd.load_recipe(Q200)).landscape(Counts()), []
    respond, steps = landscape.simulator, itertools.count(1)

    def counting(designs):
        if next(steps) in (30, 300):
            gc.collect()
            alive.append(
                sum(each.numel() for each in gc.get_objects() if type(each) is torch.Tensor)
            )
        return respond(designs)

    descend(replace(landscape, simulator=counting), landscape.score(tensor([[0.5, 0.5]])), 300)
    assert alive[1] == alive[0]


def test_the_surrogate_predicts_a_given_hole_and_refuses_what_it_never_saw():
    stack, wavelengths = recipe(), np.linspace(1400, 1700, 60)
    predicted = qd.scattering(stack, slab_a(), wavelengths, model="surrogate")
    assert np.mean(abs(predicted - qd.scattering(stack, slab_a(), wavelengths)) ** 2) < 1e-3
    beyond = stack, slab_a(), [1250, 1900]  # the recipe's band
    predicted = qd.scattering(*beyond, model="surrogate")
    assert np.mean(abs(predicted - qd.scattering(*beyond, 221)) ** 2) < 1e-3
    with pytest.raises(qd.InputError, match="a cell of so many wavelengths"):
        qd.scattering(stack, slab_a(), [400], model="surrogate")
    own = with_own_model(recipe_file())
    with pytest.raises(qd.InputError, match="outside the model's range"):
        qd.scattering(own, slab_a(), [5000], model="surrogate")
    two_holes = with_holes(600, disc(150, 300, 80), disc(450, 300, 80))
    with pytest.raises(qd.InputError, match="one hole"):
        qd.scattering(stack, two_holes, wavelengths, model="surrogate")


def test_a_state_that_is_read_again_is_saved_as_it_was():
    saved, design = [], Finished.of(design_of(slab_a()), True, 0.5)
    Journal(0, save=saved.append).conclude(design)
    again = Journal(0, saved[0], saved.append)
    again.conclude(again.state.best)
    assert json.dumps(saved[1]) == json.dumps(saved[0])


@pytest.mark.parametrize("saved", [{"explored": {"round 1": {"points": "x"}}}, {"counts": 3}, [1]])
def test_a_damaged_state_is_begun_again(saved):
    assert Journal(0, saved).state == Journal(0).state
