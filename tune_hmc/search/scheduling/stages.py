"""What a dataset needs next. It goes through four stages: search, select, train and build."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property

from tune_hmc.runs.entries import ENSEMBLE, Key, Part, SelectionEntry, TrialEntry
from tune_hmc.runs.record import Record
from tune_hmc.search.scheduling.pace import Pace
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.training.jobs import Work

MAX_SEEDS = 3  # that one trial brings to an ensemble


@dataclass(frozen=True, eq=False)
class Stages(ABC):
    """A dataset at one moment of a search. `policies` has the two ways to fill in what is abstract here."""

    dataset: str
    settings: dict[str, Setting]
    """By model. They include those of earlier searches, whose results may join the ensemble."""
    record: Record
    metric_code: dict[str, str]
    """The digest of each of the user's own metrics, which every final run should have."""
    given_up: Set[Work]

    @abstractmethod
    def turn(self, work: Work, setting: Setting, pace: Pace, budget: float) -> tuple[float, ...]:
        """The work with the lowest turn starts first. `budget` is the seconds of the whole search."""

    @abstractmethod
    def trials_owed(self, setting: Setting, other: Setting) -> int:
        """How many more trials the `other` must get, if this setting gets one more."""

    @abstractmethod
    def candidates_of(self, setting: Setting) -> list[TrialEntry]:
        """Its trials that may become members."""

    @abstractmethod
    def score_to_beat(self, setting: Setting) -> float:
        """Below this, a new trial is no candidate."""

    @abstractmethod
    def is_round_over(self) -> bool:
        """Whether it is time to select."""

    @abstractmethod
    def member_seeds(self) -> dict[Key, int]:
        """How many final runs each trial should bring now."""

    def has_levelled_off(self) -> bool:
        return False

    def last_member_seeds(self) -> dict[Key, int]:
        """The final runs that only the ensemble would need, if the search ended now."""
        return {}

    def selection_to_beat(self) -> SelectionEntry | None:
        return None

    @cached_property
    def wanted(self) -> list[Work]:
        """The most urgent first. Jobs stay wanted while they run, except for trials."""
        work = [*(self._select() or self._train() or self._build()), *self.results, *self._search()]
        return [each for each in dict.fromkeys(work) if each not in self.given_up]

    def _search(self) -> list[Work]:
        settings = (setting for setting in self.settings.values() if setting.n_trials_to_start)
        return [Work("trial", setting.record.key(setting.next_number)) for setting in settings]

    def _select(self) -> list[Work]:
        if not self.is_round_over():
            return []
        candidates = [trial.key for trial in self.candidates]
        if selections := self.record.selections.get(self.dataset):
            is_due = set(candidates) - selections[-1].candidates or not self.is_possible(selections[-1])
        else:
            is_due = len(candidates) > 1 and self.max_members > 1
        work = Work("selection", Key(self.dataset, ENSEMBLE))
        return self._once_whole(work, candidates if self.max_members > 1 else []) if is_due else []

    def _train(self) -> list[Work]:
        finals = (trial._replace(seed=seed) for trial, count in self.member_seeds().items() for seed in range(count))
        lacking = (Work("final", key) for key in finals if not self.record.entry_of(key))
        return [work for work in lacking if work not in self.given_up]

    def _build(self) -> list[Work]:
        built = self.record.last_ensembles.get(self.dataset)
        members = self.members
        if not self.selection or members is None or not (members or (built and built.members)):
            return []
        is_current = built and built.round == self.selection.round and set(built.members) == set(members)
        if built and is_current and (built.error or not members or built.key in self.record.artefacts):
            return []
        finals = [member.key(self.dataset) for member in members]
        trials = [final._replace(seed=None) for final in finals]
        return self._once_whole(Work("ensemble", Key(self.dataset, ENSEMBLE)), finals + trials)

    @cached_property
    def results(self) -> list[Work]:
        """Whatever becomes of the ensemble, each setting's winner is trained once its search has ended."""
        settings = (setting for setting in self.settings.values() if not setting.is_searching)
        return [work for setting in settings for work in self._results_of(setting) if work not in self.given_up]

    def _results_of(self, setting: Setting) -> Iterator[Work]:
        record = setting.record
        if (best := record.best_number) is not None and setting.seeds_left:
            yield from (Work("final", record.key(best, seed)) for seed in setting.seeds_left)
            return
        for final in record.results:
            if self.metric_code.items() - final.metric_code.items():
                yield Work("metrics" if final.key in self.record.artefacts else "final", final.key)
        if not setting.planned.is_asked_for:
            return
        if self.record.run.asked.save_models:
            yield from self._lacking([final.key for final in record.results[:1] if final.can_be_saved])
        if parts := record.unaveraged_seeds:
            finals = [part.key(self.dataset) for part in parts]
            yield from self._once_whole(Work("seed mean", record.key(record.winner_number)), finals)

    def _once_whole(self, work: Work, inputs: list[Key]) -> list[Work]:
        """Nothing is made from fewer than all its inputs."""
        return self._lacking(inputs) or [work]

    def _lacking(self, artefacts: list[Key]) -> list[Work]:
        lacking = (key for key in artefacts if key not in self.record.artefacts)
        return [Work("trial" if key.seed is None else "final", key) for key in lacking]

    @cached_property
    def is_searching(self) -> bool:
        return any(setting.is_searching for setting in self.settings.values())

    @property
    def max_members(self) -> int:
        return self.record.run.asked.ensemble_size

    @property
    def makes_predictors(self) -> bool:
        n_seeds = (setting.record.entry.n_seeds for setting in self.settings.values())
        return self.record.run.asked.save_models and any(n_seeds)

    @property
    def selection(self) -> SelectionEntry | None:
        return self.record.last_selection(self.dataset)

    @cached_property
    def candidates(self) -> list[TrialEntry]:
        """Their order is not that in which the models were asked for, which may vary."""
        if any(model.lower() == ENSEMBLE for model in self.settings):
            return []  # a user's model has taken the name
        joining = (setting for _, setting in sorted(self.settings.items()) if setting.planned.model.joins_ensemble)
        return [each for setting in joining for each in self.candidates_of(setting) if setting.record.can_serve(each)]

    def is_possible(self, selection: SelectionEntry) -> bool:
        candidates = {trial.key for trial in self.candidates}
        return selection.max_members == self.max_members and selection.chosen.keys() <= candidates

    @property
    def members(self) -> list[Part] | None:
        """Of the next ensemble. None while it cannot be built, and empty where one final run alone is best."""
        counts = self.member_seeds()
        if not (self.selection and self.makes_predictors and (counts or not self.is_searching)):
            return None
        members = []
        for trial, weight in self.selection.chosen.items():
            saved = self.settings[trial.model].record.saveable_seeds(trial.trial) if trial in counts else []
            if not (seeds := saved[: counts.get(trial)]):
                return None
            members += [Part(trial.model, trial.trial, seed, weight / len(seeds)) for seed in seeds]
        return members if len(members) > 1 else []

    def keeps(self, key: Key) -> bool:
        """Whether this artefact is worth its room. A job asks when it is made, and the sweep when any has ended."""
        if not (setting := self.settings.get(key.model)):
            built = self.record.ensembles.get(self.dataset)
            return key.model != ENSEMBLE or not built or bool(built.members)
        record = setting.record
        if key.trial not in (record.best_number, record.winner_number, *self._candidate_numbers(key.model)):
            return False
        awaits_mean = (setting.seeds_left and not setting.is_searching) or record.unaveraged_seeds
        mean = record.seed_means.get(key.trial)
        if key.seed is None or (record.entry.n_seeds > 1 and (awaits_mean or (mean and mean.error))):
            return True
        n_kept = MAX_SEEDS if self.max_members > 1 else 1
        return self.record.run.asked.save_models and record.place_among_seeds(key) < n_kept

    def _candidate_numbers(self, model: str) -> list[int]:
        return [trial.trial for trial in self.candidates if trial.model == model]
