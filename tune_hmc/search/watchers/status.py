"""What `status` shows of a search: the jobs that are running, the time that is left, and the GPU hours so far."""

import math
import time
from pathlib import Path

from tune_hmc.runs import activity
from tune_hmc.runs.activity import Activity, RunningJob
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.scheduling.setting import Setting

REFRESH_SECONDS = 2
WRITE_SECONDS = 60  # a kill loses no more than this
MAX_WASTE = 4
NEARLY_DONE = 0.9  # a job that is overdue still has a little to go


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


def open_settings(scheduler: Scheduler) -> list[Setting]:
    work = [*scheduler.running, *(each for stages in scheduler.datasets.values() for each in stages.wanted)]
    busy = set(map(scheduler.setting_of, work))
    return [setting for setting in scheduler.settings if setting in busy]


def seconds_left(scheduler: Scheduler) -> float | None:
    deadline = scheduler.deadline
    if not deadline.pace.is_measured:
        return None
    shared = in_a_row = 0.0
    for setting in open_settings(scheduler):
        seconds = {"trial": deadline.pace.trial_seconds(setting), "final": deadline.pace.final_seconds(setting)}
        n_trials = setting.n_trials_to_start + len(setting.running_trials)
        n_finals = setting.record.entry.n_seeds if n_trials else len(setting.seeds_left)
        done = [
            min(time.monotonic() - since, NEARLY_DONE * seconds[work.kind])
            for work, (_, node, since) in scheduler.running.items()
            if node and work.kind in seconds and work.key[:2] == setting.planned.key
        ]
        to_do = n_trials * seconds["trial"] + n_finals * seconds["final"] - sum(done)
        shared += to_do / scheduler.slots(setting.gpu_share)
        # However many slots there are, a setting's final runs wait for its last trial.
        last = bool(n_trials) * seconds["trial"] + bool(n_finals) * seconds["final"]
        in_a_row = max(in_a_row, last - min(done, default=0))
    return min(deadline.seconds_left, max(shared * _waste(scheduler), in_a_row))


def _waste(scheduler: Scheduler) -> float:
    """The time on the clock for each second in which all slots are busy. Until the first job ends, workers start."""
    jobs = scheduler.finished
    slots = {setting.planned.key: scheduler.slots(setting.gpu_share) for setting in scheduler.settings}
    busy = sum(job.seconds / slots[job.dataset, job.model] for job in jobs[1:] if (job.dataset, job.model) in slots)
    return min(MAX_WASTE, max(1, (jobs[-1].finished_at - jobs[0].finished_at) / busy)) if busy else 1.0
