"""Keeping the run folder's account of the running jobs up to date."""

import math
import time
from pathlib import Path

from tune_hmc.runs import activity
from tune_hmc.runs.activity import Activity, RunningJob
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.watchers.time_left import seconds_left

REFRESH_SECONDS = 2


class ActivityFile:
    def __init__(self, scheduler: Scheduler, folder: Path) -> None:
        self._scheduler = scheduler
        self._folder = folder
        self._written = -math.inf

    def update(self) -> None:
        if (now := time.monotonic()) > self._written + REFRESH_SECONDS:
            self._written = now
            running = [
                RunningJob(setting=job.name, job=job.title, node=node, seconds=now - since)
                for job, node, since in self._scheduler.running.values()
            ]
            left = seconds_left(self._scheduler)
            Activity(written_at=time.time(), running=running, seconds_left=left).write(self._folder)

    def close(self) -> None:
        (self._folder / activity.FILE_NAME).unlink(missing_ok=True)
