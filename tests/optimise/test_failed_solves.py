"""A solve that fails costs one candidate, one training design or one case, and no traceback."""

import csv
import itertools
import json
from pathlib import Path

import pytest

import inverse_design as qd
from inverse_design.api import jobs
from inverse_design.models import data
from inverse_design.optimise import task
from tests.support import (
    DATA,
    Q200,
    command,
    klayout_region,
    recipe_file,
    saved_gds,
    with_holes,
    with_own_model,
)


def failing(monkeypatch, module, name, fails):
    """`fails` is given the number of each call, from 0. Returns the list of those that failed."""
    original, calls, failed = getattr(module, name), itertools.count(), []

    def replaced(*arguments, **keywords):
        if fails(call := next(calls)):
            failed.append(call)
            raise qd.SolverError("a singular matrix")
        return original(*arguments, **keywords)

    monkeypatch.setattr(module, name, replaced)
    return failed


@pytest.mark.parametrize(
    ("recipe", "fails"),
    [
        (with_own_model(Q200), lambda call: call % 3 == 0),
        (Q200, lambda call: call < 14 and call % 4),
        (Q200, lambda call: call < 20),
        (DATA / "acceptance/soi_q300.toml", lambda call: call < 12 or call % 9 == 0),
    ],
    ids=["own model", "holes", "first round of holes", "free form"],
)
def test_a_search_meets_its_target_without_the_solves_that_fail(recipe, fails, monkeypatch):
    failed = failing(monkeypatch, task, "solve", fails)
    assert qd.run(recipe, "out").met
    assert len(failed) > 5


def test_a_candidate_that_cannot_be_verified_gives_way_to_the_next(monkeypatch):
    failed = failing(monkeypatch, jobs, "verify", lambda call: call == 0)
    assert qd.run(Q200).verified
    assert failed == [0]


def test_a_search_in_which_every_solve_fails_says_so_and_can_be_tried_again(monkeypatch):
    with monkeypatch.context() as patch:
        failing(patch, task, "solve", lambda _: True)
        done = command("run", Q200, "--out", "out")
    assert done.exit_code == 3
    assert "The solver failed: not one candidate" in done.stderr
    draft = json.loads(Path("out/result.json").read_bytes())
    assert (draft["verified"], draft["met"], draft["fabrication"]["passed"]) == (False, False, True)
    assert command("run", Q200, "--out", "out").exit_code == 0


def test_a_design_that_cannot_be_solved_at_all_is_still_written(monkeypatch):
    failing(monkeypatch, task, "solve", lambda _: True)
    failing(monkeypatch, jobs, "quick_response", lambda _: True)
    done = command("run", Q200, "--out", "out")
    assert (done.exit_code, "NOT VERIFIED" in done.stderr) == (3, True)
    assert not klayout_region("out/design.gds").is_empty()
    assert not Path("out/result.json").exists()


def test_training_designs_that_fail_are_replaced(monkeypatch):
    whole = qd.dataset(Q200, "whole", samples=6, orders=21).data.parameters
    failing(monkeypatch, data, "solve", lambda call: call in (1, 4, 6))
    made = qd.dataset(Q200, "mended", samples=6, orders=21).data
    assert made.parameters[:4].equal(whole[[0, 2, 3, 5]])
    assert len(made.parameters.unique(dim=0)) == 6
    assert made.scattering.isfinite().all()


def test_data_that_cannot_be_solved_end_in_a_message(monkeypatch):
    failing(monkeypatch, data, "solve", lambda _: True)
    done = command("dataset", Q200, "--samples", 3)
    assert done.exit_code == 3
    assert "training designs could not be solved (a singular matrix)" in done.stderr


@pytest.mark.parametrize("failed", [[0], [0, 1]])
def test_a_sweep_records_a_failed_case_and_goes_on(failed, monkeypatch):
    Path("film.gds").write_bytes(saved_gds(with_holes(600)))
    line = "sweep", recipe_file((1500, 1520)), "--geometry", "film.gds", "--out", "out"
    failing(monkeypatch, jobs, "verify", failed.__contains__)
    done = command(*line, "--set", "thickness_nm=220,230")
    assert done.exit_code == 3
    assert "case-1-220 FAILED: a singular matrix" in done.stdout
    rows = csv.DictReader(Path("out/sweep.csv").read_text().splitlines())
    assert [(row["met"], row["failure"]) for row in rows] == [
        ("false", "a singular matrix") if case in failed else ("true", "") for case in (0, 1)
    ]
