import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tests run in several processes
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # so a run starts no workers unless it is told to


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test touches the user's model cache or results."""
    monkeypatch.setenv("QNM_DESIGN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
