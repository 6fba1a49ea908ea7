"""Several real Ray nodes on this machine, with fake GPUs."""

import json
import os
import re
import shutil
import signal
from collections import Counter

import pytest

from tests.helpers import ROOT, TEST_MODELS, TINY_SPACE, finish, n_trials, run, run_here, start, wait_until, write_space
from tune_hmc import load_results
from tune_hmc.search.ray.guard import keep_ray_on_loopback

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def head():
    with keep_ray_on_loopback():
        from ray.cluster_utils import Cluster

        # It takes a silent node for dead after half a minute, and not after a whole one.
        sooner = {"health_check_period_ms": 1000, "health_check_timeout_ms": 5000, "health_check_failure_threshold": 5}
        keys = {"num_cpus": 0, "include_dashboard": False, "node_ip_address": "127.0.0.1", "_system_config": sooner}
        cluster = Cluster(True, head_node_args=keys)
        yield cluster
        cluster.shutdown()


@pytest.fixture
def cluster(head):
    yield head
    for node in list(head.worker_nodes):
        head.remove_node(node, allow_graceful=True)


@pytest.fixture
def search(cluster, tmp_path):
    drivers = []

    def search(model, *flags, gated=False, **changes):
        (tmp_path / "gate").mkdir()
        # The workers get the model's code from the driver: by the time they run, its files are gone.
        (tmp_path / "own.py").write_text("from troubles import *")
        (tmp_path / "troubles.py").write_text(TEST_MODELS.read_text())
        parameters = TINY_SPACE["parameters"] | ({"gate": str(tmp_path / "gate")} if gated or model == "Gated" else {})
        space = write_space(tmp_path, models=[f"{tmp_path}/own.py:{model}"], parameters=parameters, **changes)
        drivers.append(
            start("search", "--space", space, "--out", tmp_path / "run", "--address", cluster.address, *flags)
        )
        wait_until((tmp_path / "run" / "record.sqlite").exists)
        (tmp_path / "own.py").unlink()
        (tmp_path / "troubles.py").unlink()
        return drivers[-1]

    yield search
    for driver in drivers:
        driver.kill()


def at_gate(tmp_path, count):
    """The process, node and card of each trial that has reached the gate, once there are `count`."""
    wait_until(lambda: len(list((tmp_path / "gate").iterdir())) >= count)
    return [path.name.split("_") for path in (tmp_path / "gate").glob("*_*")]


def test_a_cluster_scales_from_zero_and_packs_four_trials_on_each_card(cluster, search, tmp_path):
    driver = search("Gated", "--max-workers", 2, "--worker-cpus", 8, "--gpu-memory", 6, trials=10, seeds=0)
    assert "8 slots of 1 CPU and 0.25 GPU" in driver.stderr.readline() + driver.stderr.readline()
    for _ in range(2):
        cluster.add_node(num_cpus=8, num_gpus=1)
    # None can pass the gate yet, so all of these are running at the same moment.
    assert list(Counter((node, card) for _, node, card in at_gate(tmp_path, 8)).values()) == [4, 4]
    (tmp_path / "gate" / "open").touch()
    finish(driver)
    assert len(load_results(tmp_path / "run").trials) == 10


def test_trials_outlive_their_worker_and_their_node(cluster, search, tmp_path):
    doomed = cluster.add_node(num_cpus=1)
    driver = search("Gated", trials=3)
    ((process, _, _),) = at_gate(tmp_path, 1)
    os.kill(int(process), signal.SIGKILL)
    at_gate(tmp_path, 2)
    cluster.remove_node(doomed, allow_graceful=False)
    late = cluster.add_node(num_cpus=2)
    assert [node for _, node, _ in at_gate(tmp_path, 4)].count(late.node_id) == 2
    (tmp_path / "gate" / "open").touch()
    printed, log = finish(driver)
    assert log.count("a job was lost, and runs again") == 2
    assert "raylet" not in printed + log
    results = load_results(tmp_path / "run")
    assert (list(results.trials["trial"]), len(results.results)) == ([0, 1, 2], 2)
    assert results.trials["error"].isna().all()
    assert (tmp_path / "run" / "models" / "synthetic_tree" / "Gated" / "weights.safetensors").is_file()


def test_the_job_of_a_node_that_falls_silent_is_lost_and_not_stalled(cluster, search, tmp_path):
    doomed = cluster.add_node(num_cpus=1)
    driver = search("Gated", "--stall-timeout", "10s", trials=1, seeds=0)
    ((worker, _, _),) = at_gate(tmp_path, 1)
    # Unlike a killed one, a frozen node closes no connection, as when its power or its network fails.
    frozen = [int(worker), doomed.all_processes["raylet"][0].process.pid]
    for process in frozen:
        os.kill(process, signal.SIGSTOP)
    try:
        (tmp_path / "gate" / "open").touch()
        cluster.add_node(num_cpus=1)
        assert "a job was lost, and runs again" in finish(driver)[1]
    finally:
        for process in frozen:
            os.kill(process, signal.SIGKILL)
    assert list(load_results(tmp_path / "run").trials["state"]) == ["complete"]


