"""The free-form surrogate, its optimisers, and whole free-form runs."""

import functools
import gc
import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import inverse_design as qd
from benchmarks.shipped import SILICON_ON_OXIDE
from inverse_design.analysis.verification import verify
from inverse_design.fabrication.repair import DesignRules
from inverse_design.geometry.lattice import SQUARE, SYMMETRIES, Cell
from inverse_design.geometry.pixels import symmetrised
from inverse_design.models import library
from inverse_design.models.data import make_dataset, network_map
from inverse_design.models.prediction import Predictor
from inverse_design.optimise.freeform import exploring, methods, search
from inverse_design.optimise.freeform.lessons import lesson, taught
from inverse_design.optimise.freeform.objective import MapObjective, Maps
from inverse_design.optimise.freeform.polish import Draft, Solved, Stage
from inverse_design.optimise.journal import Journal
from inverse_design.runtime.devices import computing
from inverse_design.runtime.executor import Executor
from surrogate.dataset import augmented
from surrogate.evaluation import evaluate
from surrogate.model import PRETRAINED, Model
from tests.support import (
    DATA,
    SOI,
    command,
    disc,
    klayout_faults,
    recipe,
    recipe_file,
    start,
    tensor,
    with_holes,
)

MODEL = Model.load(PRETRAINED / library.FREEFORM_MODEL)
LINE = {"wavelength_nm": 1550, "q": 300, "polarization": "x"}
SIZES = {"period_nm": [860, 900], "thickness_nm": [200, 240]}


def objective(**keywords):
    wanted = recipe(**SOI | {"targets": [LINE]} | keywords)
    return MapObjective(DesignRules(wanted), Predictor(MODEL, wanted).of_maps)


@pytest.fixture
def brief(monkeypatch):
    """One small round."""
    monkeypatch.setattr(methods, "_STEPS", 30)
    monkeypatch.setattr(exploring, "_SCREENED", 128)
    for name, value in {"_ROUNDS": 1, "_POLISHED": 2}.items():
        monkeypatch.setattr(search, name, value)


def test_the_shipped_model_predicts_unseen_designs_however_they_are_turned():
    data = make_dataset(None, SILICON_ON_OXIDE, 16, 221, seed=100, executor=Executor(1))
    torch.manual_seed(0)
    for each in (data, *(augmented(data) for _ in range(5))):
        assert evaluate(MODEL.network, each).scattering_mse < 5e-3


def test_the_surrogate_predicts_the_reference_pattern():
    files = DATA / "reference/freeform.toml", DATA / "reference/freeform.gds"
    grid = np.linspace(1450, 1650, 100)
    error = qd.scattering(*files, grid, model="surrogate") - qd.scattering(*files, grid, 441)
    assert np.mean(abs(error) ** 2) < 5e-3


def test_the_gradient_by_density_period_and_thickness_matches_finite_differences():
    mask = {"quantity": "reflection", "wavelength_nm": [1500, 1600], "min": 0.9}
    scorer = objective(targets=[], masks=[mask], **SIZES)
    maps = scorer.screened(32, 1, ["none"], 0.01, np.random.default_rng(0))
    variables = [each.requires_grad_() for each in (maps.density, maps.sizes)]
    gradients = torch.autograd.grad(scorer.loss(maps, 30, 0.01).sum(), variables)
    for name, gradient in zip(("density", "sizes"), gradients, strict=True):
        step = 0.002 * gradient / gradient.abs().max()
        more, less = (
            scorer.loss(replace(maps, **{name: getattr(maps, name) + by}), 30, 0.01)
            for by in (step, -step)
        )
        assert (more - less).item() / 2 == pytest.approx((gradient * step).sum().item(), rel=0.05)


@pytest.mark.parametrize("method", methods.METHODS)
def test_each_optimiser_improves_keeps_each_symmetry_and_follows_its_seed(method, monkeypatch):
    monkeypatch.setattr(methods, "_STEPS", 25)
    monkeypatch.setattr(methods, "_SIZE", 8)
    monkeypatch.setattr(methods, "_POPULATIONS", 5)
    scorer = objective(**SIZES)

    def outcome(seed):
        random = np.random.default_rng(seed)
        starts = Maps.joined([scorer.screened(1, 1, [name], 0.01, random) for name in SYMMETRIES])
        return starts, methods.METHODS[method](scorer, starts, random)

    (starts, found), (_, again), (_, other) = outcome(0), outcome(0), outcome(1)
    assert scorer(found).mean() < scorer(starts).mean() - 1
    assert (found.sizes != starts.sizes).any(0)[:2].all()
    assert torch.equal(found.density, again.density)
    assert not torch.equal(found.density, other.density)
    for level, symmetry in zip(scorer.levels(found), SYMMETRIES.values(), strict=True):
        assert torch.allclose(level, symmetrised(level, symmetry), atol=1e-6)


def test_300_steps_of_topology_optimisation_hold_no_more_memory_than_30(monkeypatch):
    monkeypatch.setattr(methods, "_STEPS", 300)
    scorer, steps, alive = objective(), itertools.count(1), []
    starts = scorer.screened(1, 1, ["none"], 0.01, np.random.default_rng(0))

    def counting(*designs):
        if next(steps) in (30, 300):
            gc.collect()
            alive.append(
                sum(each.numel() for each in gc.get_objects() if type(each) is torch.Tensor)
            )
        return scorer.respond(*designs)

    methods.topology_search(replace(scorer, respond=counting), starts, None)
    assert alive[1] <= 1.01 * alive[0]


