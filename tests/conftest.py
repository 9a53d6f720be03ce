import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tests run in several processes


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test touches the user's model cache or results."""
    monkeypatch.setenv("QNM_DESIGN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
