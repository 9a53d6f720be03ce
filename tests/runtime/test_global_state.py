"""A call leaves the settings of its process as they were, and does not depend on them."""

import importlib
import logging
import os
import pickle
import random
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import threadpoolctl
import torch
from torch import backends

import inverse_design as qd
from inverse_design.runtime.devices import computing
from surrogate import Dataset, Model, Options, train
from tests.manual import ROOT
from tests.remote import DEVICE
from tests.support import DATA, Q200, command, recipe, slab_a, with_holes

LEARNT, MODEL = DATA / "format_2/data.safetensors", DATA / "format_2/model"
OPERATIONS = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv


def settings():
    return {
        "environment": dict(os.environ),
        "folder": Path.cwd(),
        "streams": (sys.stdout, sys.stderr, sys.excepthook),
        "signals": list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "random": random.getstate(),
        "NumPy's generator": pickle.dumps(np.random.get_state()),
        "NumPy": (np.geterr(), np.get_printoptions()),
        "threads": (
            torch.get_num_threads(),
            [each["num_threads"] for each in threadpoolctl.threadpool_info()],
        ),
        "Matplotlib": dict(dict.items(matplotlib.rcParams)),  # its own items() picks a backend
        "torch's generator": torch.get_rng_state().tolist(),
        "torch": (torch.get_default_dtype(), torch.get_default_device(), torch.is_grad_enabled()),
        "repeatability": (torch.get_deterministic_debug_mode(), backends.cudnn.benchmark),
        "precision": [each.fp32_precision for each in OPERATIONS],
    }


@pytest.mark.parametrize(
    "call",
    [
        lambda: qd.run(Q200),
        lambda: qd.dataset(Q200, samples=2, orders=21, workers=2),
        lambda: qd.train(LEARNT, steps=2, width=8),
        lambda: qd.evaluate(MODEL),
        lambda: qd.export(DATA / "format_1/finished", "gds,oas,svg,png", out="out"),
        lambda: qd.scattering(Q200, slab_a(), [1550], model="surrogate"),
        lambda: qd.sweep(recipe((1500, 1520)), "substrate", [1.0], geometry=with_holes(600)),
        lambda: Model.load(MODEL),
        lambda: command("check", Q200),
    ],
    ids=["run", "dataset", "train", "evaluate", "export", "scattering", "sweep", "load", "command"],
)
def test_a_call_changes_no_setting(call):
    # What other packages do as they are imported is not the call's doing.
    for name in ("nevergrad", "cma", "inverse_design.cli", "inverse_design.api.sweeping"):
        importlib.import_module(name)
    before = settings()
    call()
    assert {name: value for name, value in settings().items() if value != before[name]} == {}


def test_the_first_evolution_of_a_process_leaves_numpys_generator_alone():
    script = (
        "import numpy as np; np.random.seed(0);"
        "from inverse_design.optimise.optimisers.evolution import import_nevergrad;"
        "import_nevergrad();"
        "assert np.random.rand() == np.random.RandomState(0).rand()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.fixture
def callers_choices(monkeypatch):
    """Fast and loose, as a script for deep learning may have them."""

    def choose(precisions):
        for each, precision in zip(OPERATIONS, precisions, strict=True):
            each.fp32_precision = precision

    before = settings()["precision"]
    choose(["tf32", "tf32", "bf16", "bf16"])
    monkeypatch.setattr(backends.cudnn, "benchmark", True)
    torch.set_default_dtype(torch.float64)
    yield
    choose(before)
    torch.set_default_dtype(torch.float32)
    torch.set_deterministic_debug_mode("default")


@pytest.mark.parametrize("mode", ["default", "warn", "error"])
def test_a_gpu_computes_in_full_precision_and_repeatably(callers_choices, mode):
    torch.set_deterministic_debug_mode(mode)
    before = settings()
    with pytest.raises(KeyboardInterrupt), computing(DEVICE):
        assert [each.fp32_precision for each in OPERATIONS] == ["ieee"] * 4
        assert torch.are_deterministic_algorithms_enabled()
        assert not backends.cudnn.benchmark
        raise KeyboardInterrupt
    assert settings() == before


def test_the_callers_settings_do_not_change_a_model(request):
    usual = qd.train(LEARNT, "usual", steps=5, width=8).model.files()
    request.getfixturevalue("callers_choices")
    assert qd.train(LEARNT, "loose", steps=5, width=8).model.files() == usual


def test_no_call_gives_an_untrained_model():
    assert "at least 1" in command("train", LEARNT, "--steps", 0).stderr
    with pytest.raises(ValueError, match="untrained"):
        train(*Dataset.load(LEARNT).split(), Options(steps=0))
    assert not Path("models").exists()
