"""Recipes that name a user's model: as a guide for our solver, and alone."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import inverse_design as qd
from inverse_design.api.jobs import Run
from inverse_design.geometry.designs import Designs
from inverse_design.models.choice import own_model, own_surrogate
from inverse_design.optimise.state import Counts
from inverse_design.optimise.unverified import UnverifiedFreeformStrategy
from surrogate import Dataset, Model, Options, train
from tests.optimise.searches import search, shorten, strategy_of
from tests.support import (
    CIRCLE_MODEL,
    Q200,
    command,
    klayout_faults,
    klayout_region,
    slab_a,
    tensor,
)

GAP = "gap <b>$x_$"
GRID = np.linspace(1490, 1610, 61)
LINE = "[[target.resonance]]\nwavelength_nm = 1550\nq = 100\n"
MASK = '[[target.mask]]\nwavelength_nm = [1548, 1552]\nmax = 0.5\nquantity = "{}"\n'
GRADIENT = '[search]\nmethod = "gradient"\nstarts = 16\n'


def device(kind="phc", period="[560, 700]", thickness=220):
    keys = f'kind = "{kind}"\nperiod_nm = {period}\nthickness_nm = {thickness}\n'
    return f"[device]\n{keys}material = 3.48\nsubstrate = 1\n"


def written(folder, keys="", rest=LINE):
    Path("own.toml").write_text(f"[model]\nfolder = {json.dumps(str(folder))}\n{keys}\n{rest}")
    return Path("own.toml")


def notch(wavelength, q):
    """A lossless two-port with one line, over GRID."""
    line = 1 / (1 - 2j * q * (wavelength / GRID - 1))
    return 1j * np.array([[-line, 1 - line], [1 - line, -line]]).transpose(2, 0, 1)


def saved(folder, parameters, spectra, steps=1, **keywords):
    data = Dataset.of(parameters, [GRID] * len(spectra), spectra, **keywords)
    options = Options(steps=steps, width=16, depth=2, modes=None if steps > 1 else 2)
    train(*data.split(0.2), options).save(folder)
    return folder


def ring_line(length, gap):
    return 1520 + 60 * length, 60 + 100 * gap


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The ring is trained. The slab is the ring, with its parameters renamed."""
    home, (a, b) = tmp_path_factory.mktemp("models"), np.random.default_rng(0).random((2, 60))
    a[:2], b[:2] = (0, 1), (0, 1)
    spectra = [notch(*ring_line(*each)) for each in zip(a, b, strict=True)]
    ring = Model.load(saved(home / "ring", {"length": a, GAP: b}, spectra, 300))
    box = {"period_nm": (600, 640), "radius_nm": (120, 180)}
    for name, parameters in {"slab": box, "warm": {"radius_nm": (120, 180), "T": (0, 1)}}.items():
        domain = ring.card.domain.model_copy(update={"parameters": parameters})
        replace(ring, card=ring.card.model_copy(update={"domain": domain})).save(home / name)
    few, maps = spectra[:10], np.random.default_rng(0).random((10, 27, 27))
    saved(home / "mirror", {"a": a[:10]}, [each[:, :1, :1] for each in few])
    saved(home / "powers", {"a": a[:10]}, [abs(each) ** 2 for each in few], powers=True)
    saved(home / "three", {"a": a[:10]}, [np.pad(s, ((0, 0), (0, 1), (0, 1))) for s in few])
    saved(home / "maps", {}, few, maps=maps, periodic=True)
    shutil.copytree(CIRCLE_MODEL, home / "ours")
    return home


