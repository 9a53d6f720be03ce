"""A brief use of every dependency. `make lowest` runs these with the lowest versions allowed."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import typer.main

import inverse_design as qd
from inverse_design.cli import app
from inverse_design.geometry.lattice import NO_SYMMETRY, Cell
from inverse_design.models import cache
from tests.runtime.test_cluster import empty_cluster
from tests.support import Q200, SOI, command, design_rules, recipe, recipe_file, rules_broken


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_has_its_help_and_refuses_an_unknown_option(name):
    assert "Options" in command(name, "--help").stdout
    done = command(name, "--nonsense")
    assert (done.exit_code, "--nonsense" in done.stderr) == (2, True)


def test_a_missing_argument_or_option_is_named():
    assert "RECIPE" in command("check").stderr
    assert "--geometry" in command("simulate", Q200).stderr


def test_a_design_is_made_exported_and_read_back():
    assert command("run", Q200, "--out", "out").exit_code == 0
    period = json.loads(Path("out/result.json").read_bytes())["period_nm"]
    written = qd.export("out", "gds,oas,svg,dxf,png,npy,csv")
    assert all(each.stat().st_size for each in written)
    drawn, *mapped = (
        qd.scattering(Q200, f"out/export/cell.{kind}", [1460], period_nm=period, orders=45)
        for kind in ("gds", "png", "npy")
    )
    assert np.abs(mapped - drawn).max() < 0.05


def test_a_map_is_cleaned_until_it_keeps_the_rules():
    repairer, cell = design_rules(wanted := recipe(**SOI)), Cell(880, 880)
    blocks = np.random.default_rng(0).random((8, 8)) > 0.5
    level = repairer.level(blocks.repeat(12, 0).repeat(12, 1), cell, NO_SYMMETRY)
    layout = repairer.repair(level, cell)[1]
    assert 0.2 < layout.material.area / layout.box.area < 0.8
    assert not rules_broken(layout, wanted)


def test_a_spreadsheet_and_a_built_in_material_are_read():
    book = openpyxl.Workbook()
    for row in (("Wavelength (nm)", "T"), (1500, 0.9), (1600, 0.2)):
        book.active.append(row)
    book.save("wanted.xlsx")
    wanted = recipe(material="Si", spectra=[{"quantity": "transmission", "file": "wanted.xlsx"}])
    assert wanted.target.spectrum[0].values == (0.9, 0.2)
    assert wanted.device.material.at(1550).n == pytest.approx(3.476, abs=0.005)
    assert "did you mean" in command("check", recipe_file(thicknes_nm=1)).stderr


def test_touchstone_files_are_imported_learnt_and_scored():
    hertz, rows = np.linspace(1.87e14, 2e14, 40), ["file,centre"]
    for centre in np.linspace(1.92, 1.95, 12):
        s = 1 - 2 / (1 + 200j * (hertz / (centre * 1e14) - 1))
        table = np.column_stack([hertz, s.real, s.imag])
        np.savetxt(f"{centre}.s1p", table, header="Hz S RI R 50")
        rows.append(f"{centre}.s1p,{centre}")
    Path("designs.csv").write_text("\n".join(rows))
    made = qd.dataset(".", "lines.safetensors")
    assert np.allclose(made.data.scattering[-1, :, 0, 0], s.conj())
    trained = qd.train(made.path, steps=5, width=8)
    score = qd.evaluate(trained.folder).comparison.errors.scattering_mse
    assert score == pytest.approx(trained.model.card.errors.scattering_mse, rel=1e-3)


def test_processes_and_a_cluster_solve_alike():
    keys = {"samples": 2, "orders": 21}
    local = qd.dataset(Q200, "local", workers=2, **keys).data
    with empty_cluster() as cluster:
        cluster.scale(1)
        remote = qd.dataset(Q200, "remote", scheduler=cluster.scheduler_address, **keys).data
    assert remote.scattering.equal(local.scattering)


def test_the_cache_has_a_place_of_its_own(monkeypatch):
    monkeypatch.delenv(cache.PLACE_VARIABLE)
    assert "qnm-design" in cache.root().parts
