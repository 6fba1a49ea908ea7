"""From the work that is wanted to a job, which has all that a worker needs."""

from collections.abc import Sequence
from typing import Any

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.runs.entries import ENSEMBLE, FinalEntry, Key, Part
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.methods.study import Study
from tune_hmc.search.scheduling.policies import ByWeight
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.stages import Stages
from tune_hmc.support.storing import Files
from tune_hmc.training.ensemble.building import SavedRun
from tune_hmc.training.ensemble.votes import Candidate
from tune_hmc.training.jobs import EnsembleJob, FinalJob, Job, MetricsJob, SeedMeanJob, SelectionJob, TrialJob, Work
from tune_hmc.training.own_metrics import OwnMetric


class LostArtefactError(Exception):
    """An input has been damaged since the search began. The record no longer has it."""


class JobMaker:
    def __init__(
        self, work: Work, stages: Stages, writer: RecordWriter, cpus: int, metrics: Sequence[OwnMetric]
    ) -> None:
        self._work = work
        self._stages = stages
        self._writer = writer
        setting = stages.settings.get(work.key.model)
        recorded = stages.record.entry_of(work.key)
        self._common: dict[str, Any] = {
            "key": work.key,
            "model": setting.planned.model if setting else ModelSpec(ENSEMBLE),
            "cpus": cpus,
            "metrics": metrics,
            "threads": (recorded and recorded.threads) or cpus,
            "gpu_share": setting.gpu_share if setting else 0.0,
        }

    @property
    def _setting(self) -> Setting:
        return self._stages.settings[self._work.key.model]

    def new_trial(self, study: Study, max_seconds: float) -> TrialJob:
        stages = self._stages
        proposal = self._setting.next_proposal
        is_by_weight = isinstance(stages, ByWeight)
        return TrialJob(
            proposal=proposal,
            configuration=study.ask(proposal),
            protocol=self._setting.record.entry.protocol,
            max_seconds=max_seconds,
            to_beat=stages.score_to_beat(self._setting),
            returns_scores=is_by_weight or stages.record.run.asked.save_models,
            returns_model=is_by_weight and stages.makes_predictors and not stages.record.artefacts_of(stages.dataset),
            **self._common,
        )

    def other_job(self) -> Job:
        key = self._work.key
        match self._work.kind:
            case "trial":
                return self._recorded_trial()
            case "final":
                return self._final_run()
            case "metrics":
                final = self._stages.record.entry_of(key)
                assert isinstance(final, FinalEntry)
                return MetricsJob(final=final, files=self._read(key), **self._common)
            case "seed mean":
                members = self._setting.record.unaveraged_seeds
                return SeedMeanJob(members=members, runs=self._saved_runs(members), **self._common)
            case "selection":
                return self._selection()
        return self._ensemble()

    def _recorded_trial(self) -> TrialJob:
        """Its scores are those of its best epoch, so it need go no further."""
        trial = self._setting.record.trials[self._work.key.trial]
        until_best = {"max_epochs": trial.best_epoch or 1, "patience": trial.best_epoch or 1, "rungs": []}
        return TrialJob(
            proposal=trial.proposal,
            configuration=trial.configuration,
            protocol=self._setting.record.entry.protocol.model_copy(update=until_best),
            returns_scores=True,
            returns_model=trial.can_predict,
            **self._common,
        )

    def _final_run(self) -> FinalJob:
        record = self._setting.record
        trial = record.trials.get(self._work.key.trial)
        return FinalJob(
            configuration=record.final_configuration(trial),
            **record.decided(trial),
            returns_model=self._stages.keeps(self._work.key),
            is_described=record.place_among_seeds(self._work.key) == 0,
            **self._common,
        )

    def _selection(self) -> SelectionJob:
        stages = self._stages
        earlier = stages.record.selections.get(stages.dataset)
        return SelectionJob(
            round=earlier[-1].round + 1 if earlier else 0,
            offered=[(trial.model, trial.trial) for trial in stages.candidates],
            candidates=[self._candidate(trial.key) for trial in stages.candidates if stages.max_members > 1],
            max_members=stages.max_members,
            searched_seconds=stages.record.searched_seconds(stages.dataset),
            to_beat=stages.selection_to_beat(),
            **self._common,
        )

    def _ensemble(self) -> EnsembleJob:
        stages = self._stages
        members = stages.members
        assert stages.selection is not None and members is not None
        offered = (stages.record.settings[key[:2]].trials[key.trial] for key in stages.selection.candidates)
        return EnsembleJob(
            members=members,
            runs=self._saved_runs(members),
            selection=stages.selection,
            best_candidate_score=max((trial.score or 0.0 for trial in offered), default=None),
            candidates=[self._candidate(trial) for trial in stages.selection.chosen if members],
            **self._common,
        )

    def _candidate(self, trial: Key) -> Candidate:
        setting = self._stages.settings[trial.model]
        scores = self._read(trial)[VALIDATION]
        return Candidate(
            setting.planned.model, setting.record.entry.protocol, setting.record.trials[trial.trial], scores
        )

    def _saved_runs(self, parts: list[Part]) -> list[SavedRun]:
        keys = (part.key(self._stages.dataset) for part in parts)
        return [SavedRun(self._stages.settings[key.model].planned.model, self._read(key)) for key in keys]

    def _read(self, key: Key) -> Files:
        if not (files := self._writer.read(key)):
            raise LostArtefactError
        return files
