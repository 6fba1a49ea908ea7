"""Sharing a time budget among settings, so that each still gets its final runs."""

import math
import time
from collections.abc import Sequence

from tune_hmc.search.scheduling.setting_queue import SettingSearch

USABLE_SHARE = 0.85  # the rest covers starting workers, wrong estimates and the report
FINAL_PER_TRIAL = 1.5  # a final run also trains on the validation rows


class TimeBudget:
    """Gives every setting the same number of trials: as many as the time that is left will pay for."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._max_trials = math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def apply(self, search: SettingSearch, searches: Sequence[SettingSearch], slots: int, pace: float) -> None:
        """Before a trial starts: end its setting's search if that has had its share, else limit the trial's time."""
        left = self.seconds_left * USABLE_SHARE
        open_searches = [other for other in searches if not other.is_done]

        def needed(n_trials: int) -> float:
            """Slot-seconds for every setting to reach `n_trials`, and then to finish."""
            total = 0.0
            for other in open_searches:
                trial, final = other.job_seconds(pace)
                n_more = min(n_trials, other.history.entry.n_trials) - len(other.history.trials)
                total += max(n_more, 0) * trial + other.n_finals_left * final
            return total

        trial, final = search.job_seconds(pace)
        n_seeds = search.history.entry.n_seeds
        rounds_of_finals = math.ceil(n_seeds / slots)
        in_a_row = trial + final * rounds_of_finals
        # An estimate may be off severalfold, and a search that has been ended stays so.
        is_measured = all(other.trial_seconds for other in open_searches if other.running)
        if search.n_started and is_measured and needed(search.n_started + 1) > left * slots:
            self._max_trials = min(self._max_trials, search.n_started)  # else the last ones would share what is left
        if search.n_started >= self._max_trials or (search.trial_seconds and in_a_row > left):
            search.end_search()
            return
        # A trial's length bounds that of its final runs, so this also shortens those where time is very short.
        own_share = (trial + n_seeds * final) / max(needed(1), trial + n_seeds * final)
        search.max_trial_seconds = min(
            left * slots * own_share / (1 + FINAL_PER_TRIAL * n_seeds), left / (1 + FINAL_PER_TRIAL * rounds_of_finals)
        )