def test_a_model_alone_finds_the_true_design_and_says_that_it_is_not_verified(models):
    Path("out").mkdir()
    for stale in ("design.gds", "scattering.s4p"):
        Path("out", stale).write_text("of another run")
    done = command("run", written(models / "ring", rest=LINE + GRADIENT), "--out", "out", "--force")
    result = json.loads(Path("out/result.json").read_text())
    assert done.exit_code == 3
    assert done.stdout.startswith("NOT VERIFIED. Our solver did not verify")
    assert "the prediction meets it" in done.stdout
    assert "± 0 " not in done.stdout
    assert (result["format"], result["met"], result["verified"]) == (1, False, False)
    assert (result["targets"][0]["met"], result["targets"][0]["predicted_met"]) == (False, True)
    assert len(result["resonances"]) == 1
    assert 0 < result["estimated_error"] < 0.1
    wavelength, q = ring_line(*result["parameters"].values())
    assert (wavelength, q) == (pytest.approx(1550, abs=1.5), pytest.approx(100, rel=0.15))
    files = {path.name for path in Path("out").glob("[!.]*")}
    assert files == {"result.json", "run.json", "spectrum.csv", "summary.png", "report.html"}
    assert "gap &lt;b&gt;" in Path("out/report.html").read_text()
    assert "no [device]" in command("export", "out").stderr


def lone_parameters(recipe, model):
    strategy = strategy_of(recipe, model)
    return strategy.space.name(tensor(search(strategy)[0].point))


def with_error(model, expected):
    """With an error that is a function of the parameters and the maps."""

    class Estimating(Model):
        def __call__(self, parameters, maps=None):
            prediction = super().__call__(parameters, maps)
            return replace(prediction, features=expected(parameters, maps))

    def error(network, form, features, omega):
        return features[:, None].double().expand(omega.shape)

    return Estimating(model.card, model.network, error)


@pytest.mark.parametrize("sure", [0.2, 0.8])
def test_a_model_alone_settles_where_it_is_sure_and_within_narrowed_ranges(models, sure):
    rest = LINE + "q_tolerance = 0.9\n" + GRADIENT
    recipe = qd.load_recipe(written(models / "ring", "parameters.length = [0.1, 0.3]", rest))
    model = with_error(own_model(recipe.model), lambda values, _: 10 * (values[:, 1] - sure) ** 2)
    found = lone_parameters(recipe, model)
    assert found == {"length": pytest.approx(0.3), GAP: pytest.approx(sure, abs=0.05)}


def test_an_unverified_hole_keeps_the_rules_and_the_box_and_is_repeatable(models):
    path = written(models / "slab", "verify = false", device() + LINE + GRADIENT)
    result = qd.run(path, "out")
    period, radius = result.parameters["period_nm"], result.parameters["radius_nm"]
    assert (result.met, result.targets[0].met) == (False, True)
    assert ring_line((period - 600) / 40, (radius - 120) / 60)[0] == pytest.approx(1550, abs=2)
    hole = period**2 - klayout_region("out/design.gds").area()
    assert hole == pytest.approx(math.pi * radius**2, rel=0.01)
    assert klayout_faults("out/design.gds", int(period), 60, 60) == (0, 0)
    assert "600 to 640" in result.recipe.notes[0]
    assert qd.run(path, "again").parameters == result.parameters
    assert qd.export("out", "svg")[0].exists()
    s = qd.scattering(path, "out/design.gds", result.spectrum[:, 0], model="surrogate")
    assert abs(s[:, 2, 0]) ** 2 == pytest.approx(result.spectrum[:, 1], abs=1e-6)
    for refused in (
        lambda: qd.simulate(path, "out/design.gds"),
        lambda: qd.sweep(path, "q", [90, 110]),
        lambda: qd.scattering(path, "out/design.gds", [1550]),
    ):
        with pytest.raises(qd.InputError, match="needs our solver"):
            refused()


@pytest.fixture
def brief_map_search(monkeypatch):
    shorten(monkeypatch, 3, screened=32, ranked=1)
    monkeypatch.setattr(UnverifiedFreeformStrategy, "nudges", 1)


def test_an_unverified_free_form_keeps_the_rules(models, brief_map_search):
    rest = device("freeform", 600) + MASK.format("transmission") + GRADIENT
    result = qd.run(written(models / "maps", "verify = false", rest), "out")
    assert (result.verified, result.search.solver_evaluations) == (False, 0)
    assert klayout_faults("out/design.gds", 600, 60, 60) == (0, 0)


def test_the_solver_sees_the_maps_that_the_model_is_surest_of(models, brief_map_search):
    recipe = qd.load_recipe(written(models / "maps", "", device("freeform", 600) + LINE + GRADIENT))

    def material(sign):
        model = with_error(
            own_model(recipe.model),
            lambda _, maps: (sign * 200 * maps.mean((1, 2))).double().exp() * 1e90,
        )
        (found,) = strategy_of(recipe, model).rank(2, np.random.default_rng(0), [], Counts())
        assert found.samples == []
        return (np.array(found.draft.values) > 0).mean()

    assert material(1) < material(-1) - 0.1


