"""The device of a run without Ray."""

import platform
import re
import warnings
from functools import cache
from pathlib import Path

import joblib
import torch

from tune_hmc.support.errors import first_line

CPU = torch.device("cpu")
GIB = 2**30
CUDA_CONTEXT_BYTES = 0.85 * GIB  # what a process takes of a card before it holds any tensor


def default_device() -> torch.device:
    """The card, if there is one and torch can compute on it."""
    if not torch.cuda.is_available():
        return CPU
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        warnings.warn(
            f"Training on the CPU, since the GPU fails: {first_line(error)}. Run `tune-hmc doctor`.", stacklevel=2
        )
        return CPU
    return torch.device("cuda")


@cache
def processor_name() -> str:
    """On Linux, `platform` knows only the architecture."""
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", about.read_text()) if about.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def use_allowed_cores() -> None:
    torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))  # torch overlooks a container's quota
