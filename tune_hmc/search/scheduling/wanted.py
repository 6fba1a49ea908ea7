"""What a dataset still needs, from the record alone. An artefact that is lost is a job that is wanted again."""

from collections.abc import Iterator

from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry, Key, Part
from tune_hmc.runs.record import SettingRecord
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.scheduling.blending import MAX_SEEDS, Blending
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.training.jobs import Work
from tune_hmc.training.own_metrics import OwnMetric


class DatasetNeeds:
    def __init__(self, name: str, settings: list[Setting], writer: RecordWriter, metrics: list[OwnMetric]) -> None:
        self.name = name
        self.settings = {setting.entry.model: setting for setting in settings}
        """By model. They include those of earlier searches, whose results may join the ensemble."""
        self.writer = writer
        self.metrics = metrics
        self._metric_code = {metric.name: metric.entry.code for metric in metrics}
        self.blending = Blending(name, self.settings, writer.record)
        self._asked = writer.record.run.asked

    @property
    def is_closing(self) -> bool:
        return not any(setting.is_searching for setting in self.settings.values())

    def wanted(self, given_up: set[Work]) -> list[Work]:
        """It includes the jobs that are running. A new trial has no number yet."""
        work = [each for setting in self.settings.values() for each in self._of_setting(setting)]
        if self.blending.is_the_aim:
            work += self._towards_a_first_predictor() + self._towards_ensemble(given_up)
        elif self._asked.save_models and self.is_closing and given_up.issuperset(work):
            work += self._towards_ensemble(given_up)
        return [each for each in dict.fromkeys(work) if each not in given_up]

    def seed_mean(self, setting: SettingRecord) -> list[Part]:
        """Its members. There are none if there is nothing to average, or if the record has their mean."""
        trial = setting.winner_number
        seeds = setting.saveable_seeds(trial) if setting.entry.n_seeds > 1 else []
        parts = [Part(setting.entry.model, trial, seed, 1 / len(seeds)) for seed in seeds]
        recorded = setting.seed_means.get(trial)
        return parts if len(parts) > 1 and not (recorded and recorded.members == parts) else []

    def finals_of_members(self, *, is_closing: bool) -> list[Key]:
        """Those that the chosen trials still lack."""
        if not (self.blending.is_the_aim and self.makes_predictors):
            return []
        return [
            trial._replace(seed=seed)
            for trial, count in self.blending.n_seeds(is_closing=is_closing).items()
            for seed in range(count)
            if seed not in self.settings[trial.model].record.finals.get(trial.trial, {})
        ]

    @property
    def makes_predictors(self) -> bool:
        return self._asked.save_models and any(setting.entry.n_seeds for setting in self.settings.values())

    @property
    def lacks_a_predictor(self) -> bool:
        """Where the aim is the ensemble, a search must leave one whenever it is stopped."""
        has_one = any(setting.record.results for setting in self.settings.values())
        return self.blending.is_the_aim and self.makes_predictors and not has_one

    def keeps(self, final: Key) -> bool:
        """Whether this final run's predictor is worth its room."""
        setting = self.settings[final.model]
        record = setting.record
        mean = record.seed_means.get(final.trial)
        awaits_seed_mean = bool(setting.seeds_left and not setting.is_searching) or self.seed_mean(record)
        if record.entry.n_seeds > 1 and (awaits_seed_mean or (mean and mean.error)):
            return True
        n_kept = MAX_SEEDS if self._asked.ensemble_size > 1 else 1
        return self._asked.save_models and record.place_among_seeds(final) < n_kept

    def spare_artefacts(self) -> list[Key]:
        return [key for key in self.writer.record.artefacts_of(self.name) if self._is_spare(key)]

    def _is_spare(self, key: Key) -> bool:
        if not (setting := self.settings.get(key.model)):
            built = self.blending.built
            return key.model == ENSEMBLE and bool(built and not built.members)
        is_current = key.trial in (setting.record.best_number, setting.record.winner_number)
        if key.seed is None:
            return not (is_current or self.blending.keeps_scores_of(key))
        if not (is_current or self.blending.keeps_final_runs_of(key)):
            return True
        # Even with --no-save-models, a predictor that an earlier search has put under models/ stays served.
        return not (self.keeps(key) or self.writer.is_published(key))

    def _of_setting(self, setting: Setting) -> Iterator[Work]:
        record = setting.record
        if setting.proposals:
            yield Work("trial", Key(self.name, record.entry.model))
        if setting.is_searching:
            return
        if self.metrics and not setting.seeds_left:
            lacking = (final for final in record.results if self._metric_code.items() - final.metric_code.items())
            yield from (Work("final", final.key) for final in lacking)
        if not setting.planned.is_asked_for:
            return
        if (best := record.best_number) is not None and setting.seeds_left:
            yield from (Work("final", record.key(best, seed)) for seed in setting.seeds_left)
            return
        if self._asked.save_models:
            yield from self._to_make_again([final.key for final in record.results[:1] if final.can_be_saved])
        if parts := self.seed_mean(record):
            finals = [part.key(self.name) for part in parts]
            yield from self._once_whole(Work("ensemble", record.key(record.winner_number)), finals)

    def _towards_a_first_predictor(self) -> list[Work]:
        """The first trial that has succeeded gets a final run at once."""
        if not self.lacks_a_predictor:
            return []
        trials = (trial for setting in self.settings.values() for trial in setting.record.trials.values())
        first = min((trial for trial in trials if trial.can_predict), key=lambda t: t.finished_at, default=None)
        is_wanted = first and first.trial not in self.settings[first.model].record.finals
        return [Work("final", first.key._replace(seed=0))] if first and is_wanted else []

    def _towards_ensemble(self, given_up: set[Work]) -> list[Work]:
        """While the search goes on, a selection that is being built is not replaced, or it might never be."""
        blending = self.blending
        is_closing = self.is_closing
        if not is_closing and blending.is_worth_building_early():
            building = self._towards_building(given_up, is_closing=False)
            if not given_up.issuperset(building):
                return building
        if key := blending.next_selection(is_closing=is_closing):
            inputs = [trial.key for trial in blending.candidates()] if blending.max_members > 1 else []
            return self._once_whole(Work("selection", key), inputs)
        return self._towards_building(given_up, is_closing=True) if is_closing else []

    def _towards_building(self, given_up: set[Work], *, is_closing: bool) -> list[Work]:
        selection = self.blending.selection
        built = self.blending.built
        if not (selection and self.makes_predictors):
            return []
        finals = [Work("final", key) for key in self.finals_of_members(is_closing=is_closing)]
        if not given_up.issuperset(finals):
            return finals
        parts = self.blending.parts(is_closing=is_closing)
        if parts is None or not (parts or (built and built.members)):
            return []
        if built and built.selection == selection.trial and self._stands(built, parts):
            return []
        members = [part.key(self.name) for part in parts]
        return self._once_whole(
            Work("ensemble", Key(self.name, ENSEMBLE)), members + [m._replace(seed=None) for m in members]
        )

    def _stands(self, built: EnsembleEntry, parts: list[Part]) -> bool:
        """One that failed is tried again only with --retry-failed."""
        return set(built.members) == set(parts) and bool(built.error or self.writer.has(built.key))

    def _once_whole(self, work: Work, inputs: list[Key]) -> list[Work]:
        """Nothing is built from fewer than all its inputs."""
        return self._to_make_again(inputs) or [work]

    def _to_make_again(self, artefacts: list[Key]) -> list[Work]:
        return [Work("trial" if key.seed is None else "final", key) for key in artefacts if not self.writer.has(key)]
