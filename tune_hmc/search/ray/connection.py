"""Starting or joining Ray. Ray is imported late here, since it reads its switches on import."""

import logging
import os
import secrets
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from typing import Any

import joblib
import psutil

from tune_hmc.search.ray import slurm
from tune_hmc.search.ray.guard import guard_ray, set_environment
from tune_hmc.support.errors import InputError, RunError, first_line, without_passwords

_QUIET_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the record is ours
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the scheduler keeps to the slots by itself
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}


def check_address(address: str | None) -> None:
    """What can be told before Ray is imported."""
    if address == slurm.ADDRESS:
        slurm.n_nodes()
    elif address and "://" in address:
        raise InputError(
            f"{_naming(address)}: the search must run on one of the cluster's nodes, as under `ray job submit`, with "
            "--address auto or HOST:PORT. To search on this machine, give --address local"
        )


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To the Ray that the program already has, else to the one at `address`, else to a new one.

    Afterwards the program's environment, loggers and Ray are as they were.
    """
    with ExitStack() as stack:
        stack.callback(set_environment, dict(os.environ))
        os.environ.update(_QUIET_TUNE)
        is_ours = "ray" not in sys.modules or not sys.modules["ray"].is_initialized()
        own_ip = "127.0.0.1"
        if is_ours and address == slurm.ADDRESS:
            own_ip = slurm.own_address()
            os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # for this search alone; srun passes it on
        if is_ours and address in (None, slurm.ADDRESS):
            stack.enter_context(guard_ray(on_network=not ip_address(own_ip).is_loopback))
        import ray.tune  # noqa: F401  # importing it sets its loggers' levels

        for logger in map(logging.getLogger, ("ray", "ray.tune", "ray.train")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if is_ours and address == slurm.ADDRESS:
            os.environ["RAY_TMPDIR"] = stack.enter_context(slurm.private_temp_root())
            granted = slurm.grants()
            stack.enter_context(_session(address, own_ip, granted[0].object_store_bytes))
            stack.enter_context(slurm.workers(granted))
        elif is_ours:
            stack.enter_context(_session(address, own_ip))
        yield


@contextmanager
def _session(address: str | None, own_ip: str, store_bytes: int | None = None) -> Iterator[None]:
    import ray

    others = set(psutil.Process().children())
    ray_processes = set()
    on_termination = signal.getsignal(signal.SIGTERM)
    logs_workers = ray._private.worker._worker_logs_enabled
    # Ray prints its notices of lost workers on standard output even without `log_to_driver`.
    ray._private.worker._worker_logs_enabled = False
    try:
        try:
            _init(address, own_ip, store_bytes)
        finally:
            ray_processes = set(psutil.Process().children()) - others
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_termination or signal.SIG_DFL)  # Ray has put its own in
        with _telling_of_deaths():
            yield
    finally:
        _shut_down(ray_processes)
        ray._private.worker._worker_logs_enabled = logs_workers


@contextmanager
def _telling_of_deaths() -> Iterator[None]:
    """Without its raylet or its GCS, Ray ends this process from C++, and says nothing."""
    import ray

    node: Any = ray._private.worker.global_worker.node
    session = node.get_session_dir_path()
    found = (each for each in psutil.process_iter(["name", "cmdline"]) if each.info["name"] in ("raylet", "gcs_server"))
    ours = {"raylet": f"={node.raylet_socket_name} ", "gcs_server": session}  # other nodes may share the machine
    vital = [each for each in found if ours[each.info["name"]] in " ".join(each.info["cmdline"] or ())]
    is_over = threading.Event()

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        return False

    def watch() -> None:
        while all(map(is_alive, vital)):
            if is_over.wait(0.1):
                return
        names = " and ".join(each.info["name"] for each in vital if not is_alive(each))
        print(
            f"Error: Ray's {names} has died, perhaps for lack of memory; its logs are in {session}/logs. What has "
            "finished is recorded; the same command goes on from there.",
            file=sys.__stderr__,
            flush=True,
        )

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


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


def _init(address: str | None, own_ip: str, store_bytes: int | None) -> None:
    import ray

    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        if address in (None, slurm.ADDRESS):
            # Under Slurm the head runs no jobs: srun starts the workers, on this node too. Otherwise the cores are
            # counted here, since Ray overlooks the process's affinity.
            resources: dict[str, Any] = {"num_cpus": 0, "num_gpus": 0} if address else {"num_cpus": joblib.cpu_count()}
            resources["object_store_memory"] = store_bytes
            try:
                ray.init("local", include_dashboard=False, _node_ip_address=own_ip, **resources, **quiet)
            except Exception as error:  # it raises plain ones too
                raise RunError(
                    f"Ray cannot start on this machine: {first_line(error) or type(error).__name__}. It needs free "
                    f"memory, and a temporary folder that it can write to; RAY_TMPDIR is {os.environ.get('RAY_TMPDIR')}"
                ) from error
        else:
            try:
                ray.init(address, **quiet)
            except Exception as error:
                raise InputError(f"{_naming(str(address))}: cannot join a Ray cluster there: {error}") from error


def _naming(address: str) -> str:
    flag = "RAY_ADDRESS=" if address == os.environ.get("RAY_ADDRESS") else "--address "
    return flag + without_passwords(address)
