"""Ending a search on time, with a predictor for every dataset. Every decision about time is made here."""

import math
import time

from tune_hmc.runs.entries import Key
from tune_hmc.search.planning.planned_setting import FEWEST_EPOCHS
from tune_hmc.search.scheduling.forecast import Forecast, final_per_trial_so_far
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.wanted import DatasetNeeds
from tune_hmc.training.jobs import Job, Work

USABLE_SHARE = 0.85  # the rest covers starting workers, wrong estimates, the ensemble and the report
GRACE = 0.08  # of the budget: so long after the deadline, a job that is running may still finish
ENDING_SECONDS = 10  # to stop Ray and to write the report


class TimeBudget:
    def __init__(self, deadline: float, seconds: float, datasets: dict[str, DatasetNeeds], forecast: Forecast) -> None:
        self._deadline = deadline
        self._seconds = seconds
        self._datasets = datasets
        self._by_dataset = {
            name: [setting for setting in needs.settings.values() if setting.planned.is_asked_for]
            for name, needs in datasets.items()
        }
        self._settings = [setting for settings in self._by_dataset.values() for setting in settings]
        self._forecast = forecast
        self._max_trials = math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def longest_trial_seconds(self) -> float:
        """The most that a trial counts for when the next is chosen, since a very long one would be cut short."""
        return self._seconds / 4

    def least_seconds(self, slots: int) -> float:
        """To give each dataset that has no result one, with its cheapest model."""
        seconds = [self._forecast.least_seconds(each) for each in filter(None, map(self._surest, self._by_dataset))]
        return max([0.0, *seconds, sum(seconds) / slots])

    def has_time_for(self, work: Work, setting: Setting | None) -> bool | None:
        """None if that cannot be told yet: nothing is given up on a mere estimate."""
        dataset = work.key.dataset
        if setting and setting is self._surest(dataset):
            return True  # whatever the time, since its dataset has no result yet
        if not setting:  # what the search was for, so it may run into the grace
            return time.monotonic() + self._blending_seconds(dataset) / 2 < self._deadline + GRACE * self._seconds
        if not self.seconds_left:
            return False
        if work.key.seed and work.key.seed >= setting.entry.n_seeds:  # a member's further seed
            seconds = self._forecast.seconds(setting, "final", work.key.trial)
            return seconds + self._blending_seconds(dataset) < self.seconds_left
        if setting.n_started or setting.record.finals or self._has_room_for(setting):
            return True
        return False if self._forecast.has_measured or self._has_result(dataset) else None

    def grant_trial(self, setting: Setting, slots: int) -> bool:
        """False if the setting has had its share. Otherwise this limits the trial's time."""
        if self._datasets[setting.entry.dataset].blending.is_the_aim:
            return self._grant_for_the_ensemble(setting, slots)
        return self._grant_equally(setting, slots)

    def _grant_for_the_ensemble(self, setting: Setting, slots: int) -> bool:
        """Any trial may start while it leaves time for the final runs that are known to be needed, and for its own."""
        forecast = self._forecast
        finals = self._closing_finals()
        running = sum(len(other.running_trials) * forecast.seconds(other, "trial") / 2 for other in self._settings)
        blending = [self._blending_seconds(dataset) for dataset in self._datasets]
        shared = (running + sum(finals) + sum(blending) - max(blending)) / slots
        closing = max([shared, *finals]) + max(blending)
        left = self.seconds_left - closing - min(ENDING_SECONDS, self.seconds_left / 10)
        final_per_trial = _final_per_trial(setting)
        setting.max_trial_seconds = left / (1 + final_per_trial * min(1, setting.entry.n_seeds))
        if setting is self._surest(setting.entry.dataset) and not setting.n_started:
            return True
        if setting.record.trials:
            return forecast.seconds(setting, "trial") <= setting.max_trial_seconds
        return forecast.least_seconds(setting) <= left

    def _closing_finals(self) -> list[float]:
        """The seconds of each that would be wanted if the search ended now."""
        finals: dict[Key, float] = {}
        for needs in self._datasets.values():
            keys = needs.finals_of_members(is_closing=True)
            for setting in self._by_dataset[needs.name]:
                best = setting.record.best
                done = setting.record.finals.get(setting.record.best_number or 0, {})
                keys += [best.key._replace(seed=seed) for seed in setting.seeds_left if best and seed not in done]
            finals |= {key: self._forecast.seconds(needs.settings[key.model], "final", key.trial) for key in keys}
        return list(finals.values())

    def _blending_seconds(self, dataset: str) -> float:
        """Of a selection and of an ensemble. Until one is measured, each counts as half a cheap final run."""
        blending = self._datasets[dataset].blending
        tried = [setting for setting in self._by_dataset[dataset] if setting.record.best]
        guess = min((self._forecast.seconds(setting, "final") for setting in tried), default=0) / 2
        return sum(1.5 * job.seconds if job else guess for job in (blending.selection, blending.built))

    def _grant_equally(self, setting: Setting, slots: int) -> bool:
        """Every setting gets the same number of trials: as many as the time that is left will pay for."""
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
        final_per_trial = _final_per_trial(setting)
        own_share = (trial + n_seeds * final) / (max(needed(1), trial + n_seeds * final) or 1)
        setting.max_trial_seconds = min(
            left * slots * own_share / (1 + final_per_trial * n_seeds), left / (1 + final_per_trial * rounds_of_finals)
        )
        return True

    def is_in_vain(self, job: Job, setting: Setting | None, seconds_so_far: float) -> bool:
        """Whether a running job can no longer be of use."""
        if setting and job.kind == "trial":
            has_another = any(other.record.best for other in self._by_dataset[job.dataset])
            least_per_trial = 1 / max(1, setting.entry.protocol.folds - 1)
            final = seconds_so_far * max(least_per_trial, final_per_trial_so_far(setting))
            return has_another and self.seconds_left < (final if setting.entry.n_seeds else 1e-9)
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


def _final_per_trial(setting: Setting) -> float:
    """How many times as long as a trial its final run may take."""
    return max(setting.planned.final_seconds(1 / FEWEST_EPOCHS, FEWEST_EPOCHS), final_per_trial_so_far(setting))
