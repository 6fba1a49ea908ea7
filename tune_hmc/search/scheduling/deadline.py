"""Keeping a time budget. Trials end early enough for the other three stages, and every dataset gets a result."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from tune_hmc.search.capacity import NO_WORKER
from tune_hmc.search.planning.planned_setting import FEWEST_EPOCHS
from tune_hmc.search.scheduling.pace import Pace
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.stages import Stages
from tune_hmc.support.errors import RunError
from tune_hmc.training.jobs import Work

GRACE = 0.08  # of the budget: so long after the deadline, a job that is running may still finish
ENDING_SECONDS = 10  # to stop Ray and to write the report


@dataclass(frozen=True)
class Deadline:
    start: float
    budget: float = math.inf
    pace: Pace = field(default_factory=Pace)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.start + self.budget - time.monotonic())

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self.start + (1 + GRACE) * self.budget

    def stall_seconds(self, given: float | None = None) -> float:
        """By default ten minutes, or a tenth of a short budget. Compiling the kernels takes a minute."""
        return given or min(600, max(60, self.budget / 10))

    def check_wait(self, what: str) -> None:
        """Call it while no node is up."""
        if self.is_overdue:
            raise RunError(f"the time budget ran out while waiting for {what}. {NO_WORKER}")

    def least_seconds(self, datasets: Collection[Stages], slots: int) -> float:
        """To give each dataset that has no result one, with its cheapest model."""
        seconds = [self.pace.least_seconds(setting) for setting in filter(None, map(self._surest, datasets))]
        return max([0.0, *seconds, sum(seconds) / slots])

    def trial_limit(self, setting: Setting, datasets: dict[str, Stages], slots: int) -> float | None:
        """The longest that this setting's next trial may take. None if there is no time for one."""
        if self.budget == math.inf:
            return math.inf
        stages = datasets[setting.record.entry.dataset]
        left = self._spare_seconds(datasets.values(), slots)
        n_seeds = setting.record.entry.n_seeds
        # A trial's length bounds that of its final runs.
        per_trial = max(setting.planned.final_seconds(1 / FEWEST_EPOCHS, FEWEST_EPOCHS), setting.record.final_per_trial)
        limit = left / (1 + per_trial * math.ceil(n_seeds / slots))
        others = [other for each in datasets.values() for other in each.settings.values() if other is not setting]
        others = [other for other in others if other.planned.is_asked_for and not self._is_too_dear(other, left)]
        if setting.record.trials:
            # An estimate may be off severalfold, so a first trial that is running ends no other setting's search.
            measured = (other for other in others if other.record.trials or not other.running_trials)
            owed = sum(self._seconds(other, stages.trials_owed(setting, other)) for other in measured)
            seconds = self.pace.trial_seconds(setting)
            return limit if seconds <= limit and seconds + owed <= left * slots else None
        if self._is_too_dear(setting, left) and (setting.n_started or setting is not self._surest(stages)):
            return None
        # Where time is very short, the first trials share it.
        own = self._seconds(setting, 1)
        untried = (other for other in others if not other.record.trials)
        sharing = (other for other in untried if other.n_started or stages.trials_owed(setting, other))
        owed = sum(min(left, self._seconds(other, 1)) for other in sharing)
        return min(limit, left * slots * own / ((own + owed) or 1) / (1 + per_trial * n_seeds))

    def allows(self, work: Work, datasets: dict[str, Stages], slots: int) -> bool:
        """Whether there is time for a job that is no new trial."""
        stages = datasets[work.key.dataset]
        setting = stages.settings.get(work.key.model)
        if not setting:  # what the search was for, so it may run into the grace
            return not self.is_overdue
        if work.key.seed and work.key.seed >= setting.record.entry.n_seeds:  # a member's further seed
            return self.pace.final_seconds(setting, work.key.trial) < self._spare_seconds(datasets.values(), slots)
        return self.seconds_left > 0 or setting is self._surest(stages)

    def is_in_vain(self, work: Work, stages: Stages, seconds_so_far: float) -> bool:
        """Whether a running job can no longer be of use."""
        if work.kind != "trial":
            return self.is_overdue and _has_result(stages)
        record = stages.settings[work.key.model].record
        final = seconds_so_far * max(1 / max(1, record.entry.protocol.folds - 1), record.final_per_trial)
        has_another = any(other.record.best for other in stages.settings.values())
        return has_another and self.seconds_left <= (final if record.entry.n_seeds else 0)

    def _spare_seconds(self, datasets: Collection[Stages], slots: int) -> float:
        """What is left beyond the time that selecting, training and building would take if the search ended now."""
        finals = [seconds for stages in datasets for seconds in self._last_finals(stages)]
        upkeep = [self._upkeep(stages) for stages in datasets]
        tried = (setting for stages in datasets for setting in stages.settings.values() if setting.record.trials)
        running = sum(len(setting.running_trials) * self.pace.trial_seconds(setting) / 2 for setting in tried)
        side_by_side = (running + sum(finals) + sum(upkeep) - max(upkeep)) / slots
        kept_back = max([side_by_side, *finals]) + max(upkeep) + min(ENDING_SECONDS, self.budget / 30)
        return max(0.0, self.seconds_left - kept_back)

    def _last_finals(self, stages: Stages) -> list[float]:
        """Of each setting's winner, and of as many members as there are now: the last selection may want others."""
        settings = stages.settings
        winners = [self.pace.final_seconds(setting) for setting in settings.values() for _ in setting.seeds_left]
        counts = stages.last_member_seeds() if stages.is_searching else {}
        members = [
            (settings[trial.model], trial.trial, seed) for trial, count in counts.items() for seed in range(count)
        ]
        return winners + [
            self.pace.final_seconds(setting, trial)
            for setting, trial, seed in members
            if not (len(counts) == 1 and seed in setting.seeds_left)  # a lone member is the winner
        ]

    def _upkeep(self, stages: Stages) -> float:
        """The seconds of a selection and a build. Until one is measured, it counts as half a cheap final run."""
        tried = (setting for setting in stages.settings.values() if setting.record.best)
        guess = min(map(self.pace.final_seconds, tried), default=0) / 2
        jobs = stages.selection, stages.record.last_ensembles.get(stages.dataset)
        return sum(1.5 * job.seconds if job else guess for job in jobs)

    def _seconds(self, setting: Setting, n_trials: int) -> float:
        """Of so many more trials, and of the final runs that are not yet kept back."""
        n_finals = 0 if setting.record.trials or not n_trials else setting.record.entry.n_seeds
        return n_trials * self.pace.trial_seconds(setting) + n_finals * self.pace.final_seconds(setting)

    def _is_too_dear(self, setting: Setting, seconds: float) -> bool:
        return not setting.record.trials and self.pace.least_seconds(setting) > seconds

    def _surest(self, stages: Stages) -> Setting | None:
        """While a dataset has no result: its best setting so far, or else its cheapest. That runs whatever the time."""
        if _has_result(stages):
            return None
        settings = [setting for setting in stages.settings.values() if setting.is_searching or setting.seeds_left]
        if scores := {setting: setting.record.best.score or 0.0 for setting in settings if setting.record.best}:
            return max(scores, key=scores.__getitem__)
        return min(settings, key=self.pace.least_seconds, default=None)


def _has_result(stages: Stages) -> bool:
    records = (setting.record for setting in stages.settings.values() if setting.planned.is_asked_for)
    return any(record.results if record.entry.n_seeds else record.best for record in records)
