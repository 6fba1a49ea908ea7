"""A setting at one moment of a search."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from tune_hmc.runs.record import SettingRecord
from tune_hmc.search.planning.planned_setting import PlannedSetting
from tune_hmc.training.jobs import TrialJob


@dataclass(frozen=True, eq=False)
class Setting:
    planned: PlannedSetting
    record: SettingRecord
    running_trials: list[TrialJob]
    gpu_share: float
    cut_short: Set[int]
    """The proposals for which this search had too little time. The next one runs them again."""

    @property
    def n_started(self) -> int:
        return len(self.record.trials) + len(self.running_trials)

    @cached_property
    def n_trials_to_start(self) -> int:
        is_open = self.planned.is_asked_for and not self.record.entry.stopped_by
        return max(0, self.record.n_trials_left - len(self.running_trials) - len(self.cut_short)) if is_open else 0

    @property
    def is_searching(self) -> bool:
        return bool(self.n_trials_to_start or self.running_trials)

    @property
    def next_number(self) -> int:
        taken = self.record.trials.keys() | {job.trial for job in self.running_trials}
        return next(number for number in count() if number not in taken)

    @property
    def next_proposal(self) -> int:
        taken = self.record.settled_proposals | self.cut_short | {job.proposal for job in self.running_trials}
        return next(proposal for proposal in count() if proposal not in taken)

    @property
    def seeds_left(self) -> list[int]:
        """The final runs that its best trial so far lacks."""
        best = self.record.best_number
        if best is None or not self.planned.is_asked_for:
            return []
        return [seed for seed in range(self.record.entry.n_seeds) if seed not in self.record.finals.get(best, {})]
