"""Starting or joining Ray. Ray is imported late here, since it reads its switches on import."""

import logging
import os
import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tune_hmc.errors import InputError
from tune_hmc.search.cost import GIB
from tune_hmc.search.resources import ASSUMED_GPU_MEMORY, Capacity, Node

_QUIET_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the record is ours
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the campaign keeps to the slots by itself
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}


def keep_ray_on_loopback() -> None:
    """Make a Ray that this process starts listen on loopback only, and connect to nothing else.

    Ray's API server asks cloud metadata addresses who the provider is, even with the dashboard and usage
    statistics off. No public switch leaves that server out, so its start is made a no-op.
    """
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not Path("~/.ray/auth_token").expanduser().exists():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray writes one into the home folder
    from ray._private import node, ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To the Ray that the program already has, else to the one at `address`, else to a new one."""
    os.environ.update(_QUIET_TUNE, RAY_USAGE_STATS_ENABLED="0")
    if address in (None, "local"):
        keep_ray_on_loopback()
    import ray

    is_ours, ray_processes = not ray.is_initialized(), set()
    try:
        if is_ours:
            others = set(psutil.Process().children())
            try:
                _init(address)
            finally:
                ray_processes = set(psutil.Process().children()) - others
        for name in "ray", "ray.tune", "ray.train":
            logging.getLogger(name).setLevel(logging.CRITICAL)
        yield
    finally:
        if is_ours:
            _shut_down(ray_processes)


def _shut_down(ray_processes: set[psutil.Process]) -> None:
    """Ray stops its own children, but its agents and a busy worker can outlive them by a minute."""
    import ray

    descendants = []
    for process in ray_processes:
        with suppress(psutil.NoSuchProcess):
            descendants += process.children(recursive=True)
    ray.shutdown()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _init(address: str | None) -> None:
    import ray

    # Ray prints its notices of lost workers on standard output even without `log_to_driver`.
    ray._private.worker._worker_logs_enabled = False
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        if address in (None, "local"):
            ray.init(
                "local",
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                log_to_driver=False,
                logging_level=logging.CRITICAL,
            )
            return
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"--address {address}: cannot join a Ray cluster there: {error}") from error


def alive_nodes() -> list[Node]:
    import ray

    resources = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [Node(found.get("CPU", 0), found.get("GPU", 0)) for found in resources]


def survey(capacity: Capacity, say: Callable[[str], None]) -> None:
    """Add what is alive to what is declared. If neither can run anything, wait for a first worker."""
    capacity.alive = alive_nodes()
    if not capacity.nodes:
        say(
            "Waiting for a first worker to join. On a cluster that scales from zero, declare its workers with "
            "--max-workers, --worker-cpus, --worker-gpus and --gpu-memory."
        )
    while not capacity.nodes:
        time.sleep(1)
        capacity.alive = alive_nodes()
    if capacity.has_gpus and capacity.gpu_memory is None:
        capacity.gpu_memory = _smallest_card()
        if capacity.gpu_memory is None:
            say(f"Assuming {ASSUMED_GPU_MEMORY:g} GiB per GPU; --gpu-memory says otherwise.")


def _smallest_card() -> float | None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe = ray.remote(num_cpus=0, num_gpus=0.001)(_card_memory)
    nodes = (node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU"))
    probes = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)).remote() for node in nodes
    ]
    ready, busy = ray.wait(probes, num_returns=len(probes), timeout=60) if probes else ([], [])
    for unanswered in busy:
        ray.cancel(unanswered)
    return min(filter(None, ray.get(ready)), default=None)


def _card_memory() -> float | None:
    import torch

    return torch.cuda.get_device_properties(0).total_memory / GIB if torch.cuda.is_available() else None
