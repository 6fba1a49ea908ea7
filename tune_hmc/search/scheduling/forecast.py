"""How long jobs will take: the learner's estimate times the measured pace, until a setting's own jobs are measured."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from tune_hmc.runs.entries import JobEntry
from tune_hmc.search.scheduling.setting import Setting

RECENT_TRIALS = 20
MAX_TRUSTED_PACE = 2
MAX_WASTE = 4
NEARLY_DONE = 0.9  # a job that is overdue still has a little to go


class Forecast:
    def __init__(self) -> None:
        self._by_model: defaultdict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
        """Measured and estimated seconds."""
        self._first_ended: float | None = None
        self._last_ended = self._busy_since = 0.0

    @property
    def has_measured(self) -> bool:
        return bool(self._by_model)

    def learn(self, setting: Setting, entry: JobEntry, slots: int) -> None:
        """How far the estimate of this trial or final run was off tells how far the others will be."""
        estimate = setting.planned.seconds(entry.kind, on_gpu=setting.gpu_share > 0)
        self._by_model[setting.entry.tuned_as] += entry.seconds, estimate
        self._last_ended = time.monotonic()
        if self._first_ended is None:  # until then, the time goes into starting workers
            self._first_ended = self._last_ended
        else:
            self._busy_since += entry.seconds / slots

    def seconds(self, setting: Setting, kind: str, trial: int | None = None) -> float:
        """Of one of its trials, or of a final run: that of this trial, or else of the best."""
        record = setting.record
        trial = record.best_number if trial is None else trial
        if kind == "trial" and record.trials:
            return fmean(past.seconds for past in islice(reversed(record.trials.values()), RECENT_TRIALS))
        if kind == "final" and (finals := record.successful_finals(trial)):
            return fmean(final.seconds for final in finals)
        if kind == "final" and trial in record.trials:
            tried = record.trials[trial]
            by_epochs = setting.planned.final_seconds(tried.seconds / tried.epochs, tried.best_epoch or 1)
            return max(by_epochs, tried.seconds * final_per_trial_so_far(setting))
        measured, estimated = self._by_model.get(setting.entry.tuned_as, (self._pace, 1.0))
        return float(measured / (estimated or 1)) * setting.planned.seconds(kind, on_gpu=setting.gpu_share > 0)

    def least_seconds(self, setting: Setting) -> float:
        """Of the shortest trial that is worth running, and of its final run."""
        # A first job also waits for kernels to compile, so a slow pace may say little about the next.
        return setting.planned.least_seconds(on_gpu=setting.gpu_share > 0) * min(self._pace, MAX_TRUSTED_PACE)

    def seconds_to_finish(self, setting: Setting, max_trials: float = np.inf) -> float:
        """On one slot, if its search ends after so many trials in all."""
        n_trials = min(max_trials, setting.n_started + len(setting.proposals)) - len(setting.record.trials)
        of_finals = len(setting.seeds_left) * self.seconds(setting, "final")
        return max(0, n_trials) * self.seconds(setting, "trial") + of_finals

    def seconds_left(
        self,
        settings: Sequence[Setting],
        running: Sequence[tuple[Setting | None, str, float]],
        slots: Callable[[float], int],
    ) -> float | None:
        """`running` has each job's setting, kind and seconds so far. `slots` are for a share of a GPU."""
        if not self.has_measured:
            return None
        shared = in_a_row = 0.0
        for setting in settings:
            own = [(kind, so_far) for other, kind, so_far in running if other is setting and kind != "ensemble"]
            done = [min(so_far, NEARLY_DONE * self.seconds(setting, kind)) for kind, so_far in own]
            shared += (self.seconds_to_finish(setting) - sum(done)) / slots(setting.gpu_share)
            # However many slots there are, a setting's final runs wait for its last trial.
            last_trial = self.seconds(setting, "trial") if setting.is_searching else 0
            last_final = self.seconds(setting, "final") if setting.seeds_left else 0
            in_a_row = max(in_a_row, last_trial + last_final - min(done, default=0))
        return max(shared * self._waste, in_a_row)

    @property
    def _waste(self) -> float:
        """The time on the clock for each second in which all slots run trials and final runs."""
        if self._first_ended is None or not self._busy_since:
            return 1.0
        return float(np.clip((self._last_ended - self._first_ended) / self._busy_since, 1, MAX_WASTE))

    @property
    def _pace(self) -> float:
        """Measured over estimated seconds, of the middle model: one that is far off says little about the others."""
        paces = [float(measured / estimated) for measured, estimated in self._by_model.values() if estimated]
        return median(paces) if paces else 1.0


def final_per_trial_so_far(setting: Setting) -> float:
    """Its final runs' seconds over their trials', or 0. Scoring a large test split can take as long as training."""
    record = setting.record
    finals = [final for trial in record.finals if trial in record.trials for final in record.successful_finals(trial)]
    of_trials = sum(record.trials[final.trial].seconds for final in finals)
    return sum(final.seconds for final in finals) / of_trials if of_trials else 0.0
