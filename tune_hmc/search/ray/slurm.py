"""Ray's workers on the nodes of a Slurm allocation. Run as a program, this is one of them.

Each has an `srun` of its own, with the cluster's token in its environment, where other users cannot read it. It lives
until its standard input ends, which it also does when the driver is killed. No process is ever ended by its name, so
that jobs can share a node.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

import psutil

from tune_hmc.search.ray.guard import short_temp_root
from tune_hmc.support.errors import InputError, RunError

ADDRESS = "slurm"
JOINING_SECONDS = 300
LEAVING_SECONDS = 20
# srun would read these as limits for a task, a socket or a node. A step takes all that its node has granted.
_PER_TASK = ("_CPUS_PER_TASK", "_TRES_PER_TASK", "_GPUS_PER_", "_NTASKS_PER_", "_BIND")
OBJECT_STORE_SHARE = 0.2  # of the job's memory on a node. The first node has two stores, the head's and a worker's
LEAST_OBJECT_STORE_BYTES = 2**27


class Grant(NamedTuple):
    """What the job has on one node. Its memory is 0 where Slurm does not allot any."""

    node: str
    gpus: int
    memory_bytes: int

    @property
    def object_store_bytes(self) -> int | None:
        """Ray itself would go by the node's memory."""
        from ray._private.utils import resolve_object_store_memory

        if not self.memory_bytes:
            return None
        usual = resolve_object_store_memory(psutil.virtual_memory().total)
        return min(usual, max(LEAST_OBJECT_STORE_BYTES, int(OBJECT_STORE_SHARE * self.memory_bytes)))


def n_nodes() -> int:
    if "SLURM_JOB_NUM_NODES" not in os.environ:
        raise InputError("--address slurm works only inside an allocation; run the command with sbatch or in salloc")
    return int(os.environ["SLURM_JOB_NUM_NODES"])


def grants() -> list[Grant]:
    """From the controller, since the environment tells only of the first node."""
    job = os.environ["SLURM_JOB_ID"]
    # The id of an array's last task also stands for the whole array.
    own = (
        text for text in _scontrol("--details", "show", "job", job).split("\n\n") if text.startswith(f"JobId={job} ")
    )
    found = []
    for nodes, megabytes, gres in re.findall(r"\bNodes=(\S+) CPU_IDs=\S* Mem=(\d+) ?(.*)", next(own, "")):
        gpus = sum(map(int, re.findall(r"\bgpu(?::[^:,()]+)?:(\d+)", gres)))
        found += [Grant(node, gpus, int(megabytes) * 2**20) for node in _scontrol("show", "hostnames", nodes).split()]
    if len(found) != n_nodes():
        raise RunError(f"`scontrol --details show job {job}` lists {len(found)} of the job's {n_nodes()} nodes")
    return found


def _scontrol(*arguments: str) -> str:
    try:
        return subprocess.run(["scontrol", *arguments], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise RunError(f"scontrol cannot tell what Slurm has granted: {getattr(error, 'stderr', error)}") from error


def private_temp_root() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="", dir=short_temp_root(reserved_bytes=9), ignore_cleanup_errors=True)


def own_address() -> str:
    """The IP address at which the allocation's nodes reach this one. On a single node, that may be loopback."""
    everywhere = f"--nodes={n_nodes()}", f"--ntasks={n_nodes()}"
    with _srun(*everywhere, "printenv", "SLURM_LAUNCH_NODE_IPADDR", output=subprocess.PIPE) as srun:
        seen, errors = srun.communicate()
    if not seen.split():
        raise RunError(f"srun cannot start a step on the allocation's nodes: {errors.strip()}")
    return min(seen.split(), key=lambda address: ip_address(address).is_loopback)


@contextmanager
def workers(granted: list[Grant]) -> Iterator[None]:
    """Join a worker on every node to the Ray that this process has started."""
    import ray

    with tempfile.TemporaryFile("a+") as log:
        steps = [_start_worker(grant, ray.get_runtime_context().gcs_address, log) for grant in granted]
        try:
            deadline = time.monotonic() + JOINING_SECONDS
            while len(ray.nodes()) <= len(steps) and time.monotonic() < deadline and not _has_ended(steps):
                time.sleep(0.2)
            if _has_ended(steps) or len(ray.nodes()) == 1:  # else those that are late can still join
                log.seek(0)
                raise RunError(f"Ray did not start on the allocation's nodes. srun said:\n{log.read()[-2000:].strip()}")
            yield
        finally:
            for step in steps:
                assert step.stdin is not None
                step.stdin.close()
            deadline = time.monotonic() + LEAVING_SECONDS
            for step in steps:
                try:
                    step.wait(max(0, deadline - time.monotonic()))
                except subprocess.TimeoutExpired:
                    step.terminate()


def _has_ended(steps: "list[subprocess.Popen[str]]") -> bool:
    return any(step.poll() is not None for step in steps)


def _start_worker(grant: Grant, head: str, log: Any) -> "subprocess.Popen[str]":
    """A step that names no GPUs gets only those of one of the job's tasks, or an even part of the job's."""
    place = "--nodes=1", "--ntasks=1", f"--nodelist={grant.node}"
    gpus = (f"--gpus={grant.gpus}", "--gpu-bind=none") if grant.gpus else ()
    return _srun(*place, *gpus, sys.executable, "-m", __name__, head, *map(str, grant), output=log)


def _srun(*arguments: str, output: Any) -> "subprocess.Popen[str]":
    """With one task on a node, which takes all of its CPUs."""
    command = [
        *("srun", "--ntasks-per-node=1", "--overlap", "--whole", "--export=ALL", "--input=all"),
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),  # the search outlives the loss of a node
        *arguments,
    ]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "RAY_TMPDIR" and not (name.startswith(("SLURM", "SRUN")) and any(part in name for part in _PER_TASK))
    }
    try:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment, text=True
        )
    except OSError as error:
        raise RunError(f"srun cannot be started: {error.strerror}") from error


def _be_a_worker(head: str, grant: Grant) -> None:
    """With just the CPUs and GPUs that Slurm has granted here, and on any ports that are free.

    This is what `ray start --block` does, but that refuses a head which listens on loopback, as it does on one node.
    """
    from ray._common.network_utils import node_ip_address_from_perspective  # type: ignore[attr-defined]
    from ray._private import node, parameter

    n_gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", grant.gpus))
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        n_gpus = min(n_gpus, len(visible.split(",")))
    if n_gpus < grant.gpus:
        sys.exit(f"{grant.node}: Slurm has granted {grant.gpus} GPUs, but Ray would get {n_gpus}. Try --gpus-per-node.")
    is_on_loopback = ip_address(head.rpartition(":")[0].strip("[]")).is_loopback
    with private_temp_root() as folder:
        settings = parameter.RayParams(
            gcs_address=head,
            node_ip_address="127.0.0.1" if is_on_loopback else node_ip_address_from_perspective(head),
            num_cpus=int(os.environ["SLURM_CPUS_ON_NODE"]),
            num_gpus=n_gpus,
            object_store_memory=grant.object_store_bytes,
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
    _be_a_worker(sys.argv[1], Grant(sys.argv[2], *map(int, sys.argv[3:])))