def test_a_trial_that_runs_out_of_memory_gets_a_larger_share(cluster, search, tmp_path):
    cluster.add_node(num_cpus=2, num_gpus=1)
    log = finish(search("Hungry", "--gpus-per-trial", 0.25, "--gpu-memory", 16, trials=3, seeds=1))[1]
    assert "out of memory, and runs again with 0.5 of a GPU" in log
    results = load_results(tmp_path / "run")
    assert (results.trials["valid_map"].count(), len(results.results)) == (3, 1)


def test_a_fatal_cuda_error_costs_a_worker_and_no_trial(cluster, search, tmp_path):
    cluster.add_node(num_cpus=1, num_gpus=1)
    log = finish(search("Poisoning", "--gpus-per-trial", 1, gated=True, trials=6, seeds=1))[1]
    assert log.count("a job was lost, and runs again. Its error: AcceleratorError: CUDA error: an illegal") == 1
    assert log.count("Ray counts 1 GPU, but torch") == 1
    results = load_results(tmp_path / "run")
    assert (results.trials["valid_map"].count(), len(results.results)) == (6, 1)


def test_a_node_that_keeps_failing_is_left_out(cluster, search, tmp_path):
    cluster.add_node(num_cpus=1)
    bad = cluster.add_node(num_cpus=1, resources={"bad": 1})
    driver = search("Poisoning", trials=2000, seeds=0, method="random")
    lines = []
    while "is left out" not in (line := driver.stderr.readline()):
        assert line, lines
        lines.append(line)
    assert f"(node {bad.node_id[:8]}) is left out, because its workers keep failing: AcceleratorError" in line
    assert sum("a job was lost" in line for line in lines) == 3
    n_before = n_trials(tmp_path / "run")
    wait_until(lambda: n_trials(tmp_path / "run") > n_before + 25)  # longer than a worker takes to start and fail
    driver.terminate()
    assert "a job was lost" not in finish(driver, 128 + signal.SIGTERM)[1]
    trials = load_results(tmp_path / "run").trials
    assert trials["error"].isna().all()
    assert set(range(n_before)) <= set(trials["trial"])


def test_ray_address_is_followed_and_gpus_that_torch_cannot_see_choose_no_full_preset(cluster, tmp_path, monkeypatch):
    cluster.add_node(num_cpus=3, num_gpus=1)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    search = "search", "--datasets", "digits", "--models", "prior", "--seeds", 0, "--out", tmp_path
    log = run(*search)[1]
    assert "taking `laptop`" in log
    assert "3 slots of 1 CPU\n" in log
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert "give --address local" in run_here(*search, expected=2)[1]


def test_a_node_with_other_code_is_found_and_gets_no_job(cluster, search, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tune_hmc", tmp_path / "other" / "tune_hmc")
    (tmp_path / "other" / "tune_hmc" / "later.py").write_text("CHANGED = True")
    # Ray puts the driver's folder first on every worker's path, unless the node has already imported the package.
    (tmp_path / "other" / "sitecustomize.py").write_text("import tune_hmc")
    good = cluster.add_node(num_cpus=1, num_gpus=1)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "other"))
        other = cluster.add_node(num_cpus=2)

    diagnosis = json.loads(run("doctor", "--address", cluster.address, "--json", expected=1)[0])
    by_node = {node["name"][-9:-1]: node for node in diagnosis["nodes"]}
    assert [node["gpus"] for node in by_node.values()] == [[], [], []]
    ((wrong_code,), (no_gpu,)) = (by_node[node.node_id[:8]]["problems"] for node in (other, good))
    assert "not the driver's" in wrong_code
    assert "Ray counts 1 GPU" in no_gpu

    driver = search("Gated", trials=3, seeds=0)
    at_gate(tmp_path, 1)
    (tmp_path / "gate" / "open").touch()
    assert f"(node {other.node_id[:8]}) is left out" in finish(driver)[1]
    assert {node for _, node, _ in at_gate(tmp_path, 1)} == {good.node_id}


def test_a_search_without_workers_keeps_to_its_budget(cluster, search):
    log = finish(search("Gated", "--max-workers", 2, "--gpu-memory", 22, "--time-budget", "5s"), 1)[1]
    assert re.search("Error: the time budget ran out while waiting for a worker.* quota", log)
