"""Ray's workers on the nodes of a Slurm allocation. Run as a program, this is one of them.

One `srun` starts them all, with the cluster's token in its environment, where other users cannot read it. Each lives
until its standard input ends, which it also does when the driver is killed. No process is ever ended by its name, so
that jobs can share a node.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any

import psutil

from tune_hmc.errors import InputError, RunError
from tune_hmc.search.ray.guard import short_temp_root

ADDRESS = "slurm"
JOINING_SECONDS = 300
LEAVING_SECONDS = 20
# srun would read these as limits for one task. Here one task takes all that its node has granted.
_PER_TASK = ("_CPUS_PER_TASK", "_TRES_PER_TASK", "_GPUS_PER_TASK", "_NTASKS_PER_", "_CPU_BIND", "_GPU_BIND")


def n_nodes() -> int:
    if "SLURM_JOB_NUM_NODES" not in os.environ:
        raise InputError("--address slurm works only inside an allocation; run the command with sbatch or in salloc")
    return int(os.environ["SLURM_JOB_NUM_NODES"])


def private_temp_root() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="", dir=short_temp_root(reserved_bytes=9), ignore_cleanup_errors=True)


def own_address() -> str:
    """The IP address at which the allocation's nodes reach this one. On a single node, that may be loopback."""
    with _srun("printenv", "SLURM_LAUNCH_NODE_IPADDR", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as srun:
        seen, errors = srun.communicate()
    if not seen.split():
        raise RunError(f"srun cannot start a step on the allocation's nodes: {errors.strip()}")
    return min(seen.split(), key=lambda address: ip_address(address).is_loopback)


@contextmanager
def workers() -> Iterator[None]:
    """Join a worker on every node to the Ray that this process has started."""
    import ray

    with tempfile.TemporaryFile("w+") as log:
        srun = _srun(sys.executable, "-m", __name__, ray.get_runtime_context().gcs_address, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + JOINING_SECONDS
            while len(ray.nodes()) <= n_nodes() and srun.poll() is None and time.monotonic() < deadline:
                time.sleep(0.2)
            if srun.poll() is not None or len(ray.nodes()) == 1:  # else those that are late can still join
                log.seek(0)
                raise RunError(f"Ray did not start on the allocation's nodes. srun said:\n{log.read()[-2000:].strip()}")
            yield
        finally:
            try:
                srun.communicate(timeout=LEAVING_SECONDS)  # which closes the workers' input
            except subprocess.TimeoutExpired:
                srun.terminate()


def _srun(*program: str, stdout: Any, stderr: Any) -> "subprocess.Popen[str]":
    """Run a program once on every node."""
    command = [
        *("srun", f"--nodes={n_nodes()}", f"--ntasks={n_nodes()}", "--ntasks-per-node=1"),
        *("--overlap", "--whole", "--export=ALL", "--input=all"),
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),  # the search outlives the loss of a node
        *program,
    ]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "RAY_TMPDIR" and not (name.startswith(("SLURM", "SRUN")) and any(part in name for part in _PER_TASK))
    }
    try:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=environment, text=True
        )
    except OSError as error:
        raise RunError(f"srun cannot be started: {error.strerror}") from error


def _be_a_worker(head: str) -> None:
    """With just the CPUs and GPUs that Slurm has granted here, and on any ports that are free.

    This is what `ray start --block` does, but that refuses a head which listens on loopback, as it does on one node.
    """
    from ray._common.network_utils import node_ip_address_from_perspective  # type: ignore[attr-defined]
    from ray._private import node, parameter

    is_on_loopback = ip_address(head.rpartition(":")[0].strip("[]")).is_loopback
    with private_temp_root() as folder:
        settings = parameter.RayParams(
            gcs_address=head,
            node_ip_address="127.0.0.1" if is_on_loopback else node_ip_address_from_perspective(head),
            num_cpus=int(os.environ["SLURM_CPUS_ON_NODE"]),
            num_gpus=int(os.environ.get("SLURM_GPUS_ON_NODE", 0)),
            temp_dir=folder,
            dashboard_agent_listen_port=0,
        )
        worker = node.Node(settings, head=False, shutdown_at_exit=True)  # which also makes SIGTERM end it
        try:
            sys.stdin.read()
        finally:
            descendants = psutil.Process().children(recursive=True)
            worker.kill_all_processes(check_alive=False)
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


if __name__ == "__main__":
    _be_a_worker(sys.argv[1])
