"""What every source of jobs has: the jobs that are running, and those that must run again."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from tune_hmc.runs.entries import JobEntry, Key
from tune_hmc.training.jobs import Job, Outcome

MAX_TIMES_LOST = 5  # a job that keeps losing its worker is probably what kills it


class JobQueue(ABC):
    def __init__(self, name: str, gpu_share: float) -> None:
        self.name, self.gpu_share = name, gpu_share
        self.running: dict[Key, Job] = {}
        self._to_repeat: list[Job] = []
        self.is_out_of_time = False
        """Then it starts nothing more. The next command goes on from there."""

    @property
    @abstractmethod
    def has_new_job(self) -> bool: ...

    @abstractmethod
    def _new_job(self) -> Job: ...

    @abstractmethod
    def _record(self, entry: JobEntry, outcome: Outcome) -> None: ...

    @property
    def has_work(self) -> bool:
        return not self.is_out_of_time and (bool(self._to_repeat) or self.has_new_job)

    @property
    def is_done(self) -> bool:
        return not self.running and not self.has_work

    def _run_out_of_time(self, job: Job) -> None:
        self.is_out_of_time = True

    def next_job(self) -> Job:
        job = self._to_repeat.pop() if self._to_repeat else self._new_job()
        self.running[job.key] = job
        return job

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Record the job. If it was not to blame for its end, give None instead: it runs again, now or later."""
        del self.running[job.key]
        if outcome.state == "out of time":
            self._run_out_of_time(job)
            return None
        if outcome.state == "lost" and job.times_lost < MAX_TIMES_LOST:
            self._to_repeat.append(replace(job, times_lost=job.times_lost + 1))
            return None
        if outcome.state == "out of memory" and 0 < job.gpu_share < 1:
            next_larger = min(1.0, 2.0 ** (math.floor(math.log2(job.gpu_share)) + 1))
            self.gpu_share = max(self.gpu_share, next_larger)  # the later jobs would mostly run out too
            self._to_repeat.append(replace(job, gpu_share=self.gpu_share))
            return None
        entry = outcome.entry.model_copy(update={"finished_at": time.time()})
        self._record(entry, outcome)
        return entry
