"""A Ray cluster as the driver sees it. Ray is imported only once there is work for it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tune_hmc.data.dataset import Dataset
from tune_hmc.search.capacity import ASSUMED_GPU_MEMORY, declared_capacity
from tune_hmc.search.checks.roster import Roster
from tune_hmc.search.ray import connection
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.campaign import Campaign
from tune_hmc.search.watchers.progress import Progress

if TYPE_CHECKING:
    from tune_hmc.search.ray.survey import Survey


class RayCluster:
    def __init__(self, request: Request, progress: Progress) -> None:
        self.capacity = declared_capacity(request)
        self._address = request.cluster_address
        self._progress = progress
        connection.check_address(self._address)
        self._uses_gpus = None if request.gpus_per_trial is None else request.gpus_per_trial > 0
        self._roster = Roster(self.capacity, progress.say, uses_gpus=self._uses_gpus)
        self._survey: Survey | None = None
        self._connection = ExitStack()

    def connect(self) -> None:
        """Add the nodes that are alive and fit to those that are declared. If there are neither, wait for a first."""
        if self._survey:
            return
        self._connection.enter_context(connection.connected(self._address))
        from tune_hmc.search.ray.survey import Survey

        self._survey = Survey(is_embedded=not self._address, checks_gpus=self._uses_gpus is not False)
        self._wait_for_nodes(self._survey)
        if self.capacity.has_gpus and self.capacity.gpu_memory is None:
            self.capacity.gpu_memory = self._roster.smallest_card_gib
            if self.capacity.gpu_memory is None:
                self._progress.say(f"Assuming {ASSUMED_GPU_MEMORY:g} GiB per GPU; --gpu-memory says otherwise.")

    def run(self, campaign: Campaign, datasets: dict[str, Dataset], tick: Callable[[int], None]) -> None:
        from tune_hmc.search.ray.tuning import run_campaign

        assert self._survey is not None
        run_campaign(campaign, self._roster, self._survey, datasets, tick)

    def close(self) -> None:
        self._connection.close()

    def _wait_for_nodes(self, survey: "Survey") -> None:
        self._roster.update(*survey.poll())
        if survey.is_complete and not self.capacity.nodes:
            self._progress.say(
                "Waiting for a first worker to join. On a cluster that scales from zero, declare its workers with "
                "--max-workers, --worker-cpus, --worker-gpus and --gpu-memory."
            )
        while not (survey.is_complete and self.capacity.nodes):
            time.sleep(0.2)
            self._progress.wait("a first worker" if survey.is_complete else None)
            self._roster.update(*survey.poll())
        self._progress.wait(None)
