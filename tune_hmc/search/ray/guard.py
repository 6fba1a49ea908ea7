"""What a Ray that this process starts may do: ask no cloud who it is, and by default stay on loopback."""

import os
import secrets
import sys
from contextlib import ExitStack
from pathlib import Path

# Ray's sockets lie about 70 bytes below its temporary folder, and their paths may have 103 in all on any system.
MAX_TEMP_ROOT_BYTES = 33


def short_temp_root(reserved_bytes: int = 0) -> str:
    """Where Ray would keep its temporary files, unless that path is too long for its sockets."""
    usual = os.environ.get("RAY_TMPDIR") or (os.environ.get("TMPDIR") if sys.platform == "linux" else None) or "/tmp"
    return usual if len(os.fsencode(usual)) + reserved_bytes <= MAX_TEMP_ROOT_BYTES else "/tmp"


def keep_ray_on_loopback() -> ExitStack:
    """Make it listen on loopback only, and connect to nothing else. Closing the result undoes this."""
    return guard_ray(on_network=False)


def guard_ray(*, on_network: bool) -> ExitStack:
    """Make it ask for a token, and leave out its API server. Closing the result undoes this.

    That server asks cloud metadata addresses who the provider is, even with the dashboard and usage statistics off.
    No public switch leaves it out, so its start is made a no-op.
    """
    before = dict(os.environ)
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = str(int(on_network))  # despite its name, on any system
    if sys.platform != "win32":
        os.environ["RAY_TMPDIR"] = short_temp_root()
    has_token_file = "RAY_AUTH_TOKEN_PATH" in os.environ or Path("~/.ray/auth_token").expanduser().exists()
    if not has_token_file:  # else Ray writes one into the home folder
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    from ray._common.utils import env_bool
    from ray._private import node, ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    def undo(start_api_server: object) -> None:
        set_environment(before)
        node.Node.start_api_server = start_api_server  # type: ignore[method-assign, assignment]
        by_default = not ray_constants.IS_WINDOWS_OR_OSX
        ray_constants.ENABLE_RAY_CLUSTER = env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, by_default)
        AuthenticationTokenLoader.instance().reset_cache()

    undoing = ExitStack()
    undoing.callback(undo, node.Node.start_api_server)
    ray_constants.ENABLE_RAY_CLUSTER = on_network  # in case Ray was imported before
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    return undoing


def set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
