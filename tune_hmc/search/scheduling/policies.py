"""The two ways to share out a dataset's trials, each with the rounds that go with it."""

import math
from collections.abc import Iterable
from functools import cached_property

from tune_hmc.runs.entries import ENSEMBLE, Key, SelectionEntry, TrialEntry
from tune_hmc.search.planning.planned_setting import PlannedSetting
from tune_hmc.search.scheduling.pace import Pace
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.stages import MAX_SEEDS, Stages
from tune_hmc.training.jobs import Work

LEAST_SHARE = 0.005  # a model that has added nothing so far may yet, with other hyperparameters
NEW_CANDIDATES = 4  # of a model. Different models gain far more than further configurations of one
SEARCH_PER_UPKEEP = 10  # trials take so many times as long as keeping the ensemble current
SMALL_GAIN = 0.05  # in the objective
WEIGHT_PER_SEED = 0.15  # the gain from a further seed falls with the square of a member's weight


def policy_for(settings: Iterable[PlannedSetting], max_members: int) -> type[Stages]:
    asked = [setting for setting in settings if setting.is_asked_for and setting.model.joins_ensemble]
    is_for_ensemble = any(setting.entry.protocol.aim == "ensemble" for setting in asked)
    return ByWeight if is_for_ensemble and max_members > 1 else EqualBudgets


