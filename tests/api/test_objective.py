"""`qd.objective`, a start for shapes, and a figure of merit of one's own."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import inverse_design as qd
from inverse_design.api.jobs import Run
from inverse_design.io.gds import gds_bytes
from inverse_design.optimise.optimisers.evolution import import_nevergrad
from tests.optimise.searches import shorten
from tests.support import Q200, SOI, disc, klayout_faults, recipe, with_holes

LINE = {"wavelength_nm": 1550, "q": 200}
SIZES = {"period_nm": [560, 780], "thickness_nm": [200, 240]}
GRID = np.linspace(1540, 1560, 101)
RECTANGULAR = {"lattice": "rectangular", "period_y_nm": [560, 700], "material": "Si"}


def mirror(r):
    return -r.power("reflection", "x").mean()


def test_nevergrad_finds_a_start_that_carries_its_period_and_thickness():
    wanted = recipe(targets=[LINE], **SIZES)
    objective = qd.objective(wanted)
    optimizer = import_nevergrad().optimizers.TwoPointsDE(objective.parametrization, budget=300)
    best = optimizer.minimize(objective).value
    assert objective(best) < objective(objective.start(0)) - 2
    start = objective.geometry(best)
    result = qd.run(wanted, start=start)
    assert result.met
    assert result.search.surrogate_evaluations == 0
    assert result.period_nm == pytest.approx(start.period, abs=15)
    assert result.thickness_nm == pytest.approx(start.thickness_nm, abs=3)


@pytest.mark.parametrize("device", [SIZES, SOI], ids=["holes", "free form"])
def test_points_batches_and_tensors_give_the_same_numbers(device):
    objective = qd.objective(recipe(targets=[LINE], **device))
    points = np.array([objective.start(seed) for seed in (0, 1, 0)])
    singles = [objective(each) for each in points]
    assert type(singles[0]) is float
    assert singles[0] == singles[2] != singles[1]
    assert objective(points) == pytest.approx(singles, rel=1e-3)
    assert objective(torch.tensor(points)).tolist() == pytest.approx(singles, rel=1e-3)
    assert objective(torch.tensor(points[0]).float()).shape == ()


@pytest.mark.parametrize(
    ("device", "model"),
    [(SIZES, "surrogate"), (SIZES | RECTANGULAR, "solver"), (SOI, "surrogate"), (SOI, "solver")],
    ids=["holes", "dispersive holes on a rectangle", "free form", "solved free form"],
)
def test_the_gradient_matches_finite_differences(device, model):
    objective = qd.objective(recipe(**device | {"band": (1540, 1560)}), model, loss=mirror)
    x = torch.tensor(objective.start(1), requires_grad=True)
    (gradient,) = torch.autograd.grad(objective(x), x)
    few = objective.dimension < 10
    for step in 1e-3 * (torch.eye(len(x)) if few else gradient[None] / gradient.abs().max()):
        change = (objective((x + step).detach()) - objective((x - step).detach())) / 2
        assert float(change) == pytest.approx(float(gradient @ step.double()), rel=0.03)


def test_a_loss_alone_keeps_its_own_value():
    wanted = recipe(band=(1540, 1560), **SIZES)
    objective = qd.objective(wanted, "solver", loss=mirror)
    x = objective.start(2)
    solved = qd.solve(wanted, objective.geometry(x), GRID, orders=221)
    assert objective(x) == pytest.approx(float(mirror(solved)), abs=0.01)


def test_a_free_form_point_is_drawn_within_the_rules():
    wanted = recipe(**SOI | {"thickness_nm": [200, 240]}, targets=[LINE])
    objective = qd.objective(wanted)
    design = objective.geometry(x := objective.start(0))
    assert design.thickness_nm == round(200 + 40 * x[-1])
    Path("cell.gds").write_bytes(gds_bytes(design))
    assert klayout_faults("cell.gds", 880, 60, 60) == (0, 0)


@pytest.mark.parametrize(
    "start",
    [{"radius_nm": 120, "period_nm": 628}, with_holes(628, disc(314, 314, 120)).material],
    ids=["sizes", "polygons"],
)
def test_holes_start_from_sizes_or_polygons(start):
    result = qd.run(Q200, start=start)
    assert (result.met, result.search.surrogate_evaluations) == (True, 0)


def test_a_lambda_makes_a_verified_mirror_and_its_loss_is_that_of_the_file():
    wanted = recipe(band=(1548, 1552), period_nm=[560, 780])
    result = qd.run(wanted, "out", loss=lambda r: 7 - 100 * r.power("reflection", "x").mean())
    solved = qd.solve(wanted, "out/design.gds", np.linspace(1548, 1552, 101))
    assert result.verified
    assert -mirror(solved) > 0.99
    assert result.loss == pytest.approx(7 + 100 * float(mirror(solved)), abs=0.5)
    assert json.loads(Path("out/result.json").read_text())["loss"] == pytest.approx(result.loss)
    with pytest.raises(qd.InputError, match="different run"):
        qd.run(wanted, "out", loss=mirror)


def test_a_loss_is_lowered_while_the_targets_hold():
    def tx(sign):
        wanted = recipe(band=(1500, 1600), targets=[LINE], **SIZES)
        result = qd.run(wanted, loss=lambda r: sign * r.power("transmission", "x")[-1])
        assert result.met
        return sign * result.loss

    assert tx(1) < tx(-1) - 0.03


def test_a_lambda_reaches_the_workers_of_a_free_form_search(monkeypatch):
    shorten(monkeypatch, 20, screened=64, rounds=1, polished=2, ranked=2)
    wanted = recipe(**SOI | {"band": (1545, 1555)}, symmetry="c4v", search={"method": "gradient"})
    result = qd.run(wanted, "out", loss=lambda r: -r.power("reflection", "x").min(), workers=2)
    assert result.verified
    assert result.loss < -0.97
    assert klayout_faults("out/design.gds", 880, 60, 60) == (0, 0)


def test_a_run_is_known_by_what_its_loss_computes():
    def identity(loss):
        return json.dumps(Run.of(qd.load_recipe(Q200), loss).identity)

    def above(floor):
        return lambda r: mirror(r).clamp(min=floor)

    losses = [None, mirror, lambda r: -r.power("reflection", "y").mean(), above(-5), above(-6)]
    assert len(set(map(identity, losses))) == len(losses)
    assert identity(above(-5)) == identity(above(-5))


def test_a_design_without_the_resonance_that_a_loss_asks_for_is_the_worst():
    wanted = recipe(band=(1540, 1560), period_nm=[560, 780])
    objective = qd.objective(wanted, loss=lambda r: -r.resonances.q.max().log())
    losses = objective(np.random.default_rng(0).random((50, objective.dimension)))
    assert math.isfinite(losses.min())
    assert losses.max() == math.inf


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: qd.objective(Q200, "network"), "model: must be one of"),
        (lambda: qd.objective(recipe()), "a search needs a"),
        (lambda: qd.objective(Q200)([0.5]), "a point of 2 numbers"),
        (lambda: qd.objective(Q200)([0.5, math.nan]), "finite"),
        (lambda: qd.objective(Q200)([0.5, 1.2]), "from 0 to 1"),
        (lambda: qd.objective(Q200).geometry([[0.5, 0.5]]), "a point of 2 numbers"),
        (lambda: qd.objective(Q200).start(-1), "seed"),
        (lambda: qd.run(Q200, loss="reflection"), "loss: must be a function"),
        (lambda: qd.run(Q200, loss=lambda r: r.power("reflection")), "one real number"),
        (lambda: qd.run(Q200, loss=lambda r: r.amplitude("reflection")[0]), "one real number"),
        (lambda: qd.run(Q200, loss=lambda r: mirror(r).item()), "gradient"),
        (lambda: qd.run(Q200, loss=lambda r: mirror(r) * math.nan), "finite"),
        (lambda: qd.run(Q200, loss=lambda r: r.power("reflexion")[0]), "loss: .*quantity"),
        (lambda: qd.run(Q200, start=with_holes(600)), "one hole or pillar"),
        (
            lambda: qd.run(Q200, start={"radius_nm": 99, "period_nm": 600, "thickness_nm": 9}),
            "9 nm",
        ),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(call, cause):
    with pytest.raises(qd.InputError, match=cause):
        call()
    assert not Path("results").exists()
