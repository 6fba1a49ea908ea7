"""A search under `ray job submit`, as KubeRay runs it: a head without CPUs, and a worker that comes later."""

import secrets
import shlex
import subprocess
import tempfile
import tomllib

import pytest
import yaml

from tests.helpers import ROOT, TEST_MODELS, TINY_SPACE, is_listening, run, wait_until, write_space
from tune_hmc import load_results

MANIFEST = yaml.safe_load((ROOT / "deploy/rayjob.yaml").read_text())["spec"]


@pytest.mark.cluster
def test_a_job_uses_the_cluster_that_it_was_submitted_to(tmp_path, daemon, moto, monkeypatch):
    for name, value in {
        "TMPDIR": tempfile.mkdtemp(),
        "AUTH_MODE": "token",
        "AUTH_TOKEN": secrets.token_hex(32),
    }.items():
        monkeypatch.setenv(f"RAY_{name}", value)
    node = "ray", "start", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"
    daemon(*node, "--head", "--num-cpus=0")
    wait_until(lambda: is_listening(8265) and is_listening(52365))
    (gate := tmp_path / "gate").mkdir()
    (gate / "open").touch()
    parameters = TINY_SPACE["parameters"] | {"gate": str(gate)}
    space = write_space(tmp_path, models=[f"{TEST_MODELS}:Gated"], parameters=parameters)
    search = "tune-hmc", "search", "--space", space, "--out", tmp_path / "run", "--backup", "s3://runs/job"
    job = daemon("ray", "job", "submit", "--address=http://127.0.0.1:8265", "--", *search)
    wait_until(lambda: "Waiting for a first worker" in (tmp_path / "daemons.log").read_text())
    daemon(*node, "--address=127.0.0.1:6379", "--num-cpus=1", "--dashboard-agent-listen-port=0")
    assert job.wait(300) == 0, (tmp_path / "daemons.log").read_text()
    assert len(load_results("s3://runs/job").results) == 2
    (worker,) = {path.name.split("_")[1] for path in gate.glob("*_*")}
    assert worker in subprocess.check_output(["ray", "list", "nodes", "--filter=is_head_node=False"], text=True)


@pytest.mark.slow
def test_the_manifest_agrees_with_itself_and_with_the_project(monkeypatch):
    cluster, arguments = MANIFEST["rayClusterSpec"], shlex.split(MANIFEST["entrypoint"])
    flags, (group,) = dict(zip(arguments[2::2], arguments[3::2], strict=True)), cluster["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert (flags["--max-workers"], flags["--worker-cpus"]) == (str(group["maxReplicas"]), limits["cpu"])
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["jobs"] == [f"ray[default]=={cluster['rayVersion']}"]
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    del flags["--backup"]
    assert "96 settings" in run("search", *(word for pair in flags.items() for word in pair), "--dry-run")[0]
