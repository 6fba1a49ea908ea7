"""The two launcher files: validated offline, and the lab's run against local sshd servers."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.helpers import ROOT, write_space
from tune_hmc import load_results
from tune_hmc.search.capacity import Node, launcher_capacity
from tune_hmc.search.ray.guard import keep_ray_on_loopback

UNEDITED = "Fill in the lines marked EDIT, then delete this line"


def edited(name):
    config = yaml.safe_load((ROOT / name).read_text())
    config.pop(UNEDITED, None)
    return config


def prepared(config):
    with keep_ray_on_loopback():
        from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(config)
    validate_config(config)
    return config


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-lab.yaml"])
def test_valid_and_on_our_ray(name):
    config = prepared(prepared(edited(name)))  # by `ray up`, and again by the head
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (version,) = re.findall(r"ray\[tune]==([\d.]+)", " ".join(dependencies))
    assert f"\nray=={version}\n" in (ROOT / "constraints.txt").read_text()
    for role in "head", "worker":
        commands = " ".join(config[f"{role}_setup_commands"] + config[f"{role}_start_ray_commands"])
        assert re.findall(r"ray==([\d.]+)", commands) == [version]
        assert not re.search(r"ray-wheels|0\.0\.0\.0", commands)
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())


def test_aws_leaves_no_unsafe_default_and_declares_its_workers():
    config = prepared(edited("cluster.yaml"))
    head, worker = (config["available_node_types"][name] for name in ("head", "gpu"))
    assert all("SecurityGroupIds" in kind["node_config"] for kind in config["available_node_types"].values())
    assert "IamInstanceProfile" in head["node_config"]
    assert "InstanceMarketOptions" not in head["node_config"]
    assert (config["provider"]["cache_stopped_nodes"], worker["min_workers"]) == (False, 0)
    assert {"build-essential", "python3-dev"} <= set(" ".join(config["worker_setup_commands"]).split())
    assert "IamInstanceProfile" not in worker["node_config"]  # else the head would need iam:PassRole
    capacity = launcher_capacity(ROOT / "cluster.yaml")
    assert (capacity.declared, capacity.gpu_memory, capacity.slots(1, 0.25)) == ([Node(4, 1)] * 8, 22, 32)


def test_the_unedited_aws_file_says_what_to_do():
    with pytest.raises(Exception, match=UNEDITED):
        prepared(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def make_home(home, key):
    """A machine without a network: its environment already has the dependencies, so only this checkout is installed."""
    environment = home / "tune_hmc" / "env"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin" / "pip", "uninstall", "--quiet", "--yes", "setuptools"], check=True)  # too old
    next(environment.glob("lib/*/site-packages")).joinpath("dependencies.pth").write_text(sysconfig.get_path("purelib"))
    launcher = (Path(sys.executable).parent / "ray").read_text().partition("\n")[2]
    (environment / "bin" / "ray").write_text(f"#!{environment}/bin/python\n{launcher}")
    (environment / "bin" / "ray").chmod(0o755)
    (home / ".ssh").mkdir()
    shutil.copy(key.with_suffix(".pub"), home / ".ssh" / "authorized_keys")
    (home / ".bashrc").write_text(
        f"export PATH={sys.base_prefix}/bin:$PATH PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n"
        "export RAY_TMPDIR=/mnt TMUX_TMPDIR=/mnt RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9\n"
    )


@pytest.mark.cluster
def test_up_search_fetch_down(tmp_path):
    missing = [
        name for name in ("/usr/sbin/sshd", "ssh", "rsync", "tmux", "unshare", "/usr/sbin/ip") if not shutil.which(name)
    ]
    assert os.geteuid() == 0 and not missing, f"needs root, and {missing}"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    config = yaml.safe_load((ROOT / "cluster-lab.yaml").read_text())
    config["provider"] |= {"head_ip": "127.0.0.2", "worker_ips": ["127.0.0.3"]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(tmp_path / "key")}
    for number, role in (2, "head"), (3, "worker"):
        make_home(tmp_path / role, tmp_path / "key")
        # Both machines share one network stack here, so each needs ports of its own.
        config[f"{role}_start_ray_commands"][-1] += (
            f" --node-ip-address=127.0.0.{number} --min-worker-port={number}1000 --max-worker-port={number}1999"
            f" --dashboard-agent-listen-port={number}2000"
        )
    (tmp_path / "lab.yaml").write_text(yaml.safe_dump(config))
    write_space(tmp_path, models=["mbm", "mlp"])

    namespaces = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"}
    subprocess.run(
        [*namespaces, "bash", ROOT / "tests/cluster/lab.sh", tmp_path],
        cwd=ROOT,
        env=environment,
        check=True,
        timeout=900,
        stdin=subprocess.DEVNULL,
    )

    assert len(pd.read_csv(tmp_path / "fetched" / "report" / "results.csv")) == 4
    assert {job.device for setting in load_results(tmp_path / "fetched").settings for job in setting.jobs} == {
        "CPU on worker"
    }
