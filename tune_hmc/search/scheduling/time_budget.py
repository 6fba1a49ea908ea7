"""Ending a search on time, with a predictor for every dataset."""

import math
import time
from collections.abc import Sequence

from tune_hmc.search.scheduling.forecast import Forecast
from tune_hmc.search.scheduling.setting_queue import SettingQueue

USABLE_SHARE = 0.85  # the rest covers starting workers, wrong estimates, the ensemble and the report
FINAL_PER_TRIAL = 1.5  # a final run also trains on the validation rows
GRACE = 0.1  # of the budget: so long after the deadline, a job that is running may still finish


class TimeBudget:
    """Gives every setting the same number of trials: as many as the time that is left will pay for."""

    def __init__(self, deadline: float, seconds: float) -> None:
        self._deadline, self.seconds = deadline, seconds
        self._max_trials = math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline + GRACE * self.seconds

    def has_room_for(self, queue: SettingQueue, forecast: Forecast) -> bool:
        """For a first, short trial, and its final run."""
        return forecast.least_seconds(queue) <= self.seconds_left * USABLE_SHARE

    def apply(self, queue: SettingQueue, queues: Sequence[SettingQueue], slots: int, forecast: Forecast) -> None:
        """Before a trial starts: end its setting's search if that has had its share, else limit the trial's time."""
        left = self.seconds_left * USABLE_SHARE
        open_queues = [
            other
            for other in queues
            if not other.is_done and (other is queue or other.n_started or self.has_room_for(other, forecast))
        ]

        def needed(n_trials: int) -> float:
            """Slot-seconds for every setting to reach `n_trials`, and then to finish."""
            return sum(forecast.seconds_to_finish(other, n_trials) for other in open_queues)

        trial, final = forecast.job_seconds(queue)
        n_seeds = queue.record.entry.n_seeds
        rounds_of_finals = math.ceil(n_seeds / slots)
        in_a_row = trial + final * rounds_of_finals
        # An estimate may be off severalfold, and a search that has been ended stays so.
        is_measured = all(other.record.trials for other in open_queues if other.running)
        if queue.n_started and is_measured and needed(queue.n_started + 1) > left * slots:
            self._max_trials = min(self._max_trials, queue.n_started)  # else the last ones would share what is left
        if queue.n_started >= self._max_trials or (queue.record.trials and in_a_row > left):
            queue.end_search()
            return
        # A trial's length bounds that of its final runs, so this also shortens those where time is very short.
        own_share = (trial + n_seeds * final) / max(needed(1), trial + n_seeds * final)
        queue.max_trial_seconds = min(
            left * slots * own_share / (1 + FINAL_PER_TRIAL * n_seeds), left / (1 + FINAL_PER_TRIAL * rounds_of_finals)
        )
