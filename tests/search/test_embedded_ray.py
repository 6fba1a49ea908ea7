"""The command line on a real embedded Ray, with real signals."""

import ipaddress
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import psutil
import pytest
import torch

from tests.driving import drive_request
from tests.helpers import (
    TEST_MODELS,
    TINY_SPACE,
    finish,
    n_trials,
    run,
    run_here,
    start,
    survivors,
    wait_until,
    write_space,
)
from tune_hmc import load_results
from tune_hmc.runs.record_file import read_record

pytestmark = pytest.mark.slow


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def end_orphans(family):
    """Ray's agents would take a minute to notice that their driver is gone."""
    for orphan in survivors(family):
        with suppress(psutil.NoSuchProcess):
            orphan.kill()


def test_kills_lose_nothing(tmp_path):
    out = tmp_path / "run"
    space = write_space(tmp_path, trials=40, models=["mlp", "mbm"], max_epochs=6)
    command, kept = ("search", "--space", space, "--out", out), []
    for more in 5, 12:
        driver = start(*command)
        wait_until(lambda: n_trials(out) >= len(kept) + more)  # noqa: B023
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        finish(driver, -signal.SIGKILL)
        kept = [job for setting in read_record(out).settings.values() for job in setting.jobs]
        end_orphans(family)
    assert len(kept) < 80

    printed, log = run(*command)
    jobs = [job for setting in read_record(out).settings.values() for job in setting.jobs]
    assert all(job in jobs for job in kept)
    status = json.loads(run_here("status", out, "--json")[0])
    assert [status[key] for key in ("trials_finished", "finals_finished", "settings_finished", "settings_total")] == [
        80,
        4,
        2,
        2,
    ]
    trials = pd.read_csv(out / "report" / "trials.csv")
    assert list(trials["trial"]) == [*range(40)] * 2
    assert set(trials["state"]) == {"complete", "pruned"}
    assert "Report:" in printed
    assert not [line for line in log.splitlines() if "ray" in line.lower().replace(str(tmp_path), "") or "\x1b" in line]

    drive_request(space=out / "report" / "best.yaml", out=tmp_path / "again")
    assert load_results(tmp_path / "again").results["map"].equals(load_results(out).results["map"])


def test_a_running_search_is_private_exclusive_watchable_and_stoppable(tmp_path):
    (gate := tmp_path / "gate").mkdir()
    space = write_space(
        tmp_path, models=[f"{TEST_MODELS}:Gated"], parameters=TINY_SPACE["parameters"] | {"gate": str(gate)}
    )
    command = "search", "--space", space, "--out", tmp_path / "run"
    driver = start(*command, start_new_session=True)
    try:
        wait_until(lambda: list(gate.iterdir()))
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        sockets = [socket for process in survivors(family) for socket in process.net_connections()]
        assert any(socket.status == psutil.CONN_LISTEN for socket in sockets)
        assert all(is_loopback(address) for socket in sockets for address in (socket.laddr, socket.raddr) if address)
        assert not [process for process in survivors(family) if "dashboard.py" in " ".join(process.cmdline())]
        assert "another search is running" in run_here(*command, expected=2)[1]
        assert "0 of 1 settings" in run_here("status", tmp_path / "run")[0]
        assert "no test results" in run_here("report", tmp_path / "run")[0]
    finally:
        os.killpg(driver.pid, signal.SIGINT)  # Ctrl-C goes to the whole group
    assert "run the same command" in finish(driver, 128 + signal.SIGINT)[1]
    wait_until(lambda: not survivors(family), seconds=30)


def test_one_search_in_awkward_conditions(tmp_path, monkeypatch):
    (gate := tmp_path / "gate").mkdir()
    (long := tmp_path / ("x" * 60)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))  # too long for Ray's sockets
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    models = [f"{TEST_MODELS}:Broken", f"{TEST_MODELS}:Spy"]
    space = write_space(tmp_path, models=models, parameters=TINY_SPACE["parameters"] | {"gate": str(gate)}, seeds=1)
    flags = "--address", "local", "--cpus", 1, "--no-save-models"
    _, log = run("search", "--space", space, "--out", tmp_path / "run", *flags, expected=1)
    assert "1 slot of 1 CPU" in log
    assert "No result for synthetic_tree / Broken: KeyError: 'no such layer' (troubled_models.py, line" in log
    assert list(load_results(tmp_path / "run").results["model"]) == ["Spy"]
    assert {path.name for path in gate.iterdir()} == {"trial 0", "final 300"}  # a trial is never sent the test split


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_disk_that_takes_no_more_leaves_the_record_readable(tmp_path):
    out = tmp_path / "run"
    driver = start("search", "--space", write_space(tmp_path, trials=2000, method="random"), "--out", out)
    n_before = wait_until(lambda: n_trials(out))
    resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, [(out / "record.sqlite").stat().st_size] * 2)
    log = finish(driver, 1)[1]
    assert "Is the disk full?" in log
    assert "Traceback" not in log
    assert n_before <= n_trials(out) < 2000


