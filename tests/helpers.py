"""Running the command line, and small inputs for it."""

import io
import os
import socket
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch
import yaml

from tune_hmc import cli
from tune_hmc.runs.record_file import has_record, read_record

ROOT = Path(__file__).parents[1]
TEST_MODELS = ROOT / "tests" / "troubled_models.py"
RELEASED = ROOT / "tests" / "runs" / "release_1"
needs_benchmarks = pytest.mark.skipif(
    not os.environ.get("TUNE_HMC_DATA"), reason="needs the benchmark files; set TUNE_HMC_DATA to their folder"
)

TINY_SPACE = {
    "datasets": ["synthetic_tree"],
    "models": ["mlp"],
    "trials": 4,
    "seeds": 2,
    "max_epochs": 3,
    "rungs": [1],
    "parameters": {
        "lr": {"min": "1e-3", "max": "3e-2", "distribution": "log_uniform_values"},
        "hidden_dim": 16,
        "layers": 1,
        "batch_size": 512,
    },
}


def write_space(folder, **changes):
    path = folder / "space.yaml"
    path.write_text(yaml.safe_dump(TINY_SPACE | changes))
    return path


def start(*arguments, **options):
    command = [sys.executable, "-m", "tune_hmc", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process, expected=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == expected, f"exit status {process.returncode}: {err}"
    return out, err


def run(*arguments, expected=0, **options):
    return finish(start(*arguments, **options), expected)


def run_here(*arguments, expected=0, cwd="."):
    """As `run`, but in this process, which has already loaded torch. It is for commands that start no Ray."""
    out, err, status = io.StringIO(), io.StringIO(), None
    with (
        mock.patch("sys.argv", ["tune-hmc", *map(str, arguments)]),
        mock.patch("signal.signal"),
        mock.patch("warnings.formatwarning"),
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as ending:
            status = ending.code
        finally:
            torch.set_num_threads(1)
    assert status == expected, f"exit status {status}: {err.getvalue()}"
    return out.getvalue(), err.getvalue()


def survivors(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def n_trials(folder):
    return read_record(folder).status()["trials_finished"] if has_record(folder) else 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
