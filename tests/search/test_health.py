"""The checks of a machine, with its faults injected, and what follows from them for a cluster."""

import shutil
import sqlite3
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tune_hmc import HierarchicalClassifier, RunError, run_search
from tune_hmc.kernels import cpu
from tune_hmc.models.mlp import MLP
from tune_hmc.search.capacity import Capacity, Node
from tune_hmc.search.checks import machine
from tune_hmc.search.checks.device import examine
from tune_hmc.search.checks.fit_nodes import FitNodes
from tune_hmc.search.checks.machine import DeviceReport, NodeReport, Problem
from tune_hmc.search.driver import dry_run
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.deadline import Deadline
from tune_hmc.training.worker import _state_after

CPU = torch.device("cpu")
without_card = pytest.mark.skipif(torch.cuda.is_available(), reason="the card that it pretends is there must not be")


@pytest.fixture
def counted_card(monkeypatch):
    """As with a driver that is too old: counted, and failing at its first use."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@without_card
def test_a_counted_card_that_fails_gets_one_message_and_no_full_preset(counted_card):
    (problem,) = (problem for problem in machine.check_machine(1).problems if "disk" not in problem.message)
    assert problem.stops == "gpu"
    assert "GPU 0 cannot be used" in problem.message
    assert "driver 580" in problem.message
    assert "taking `laptop`" in dry_run(Request())


@without_card
def test_the_estimator_leaves_such_a_card_alone(counted_card):
    assert HierarchicalClassifier("mlp", max_epochs=1).fit(np.eye(9), np.eye(9)).best_epoch_ == 1


@without_card
@pytest.mark.parametrize(("system", "n_messages"), [("linux", 1), ("darwin", 0)])
def test_a_gpu_that_only_ray_counts(monkeypatch, system, n_messages):
    monkeypatch.setattr(sys, "platform", system)
    report = machine.check_machine(1)
    assert not report.cards_work
    assert sum("Ray counts 1 GPU" in problem.message for problem in report.problems) == n_messages


def test_wrong_kernels_and_failing_models_are_found(monkeypatch):
    assert not examine(CPU, thorough=True).problems
    right = cpu.mbm_containment
    monkeypatch.setattr(cpu, "mbm_containment", lambda *inputs: 1.01 * right(*inputs))
    monkeypatch.setattr(MLP, "loss", lambda *_: 1 / 0)
    kernels, training = examine(CPU, thorough=True).problems
    assert "off by a relative 1.0e-02" in kernels.message
    assert "fails to train mlp: division by zero" in training.message


def test_an_old_sqlite_stops_a_search_before_it_makes_a_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(RunError, match=r"SQLite 3\.34\.1.* needs 3\.35"):
        run_search(preset="demo", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
    assert not list(machine.sqlite_problems("3.35.0", is_driver=True))


@pytest.mark.parametrize(("free", "stops"), [(2**40, []), (2**29, ["nothing"]), (0, ["everything"])])
def test_the_disk(monkeypatch, tmp_path, free, stops):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert [problem.stops for problem in machine.disk_problems(tmp_path / "not" / "yet")] == stops


def test_another_build_of_a_library_is_no_problem_but_another_version_is():
    ours = machine.check_machine(0).versions
    assert not list(machine.version_problems(ours | {"torch": ours["torch"].partition("+")[0] + "+cu126"}))
    (problem,) = machine.version_problems(ours | {"numba": "0.1"})
    assert ("numba 0.1" in problem.message, problem.stops) == (True, "nothing")


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`"), "lost"),
        (RuntimeError("Triton Error [CUDA]: an illegal memory access was encountered"), "lost"),
        (RuntimeError("The NVIDIA driver on your system is too old (found version 12040)."), "lost"),
        (RuntimeError("CUDA unknown error - this may be due to an incorrectly set up environment"), "lost"),
        (torch.AcceleratorError("CUDA error: out of memory"), "out of memory"),
        (RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu"), "ended"),
    ],
)
def test_which_errors_retire_a_worker(error, state):
    assert _state_after(error) == state


def test_a_stall_timeout_that_is_given_holds_under_any_time_budget():
    assert Deadline(0, 300).stall_seconds() < Deadline(0).stall_seconds()
    assert Deadline(0, 300).stall_seconds(600) == 600


FAULT = [Problem(message="Update the driver.", stops="gpu")]
REPORTS = {
    "good": NodeReport(name="good", cards=[DeviceReport(name="GPU", memory_gib=22)]),
    "broken": NodeReport(name="broken", cards=[DeviceReport(name="GPU", problems=FAULT)], problems=FAULT),
    "absent": NodeReport(name="absent", problems=FAULT),
}


def fit_nodes_of(*kinds, uses_gpus=None, declared=0):
    fit_nodes = FitNodes(Capacity([Node(4, 1)] * declared), print, uses_gpus=uses_gpus)
    alive = {f"{kind} {number}": Node(4, 1) for number, kind in enumerate(kinds)}
    fit_nodes.update(alive, {key: REPORTS[key.split()[0]] for key in alive})
    return fit_nodes, alive


@pytest.mark.parametrize(
    ("kinds", "uses_gpus", "left_out", "has_gpus"),
    [
        (["good", "broken", "absent"], None, ["absent 2", "broken 1"], True),
        (["broken", "absent"], None, [], False),
        (["broken", "absent"], True, ["broken 0"], False),
        (["good", "broken"], False, [], True),
    ],
)
def test_which_nodes_are_left_out(kinds, uses_gpus, left_out, has_gpus):
    fit_nodes, _ = fit_nodes_of(*kinds, uses_gpus=uses_gpus)
    assert (fit_nodes.left_out, fit_nodes.capacity.has_gpus) == (left_out, has_gpus)
    assert len(fit_nodes.capacity.alive) == len(kinds) - len(left_out)


def test_rented_gpus_that_all_fail_stop_the_search():
    assert fit_nodes_of("broken", "broken", declared=8)[0].left_out == ["broken 0", "broken 1"]
    with pytest.raises(RunError, match=r"no node is fit for this search\. Update the driver"):
        fit_nodes_of("broken", "broken", "broken", declared=8)


def test_jobs_that_fall_together_are_one_fault():
    (fit_nodes, alive), started = fit_nodes_of("good", "good"), time.monotonic()
    for job in range(8):
        fit_nodes.blame("good 0", job, "CUDA error", started)
    fit_nodes.update(alive, {})
    assert fit_nodes.left_out == []


def test_a_job_that_fails_everywhere_costs_no_node():
    fit_nodes, alive = fit_nodes_of("good", "good")
    left_out = []
    for node in alive:
        for _ in range(3):
            fit_nodes.blame(node, "job", "CUDA error", time.monotonic())
        fit_nodes.update(alive, {})
        left_out.append(fit_nodes.left_out)
    assert left_out == [["good 0"], []]
    fit_nodes.acquit("job")
    fit_nodes.blame("good 0", "another job", "CUDA error", time.monotonic())
    fit_nodes.update(alive, {})
    assert fit_nodes.left_out == []


@pytest.mark.parametrize(("mode", "share"), [("Exclusive_Process", 1), ("Default", 0.25)])
def test_a_card_that_takes_one_process_gets_one_trial(tmp_path, monkeypatch, mode, share):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {mode}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_MPS_PIPE_DIRECTORY", raising=False)
    report = machine.check_machine(1).model_copy(update={"problems": [], "cards": [DeviceReport(name="GPU 0")]})
    fit_nodes = FitNodes(Capacity(), print, uses_gpus=None)
    fit_nodes.update({"a": Node(4, 1)}, {"a": report})
    assert [fit_nodes.capacity.gpu_share(1, Request(gpus_per_trial=asked)) for asked in (None, 0.25, 0)] == [
        share,
        share,
        0,
    ]
