"""What a dataset's ensemble should be, from the record: its candidates, when to select among them, and its members."""

from dataclasses import dataclass
from functools import cached_property

from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry, Key, Part, SelectionEntry, TrialEntry
from tune_hmc.runs.record import Record
from tune_hmc.search.scheduling.setting import Setting

MAX_SEEDS = 3  # that one trial brings to an ensemble
WEIGHT_PER_SEED = 0.15  # the gain from a further seed falls with the square of a member's weight
SEARCH_PER_UPKEEP = 5  # trials take so many times as long as keeping the ensemble current
SMALL_GAIN = 0.05  # in the objective


@dataclass(frozen=True)
class Blending:
    dataset: str
    settings: dict[str, Setting]
    record: Record

    @cached_property
    def is_the_aim(self) -> bool:
        """Then every trial is a candidate. Otherwise each model's winner is, once all are done."""
        is_asked = any(each.planned.is_asked_for and each.entry.protocol.aim == "ensemble" for each in self._joining)
        return is_asked and self.max_members > 1

    @property
    def max_members(self) -> int:
        return self.record.run.asked.ensemble_size

    @property
    def selection(self) -> SelectionEntry | None:
        return self.record.last_selection(self.dataset)

    @property
    def built(self) -> EnsembleEntry | None:
        return self.record.last_ensembles.get(self.dataset)

    def candidates(self) -> list[TrialEntry]:
        chosen = self.selection.chosen if self.selection else {}
        found = []
        for record in (setting.record for setting in self._joining):
            if self.is_the_aim:
                trials = [
                    trial
                    for _, trial in sorted(record.trials.items())
                    if trial is record.best or trial.key in self.record.artefacts or trial.key in chosen
                ]
            else:
                trials = [record.winner] if record.winner and record.results else []
            # One whose final runs have all failed, or cannot be saved, could never be a member.
            found += [each for each in trials if record.saveable_seeds(each.trial) or each.trial not in record.finals]
        return found

    def next_selection(self, *, is_closing: bool) -> Key | None:
        """None if the last one still holds, or if it is too soon after it."""
        selections = self.record.selections.get(self.dataset, [])
        key = Key(self.dataset, ENSEMBLE, selections[-1].trial + 1 if selections else 0)
        candidates = {trial.key for trial in self.candidates()}
        if not selections:
            return key if len(candidates) > 1 and self.max_members > 1 else None
        last = selections[-1]
        if not self._is_still_possible(last):
            return key
        has_waited = self.searched_seconds - last.searched_seconds >= SEARCH_PER_UPKEEP * last.seconds
        return key if candidates - last.candidates and (is_closing or has_waited) else None

    def selection_to_beat(self) -> SelectionEntry | None:
        """A new candidate changes which means are tried, and the best of those can be worse than the last choice."""
        last = self.selection
        return last if self.is_the_aim and last and self._is_still_possible(last) else None

    def _is_still_possible(self, selection: SelectionEntry) -> bool:
        candidates = {trial.key for trial in self.candidates()}
        return selection.max_members == self.max_members and selection.chosen.keys() <= candidates

    def is_worth_building_early(self) -> bool:
        """While the search goes on: each time that it has doubled in length, and has gained."""
        selection = self.selection
        built = self.built
        if not (selection and built and built.selection is not None):
            return True
        if built.selection == selection.trial:
            return False
        last = next(each for each in self.record.selections[self.dataset] if each.trial == built.selection)
        since = selection.searched_seconds - last.searched_seconds
        has_gained = (selection.score or 0) > (last.score or 0) + SMALL_GAIN
        return has_gained and since >= max(last.searched_seconds, SEARCH_PER_UPKEEP * built.seconds)

    def n_seeds(self, *, is_closing: bool) -> dict[Key, int]:
        """That each chosen trial should bring."""
        chosen = self.selection.chosen if self.selection else {}
        if not chosen or any(trial.model not in self.settings for trial in chosen):
            return {}
        if not self.is_the_aim:  # the final runs are there anyway
            n_saved = (len(self.settings[trial.model].record.saveable_seeds(trial.trial)) for trial in chosen)
            return dict.fromkeys(chosen, min(MAX_SEEDS, self.max_members // len(chosen), *n_saved))
        counts = dict.fromkeys(chosen, 1)
        for count in range(2, MAX_SEEDS + 1) if is_closing else ():
            for trial in sorted(chosen, key=chosen.__getitem__, reverse=True):
                gains = self.settings[trial.model].planned.model.learner().gains_from_seeds
                if gains and chosen[trial] >= count * WEIGHT_PER_SEED and sum(counts.values()) < self.max_members:
                    counts[trial] = count
        return counts

    def parts(self, *, is_closing: bool) -> list[Part] | None:
        """The members, from the final runs that have ended. None while a chosen trial has none."""
        assert self.selection is not None
        parts = []
        counts = self.n_seeds(is_closing=is_closing)
        for trial, weight in self.selection.chosen.items():
            seeds = counts.get(trial) and self.settings[trial.model].record.saveable_seeds(trial.trial)[: counts[trial]]
            if not seeds:
                return None
            parts += [Part(trial.model, trial.trial, seed, weight / len(seeds)) for seed in seeds]
        return parts if len(parts) > 1 else []

    @property
    def searched_seconds(self) -> float:
        return sum(setting.searched_seconds for setting in self.settings.values())

    def share_of(self, setting: Setting) -> float:
        """How much of the ensemble it makes. One that cannot join it, or has not been judged yet, counts as average."""
        selection = self.selection
        average = 1 / len(self.settings)
        return selection.shares.get(setting.entry.model, average) if selection else average

    def has_levelled_off(self) -> bool:
        """Whether the second half of the search gained next to nothing, on rows that no weight was chosen by.

        Every model must have been tried, and those that contribute already in the first half.
        """
        last = self.selection
        if not (self.is_the_aim and last and last.unseen_score is not None):
            return False
        if any(each.is_searching and not each.record.trials for each in self.settings.values()):
            return False
        if {trial.model for trial in self.candidates()} - {key.model for key in last.candidates}:
            return False  # a model's first trial has not been judged yet
        contributing = {model for model, share in last.shares.items() if share}
        halfway = [
            earlier.unseen_score
            for earlier in self.record.selections[self.dataset]
            if earlier.unseen_score is not None
            and earlier.searched_seconds <= last.searched_seconds / 2
            and contributing <= {key.model for key in earlier.candidates}
        ]
        return bool(halfway) and last.unseen_score < halfway[-1] + SMALL_GAIN

    def keeps_scores_of(self, trial: Key) -> bool:
        """Until a selection has found no use for them."""
        selection = self.selection
        if not (self.is_the_aim and self.settings[trial.model] in self._joining):
            return False
        return not selection or trial not in selection.candidates or (trial.model, trial.trial) in selection.useful

    def keeps_final_runs_of(self, trial: Key) -> bool:
        selection = self.selection
        return bool(selection and (trial.model, trial.trial) in selection.useful) and self.is_the_aim

    @cached_property
    def _joining(self) -> list[Setting]:
        """A user's model must ask to. The order is not that in which they were asked for, which may vary."""
        if any(model.lower() == ENSEMBLE for model in self.settings):
            return []  # a user's model has taken the name
        settings = [self.settings[model] for model in sorted(self.settings)]
        return [each for each in settings if not each.planned.model.path or each.planned.model.learner().joins_ensemble]
