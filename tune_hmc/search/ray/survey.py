"""Finding a Ray cluster's nodes, and checking each as it joins."""

import time
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from tune_hmc.search.capacity import Node
from tune_hmc.search.checks import machine
from tune_hmc.search.checks.machine import NodeReport, Problem
from tune_hmc.support.errors import first_line


class Survey:
    """Checks run beside the search, as Ray tasks that take no resources."""

    def __init__(self, *, is_embedded: bool, checks_gpus: bool = True, thorough: bool = False) -> None:
        self.own_node: str = ray.get_runtime_context().get_node_id()
        self._is_embedded = is_embedded
        self._checks_gpus = checks_gpus
        self._thorough = thorough
        self._checked: set[str] = set()
        self._underway: dict[str, tuple[ray.ObjectRef[NodeReport], float]] = {}

    @property
    def is_complete(self) -> bool:
        return not self._underway

    def check_again(self, node: str) -> None:
        self._checked.discard(node)
        self._is_embedded = False  # this process remembers what it found

    def poll(self) -> tuple[dict[str, Node], dict[str, NodeReport]]:
        """The nodes that can run trials, or all in a thorough survey; and the checks that have just ended."""
        found = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        nodes = {key: Node(*(node["Resources"].get(kind, 0) for kind in ("CPU", "GPU"))) for key, node in found.items()}
        alive = {key: node for key, node in nodes.items() if node.cpus or self._thorough}
        self._underway = {key: check for key, check in self._underway.items() if key in alive}
        reports = {}
        for key in alive.keys() - self._checked:
            if report := self._check(key, int(alive[key].gpus) * self._checks_gpus):
                self._checked.add(key)
                reports[key] = report.model_copy(update={"name": _name(found[key], is_alone=len(found) == 1)})
        return alive, reports

    def _check(self, node: str, n_gpus: int) -> NodeReport | None:
        if self._is_embedded and node == self.own_node:  # a task would import torch once more
            return machine.check_machine(n_gpus, thorough=self._thorough)
        if node not in self._underway:
            self._underway[node] = self._start(node, n_gpus), time.monotonic()
        check, started = self._underway[node]
        is_late = time.monotonic() - started > 2 * machine.CHECK_SECONDS
        if not (ray.wait([check], timeout=0)[0] or is_late):
            return None
        try:
            report = ray.get(check, timeout=1)
        except RayError as error:
            if not (isinstance(error, RayTaskError) or is_late):
                self._underway[node] = self._start(node, n_gpus), started
                return None  # the node is probably dying
            cause = str(error).strip().rpartition("\n")[2] if isinstance(error, RayTaskError) else first_line(error)
            message = f"It cannot run tune_hmc: {cause}. Install the driver's checkout there, as `ray up` does."
            report = NodeReport(name="", problems=[Problem(message=message, stops="everything")])
        else:
            report.problems += machine.version_problems(report.versions)
        del self._underway[node]
        return report

    def _start(self, node: str, n_gpus: int) -> Any:
        task: Any = ray.remote(num_cpus=0, max_calls=1, label_selector={"ray.io/node-id": node})(machine.check_machine)
        return task.remote(n_gpus, thorough=self._thorough)


def summon_worker() -> object:
    """A cluster that scales from zero starts a worker for this task, and so has one to check."""
    return ray.remote(num_cpus=1)(lambda: None).remote()


def _name(node: dict[str, Any], *, is_alone: bool) -> str:
    """Nodes can share a host."""
    return str(node["NodeManagerHostname"]) + ("" if is_alone else f" (node {node['NodeID'][:8]})")
