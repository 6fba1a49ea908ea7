"""Ray's workers on the nodes of a Slurm allocation. Run as a program, this is one of them.

One `srun` starts them all, with the cluster's token in its environment, where other users cannot read it. Each lives
until its standard input ends, which it also does when the driver is killed. No process is ever ended by its name, so
that jobs can share a node.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tune_hmc.errors import InputError, RunError
from tune_hmc.search.ray.guard import short_temp_root

ADDRESS = "slurm"
JOINING_SECONDS, LEAVING_SECONDS = 300, 20
# srun would read these as limits for one task. Here one task takes all that its node has granted.
_PER_TASK = ("_CPUS_PER_TASK", "_TRES_PER_TASK", "_GPUS_PER_TASK", "_NTASKS_PER_", "_CPU_BIND", "_GPU_BIND")


def n_nodes() -> int:
    if "SLURM_JOB_NUM_NODES" not in os.environ:
        raise InputError("--address slurm works only inside an allocation; run the command with sbatch or in salloc")
    return int(os.environ["SLURM_JOB_NUM_NODES"])


def private_temp_root() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="", dir=short_temp_root(reserved_bytes=9), ignore_cleanup_errors=True)


@contextmanager
def workers() -> Iterator[None]:
    """Join a worker on every node to the Ray that this process has started."""
    import ray

    command = [
        *("srun", f"--nodes={n_nodes()}", f"--ntasks={n_nodes()}", "--ntasks-per-node=1"),
        *("--overlap", "--whole", "--cpu-bind=none", "--export=ALL", "--input=all"),
        *("--no-kill", "--kill-on-bad-exit=0", "--wait=0"),  # the search outlives the loss of a node
        *(sys.executable, "-m", __name__, ray.get_runtime_context().gcs_address),
    ]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "RAY_TMPDIR" and not (name.startswith(("SLURM", "SRUN")) and any(part in name for part in _PER_TASK))
    }
    with tempfile.TemporaryFile("w+") as log:
        try:
            srun = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
        except OSError as error:
            raise RunError(f"srun cannot be started: {error.strerror}") from error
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


def _be_a_worker(address: str) -> int:
    """With just the CPUs and GPUs that Slurm has granted here. The port 0 stands for any that is free."""
    resources = {"cpus": os.environ["SLURM_CPUS_ON_NODE"], "gpus": os.environ.get("SLURM_GPUS_ON_NODE", "0")}
    with private_temp_root() as folder:
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block", f"--address={address}"),
            *(f"--num-{kind}={number}" for kind, number in resources.items()),
            *(f"--{port}-port=0" for port in ("min-worker", "max-worker", "dashboard-agent-listen")),
            *(f"--temp-dir={folder}", "--disable-usage-stats"),
        ]
        node = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        signal.signal(signal.SIGTERM, lambda *_: node.terminate())
        threading.Thread(target=_end_with_input, args=(node,), daemon=True).start()
        return node.wait()


def _end_with_input(node: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        while os.read(sys.stdin.fileno(), 1024):
            pass
    node.terminate()


if __name__ == "__main__":
    sys.exit(_be_a_worker(sys.argv[1]))
