"""Several real Ray nodes on this machine, with fake GPUs."""

import os
import signal
from collections import Counter

import pytest

from tests.helpers import TEST_MODELS, TINY_SPACE, finish, start, wait_until, write_space
from tune_hmc import load_results
from tune_hmc.search.connection import keep_ray_on_loopback


@pytest.fixture
def cluster():
    keep_ray_on_loopback()
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, "node_ip_address": "127.0.0.1"})
    yield cluster
    cluster.shutdown()


@pytest.fixture
def search(cluster, tmp_path):
    drivers = []

    def search(model, *flags, **changes):
        (tmp_path / "gate").mkdir()
        # The workers get the model's code from the driver: by the time they run, its file is gone.
        (tmp_path / "own.py").write_text(TEST_MODELS.read_text())
        parameters = TINY_SPACE["parameters"] | ({"gate": str(tmp_path / "gate")} if model == "Gated" else {})
        space = write_space(tmp_path, models=[f"{tmp_path}/own.py:{model}"], parameters=parameters, **changes)
        drivers.append(
            start("search", "--space", space, "--out", tmp_path / "run", "--address", cluster.address, *flags)
        )
        wait_until((tmp_path / "run" / "record.sqlite").exists)
        (tmp_path / "own.py").unlink()
        return drivers[-1]

    yield search
    for driver in drivers:
        driver.kill()


def at_gate(tmp_path, count):
    """The process, node and card of each trial that has reached the gate, once there are `count`."""
    wait_until(lambda: len(list((tmp_path / "gate").iterdir())) >= count)
    return [path.name.split("_") for path in (tmp_path / "gate").iterdir()]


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


def test_a_trial_that_runs_out_of_memory_gets_a_larger_share(cluster, search, tmp_path):
    cluster.add_node(num_cpus=2, num_gpus=1)
    log = finish(search("Hungry", "--gpus-per-trial", 0.25, "--gpu-memory", 16, trials=3, seeds=1))[1]
    assert "out of memory, and runs again with 0.5 of a GPU" in log
    results = load_results(tmp_path / "run")
    assert (results.trials["valid_map"].count(), len(results.results)) == (3, 1)
