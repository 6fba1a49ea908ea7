"""A Ray cluster as the driver sees it. Ray is imported only once there is work for it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tune_hmc.data.dataset import Dataset
from tune_hmc.search.capacity import ASSUMED_GPU_MEMORY, declared_capacity
from tune_hmc.search.checks.fit_nodes import FitNodes
from tune_hmc.search.ray import connection
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.deadline import Deadline
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.watchers.progress import Progress

if TYPE_CHECKING:
    from tune_hmc.search.ray.survey import Survey


class RayCluster:
    def __init__(self, request: Request, progress: Progress) -> None:
        self.capacity = declared_capacity(request)
        self._address = request.cluster_address
        self._progress = progress
        self._stall_timeout = request.stall_timeout
        connection.check_address(self._address)
        self._uses_gpus = None if request.gpus_per_trial is None else request.gpus_per_trial > 0
        self._fit_nodes = FitNodes(self.capacity, progress.say, uses_gpus=self._uses_gpus)
        self._survey: Survey | None = None
        self._connection = ExitStack()

    def connect(self, deadline: Deadline) -> None:
        """Add the nodes that are alive and fit to those that are declared. If there are neither, wait for a first."""
        if self._survey:
            return
        self._connection.enter_context(connection.connected(self._address))
        from tune_hmc.search.ray.survey import Survey

        self._survey = Survey(is_embedded=not self._address, checks_gpus=self._uses_gpus is not False)
        self._wait_for_nodes(self._survey, deadline)
        if self.capacity.has_gpus and self.capacity.gpu_memory is None:
            self.capacity.gpu_memory = self._fit_nodes.smallest_card_gib
            if self.capacity.gpu_memory is None:
                self._progress.say(f"Assuming {ASSUMED_GPU_MEMORY:g} GiB per GPU; --gpu-memory says otherwise.")

    def run(self, scheduler: Scheduler, datasets: dict[str, Dataset], tick: Callable[[int], None]) -> None:
        from tune_hmc.search.ray.tuning import run_jobs

        assert self._survey is not None
        stall_seconds = scheduler.deadline.stall_seconds(self._stall_timeout)
        run_jobs(scheduler, self._fit_nodes, self._survey, datasets, tick, stall_seconds)

    def close(self) -> None:
        self._connection.close()

    def _wait_for_nodes(self, survey: "Survey", deadline: Deadline) -> None:
        self._fit_nodes.update(*survey.poll())
        if survey.is_complete and not self.capacity.nodes:
            self._progress.say(
                "Waiting for a first worker to join. On a cluster that scales from zero, declare its workers with "
                "--max-workers, --worker-cpus, --worker-gpus and --gpu-memory."
            )
        while not (survey.is_complete and self.capacity.nodes):
            time.sleep(0.2)
            self._progress.wait("a first worker" if survey.is_complete else None)
            if survey.is_complete:
                deadline.check_wait("a first worker")
            self._fit_nodes.update(*survey.poll())
        self._progress.wait(None)
