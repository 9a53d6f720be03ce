"""The tutorial's own commands, at a smaller size."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import inverse_design as qd
from tests.manual import DOCS, follow
from tests.support import klayout_faults

SMALLER = {"--designs 40": "--designs 16", "--orders 45": "--orders 21", "2000": "400"}


def test_touchstone_files_from_fmmax_lead_to_a_verified_design():
    shutil.copytree(DOCS / "tutorial", ".", dirs_exist_ok=True)
    follow(DOCS / "tutorial.md", SMALLER.items())

    score = json.loads(Path("results/membrane-on-held_out/evaluation.json").read_text())
    assert score["scattering_mse"] < 5e-3
    result = json.loads(Path("results/notch/result.json").read_text())
    assert result["met"] and result["verified"]
    grid = np.linspace(1520, 1580, 121)
    predicted = qd.scattering("notch.toml", "results/notch/design.gds", grid, model="surrogate")
    assert grid[abs(predicted[:, 2, 0]).argmin()] == pytest.approx(1550, abs=10)
    assert klayout_faults("results/notch/design.gds", result["period_nm"], 60, 60) == (0, 0)
