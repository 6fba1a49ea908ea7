"""A program for a cluster's head, which ends once nobody has used the cluster for so many minutes.

cluster.yaml then stops the machine, so that a finished search does not go on costing money.
"""

import sys
import time

import psutil
import ray

SSH_PORT = 22
CHECKS_PER_LIMIT = 100


def is_in_use() -> bool:
    """By a worker, by a program other than this one, or by someone who is logged in."""
    n_nodes = sum(node["Alive"] for node in ray.nodes())
    n_programs = sum(not job["IsDead"] for job in ray._private.state.jobs())
    established = (each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_ESTABLISHED)
    return n_nodes > 1 or n_programs > 1 or any(each.laddr and each.laddr.port == SSH_PORT for each in established)


def wait_until_idle_for(seconds: float) -> None:
    last_use = time.monotonic()
    while time.monotonic() - last_use < seconds:
        time.sleep(seconds / CHECKS_PER_LIMIT)
        if is_in_use():
            last_use = time.monotonic()


if __name__ == "__main__":
    ray.init("auto", log_to_driver=False)
    wait_until_idle_for(60 * float(sys.argv[1]))
