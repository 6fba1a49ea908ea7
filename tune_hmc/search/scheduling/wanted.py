"""What a dataset still needs, from the record alone. An artefact that is lost is a job that is wanted again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry, Key
from tune_hmc.runs.record import SettingRecord
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.training.jobs import Work

ENSEMBLE_SEEDS = 3  # the most that one model brings to an ensemble


@dataclass(frozen=True)
class Mean:
    """An ensemble or a seed mean, as it should be built now."""

    key: Key
    seeds: dict[Key, list[int]]
    """The final runs that are offered to it, by their trial."""
    max_members: int
    chooses: bool

    @property
    def offered(self) -> dict[str, tuple[int, int]]:
        return {trial.model: (trial.trial, len(seeds)) for trial, seeds in self.seeds.items()}

    @property
    def inputs(self) -> list[Key]:
        """The artefacts that it is built from. To choose, it needs the trials' validation scores too."""
        finals = [trial._replace(seed=seed) for trial, seeds in self.seeds.items() for seed in seeds]
        if not self.chooses:
            return finals
        return [*self.seeds, *finals] if self.max_members > 1 else []

    def is_recorded_as(self, entry: EnsembleEntry | None) -> bool:
        return entry is not None and (entry.offered, entry.max_members) == (self.offered, self.max_members)


@dataclass
class DatasetNeeds:
    name: str
    settings: dict[str, Setting]
    """By model. They include those of earlier searches, whose results may join the ensemble."""
    writer: RecordWriter

    def wanted(self, given_up: set[Work]) -> list[Work]:
        """It includes the jobs that are running. A new trial has no number yet."""
        work = [each for setting in self.settings.values() for each in self._of_setting(setting)]
        if given_up.issuperset(work) and not any(setting.is_searching for setting in self.settings.values()):
            work += self._towards_ensemble()
        return [each for each in dict.fromkeys(work) if each not in given_up]

    def seed_mean(self, setting: SettingRecord) -> Mean | None:
        """None if there is nothing to average, or if the record has it."""
        trial = setting.winner_number
        seeds = _saveable_seeds(setting, trial)
        mean = Mean(setting.key(trial), {setting.key(trial): seeds}, len(seeds), chooses=False)
        return mean if len(seeds) > 1 and not mean.is_recorded_as(setting.seed_means.get(trial)) else None

    def ensemble(self) -> Mean | None:
        """None if fewer than two models can join it."""
        seeds = {}
        for record in (self.settings[model].record for model in self._models_that_may_join):
            if record.winner and (saved := _saveable_seeds(record, record.winner.trial)):
                seeds[record.winner.key] = saved[:ENSEMBLE_SEEDS]
        size = self.writer.record.run.asked.ensemble_size
        return Mean(Key(self.name, ENSEMBLE), seeds, size, chooses=True) if len(seeds) > 1 else None

    def keeps(self, final: Key) -> bool:
        """Whether this final run's predictor is worth its room."""
        setting = self.settings[final.model]
        record, asked = setting.record, self.writer.record.run.asked
        mean = record.seed_means.get(final.trial)
        n_seeds = max(record.entry.n_seeds, len(record.successful_finals(final.trial)))
        awaits_seed_mean = bool(setting.seeds_left and not setting.is_searching) or self.seed_mean(record)
        if n_seeds > 1 and (awaits_seed_mean or (mean and mean.error)):
            return True
        n_kept = ENSEMBLE_SEEDS if asked.ensemble_size > 1 else 1
        return asked.save_models and place_among_seeds(record, final) < n_kept

    def spare_artefacts(self, model: str) -> list[Key]:
        """Even with --no-save-models, a predictor that an earlier search has put under models/ stays served."""
        record = self.writer.record
        own = [key for key in record.artefacts if (key.dataset, key.model) == (self.name, model)]
        if model not in self.settings:
            last = record.last_ensembles.get(self.name)
            return [] if last and (last.members or last.error) else own
        setting = self.settings[model].record
        outdated = [key for key in own if key.trial not in (setting.best_number, setting.winner_number)]
        finals = [key for key in own if key.seed is not None and key not in outdated]
        return outdated + [key for key in finals if not (self.keeps(key) or self.writer.is_published(key))]

    def _of_setting(self, setting: Setting) -> Iterator[Work]:
        record = setting.record
        if setting.proposals:
            yield Work("trial", Key(self.name, record.entry.model))
        if setting.is_searching or not setting.planned.is_asked_for:
            return
        if (best := record.best_number) is not None and setting.seeds_left:
            yield from (Work("final", record.key(best, seed)) for seed in setting.seeds_left)
            return
        if self.writer.record.run.asked.save_models:
            yield from self._to_make_again([final.key for final in record.results[:1] if final.can_be_saved])
        if mean := self.seed_mean(record):
            yield from self._towards(mean)

    def _towards_ensemble(self) -> list[Work]:
        record = self.writer.record
        if not (record.run.asked.save_models and (mean := self.ensemble())):
            return []
        last = record.last_ensembles.get(self.name)
        is_lost = last and last.members and not self.writer.has(last.key)
        is_unwanted = mean.max_members < 2 and not (last and last.members)
        return [] if is_unwanted or (mean.is_recorded_as(last) and not is_lost) else self._towards(mean)

    def _towards(self, mean: Mean) -> list[Work]:
        """It is never built from fewer than all that is offered to it."""
        return self._to_make_again(mean.inputs) or [Work("ensemble", mean.key)]

    def _to_make_again(self, artefacts: list[Key]) -> list[Work]:
        return [Work("trial" if key.seed is None else "final", key) for key in artefacts if not self.writer.has(key)]

    @cached_property
    def _models_that_may_join(self) -> list[str]:
        """A user's model must ask to. The order is not that in which they were asked for, which may vary."""
        if any(model.lower() == ENSEMBLE for model in self.settings):
            return []  # a user's model has taken the name
        specs = {model: setting.planned.model for model, setting in self.settings.items()}
        return sorted(model for model, spec in specs.items() if not spec.path or spec.learner().joins_ensemble)


def place_among_seeds(setting: SettingRecord, final: Key) -> int:
    """From 0, among those that have not failed."""
    finals = setting.finals.get(final.trial, {})
    return sum(seed not in finals or not finals[seed].error for seed in range(final.seed or 0))


def _saveable_seeds(setting: SettingRecord, trial: int) -> list[int]:
    return [final.seed for final in setting.successful_finals(trial) if final.can_be_saved]
