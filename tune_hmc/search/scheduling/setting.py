"""A setting while a search runs: its record, and the trials that it has still to start."""

import math
from collections import deque
from functools import cached_property, partial
from itertools import count

from tune_hmc.runs.entries import TrialEntry
from tune_hmc.runs.record import Record
from tune_hmc.search.methods.siblings import siblings_winners
from tune_hmc.search.methods.study import Study
from tune_hmc.search.planning.planned_setting import PlannedSetting


class Setting:
    def __init__(self, planned: PlannedSetting, run: Record, gpu_share: float) -> None:
        self.planned = planned
        self.record = run.settings[planned.entry.dataset, planned.entry.model]
        self.entry = self.record.entry
        self.gpu_share = gpu_share
        self.max_trial_seconds = math.inf
        self.searched_seconds = sum(trial.seconds for trial in self.record.trials.values())
        self._run = run
        settled = self.record.settled_proposals
        unsettled = (proposal for proposal in count() if proposal not in settled)
        n_wanted = self.record.n_trials_left if planned.is_asked_for else 0
        self.proposals = deque(next(unsettled) for _ in range(n_wanted))
        self.running_trials: set[int] = set()
        self._free_numbers = (number for number in count() if number not in self.record.trials)

    @cached_property
    def study(self) -> Study:
        siblings = partial(siblings_winners, self.entry, self._run)
        cost = partial(self.planned.epoch_seconds, on_gpu=self.gpu_share > 0)
        return Study(self.entry, self.record.trials.values(), siblings, cost)

    @property
    def is_searching(self) -> bool:
        return bool(self.proposals or self.running_trials)

    @property
    def n_started(self) -> int:
        """Of its trials."""
        return len(self.record.trials) + len(self.running_trials)

    @property
    def seeds_left(self) -> list[int]:
        """Of its best trial's final runs. While it is searched, that may still be any trial."""
        if not self.planned.is_asked_for:
            return []
        if self.is_searching:
            return list(range(self.entry.n_seeds))
        if (best := self.record.best_number) is None:
            return []
        return [seed for seed in range(self.entry.n_seeds) if seed not in self.record.finals.get(best, {})]

    def start_trial(self) -> tuple[int, int]:
        """Gives its number, and that of its proposal."""
        number = next(self._free_numbers)
        self.running_trials.add(number)
        return number, self.proposals.popleft()

    def end_trial(self, number: int, entry: TrialEntry | None) -> None:
        """`entry` is None if it was given up."""
        self.running_trials.remove(number)
        if entry:
            self.study.tell(entry)
            self.searched_seconds += entry.seconds
        if not self.is_searching:
            del self.study  # which holds every trial