def test_holes_are_ranked_with_the_expected_error_and_kept_to_the_box(models):
    recipe = qd.load_recipe(written(models / "slab", "", device(period=620) + LINE))
    model = with_error(own_model(recipe.model), lambda values, _: 1e3 * (values[:, 1] < 150))
    landscape = strategy_of(recipe, model).landscape(Counts())
    points = tensor(np.linspace(0, 1, 101)[:, None])
    radius = landscape.space.designs(points).patterns[0][:, 0]
    assert 120 < radius[landscape.score(points).losses.argmin()] < 150
    assert 150 <= radius[landscape.expect(points).losses.argmin()] < 180


def test_a_models_own_parameters_are_an_objective_and_a_start(models):
    path = written(models / "ring", rest=LINE + GRADIENT)
    objective = qd.objective(path)
    points = np.random.default_rng(0).random((300, objective.dimension))
    best = objective.geometry(points[objective(points).argmin()])
    assert ring_line(*best.values())[0] == pytest.approx(1550, abs=5)
    assert qd.run(path, start=best).targets[0].met
    with pytest.raises(qd.InputError, match="start: length must be a number from"):
        qd.run(path, start=best | {"length": 7})


def test_a_model_of_another_stack_is_noted_beside_the_solvers_figures(models):
    band = "[band]\nwavelength_nm = [1500, 1600]\n"
    result = qd.simulate(written(models / "slab", "", device() + band), slab_a(), "out")
    assert result.verified
    assert "far from our solver's" in result.recipe.notes[-1]


def test_an_imported_model_guides_a_sweep_that_the_solver_verifies(models):
    swept = qd.sweep(written(models / "slab", "", device() + LINE + GRADIENT), "q", [200], "out")
    result = json.loads((swept.cases[0].folder / "result.json").read_text())
    assert (result["met"], result["verified"]) == (True, True)
    assert 600 <= result["period_nm"] <= 640
    assert not Path("cache").exists()


def test_a_named_model_in_our_units_guides_the_usual_search(models):
    recipe = qd.load_recipe(written(models / "ours", "", Q200.read_text().replace("format", "#")))
    result = qd.run(recipe, "out")
    assert (result.met, result.verified, result.recipe.notes) == (True, True, ())
    assert not Path("cache").exists()


def test_ports_are_wired_as_the_recipe_lists_them(models):
    recipe = qd.load_recipe(written(models / "three", "ports = [3, 1]"))
    model = own_model(recipe.model)
    own = model.predict({"a": 0.5}, [1550]).scattering[0][np.ix_([2, 0], [2, 0])]
    response = own_surrogate(recipe.problem, recipe.model)(
        Designs(tensor([[]]), tensor([[]]), (tensor([[0.5]]),))
    )
    ours = response.scattering(tensor([1550]))[0, 0]
    assert torch.allclose(ours, torch.tensor(np.kron(own, np.eye(2))))


