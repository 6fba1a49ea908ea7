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
from pathlib import Path

import joblib
import psutil

from tune_hmc.errors import InputError

_QUIET_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the record is ours
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the campaign keeps to the slots by itself
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}


def keep_ray_on_loopback() -> ExitStack:
    """Make a Ray that this process starts listen on loopback only, and connect to nothing else.

    Ray's API server asks cloud metadata addresses who the provider is, even with the dashboard and usage
    statistics off. No public switch leaves that server out, so its start is made a no-op. Closing the result
    undoes all this.
    """
    before = dict(os.environ)
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not Path("~/.ray/auth_token").expanduser().exists():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray writes one into the home folder
    from ray._common.utils import env_bool
    from ray._private import node, ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    def undo(start_api_server: object) -> None:
        _set_environment(before)
        node.Node.start_api_server = start_api_server  # type: ignore[method-assign, assignment]
        by_default = not ray_constants.IS_WINDOWS_OR_OSX
        ray_constants.ENABLE_RAY_CLUSTER = env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, by_default)
        AuthenticationTokenLoader.instance().reset_cache()

    undoing = ExitStack()
    undoing.callback(undo, node.Node.start_api_server)
    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    return undoing


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To the Ray that the program already has, else to the one at `address`, else to a new one.

    Afterwards the program's environment, loggers and Ray are as they were.
    """
    with ExitStack() as stack:
        stack.callback(_set_environment, dict(os.environ))
        os.environ.update(_QUIET_TUNE)
        is_ours = "ray" not in sys.modules or not sys.modules["ray"].is_initialized()
        if is_ours and address in (None, "local"):
            stack.enter_context(keep_ray_on_loopback())
        import ray.tune  # noqa: F401  # importing it sets its loggers' levels

        for logger in map(logging.getLogger, ("ray", "ray.tune", "ray.train")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if is_ours:
            stack.enter_context(_session(address))
        yield


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


@contextmanager
def _session(address: str | None) -> Iterator[None]:
    import ray

    others, ray_processes = set(psutil.Process().children()), set()
    on_termination, logs_workers = signal.getsignal(signal.SIGTERM), ray._private.worker._worker_logs_enabled
    # Ray prints its notices of lost workers on standard output even without `log_to_driver`.
    ray._private.worker._worker_logs_enabled = False
    try:
        try:
            _init(address)
        finally:
            ray_processes = set(psutil.Process().children()) - others
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_termination or signal.SIG_DFL)  # Ray has put its own in
        yield
    finally:
        _shut_down(ray_processes)
        ray._private.worker._worker_logs_enabled = logs_workers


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

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        if address in (None, "local"):
            ray.init(
                "local",
                num_cpus=joblib.cpu_count(),  # Ray's own count overlooks the process's affinity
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