def test_the_solvers_answers_correct_a_copy_of_the_model():
    scorer, random, stage = objective(), np.random.default_rng(0), Stage(221, 0, 0, 0, 0)
    workshop, grid = scorer.workshop, torch.linspace(1450, 1650, 60, dtype=torch.float64)
    levels = scorer.levels(scorer.screened(32, 6, ["none"], 0.01, random))
    drafts = [
        Draft(workshop.level(each.numpy() > 0, Cell(880, 880), SYMMETRIES["none"]), 880, 220)
        for each in levels
    ]
    solved = [
        Solved(workshop, stage, each, stage.solutions(workshop.recipe, each, None))
        for each in drafts
    ]
    maps = torch.stack([network_map(each.level.pattern()) for each in drafts])
    truth = torch.cat([each.response.scattering(grid) for each in solved])

    def error(model):
        response = Predictor(model, workshop.recipe).of_maps(tensor([[880, 220, 880]] * 6), maps)
        return (response.scattering(grid) - truth).abs().square().mean()

    before = error(MODEL)
    assert (
        error(taught(MODEL, [lesson(each, MODEL, random) for each in solved], SQUARE))
        < 0.6 * before
    )
    assert error(MODEL) == before


def test_a_resonance_is_met_alike_in_two_processes_and_a_run_can_start_from_it():
    path = DATA / "acceptance/soi_q300.toml"
    other = start("run", path, "--out", "other", OMP_NUM_THREADS="1")
    result = qd.run(path)
    other.communicate()
    assert result.met
    assert (result.folder / "design.gds").read_bytes() == Path("other/design.gds").read_bytes()
    assert klayout_faults("other/design.gds", 880, 70, 70) == (0, 0)

    (image,) = qd.export("other", "png")
    nearby = recipe(**SOI, targets=[LINE | {"wavelength_nm": 1556}], symmetry="mirror-xy")
    moved_on = qd.run(nearby, start=image)
    assert moved_on.met
    assert moved_on.search.surrogate_evaluations == 0
    assert (
        moved_on.layout.material.symmetric_difference(result.layout.material).area < 0.05 * 880**2
    )


def test_a_polariser_is_met_with_period_and_thickness_searched(brief):
    span = {"wavelength_nm": [1520, 1580], "min": 0.95}
    masks = [
        span | {"quantity": "transmission", "polarization": "x"},
        span | {"quantity": "reflection", "polarization": "y"},
    ]
    result = qd.run(
        recipe(**SOI | {"period_nm": [900, 950], "thickness_nm": [210, 240]}, masks=masks)
    )
    wavelength, tx, _, _, ry = result.spectrum.T
    assert result.met
    assert np.minimum(tx, ry)[abs(wavelength - 1550) <= 30].min() > 0.95


def test_a_spectrum_is_met_from_a_rough_start():
    def cross(length):
        return with_holes(880, disc(440, 440, 200), disc(0, 440, length))

    wanted = verify(recipe(**SOI), cross(130), 220).spectrum
    np.savetxt("wanted.csv", wanted, delimiter=",", header="nm,Tx,Rx,Ty,Ry")
    spectra = [
        {"file": "wanted.csv", "quantity": "reflection", "polarization": each} for each in "xy"
    ]
    stack = recipe(**SOI, spectra=spectra, symmetry="mirror-xy")
    assert not verify(stack, cross(122), 220).met
    assert qd.run(stack, start=cross(122)).met


def test_a_search_stopped_after_three_steps_reports_its_rule_clean_file(brief, monkeypatch):
    """The rules leave no room for these lines, and win."""
    monkeypatch.setattr(methods, "_STEPS", 3)
    targets = [LINE | {"wavelength_nm": at} for at in (1500, 1520, 1540, 1560)]
    rules = {"min_width_nm": 300, "min_gap_nm": 300}
    path = recipe_file(
        **SOI, targets=targets, rules=rules, symmetry="c4v", search={"method": "gradient"}
    )
    assert command("run", path, "--out", "out").exit_code == 3
    assert klayout_faults("out/design.gds", 880, 300, 300) == (0, 0)
    written, again = (
        json.loads(Path("out/result.json").read_text()),
        qd.simulate(path, "out/design.gds"),
    )
    assert again.layout.symmetry.diagonal
    assert [each["q"] for each in written["resonances"]] == pytest.approx(
        [each.q for each in again.resonances]
    )


def test_a_search_resumed_after_any_step_ends_in_the_same_design(brief):
    wanted = recipe(**SOI, targets=[LINE], search={"method": "gradient"})
    verified, states = functools.cache(functools.partial(verify, wanted)), []

    def outcome(journal):
        with computing():
            return search.FreeformSearch(
                wanted, MODEL, verified, journal, Executor(1)
            ).best_design()

    unbroken = outcome(Journal(0, save=lambda answers: states.append(json.dumps(answers))))
    assert len(states) >= 3
    assert all(outcome(Journal(0, json.loads(state))) == unbroken for state in states)


def test_a_membrane_trains_its_own_model_and_has_no_loose_piece(brief, monkeypatch):
    monkeypatch.setattr(
        library, "FREEFORM_PLAN", library.Plan(60, 45, 40, test_samples=2, test_orders=45)
    )
    monkeypatch.setattr(search, "_ROUNDS", 3)  # the model is barely trained
    result = qd.run(recipe(**SOI | {"substrate": 1}, targets=[LINE]), workers=1)
    assert len(list(Path("cache").glob("freeform-*/model"))) == 1
    assert result.met
    tiled = result.layout.tiled(result.layout.material)
    middle = [piece for piece in tiled.geoms if piece.intersection(result.layout.box).area]
    assert all(piece.intersects(tiled.envelope.boundary) for piece in middle)
