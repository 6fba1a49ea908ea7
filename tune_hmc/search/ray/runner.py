"""The worker's end of Tune: a trainable that does a job in a thread, and meanwhile tells how far it has come."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import lru_cache
from typing import Any

import ray
from ray import tune

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.support import pulse
from tune_hmc.training.jobs import Outcome
from tune_hmc.training.worker import work

_job_thread = ThreadPoolExecutor(1)


class ByReference:
    """Carries a value through a Tune config or result, both of which Tune copies, prints and keeps for ever."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def take(self) -> Any:
        content = self.content
        self.content = None
        return content

    def __deepcopy__(self, memo: object) -> "ByReference":
        return self

    def __repr__(self) -> str:
        return "by reference"


@lru_cache(maxsize=64)
def _fetch(dataset: "ray.ObjectRef[Dataset]", test: "ray.ObjectRef[Split] | None") -> Dataset:
    """The same object for every job, so that a worker also prepares it only once."""
    return ray.get(dataset) if test is None else replace(_fetch(dataset, None), test=ray.get(test))


class JobRunner(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundle = {"CPU": config.get("cpus", 1), "GPU": config.get("gpu_share", 0)}
        selector = [{"ray.io/node-id": f"!in({config['left_out']})"}] if config.get("left_out") else None
        return tune.PlacementGroupFactory([bundle], bundle_label_selector=selector)

    def setup(self, config: dict[str, Any]) -> None:
        job, dataset, test = config["job"].take()
        self._outcomes: Iterator[Outcome] = work(job, _fetch(dataset, test))
        self._report_seconds: float = config["report_seconds"]
        self._next: Future[Outcome] | None = None
        self._has_reported = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """The first report comes before any work, so that the driver knows the node of a worker that dies."""
        outcome = None
        if self._has_reported:
            self._next = self._next or _job_thread.submit(next, self._outcomes)
            if wait([self._next], self._report_seconds).done:
                outcome = self._next.result()
                self._next = None
        self._has_reported = True
        progress = {"beats": pulse.beats, "cpu_seconds": time.process_time()}
        return {"outcome": ByReference(outcome), "node": ray.get_runtime_context().get_node_id(), **progress}
