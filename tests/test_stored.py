"""What the first release wrote still opens."""

import json
import shutil
from pathlib import Path

import pytest

import inverse_design as qd
from inverse_design.search.freeform.polish import Draft
from surrogate import Dataset, Model, evaluate
from tests.support import DATA, Q200, command, klayout_region

STORED = DATA / "format_1"


def test_an_unfinished_run_resumes_without_searching_again():
    shutil.copytree(STORED / "unfinished", "out")
    done = command("run", Q200, "--out", "out")
    assert done.exit_code == 0
    assert "Resuming" in done.stderr
    assert "Round" not in done.stderr
    assert json.loads(Path("out/result.json").read_text())["period_nm"] == 631


def test_a_stored_draft_without_a_lattice_is_square():
    assert Draft.from_json([[[1.0]], {"mirror_x": True}, 880, 220]).cell.size == (880, 880)


def test_a_model_has_the_error_on_its_data_set_that_its_card_gives():
    model, data = Model.load(STORED / "model"), Dataset.load(STORED / "data.safetensors")
    errors = evaluate(model.network, data)
    assert errors.scattering_mse == pytest.approx(model.card.errors.scattering_mse, rel=1e-4)
    assert (model(data.parameters).error(data.omega) == model.card.errors.scattering_mse).all()


def test_a_finished_run_is_exported():
    (path,) = qd.export(STORED / "finished", out="out")
    assert (klayout_region(path) ^ klayout_region(STORED / "finished/design.gds")).is_empty()
