"""Where a run writes, and what it may replace."""

from pathlib import Path

import pytest

import inverse_design as qd
from inverse_design.io.folder import claim
from tests.support import DATA, Q200, command


def write(job, out=None, force=False):
    with claim(out, "name", job, force) as folder:
        folder.write("design.gds", job.encode())
    return folder.path


def test_the_default_folder_is_the_next_free_one():
    assert [write(job).name for job in "aab"] == ["name", "name-2", "name-3"]


def test_a_different_runs_files_are_replaced_only_by_force():
    design = write("a", "out") / "design.gds"
    with pytest.raises(qd.InputError, match="--force"):
        write("b", "out")
    assert design.read_text() == "a"
    write("b", "out", force=True)
    assert design.read_text() == "b"


def test_a_users_own_files_are_left_alone():
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    write("a", "out")
    assert Path("out/notes.txt").read_text() == "mine"
    Path("spectrum.csv").write_text("measured")
    with pytest.raises(qd.InputError, match=r"spectrum\.csv"):
        write("a", ".")


def test_an_unfinished_folder_is_resumed_by_its_own_job_only():
    with pytest.raises(KeyboardInterrupt), claim(None, "name", "a", False) as folder:
        folder.save_state({"round 1": [1]})
        raise KeyboardInterrupt
    assert write("b").name == "name-2"
    with claim(None, "name", "a", False) as folder:
        assert (folder.path.name, folder.steps) == ("name", {"round 1": [1]})


def test_two_runs_never_share_a_folder():
    with claim(None, "name", "a", False):
        assert write("a").name == "name-2"
        with pytest.raises(qd.InputError, match="another run"):
            write("a", "results/name")


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_folder_that_cannot_be_written_stops_the_run_at_once(out):
    Path("file").write_text("mine")
    done = command("run", Q200, "--out", out, "--force")
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)
    assert Path("file").read_text() == "mine"


def test_simulate_never_replaces_its_input_and_names_a_missing_one():
    original = (DATA / "reference/slab.gds").read_bytes()
    Path("design.gds").write_bytes(original)
    for geometry in ("design.gds", "missing.gds"):
        arguments = "--geometry", geometry, "--out", ".", "--force"
        done = command("simulate", DATA / "reference/slab.toml", *arguments)
        assert done.exit_code == 2
        assert geometry in done.stderr
    assert Path("design.gds").read_bytes() == original
