"""How long jobs will take: as long as the setting's own have, or else the learner's estimate at the measured pace."""

from collections import defaultdict
from itertools import islice
from statistics import fmean, median

from tune_hmc.runs.entries import JobEntry
from tune_hmc.search.scheduling.setting import Setting

RECENT_TRIALS = 20
MAX_TRUSTED_PACE = 2


class Pace:
    def __init__(self) -> None:
        self._measured: defaultdict[str, float] = defaultdict(float)
        self._estimated: defaultdict[str, float] = defaultdict(float)

    @property
    def is_measured(self) -> bool:
        return bool(self._measured)

    def learn(self, setting: Setting, job: JobEntry) -> None:
        """How far the estimate of this trial or final run was off tells how far the others will be."""
        if estimate := setting.planned.seconds(job.kind, on_gpu=setting.gpu_share > 0):
            self._measured[setting.record.entry.tuned_as] += job.seconds
            self._estimated[setting.record.entry.tuned_as] += estimate

    def trial_seconds(self, setting: Setting) -> float:
        recent = [trial.seconds for trial in islice(reversed(setting.record.trials.values()), RECENT_TRIALS)]
        return fmean(recent) if recent else self._estimate(setting, "trial")

    def final_seconds(self, setting: Setting, trial: int | None = None) -> float:
        """With the configuration of this trial, or else of the best."""
        record = setting.record
        trial = record.best_number if trial is None else trial
        if finals := record.successful_finals(trial):
            return fmean(final.seconds for final in finals)
        if trial not in record.trials:
            return self._estimate(setting, "final")
        tried = record.trials[trial]
        by_epochs = setting.planned.final_seconds(tried.seconds / tried.epochs, tried.best_epoch or 1)
        return max(by_epochs, tried.seconds * record.final_per_trial)

    def least_seconds(self, setting: Setting) -> float:
        """Of the shortest trial that is worth running, and of its final run."""
        # A first job also waits for kernels to compile, so a slow pace may say little about the next.
        return setting.planned.least_seconds(on_gpu=setting.gpu_share > 0) * min(self._usual(), MAX_TRUSTED_PACE)

    def _estimate(self, setting: Setting, kind: str) -> float:
        model = setting.record.entry.tuned_as
        pace = self._measured[model] / self._estimated[model] if model in self._measured else self._usual()
        return pace * setting.planned.seconds(kind, on_gpu=setting.gpu_share > 0)

    def _usual(self) -> float:
        """That of the middle model, since one that is far off says little about the others."""
        return median([self._measured[model] / self._estimated[model] for model in self._measured] or [1.0])
