"""The executor, with local processes and with a Dask cluster on loopback."""

import functools
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import threadpoolctl
import torch
from distributed import LocalCluster

import inverse_design as qd
from inverse_design.geometry.motif import Motif
from inverse_design.geometry.shapes import Circle
from inverse_design.models.data import make_dataset
from inverse_design.models.library import domain_of
from inverse_design.runtime import workers as dask_workers
from inverse_design.runtime.executor import Executor, executing
from tests.support import Q200, command

ROOT = Path(__file__).parents[2]
QUICK = ROOT / "recipes" / "phc_membrane.toml"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "2"}


def empty_cluster():
    return LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    """Its address, and two workers of two threads each."""
    with empty_cluster() as made:
        line = [sys.executable, "-m", "distributed.cli.dask_worker", made.scheduler_address]
        line += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        line += ["--no-nanny", "--nthreads", "2"]
        workers = [subprocess.Popen(line, env=ENVIRONMENT, cwd=ROOT) for _ in range(2)]
        try:
            made.wait_for_workers(2, timeout=60)
            yield made.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture(params=["processes", "cluster"])
def executor(request):
    address = request.getfixturevalue("cluster")[0] if request.param == "cluster" else None
    with executing(2, "cpu", address) as made:
        yield made


@pytest.mark.filterwarnings("error")
def test_tasks_keep_their_order_and_one_thread_and_stop_with_their_consumer(executor, tmp_path):
    class Work:
        sent = 0

        def __reduce__(self):
            Work.sent += 1
            return functools.partial, (work,)

    def work(task):
        (tmp_path / f"task-{task}").touch()
        time.sleep(0.3 if task == 0 else 0.05)
        blas = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
        return task, torch.get_num_threads(), {each["num_threads"] for each in blas}

    answers = executor.map(Work(), itertools.count())
    assert list(itertools.islice(answers, 10)) == [(task, 1, {1}) for task in range(10)]
    answers.close()
    time.sleep(0.4)
    begun = set(tmp_path.glob("task-*"))
    time.sleep(0.3)
    assert set(tmp_path.glob("task-*")) == begun
    assert Work.sent == 1
    with pytest.raises(ValueError, match="invalid literal"):
        list(executor.map(int, ["1", "one"]))


def test_a_worker_that_dies_changes_no_data(cluster):
    address, workers = cluster
    domain = domain_of(qd.load_recipe(QUICK), (1500, 1600))
    make = functools.partial(make_dataset, Motif((Circle(),)), domain, 20, 21, 0)
    counts = itertools.count(1)
    with executing(1, "cpu", address) as executor:
        assert executor.for_short_work.width == 4
        remote = make(executor, lambda: next(counts) == 3 and workers[0].kill())
        assert executor.width == 2
    remote.save(Path("remote"))
    make(Executor(1)).save(Path("local"))
    assert Path("remote").read_bytes() == Path("local").read_bytes()


def test_a_cluster_gives_the_same_design(cluster):
    address = cluster[0]
    local = qd.run(QUICK, "local", workers=1, device="cpu").folder / "design.gds"
    options = "--scheduler", address, "--device", "cpu"
    assert command("run", QUICK, "--out", "remote", *options).exit_code == 0
    swept = qd.sweep(QUICK, "seed", [0], scheduler=address, device="cpu").cases[0].folder
    for folder in (Path("remote"), swept):
        assert (folder / "design.gds").read_bytes() == local.read_bytes()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_warm_workers_end_with_their_parent(ending):
    script = (
        "import time; from inverse_design.runtime.executor import executing\n"
        "with executing(2, 'cpu') as executor:\n"
        "    executor.warm_up('inverse_design.optimise.freeform'); print(flush=True)\n"
        "    for _ in range(600): time.sleep(0.1)"  # one long sleep can miss a signal as it begins
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    interruptible = functools.partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [sys.executable, "-c", script], env=ENVIRONMENT, preexec_fn=interruptible, **pipes
    ) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) >= 2
        parent.send_signal(ending)
        parent.communicate(timeout=20)  # the pipe closes only when the workers have gone too


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--workers", 0), "workers: must be"),
        (("--device", "tpu"), "device: must be"),
        (("--scheduler", " "), "scheduler: must be an address"),
        (("--scheduler", "tcp://127.0.0.1:port"), "not an address"),
    ],
)
def test_bad_options_make_no_folder(options, cause):
    for line in (("run", Q200), ("sweep", Q200, "--set", "q=200")):
        outcome = command(*line, *options)
        assert (outcome.exit_code, cause in outcome.stderr) == (2, True)
    assert not Path("results").exists()


def test_a_cluster_that_cannot_work_is_refused(monkeypatch):
    monkeypatch.setattr(dask_workers, "PATIENCE_SECONDS", 0.1)
    with empty_cluster() as empty, pytest.raises(qd.InputError, match="no workers"):
        qd.run(Q200, scheduler=empty.scheduler_address)
    monkeypatch.setattr(dask_workers, "ANSWER_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(qd.InputError, match="no Dask scheduler answers"):
            qd.run(Q200, scheduler=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(qd.InputError, match=r"dask\[distributed]"):
            qd.run(Q200, scheduler=address)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "more"), [(["--help"], {"pydantic"}), (["check", Q200], set())]
)
def test_quick_commands_load_no_heavy_package(arguments, more):
    line = [sys.executable, "-X", "importtime", "-m", "inverse_design", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, env=ENVIRONMENT, check=True)
    loaded = {each.rpartition("|")[2].strip().split(".")[0] for each in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "dask", *more}