class EqualBudgets(Stages):
    """To compare models, each gets the same number of trials. There is one round, among the models' winners."""

    def turn(self, work: Work, setting: Setting, pace: Pace, budget: float) -> tuple[float, ...]:
        n_failures = 0 if setting.record.best else len(setting.record.trials)
        group = n_failures, -setting.gpu_share  # a worker is reused only for the same share of a GPU
        if budget < math.inf:  # the settings take turns, so that they end level
            return *group, setting.n_started, pace.least_seconds(setting)
        # A study learns more from finished trials than from running ones, and long jobs should not come last.
        return *group, len(setting.running_trials), -setting.planned.total_seconds()

    def trials_owed(self, setting: Setting, other: Setting) -> int:
        return max(0, min(setting.n_started + 1, other.record.entry.n_trials) - other.n_started)

    def candidates_of(self, setting: Setting) -> list[TrialEntry]:
        return [setting.record.winner] if setting.record.winner and setting.record.results else []

    def score_to_beat(self, setting: Setting) -> float:
        return min(setting.record.best_scores(1))

    def is_round_over(self) -> bool:
        """Every winner is trained anyway, so the selection waits to see which of them can be members."""
        return self.record.run.asked.save_models and not (self.is_searching or self.results)

    def member_seeds(self) -> dict[Key, int]:
        if not (self.is_round_over() and self.selection and self.is_possible(self.selection)):
            return {}
        chosen = self.selection.chosen
        n_saved = [len(self.settings[trial.model].record.saveable_seeds(trial.trial)) for trial in chosen]
        return {trial: min(MAX_SEEDS, self.max_members // len(chosen), *n_saved) for trial in chosen}


class ByWeight(Stages):
    """For the best ensemble, models with more weight in it get more trials.

    The first round is one trial of the cheapest model. Each further round is at least twice as long as the last.
    The next round's trials fill the slots that the other three stages leave free.
    """

    def turn(self, work: Work, setting: Setting, pace: Pace, budget: float) -> tuple[float, ...]:
        if work.kind != "trial":
            return ()
        average = 1 / len(self.settings)
        share = self.selection.shares.get(work.key.model, average) if self.selection else average
        promise = (share + LEAST_SHARE) / (1 + setting.n_started) ** 2
        return 0, 0, min(pace.trial_seconds(setting), budget / 4) / promise  # a very long trial would be cut short

    def trials_owed(self, setting: Setting, other: Setting) -> int:
        return 0

    def candidates_of(self, setting: Setting) -> list[TrialEntry]:
        """Those that the last selection had a use for, and the best of the new ones."""
        last = self.selection
        judged = last.candidates if last else set()
        least_score = self.score_to_beat(setting)

        def is_candidate(trial: TrialEntry) -> bool:
            if trial is setting.record.best or (last and trial.key in last.chosen):
                return True
            if last and trial.key in judged:
                return trial.key in self.record.artefacts and (trial.model, trial.trial) in last.useful
            return trial.key in self.record.artefacts and (trial.score or 0.0) >= least_score

        return [trial for _, trial in sorted(setting.record.trials.items()) if is_candidate(trial)]

    def score_to_beat(self, setting: Setting) -> float:
        return min(setting.record.best_scores(NEW_CANDIDATES))

    def is_round_over(self) -> bool:
        if not (self.is_searching and (selections := self.record.selections.get(self.dataset))):
            return not (self.is_searching and self._first_trial_to_train())
        last = selections[-1]
        length = self.record.searched_seconds(self.dataset) - last.searched_seconds
        return length >= max(last.searched_seconds, SEARCH_PER_UPKEEP * last.seconds)

    def member_seeds(self) -> dict[Key, int]:
        """Further seeds wait for the last round."""
        if first := self._first_trial_to_train():
            return {first: 1}
        if not (self.makes_predictors and self.selection and self.is_possible(self.selection)):
            return {}
        if self.is_searching:
            return dict.fromkeys(self.selection.chosen, 1) if self._is_worth_building else {}
        return self.last_member_seeds()

    def last_member_seeds(self) -> dict[Key, int]:
        chosen = self.selection.chosen if self.selection and self.is_possible(self.selection) else {}
        counts = dict.fromkeys(chosen, 1)
        for count in range(2, MAX_SEEDS + 1):
            for trial in sorted(chosen, key=chosen.__getitem__, reverse=True):
                gains = self.settings[trial.model].planned.model.learner().gains_from_seeds
                if gains and chosen[trial] >= count * WEIGHT_PER_SEED and sum(counts.values()) < self.max_members:
                    counts[trial] = count
        return counts

    def selection_to_beat(self) -> SelectionEntry | None:
        """A new candidate changes which means are tried, and the best of those can be worse than the last choice."""
        return self.selection if self.selection and self.is_possible(self.selection) else None

    def has_levelled_off(self) -> bool:
        """Whether the last round gained next to nothing, on rows that no weight was chosen by.

        Every model must have been judged, and those that contribute already before that round.
        """
        last = self.selection
        if not last or last.unseen_score is None:
            return False
        untried = any(setting.is_searching and not setting.record.trials for setting in self.settings.values())
        if untried or {trial.model for trial in self.candidates} - last.shares.keys():
            return False
        contributing = {model for model, share in last.shares.items() if share}
        before = [
            earlier.unseen_score
            for earlier in self.record.selections[self.dataset]
            if earlier.searched_seconds <= last.searched_seconds / 2 and contributing <= earlier.shares.keys()
        ]
        return bool(before) and last.unseen_score < (before[-1] or 0.0) + SMALL_GAIN

    def _first_trial_to_train(self) -> Key | None:
        """The search must leave a predictor whenever it is stopped."""
        records = [setting.record for setting in self.settings.values()]
        if not self.makes_predictors or any(record.finals for record in records):
            return None
        trials = [trial for record in records for trial in record.trials.values() if trial.key in self.record.artefacts]
        return min(trials, key=lambda trial: trial.finished_at).key if trials else None

    @cached_property
    def _is_worth_building(self) -> bool:
        """Before the last round, it must gain, and take only a small share of the time."""
        assert self.selection is not None
        built = self.record.last_ensembles.get(self.dataset)
        if built and (self.selection.score or 0.0) < (built.score or 0.0) + SMALL_GAIN:
            return False
        jobs = (job for job in self.record.log if job.dataset == self.dataset and job.kind in ("final", ENSEMBLE))
        return SEARCH_PER_UPKEEP * sum(job.seconds for job in jobs) <= self.record.searched_seconds(self.dataset)
