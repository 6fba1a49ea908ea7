"""Decides which job a setting needs next: a trial, a final run, or the mean of its seeds."""

import math
from functools import partial
from itertools import count
from typing import Any

from tune_hmc.runs.entries import FinalEntry, JobEntry, Keeping, Key, TrialEntry
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.methods.siblings import siblings_winners
from tune_hmc.search.methods.study import Study
from tune_hmc.search.planning.planned_setting import PlannedSetting
from tune_hmc.search.scheduling import retention
from tune_hmc.search.scheduling.queue import JobQueue
from tune_hmc.training.jobs import FinalJob, Job, Outcome, SeedMeanJob, TrialJob


class SettingQueue(JobQueue):
    def __init__(
        self, planned: PlannedSetting, writer: RecordWriter, keeping: Keeping, cpus: int, gpu_share: float
    ) -> None:
        self.planned, self.record = planned, writer.record.settings[planned.entry.dataset, planned.entry.model]
        super().__init__(self.record.name, gpu_share)
        self._writer, self._keeping, self._cpus = writer, keeping, cpus
        self.max_trial_seconds: float | None = None
        self._study: Study | None = None
        # A trial that was cut short is run again: the same proposal, under a new number.
        settled = {trial.proposal for trial in self.record.trials.values() if trial.state != "cut short"}
        self._free_proposals = (proposal for proposal in count() if proposal not in settled)
        self._free_numbers = (number for number in count() if number not in self.record.trials)
        self._lost_predictor = self._find_lost_predictor()

    @property
    def is_searching(self) -> bool:
        return len(self.record.trials) < self.record.entry.n_trials

    @property
    def has_begun(self) -> bool:
        return bool(self.running or self.record.trials or self.record.finals)

    @property
    def n_started(self) -> int:
        """Of its trials."""
        underway = sum(isinstance(job, TrialJob) for job in [*self.running.values(), *self._to_repeat])
        return len(self.record.trials) + underway

    @property
    def n_unasked(self) -> int:
        return max(0, self.record.entry.n_trials - self.n_started)

    @property
    def n_finals_left(self) -> int:
        n_done = 0 if self.is_searching else len(self._finals)
        return max(0, self.record.entry.n_seeds - n_done)

    @property
    def has_new_job(self) -> bool:
        if self.is_searching:
            return self.n_unasked > 0
        return bool(self._seeds_to_start()) or self._can_score_seed_mean()

    def end_search(self) -> None:
        """Start no further trial. The record keeps the lower budget, so that the setting counts as finished."""
        self.record.entry.n_trials -= self.n_unasked
        self._writer.declare(settings=[self.record.entry])

    def _run_out_of_time(self, job: Job) -> None:
        """A trial that is given up ends the search, but the best so far may still get its final runs."""
        if isinstance(job, TrialJob):
            self.end_search()
        else:
            self.is_out_of_time = True

    def survives(self, outcome: Outcome) -> bool:
        """Whether a trial that has reached a rung may go on."""
        trial = outcome.entry
        assert self._study is not None and isinstance(trial, TrialEntry)
        return self._study.survives(trial.proposal, trial.epochs, trial.rungs[trial.epochs])

    def _new_job(self) -> Job:
        placing: dict[str, Any] = {
            "dataset": self.record.entry.dataset,
            "model": self.planned.model,
            "cpus": self._cpus,
            "gpu_share": self.gpu_share,
        }
        if self.is_searching:
            return self._trial_job(placing)
        best: dict[str, Any] = {
            "trial": self.record.best_number,
            "configuration": self.record.final_configuration(self.record.best),
        }
        if seeds := self._seeds_to_start():
            return self._final_job(seeds[0], placing | best)
        members = [files for final in self._successes if (files := self._writer.read(final.key))]
        return SeedMeanJob(members=members, **placing | best)

    def _trial_job(self, placing: dict[str, Any]) -> TrialJob:
        entry, best = self.record.entry, self.record.best
        if self._study is None:
            siblings = partial(siblings_winners, entry, self._writer.record)
            cost = partial(self.planned.epoch_seconds, on_gpu=self.gpu_share > 0)
            self._study = Study(entry, self.record.trials.values(), siblings, cost)
        proposal = next(self._free_proposals)
        return TrialJob(
            trial=next(self._free_numbers),
            proposal=proposal,
            configuration=self._study.ask(proposal),
            protocol=entry.protocol,
            max_seconds=self.max_trial_seconds,
            to_beat=best.score if best and best.score is not None else -math.inf,
            returns_scores=self._keeping.save_models,
            **placing,
        )

    def _final_job(self, seed: int, fields: dict[str, Any]) -> FinalJob:
        # Its place among the seeds that have not failed.
        place = sum(earlier not in self._finals or not self._finals[earlier].error for earlier in range(seed))
        is_kept = place < retention.n_kept_seeds(self._keeping) or retention.awaits_seed_mean(self.record)
        best = self.record.best
        return FinalJob(
            seed=seed,
            threshold=best.threshold if best else None,
            decisions=best.decisions if best else None,
            returns_model=is_kept,
            returns_curves=place == 0,
            **fields,
        )

    def _record(self, entry: JobEntry, outcome: Outcome) -> None:
        if entry.key == self._lost_predictor:
            self._lost_predictor = None
            if not outcome.files:
                return  # the recorded result stands
        self._writer.add(entry, outcome.files)
        if isinstance(entry, TrialEntry) and self._study:
            self._study.tell(entry)
            self._study = self._study if self.is_searching else None
        if isinstance(entry, FinalEntry) and self._keeping.save_models:
            self._writer.update_copy(entry.dataset, entry.model)
        self._discard_artefacts()

    def _discard_artefacts(self) -> None:
        """Even with --no-save-models, a predictor that an earlier command has put under models/ stays served."""
        entry, kept = self.record.entry, retention.worth_keeping(self.record, self._keeping)
        own = [key for key in self._writer.record.artefacts if (key.dataset, key.model) == (entry.dataset, entry.model)]
        spare = [key for key in own if key not in kept]
        self._writer.forget_artefacts(
            [key for key in spare if key.trial != self.record.winner_number or not self._writer.has_copy(key)]
        )

    @property
    def _finals(self) -> dict[int, FinalEntry]:
        """Of the best trial, by seed."""
        number = self.record.best_number
        return {} if number is None else self.record.finals.get(number, {})

    @property
    def _successes(self) -> list[FinalEntry]:
        return self.record.successful_finals(self.record.best_number)

    def _find_lost_predictor(self) -> Key | None:
        """The final run whose predictor should be served, if the run lacks that. It is then run again."""
        if not (self._keeping.save_models and self._successes):
            return None
        first = self._successes[0].key
        return None if first in self._writer.record.artefacts else first

    def _seeds_to_start(self) -> list[int]:
        if (trial := self.record.best_number) is None:
            return []
        keys = {seed: self.record.key(trial, seed) for seed in range(self.record.entry.n_seeds)}
        wanted = [seed for seed, key in keys.items() if seed not in self._finals or key == self._lost_predictor]
        return [seed for seed in wanted if keys[seed] not in self.running]

    def _can_score_seed_mean(self) -> bool:
        return retention.awaits_seed_mean(self.record) and not self.running and len(self._successes) > 1