@pytest.mark.parametrize(
    ("name", "keys", "rest", "cause"),
    [
        ("absent", "", LINE, "holds no card.json"),
        ("ring", "verify = true", LINE, r"only a \[device\]"),
        ("ring", "ports = [1, 1]", LINE, "no port twice"),
        ("ring", "ports = [1, 3]", LINE, "the model has 2"),
        ("three", "", LINE, "ports: required"),
        ("ring", "parameters.width = 1", LINE, "no such parameter"),
        ("ring", "parameters.length = [0.5, 2]", LINE, "outside the model's range"),
        ("ring", "", LINE.replace("1550", "1650"), "knows 1490 to 1610 nm"),
        ("ring", "", f'{LINE}polarization = "x"\n{LINE}polarization = "y"', "x from y"),
        ("ring", "", MASK.format("reflection") + 'analyzer = "cross"', "both x and y"),
        ("ring", "", LINE + "[fabrication]\nmin_gap_nm = 80", r"only to a \[device\]"),
        ("mirror", "", MASK.format("transmission"), "only reflection"),
        ("powers", "", MASK.format("reflection-phase") + "min = -9", "powers alone"),
        ("maps", "", LINE, "reads pixel maps"),
        ("slab", "", device("freeform") + LINE, "periodic pixel maps"),
        ("slab", "", device(period=700) + LINE, "period_nm is 700 here"),
        ("slab", "", device(thickness=[200, 240]) + LINE, "thickness_nm is searched"),
        ("warm", "", device(period=620) + LINE, "parameters.T: .* give it one value"),
        ("ours", "", device(thickness=900) + LINE, "thickness is .* the recipe needs"),
        ("ours", "", device("freeform") + LINE, "the model is of circle"),
        ("ours", "", LINE, "device: required"),
    ],
)
def test_what_a_model_cannot_answer_is_refused_before_any_work(models, name, keys, rest, cause):
    with pytest.raises(qd.InputError, match=cause):
        qd.run(written(models / name, keys, rest), "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["mirror", "powers"])
def test_a_model_of_one_port_or_of_powers_answers_for_reflection(models, name):
    path = written(models / name, "parameters.a = 0.5", MASK.format("reflection"))
    result = qd.run(path, "out")
    own = Model.load(models / name).predict({"a": 0.5}, result.spectrum[:, 0]).scattering
    assert result.spectrum[:, 2] == pytest.approx(abs(own[:, 0, 0]) ** 2)


def test_a_target_on_an_entry_that_the_data_lacked_is_refused():
    through = [notch(1540 + n, 80) * [[np.nan, np.nan], [1, np.nan]] for n in range(10)]
    folder = saved(Path("through"), {"length": range(10)}, through)
    assert Run.of(qd.load_recipe(written(folder, rest=MASK.format("transmission"))))
    with pytest.raises(qd.InputError, match="S11, which the model's data lacked"):
        qd.run(written(folder, rest=MASK.format("reflection")))


def test_a_loss_on_phases_is_refused_for_a_model_of_powers(models):
    recipe = qd.load_recipe(written(models / "powers", rest=MASK.format("transmission")))
    assert Run.of(recipe, lambda r: r.power("reflection").mean())
    with pytest.raises(qd.InputError, match="loss: it depends on phases"):
        Run.of(recipe, lambda r: r.amplitude("reflection").real.mean())


def test_an_entry_that_the_data_lacked_has_no_value():
    through = [notch(1540 + n, 80) * [[np.nan, np.nan], [1, np.nan]] for n in range(10)]
    folder = saved(Path("through"), {"radius_nm": range(145, 155)}, through)
    path = written(folder, rest=device(period=600) + MASK.format("transmission"))
    r = qd.solve(path, {"radius_nm": 150}, 1550, model="surrogate")
    assert 0 <= r.power("transmission") <= 1
    assert r.power("reflection").isnan()


def test_a_fixed_condition_reaches_the_model(models):
    path = written(models / "warm", "parameters.T = 0.25", device(period=600) + LINE)
    recipe, model = qd.load_recipe(path), Model.load(models / "warm")
    s = qd.scattering(recipe, slab_a(), [1550], model="surrogate")[0, ::2, ::2]
    own = model.predict({"radius_nm": 150, "T": 0.25}, [1550]).scattering[0]
    assert s == pytest.approx(own, abs=0.02)


def test_a_run_is_known_by_the_models_content_and_a_newer_model_is_named(models):
    shutil.copytree(models / "ring", "model")
    recipe, card = qd.load_recipe(written("model")), Path("model/card.json")
    before = recipe.identity
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    assert recipe.identity != before
    with pytest.raises(qd.InputError, match=r"card\.json has format 99"):
        Run.of(recipe)


def test_check_prints_the_table_without_loading_torch(models):
    script = "import sys; sys.modules['torch'] = None; from inverse_design.cli import app; app()"
    path = written(models / "ring", "parameters.length = 0.5")
    done = subprocess.run([sys.executable, "-c", script, "check", path], capture_output=True)
    table = {"folder": str(models / "ring"), "verify": False, "parameters": {"length": 0.5}}
    assert json.loads(done.stdout)["model"] == table
