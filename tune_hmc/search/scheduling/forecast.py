"""How long the jobs that are left will take: measured where that is possible, and else estimated."""

from statistics import fmean

from tune_hmc.runs.entries import JobEntry
from tune_hmc.search.scheduling.setting_queue import SettingQueue

RECENT_TRIALS = 20
MAX_TRUSTED_PACE = 2


class Forecast:
    def __init__(self) -> None:
        self._measured = self._estimated = 0.0

    @property
    def has_measured(self) -> bool:
        return self._estimated > 0

    def learn(self, queue: SettingQueue, entry: JobEntry) -> None:
        """How far the estimate of this trial or final run was off tells how far the others will be."""
        trial, final = queue.planned.seconds(on_gpu=queue.gpu_share > 0)
        self._measured += entry.seconds
        self._estimated += trial if entry.key.seed is None else final

    @property
    def _pace(self) -> float:
        """Measured over estimated seconds."""
        return self._measured / self._estimated if self.has_measured else 1.0

    def least_seconds(self, queue: SettingQueue) -> float:
        """Of the shortest trial that is worth running, and of its final run."""
        estimate = queue.planned.least_seconds(on_gpu=queue.gpu_share > 0)
        # A first job also waits for kernels to compile, so a slow pace may say little about the next.
        return estimate * min(self._pace, MAX_TRUSTED_PACE)

    def job_seconds(self, queue: SettingQueue) -> tuple[float, float]:
        """Of a trial, and of a final run."""
        trial, final = (self._pace * seconds for seconds in queue.planned.seconds(on_gpu=queue.gpu_share > 0))
        record, size = queue.record, queue.planned.size
        if record.trials:
            trial = fmean(past.seconds for past in list(record.trials.values())[-RECENT_TRIALS:])
        if best := record.best:
            per_epoch = best.seconds / best.epochs / record.entry.protocol.folds
            # A final run also trains on the validation rows, and its metrics take about one more epoch.
            final = per_epoch * ((best.best_epoch or 1) + 1) * (1 + size.valid / size.train)
        return trial, final

    def seconds_to_finish(self, queue: SettingQueue, n_trials: int | None = None) -> float:
        """On one slot, if its search ends after `n_trials` in all."""
        trial, final = self.job_seconds(queue)
        planned = queue.record.entry.n_trials
        n_more = min(planned, planned if n_trials is None else n_trials) - len(queue.record.trials)
        return max(0, n_more) * trial + queue.n_finals_left * final
