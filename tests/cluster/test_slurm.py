"""`--address slurm` on a real Slurm."""

import json
import os
import shutil
import subprocess
from collections import Counter

import psutil
import pytest

from tests.helpers import ROOT, TEST_MODELS, TINY_SPACE, n_trials, wait_until, write_space
from tune_hmc import load_results
from tune_hmc.runs.record_file import read_record

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("slurm")]


def submit(folder, *flags, cpus=1):
    """The shipped file, with fewer cores, so that two jobs fit."""
    options = "--parsable", f"--cpus-per-task={cpus}", f"--output={folder}/log", f"--chdir={folder}"
    command = "sbatch", *options, ROOT / "deploy/search.sbatch", "--space", "space.yaml", "--out", "run", *flags
    return subprocess.check_output(command, text=True).strip()


def state(job):
    return subprocess.getoutput(f"squeue --noheader --states=all --jobs={job} --format=%T")


def wait_for_end(job):
    wait_until(lambda: state(job) not in ("PENDING", "RUNNING", "COMPLETING"), seconds=400)
    return state(job)


def ray_processes():
    found = psutil.process_iter(["name", "status", "cmdline"])
    return [p for p in found if p.info["name"].startswith(("ray", "gcs_server")) and p.info["status"] != "zombie"]


def test_two_jobs_share_the_nodes_and_each_uses_and_ends_only_its_own(tmp_path, monkeypatch):
    (long := tmp_path / ("a long temporary folder " * 3)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    jobs, gates = [], [tmp_path / name / "gate" for name in ("first", "second")]
    for gate, cpus in zip(gates, (1, 2), strict=True):
        gate.mkdir(parents=True)
        parameters = TINY_SPACE["parameters"] | {"gate": str(gate)}
        write_space(gate.parent, models=[f"{TEST_MODELS}:Gated"], parameters=parameters, trials=6, seeds=1)
        jobs.append(submit(gate.parent, "--gpus-per-trial", "0.25", cpus=cpus))
    wait_until(lambda: [len(list(gate.iterdir())) for gate in gates] == [2, 4], seconds=400)
    first, second = (Counter(tuple(path.name.split("_")[1:]) for path in gate.iterdir()) for gate in gates)
    assert (list(first.values()), list(second.values())) == ([1, 1], [2, 2])
    assert {card for _, card in [*first, *second]} == {"0", "1"}
    assert {card for _, card in first}.isdisjoint(card for _, card in second)
    raylets = [process for process in ray_processes() if process.name() == "raylet"]
    tokens = {process.environ()["RAY_AUTH_TOKEN"] for process in raylets}
    assert len(tokens) == 2
    assert not any(token in " ".join(p.info["cmdline"]) for p in psutil.process_iter(["cmdline"]) for token in tokens)

    for job, gate in zip(jobs, gates, strict=True):
        (gate / "open").touch()
        assert wait_for_end(job) == "COMPLETED", (gate.parent / "log").read_text()
        assert "was lost" not in (gate.parent / "log").read_text()
        assert len(load_results(gate.parent / "run").results) == 1
    wait_until(lambda: not ray_processes(), seconds=20)


def test_a_search_goes_on_after_a_requeue_and_after_its_time_limit(tmp_path):
    write_space(tmp_path, trials=3000, method="random", seeds=1)
    job = submit(tmp_path)
    wait_until(lambda: n_trials(tmp_path / "run") >= 5)
    subprocess.run(["scontrol", "requeue", job], check=True)
    wait_until(lambda: state(job) == "PENDING")
    (before,) = read_record(tmp_path / "run").settings.values()
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    wait_until(lambda: n_trials(tmp_path / "run") >= len(before.trials) + 5, seconds=400)
    subprocess.run(["scontrol", "update", f"JobId={job}", "TimeLimit=0:01"], check=True)
    assert wait_for_end(job) == "TIMEOUT"

    n_wanted = n_trials(tmp_path / "run") + 5
    assert wait_for_end(submit(tmp_path, "--trials", str(n_wanted))) == "COMPLETED", (tmp_path / "log").read_text()
    (after,) = read_record(tmp_path / "run").settings.values()
    assert before.trials.items() <= after.trials.items()
    assert (len(after.trials), len(after.results)) == (n_wanted, 1)
    assert not any(job.error for job in after.jobs)


def test_doctor_checks_every_node(tmp_path):
    options = "--wait", "--nodes=2", f"--output={tmp_path}/out", f"--error={tmp_path}/log", f"--chdir={tmp_path}"
    subprocess.run(["sbatch", *options, "--wrap", "tune-hmc doctor --address slurm --json"], check=True)
    diagnosis = json.loads((tmp_path / "out").read_text())
    assert (diagnosis["ready"], len(diagnosis["nodes"])) == (True, 3)  # the head, and a worker on each node


COUNTING = """
import json
from tune_hmc.search.ray.connection import connected

with connected("slurm"):
    import ray

    print(json.dumps([node["Resources"] for node in ray.nodes()]))
"""


def count_resources(folder, asked):
    (folder / "count.py").write_text(COUNTING)
    options = "--wait", "--nodes=2", f"--output={folder}/out", f"--error={folder}/log", f"--chdir={folder}"
    subprocess.run(["sbatch", *options, "--mem=2000", *asked.split(), "--wrap", "python count.py"])
    return (folder / "out").read_text(), (folder / "log").read_text()


@pytest.mark.parametrize(
    ("asked", "n_gpus"),
    [
        ("--gpus-per-node=2", 4),
        ("--ntasks-per-node=2 --gpus-per-task=1", 4),
        ("-n4 --gpus=4", 4),
        ("--gpus=3", 3),
        ("--gpus-per-node=a100:1", 2),
        ("--exclusive --gpus-per-node=1", 4),
        ("--sockets-per-node=1 --gpus-per-socket=1", 2),
    ],
)
def test_ray_gets_every_gpu_and_a_store_that_fits_the_jobs_memory(tmp_path, asked, n_gpus):
    out, log = count_resources(tmp_path, asked)
    assert out, log
    assert sum(node.get("GPU", 0) for node in json.loads(out)) == n_gpus
    assert {round(node["object_store_memory"] / 2**20) for node in json.loads(out)} == {400}


def test_it_stops_at_once_if_a_step_gets_fewer_gpus_than_were_granted(tmp_path, monkeypatch):
    (tmp_path / "srun").write_text(f'#!/bin/bash\nexec {shutil.which("srun")} "${{@/--gpus=2/--gpus=1}}"\n')
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    out, log = count_resources(tmp_path, "--ntasks-per-node=2 --gpus-per-task=1")
    assert (out, "Slurm has granted 2 GPUs, but Ray would get 1" in log) == ("", True)


def test_a_lost_node_does_not_end_the_job(tmp_path):
    write_space(tmp_path, trials=3000, method="random", seeds=1)
    job = submit(tmp_path)
    wait_until(lambda: n_trials(tmp_path / "run") >= 5)
    subprocess.run(["scontrol", "update", "NodeName=b", "State=DOWN", "Reason=test"], check=True)
    n_before = n_trials(tmp_path / "run")
    wait_until(lambda: n_trials(tmp_path / "run") >= n_before + 50)
    assert "Restarts=0" in subprocess.getoutput(f"scontrol show job {job}")
    assert state(job) == "RUNNING"
