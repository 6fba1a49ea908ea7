"""Checking the machine that this runs on. It knows nothing of Ray."""

import hashlib
import os
import platform
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel

from tune_hmc.learners.device import GIB
from tune_hmc.support.formatting import counted, duration

LIBRARIES = ("tune-hmc", "torch", "ray", "optuna", "numba", "numpy", "scikit-learn")
MIN_SQLITE = (3, 35)  # for the record's ON CONFLICT without a target
LOW_DISK_GIB = 2
CHECK_SECONDS = 600
PACKAGE = Path(__file__).parents[2]


class Problem(BaseModel, frozen=True):
    message: str
    """With its remedy."""
    stops: Literal["everything", "gpu", "nothing"] = "nothing"
    """Which of the node's work cannot go on."""


class DeviceReport(BaseModel):
    name: str
    memory_gib: float | None = None
    problems: list[Problem] = []
    peak_gib: dict[str, tuple[float, float]] = {}
    """By model: the measured peak memory of a large trial, and its estimate. From a thorough check of a card."""

    @property
    def is_usable(self) -> bool:
        return all(problem.stops == "nothing" for problem in self.problems)


class NodeReport(BaseModel):
    name: str
    versions: dict[str, str] = {}
    cards: list[DeviceReport] = []
    """Those that torch sees, usable or not."""
    problems: list[Problem] = []
    """The cards' among them."""
    has_exclusive_cards: bool = False

    @property
    def is_working(self) -> bool:
        return all(problem.stops != "everything" for problem in self.problems)

    @property
    def gpus_fail(self) -> bool:
        """One is enough, since Ray chooses a trial's card."""
        return any(problem.stops == "gpu" for problem in self.problems)

    @property
    def cards_work(self) -> bool:
        return bool(self.cards) and self.is_working and not self.gpus_fail


def check_machine(n_counted_gpus: int, *, thorough: bool = False) -> NodeReport:
    """`n_counted_gpus` is what Ray says. A thorough check also trains every model, on each card or else the CPU."""
    cards = check_cards(min(n_counted_gpus, torch.cuda.device_count()), thorough)
    devices = cards or ([_check_device("cpu", thorough)] if thorough else [])
    problems = [*disk_problems(Path(tempfile.gettempdir())), *_count_problems(n_counted_gpus, len(cards))]
    if are_exclusive := bool(n_counted_gpus) and _cards_take_one_process():
        problems.append(Problem(message="Its cards are in exclusive-process mode, so each runs one trial at a time."))
    return NodeReport(
        has_exclusive_cards=are_exclusive,
        name=socket.gethostname(),
        versions=versions() | {"sqlite": sqlite3.sqlite_version, "code": _code_digest()},
        cards=cards,
        problems=problems + [problem for device in devices for problem in device.problems],
    )


def has_working_cards() -> bool:
    return check_machine(torch.cuda.device_count()).cards_work


def driver_problems(run_folder: Path) -> list[Problem]:
    return [*sqlite_problems(sqlite3.sqlite_version, is_driver=True), *disk_problems(run_folder)]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: _version(name) for name in LIBRARIES}


def version_problems(theirs: dict[str, str]) -> Iterator[Problem]:
    """Of another machine, against this one."""
    if theirs["code"] != _code_digest():
        message = "Its tune_hmc is not the driver's. Install the same checkout on every node, as `ray up` does."
        yield Problem(message=message, stops="everything")
    # After a plus comes the build: a head may well have torch for CPUs.
    ours = {name: version.partition("+")[0] for name, version in versions().items() if name in LIBRARIES[1:]}
    if others := [f"{name} {theirs[name]}" for name in ours if theirs[name].partition("+")[0] != ours[name]]:
        yield Problem(
            message=f"It has {', '.join(others)}, unlike the driver, so results may depend on the node. Install "
            "with constraints.txt on every node."
        )


def sqlite_problems(version: str, *, is_driver: bool) -> Iterator[Problem]:
    if tuple(map(int, version.split("."))) < MIN_SQLITE:
        yield Problem(
            message=f"Python has SQLite {version}, and the node that starts a search needs 3.35 for the record. "
            "Use a Python that brings its own, such as uv's or conda-forge's.",
            stops="everything" if is_driver else "nothing",
        )


def disk_problems(folder: Path) -> Iterator[Problem]:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free / GIB
    if free < LOW_DISK_GIB:
        yield Problem(
            message=f"The disk of {existing} is nearly full, with {free:.2f} GiB free. Make room, or choose another "
            "disk: with --out for the run, and with TMPDIR for temporary files.",
            stops="nothing" if free else "everything",
        )


@cache
def check_cards(n_cards: int, thorough: bool) -> list[DeviceReport]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_check_device, thorough=thorough), (f"cuda:{n}" for n in range(n_cards))))


def _check_device(device: str, thorough: bool) -> DeviceReport:
    command = [sys.executable, "-m", "tune_hmc.search.checks.device", device, "thorough" if thorough else "quick"]
    try:
        done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, timeout=CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        cause = f"did not end within {duration(CHECK_SECONDS)}"
    else:
        if not done.returncode:
            return DeviceReport.model_validate_json(done.stdout.splitlines()[-1])
        cause = f"crashed with status {done.returncode}: {done.stderr.strip().rpartition(chr(10))[2]}"
    message = f"The check of {device} {cause}. Restart the machine; if it fails again, install torch anew."
    return DeviceReport(
        name=device, problems=[Problem(message=message, stops="gpu" if device != "cpu" else "everything")]
    )


def _cards_take_one_process() -> bool:
    """Under MPS, that one process is its server, which all trials share."""
    if not shutil.which("nvidia-smi") or "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        return False
    command = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    return "Exclusive_Process" in subprocess.run(command, capture_output=True, text=True, timeout=CHECK_SECONDS).stdout


def _count_problems(n_counted: int, n_seen: int) -> Iterator[Problem]:
    # Ray counts Apple's chips as a GPU. Nothing is amiss there, and nothing can be done.
    if n_seen < n_counted and sys.platform != "darwin":
        yield Problem(
            message=f"Ray counts {counted(n_counted, 'GPU')}, but torch {torch.__version__} sees {n_seen or 'none'}. "
            "Install the NVIDIA driver and a CUDA build of torch, or start Ray with the right --num-gpus.",
            stops="gpu",
        )


@cache
def _code_digest() -> str:
    """The version number does not tell two checkouts apart."""
    sources = sorted(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:12]


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout that was never installed
        return "unknown"
