"""How long a search will still take, at its pace so far."""

import time

from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.scheduling.setting import Setting

MAX_WASTE = 4
NEARLY_DONE = 0.9  # a job that is overdue still has a little to go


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
