"""Adding the time for which a search holds GPUs, and uses them, to its record."""

import time

from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.scheduling.scheduler import Scheduler

WRITE_SECONDS = 60  # a kill loses no more than this


class GpuMeter:
    def __init__(self, scheduler: Scheduler, writer: RecordWriter) -> None:
        self._scheduler = scheduler
        self._writer = writer
        self._measured = self._written = time.monotonic()

    def update(self) -> None:
        now = time.monotonic()
        seconds = now - self._measured
        self._measured = now
        usage = self._writer.record.run.gpu_time
        usage.held += seconds * self._scheduler.capacity.n_gpus_held
        usage.used += seconds * sum(job.gpu_share for job, node, _ in self._scheduler.running.values() if node)
        if now > self._written + WRITE_SECONDS:
            self.close()

    def close(self) -> None:
        self._written = time.monotonic()
        if self._writer.record.run.gpu_time.held:
            self._writer.declare(self._writer.record.run)
