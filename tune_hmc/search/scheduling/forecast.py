"""How long the jobs that are left will take: measured where that is possible, and else estimated."""

import time
from collections import defaultdict
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from tune_hmc.runs.entries import JobEntry
from tune_hmc.search.scheduling.setting_queue import SettingQueue

RECENT_TRIALS = 20
MAX_TRUSTED_PACE, MAX_WASTE = 2, 4
NEARLY_DONE = 0.9


class Forecast:
    def __init__(self) -> None:
        self._by_model: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
        """Measured and estimated seconds."""
        self._first_ended: float | None = None
        self._last_ended = self._busy_since = 0.0

    @property
    def has_measured(self) -> bool:
        return bool(self._by_model)

    def learn(self, queue: SettingQueue, entry: JobEntry, slots: int) -> None:
        """How far the estimate of this trial or final run was off tells how far the others will be."""
        trial, final = queue.planned.seconds(on_gpu=queue.gpu_share > 0)
        estimate = trial if entry.key.seed is None else final
        self._by_model[queue.record.entry.tuned_as] += entry.seconds, estimate
        self._last_ended = time.monotonic()
        if self._first_ended is None:  # until then, the time goes into starting workers
            self._first_ended = self._last_ended
        else:
            self._busy_since += entry.seconds / slots

    @property
    def waste(self) -> float:
        """The time on the clock for each second in which all slots run trials and final runs."""
        if self._first_ended is None or not self._busy_since:
            return 1.0
        return float(np.clip((self._last_ended - self._first_ended) / self._busy_since, 1, MAX_WASTE))

    @property
    def _pace(self) -> float:
        """Measured over estimated seconds, of the middle model: one that is far off says little about the others."""
        paces = [float(measured / estimated) for measured, estimated in self._by_model.values() if estimated]
        return median(paces) if paces else 1.0

    def least_seconds(self, queue: SettingQueue) -> float:
        """Of the shortest trial that is worth running, and of its final run."""
        estimate = queue.planned.least_seconds(on_gpu=queue.gpu_share > 0)
        # A first job also waits for kernels to compile, so a slow pace may say little about the next.
        return estimate * min(self._pace, MAX_TRUSTED_PACE)

    def job_seconds(self, queue: SettingQueue) -> tuple[float, float]:
        """Of a trial, and of a final run."""
        measured, estimated = self._by_model.get(queue.record.entry.tuned_as, (self._pace, 1.0))
        trial, final = (
            float(measured / estimated) * seconds for seconds in queue.planned.seconds(on_gpu=queue.gpu_share > 0)
        )
        record, size = queue.record, queue.planned.size
        if record.trials:
            trial = fmean(past.seconds for past in list(record.trials.values())[-RECENT_TRIALS:])
        if best := record.best:
            per_epoch = best.seconds / best.epochs / record.entry.protocol.folds
            # A final run also trains on the validation rows, and its metrics take about one more epoch.
            final = per_epoch * ((best.best_epoch or 1) + 1) * (1 + size.valid / size.train)
        if finals := record.successful_finals(record.best_number):
            final = fmean(past.seconds for past in finals)
        return trial, final

    def seconds_done(self, queue: SettingQueue, *, is_trial: bool, so_far: float) -> float:
        """Of a running job. One that is overdue still has a little to go."""
        trial, final = self.job_seconds(queue)
        return min(so_far, NEARLY_DONE * (trial if is_trial else final))

    def seconds_in_a_row(self, queue: SettingQueue) -> float:
        trial, final = self.job_seconds(queue)
        return (trial if queue.is_searching else 0) + (final if queue.n_finals_left else 0)

    def seconds_to_finish(self, queue: SettingQueue, n_trials: int | None = None) -> float:
        """On one slot, if its search ends after `n_trials` in all."""
        trial, final = self.job_seconds(queue)
        planned = queue.record.entry.n_trials
        n_more = min(planned, planned if n_trials is None else n_trials) - len(queue.record.trials)
        return max(0, n_more) * trial + queue.n_finals_left * final
