"""Decides when a dataset's ensemble must be built: once its settings are done, and again if their winners change."""

import shutil

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs import shipping
from tune_hmc.runs.entries import ENSEMBLE, JobEntry, Key
from tune_hmc.runs.record import SettingRecord
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.scheduling.queue import JobQueue
from tune_hmc.search.scheduling.retention import ENSEMBLE_SEEDS
from tune_hmc.search.scheduling.setting_queue import SettingQueue
from tune_hmc.training.ensemble import Candidate
from tune_hmc.training.jobs import EnsembleJob, Job, Outcome


class EnsembleQueue(JobQueue):
    def __init__(
        self, dataset: str, awaited: list[SettingQueue], writer: RecordWriter, max_members: int, cpus: int
    ) -> None:
        super().__init__(f"{dataset} / {ENSEMBLE}", gpu_share=0.0)
        self._dataset, self.awaited, self._writer = dataset, awaited, writer
        self._max_members, self._cpus = max_members, cpus

    @property
    def has_new_job(self) -> bool:
        if self.running or not all(queue.is_done for queue in self.awaited):
            return False
        record, offered = self._writer.record, self._offered()
        if len(offered) < 2:
            return False
        last = record.ensembles.get(self._dataset)
        if last is None:
            return self._max_members > 1
        is_lost = bool(last.members) and last.key not in record.artefacts
        return is_lost or (last.offered, last.max_members) != (offered, self._max_members)

    def _new_job(self) -> Job:
        candidates = []
        for setting, seeds in self._candidates().items():
            validation, predictors = (
                self._writer.read(setting.key(setting.winner_number)),
                map(self._writer.read, seeds),
            )
            if validation and (readable := list(filter(None, predictors))):
                candidates.append(Candidate(validation, readable, self._spec(setting)))
        return EnsembleJob(
            dataset=self._dataset,
            protocol=next(iter(self._candidates())).entry.protocol,
            offered=self._offered(),
            candidates=candidates,
            max_members=self._max_members,
            cpus=self._cpus,
        )

    def _record(self, entry: JobEntry, outcome: Outcome) -> None:
        self._writer.add(entry, outcome.files)
        if outcome.files:
            self._writer.update_copy(self._dataset, ENSEMBLE)
        elif not entry.error:
            shutil.rmtree(shipping.copy_folder(self._writer.folder, entry.key), ignore_errors=True)

    def _offered(self) -> dict[str, tuple[int, int]]:
        return {s.entry.model: (s.winner_number, len(seeds)) for s, seeds in self._candidates().items()}

    def _candidates(self) -> dict[SettingRecord, list[Key]]:
        """The settings whose winner's validation scores are kept, each with its saved seeds."""
        record = self._writer.record
        settings = record.settings_of(self._dataset)
        if any(setting.entry.model.lower() == ENSEMBLE for setting in settings):
            return {}  # a user's model has taken the name
        found = {}
        for setting in settings:
            seeds = [final.key for final in setting.results[:ENSEMBLE_SEEDS] if final.key in record.artefacts]
            if seeds and self._may_join(setting) and setting.key(setting.winner_number) in record.artefacts:
                found[setting] = seeds
        return found

    def _may_join(self, setting: SettingRecord) -> bool:
        """A user's model must ask to, and be part of this search, which alone has its code."""
        spec = self._spec(setting)
        return not setting.entry.model_code or bool(spec.path and spec.learner().joins_ensemble)

    def _spec(self, setting: SettingRecord) -> ModelSpec:
        planned = (queue.planned.model for queue in self.awaited if queue.record is setting)
        return next(planned, ModelSpec(setting.entry.model, base=setting.entry.base))
