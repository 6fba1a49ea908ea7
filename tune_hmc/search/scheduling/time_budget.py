"""Ending a search on time, with a predictor for every dataset. Every decision about time is made here."""

import math
import time
from collections.abc import Sequence

from tune_hmc.search.planning.planned_setting import FEWEST_EPOCHS
from tune_hmc.search.scheduling.forecast import Forecast
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.training.jobs import Job, Work

USABLE_SHARE = 0.85  # the rest covers starting workers, wrong estimates, the ensemble and the report
GRACE = 0.1  # of the budget: so long after the deadline, a job that is running may still finish


class TimeBudget:
    """Gives every setting the same number of trials: as many as the time that is left will pay for."""

    def __init__(self, deadline: float, seconds: float, settings: Sequence[Setting], forecast: Forecast) -> None:
        self._deadline = deadline
        self._seconds = seconds
        self._settings = settings
        self._forecast = forecast
        self._max_trials = math.inf
        self._by_dataset: dict[str, list[Setting]] = {}
        for setting in settings:
            self._by_dataset.setdefault(setting.entry.dataset, []).append(setting)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def least_seconds(self, slots: int) -> float:
        """To give each dataset that has no result one, with its cheapest model."""
        seconds = [self._forecast.least_seconds(each) for each in filter(None, map(self._surest, self._by_dataset))]
        return max([0.0, *seconds, sum(seconds) / slots])

    def has_time_for(self, work: Work, setting: Setting | None) -> bool | None:
        """None if that cannot be told yet: nothing is given up on a mere estimate."""
        dataset = work.key.dataset
        if setting and setting is self._surest(dataset):
            return True  # whatever the time, since its dataset has no result yet
        if not self.seconds_left:
            return False
        if not setting or setting.n_started or setting.record.finals or self._has_room_for(setting):
            return True
        return False if self._forecast.has_measured or self._has_result(dataset) else None

    def grant_trial(self, setting: Setting, slots: int) -> bool:
        """False if the setting has had its share. Otherwise this limits the trial's time."""
        forecast = self._forecast
        left = self.seconds_left * USABLE_SHARE
        rivals = [other for other in self._settings if other is setting or other.n_started or self._has_room_for(other)]

        def needed(n_trials: int) -> float:
            """Slot-seconds for every setting to reach `n_trials`, and then to finish."""
            return sum(forecast.seconds_to_finish(other, n_trials) for other in rivals)

        trial = forecast.seconds(setting, "trial")
        final = forecast.seconds(setting, "final")
        n_seeds = setting.entry.n_seeds
        rounds_of_finals = math.ceil(n_seeds / slots)
        # An estimate may be off severalfold, and a search that has been ended stays so.
        is_measured = all(other.record.trials for other in rivals if other.running_trials)
        if setting.n_started and is_measured and needed(setting.n_started + 1) > left * slots:
            self._max_trials = min(self._max_trials, setting.n_started)  # else the last ones would share what is left
        if setting.n_started >= self._max_trials or (setting.record.trials and trial + final * rounds_of_finals > left):
            return False
        # A trial's length bounds that of its final runs, so this also shortens those where time is very short.
        final_per_trial = setting.planned.final_seconds(1 / FEWEST_EPOCHS, FEWEST_EPOCHS)
        own_share = (trial + n_seeds * final) / (max(needed(1), trial + n_seeds * final) or 1)
        setting.max_trial_seconds = min(
            left * slots * own_share / (1 + final_per_trial * n_seeds), left / (1 + final_per_trial * rounds_of_finals)
        )
        return True

    def is_in_vain(self, job: Job, setting: Setting | None, seconds_so_far: float) -> bool:
        """Whether a running job can no longer be of use."""
        if setting and job.kind == "trial":  # its final run would take at least as long again
            has_another = any(other.record.best for other in self._by_dataset[job.dataset])
            return has_another and self.seconds_left < (seconds_so_far if setting.entry.n_seeds else 1e-9)
        return time.monotonic() > self._deadline + GRACE * self._seconds and self._has_result(job.dataset)

    def _has_room_for(self, setting: Setting) -> bool:
        """For a first, short trial, and its final run."""
        return self._forecast.least_seconds(setting) <= self.seconds_left * USABLE_SHARE

    def _surest(self, dataset: str) -> Setting | None:
        """While a dataset has no result: its best setting so far, or else its cheapest that is still open."""
        if self._has_result(dataset):
            return None
        settings = [setting for setting in self._by_dataset[dataset] if setting.is_searching or setting.seeds_left]
        if scores := {setting: setting.record.best.score or 0.0 for setting in settings if setting.record.best}:
            return max(scores, key=scores.__getitem__)
        return min(settings, key=self._forecast.least_seconds, default=None)

    def _has_result(self, dataset: str) -> bool:
        records = (setting.record for setting in self._by_dataset[dataset])
        return any(record.results if record.entry.n_seeds else record.best for record in records)