def test_a_run_that_is_moved_during_its_search_is_told_so(tmp_path):
    out = tmp_path / "run"
    driver = start("search", "--space", write_space(tmp_path, trials=2000, method="random"), "--out", out)
    n_before = wait_until(lambda: n_trials(out))
    out.rename(tmp_path / "moved")
    log = finish(driver, 1)[1]
    assert "has been moved or deleted" in log
    assert "Traceback" not in log
    assert n_trials(tmp_path / "moved") >= n_before


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_the_death_of_a_ray_process_is_named(tmp_path, name):
    out = tmp_path / "run"
    driver = start("search", "--space", write_space(tmp_path, trials=2000, method="random"), "--out", out)
    wait_until(lambda: n_trials(out))
    family = psutil.Process(driver.pid).children(recursive=True)
    next(process for process in survivors(family) if process.name() == name).kill()
    try:
        assert any(f"Ray's {name} has died" in line for line in driver.stderr)
    finally:  # Ray would wait a minute for its GCS to come back
        driver.kill()
        end_orphans(family)
        driver.communicate()


def test_a_ray_that_cannot_start_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", "/dev/null")
    log = run("search", "--space", write_space(tmp_path), "--out", tmp_path / "run", expected=1)[1]
    assert ("Error: Ray cannot start on this machine" in log, "Traceback" in log) == (True, False)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux's affinity")
def test_a_request_for_more_cores_than_are_allowed(tmp_path):
    command = "search", "--space", write_space(tmp_path), "--out", tmp_path / "run", "--cpus-per-trial", 2
    _, log = run(*command, expected=2, preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}))
    assert "no node can hold a trial of 2 CPU: the largest has 1 CPUs" in log


def test_stuck_trials_are_ended_but_not_a_slow_one_nor_one_that_computes(tmp_path):
    parameters = TINY_SPACE["parameters"] | {"lr": [1e-4, 1e-2, 0.05, 1.0], "batch_size": 100}  # nine steps of 2 s
    space = write_space(tmp_path, models=[f"{TEST_MODELS}:Stuck"], method="grid", parameters=parameters, seeds=0)
    run("search", "--space", space, "--out", tmp_path / "run", "--max-epochs", 1, "--stall-timeout", "12s")
    trials = load_results(tmp_path / "run").trials.set_index("lr").sort_index()
    assert list(trials["state"]) == ["failed", "complete", "complete", "failed"]
    assert trials["error"].dropna().str.startswith("stalled: no progress for 12 s").all()
    assert trials["seconds"].min() > 10


def test_doctor_finds_this_machine_ready():
    diagnosis = json.loads(run("doctor", "--json")[0])
    (node,) = diagnosis["nodes"]
    assert diagnosis["ready"]
    assert (node["versions"]["torch"], len(node["gpus"])) == (torch.__version__, torch.cuda.device_count())


CALLER = """
import logging, os, signal, sys
import ray.tune
from ray._private import node, ray_constants, worker
from tune_hmc import run_search
from tune_hmc.search.ray.guard import keep_ray_on_loopback

def state():
    levels = [logging.getLogger(name).level for name in ("ray", "ray.tune", "ray.train")]
    switches = node.Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER, worker._worker_logs_enabled
    return dict(os.environ), levels, switches, signal.getsignal(signal.SIGTERM), ray.is_initialized(), os.getcwd()

def search(out):
    before = state()
    run_search(space=sys.argv[1], out=out, quiet=True)
    assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]

search("on its own Ray")
keep_ray_on_loopback()
ray.init("local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
kept = ray.put("kept")
search("on the caller's")
print(ray.get(ray.remote(lambda value: value).remote(kept)))
"""


def test_run_search_leaves_the_callers_ray_as_it_was(tmp_path):
    space = write_space(tmp_path, models=["prior"], seeds=0)
    done = subprocess.run([sys.executable, "-c", CALLER, space], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split()[-1:] == ["kept"], done.stderr
