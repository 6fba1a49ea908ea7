import os

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are defined
torch.set_num_threads(1)

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def quick_backups(monkeypatch):
    monkeypatch.setattr("tune_hmc.search.watchers.follower.PAUSE_SECONDS", 0.01)
    for name, seconds in {"RENEWAL_SECONDS": 0.05, "SILENT_SECONDS": 2, "SETTLING_SECONDS": 0}.items():
        monkeypatch.setattr(f"tune_hmc.runs.backup.lease.{name}", seconds)
