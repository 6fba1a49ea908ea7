"""Real servers for the tests of clusters. They start only where nothing but loopback can be reached."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import is_listening, wait_until


@pytest.fixture
def daemon(tmp_path, monkeypatch):
    """Starts programs that end with the test."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with make test-cluster"
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    started = []

    def start(*command):
        with (tmp_path / "daemons.log").open("a") as log:
            started.append(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, stdin=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in reversed(started):
        process.terminate()
        process.wait(60)


@pytest.fixture
def moto(daemon, monkeypatch, tmp_path):
    """A stand-in for AWS, with the bucket `runs`."""
    import boto3

    keys = {"ACCESS_KEY_ID": "made-up", "SECRET_ACCESS_KEY": "made-up", "DEFAULT_REGION": "us-east-1"}
    for name, value in (keys | {"ENDPOINT_URL": "http://127.0.0.1:5055", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("MOTO_RECORDER_FILEPATH", str(tmp_path / "requests"))
    server = daemon("moto_server", "--host", "127.0.0.1", "--port", 5055)
    wait_until(lambda: is_listening(5055))
    boto3.client("s3").create_bucket(Bucket="runs")
    return server


@pytest.fixture
def slurm(daemon, tmp_path_factory, monkeypatch):
    """Debian's slurm-wlm and munge: two nodes on this machine, each with four CPUs and two GPUs that do not exist."""
    home = tmp_path_factory.mktemp("slurm")
    subprocess.run(["ip", "address", "replace", "127.0.0.2/8", "dev", "lo"], check=True)  # else names resolve to IPv6
    (home / "key").write_bytes(os.urandom(64))
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": "localhost",
        "AuthInfo": f"socket={home}/munge",
        "StateSaveLocation": home,
        "SlurmdSpoolDir": f"{home}/%n",
        "SlurmctldPidFile": f"{home}/controller.pid",
        "SlurmdPidFile": f"{home}/%n.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SlurmdParameters": "config_overrides",
        "GresTypes": "gpu",
        "NodeName": "a,b NodeHostname=localhost,localhost Port=17101-17102 CPUs=4 RealMemory=128000 Gres=gpu:a100:2",
        "PartitionName": "all Nodes=ALL Default=YES",
    }
    (home / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (home / "gres.conf").write_text("Name=gpu Type=a100 File=/dev/null\nName=gpu Type=a100 File=/dev/zero\n")
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
    daemon("munged", "--foreground", "--force", f"--socket={home}/munge", *files)
    wait_until((home / "munge").exists)
    daemon("slurmctld", "-D")
    for node in "ab":
        (home / node).mkdir()
        daemon("slurmd", "-D", "-N", node)
    wait_until(lambda: subprocess.getoutput("sinfo --noheader --states=idle --format=%D") == "2")
    yield
    subprocess.run(["scancel", "--me"], check=True)
    wait_until(lambda: not subprocess.getoutput("squeue --noheader"))
