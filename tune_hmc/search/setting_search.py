"""One setting's way from its first trial to its ensemble."""

import math
import time
from dataclasses import replace
from itertools import count
from statistics import fmean
from typing import Any

from tune_hmc.runs.entries import EnsembleEntry, FinalEntry, JobEntry, TrialEntry
from tune_hmc.runs.history import SettingHistory
from tune_hmc.runs.model_store import ModelStore
from tune_hmc.runs.record import Record
from tune_hmc.search.jobs import Job, Outcome
from tune_hmc.search.plan import Setting
from tune_hmc.search.request import Request
from tune_hmc.search.study import Study

MAX_TIMES_LOST = 5  # a job that keeps losing its worker is probably what kills it


class SettingSearch:
    def __init__(
        self, setting: Setting, history: SettingHistory, record: Record, request: Request, gpu_share: float
    ) -> None:
        self.setting, self.history, self.gpu_share = setting, history, gpu_share
        self._record, self._request = record, request
        self._store = ModelStore(record.folder, history.entry.dataset, history.entry.model)
        self._study: Study | None = None
        self._numbers = (number for number in count() if number not in history.trials)
        self._to_repeat: list[Job] = []
        self.running: dict[tuple[str, int, int], Job] = {}
        self.expected_seconds = setting.seconds()
        self.trial_seconds = [trial.seconds for trial in history.trials.values()]
        self.max_trial_seconds: float | None = None

    @property
    def n_started(self) -> int:
        underway = sum(job.kind == "trial" for job in [*self.running.values(), *self._to_repeat])
        return len(self.history.trials) + underway

    @property
    def n_unasked(self) -> int:
        return max(0, self.history.entry.n_trials - self.n_started)

    @property
    def is_searching(self) -> bool:
        return len(self.history.trials) < self.history.entry.n_trials

    @property
    def has_work(self) -> bool:
        if self._to_repeat:
            return True
        return bool(self.n_unasked) if self.is_searching else bool(self._seeds_to_start() or self._needs_ensemble())

    @property
    def is_done(self) -> bool:
        return not self.running and not self.has_work

    def job_seconds(self, pace: float) -> tuple[float, float]:
        """Of a trial and of a final run: measured where possible, else the estimate times `pace`."""
        trial, final = (pace * seconds for seconds in self.expected_seconds)
        if self.trial_seconds:
            trial = fmean(self.trial_seconds[-20:])
        if best := self.history.best:
            size = self.setting.size
            final = best.seconds * ((best.best_epoch or 1) + 1) / best.epochs * (1 + size.valid / size.train)
        return trial, final

    @property
    def n_finals_left(self) -> int:
        done = {} if self.is_searching else self._finals
        return max(0, self.history.entry.n_seeds - len(done))

    def end_search(self) -> None:
        """Start no further trial. The record keeps the lower budget, so that the setting counts as finished."""
        self.history.entry.n_trials -= self.n_unasked
        self._record.declare(settings=[self.history.entry])

    def next_job(self) -> Job:
        job = self._to_repeat.pop() if self._to_repeat else self._new_job()
        self.running[job.key] = job
        return job

    def survives(self, job: Job, outcome: Outcome) -> bool:
        assert self._study is not None
        return self._study.survives(job.trial, outcome.fields["epochs"], outcome.fields["valid_map"])

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Record the job, or put it back in line if it was not to blame."""
        del self.running[job.key]
        if outcome.state == "lost" and job.times_lost < MAX_TIMES_LOST:
            self._to_repeat.append(replace(job, times_lost=job.times_lost + 1))
            return None
        if outcome.state == "out of memory" and 0 < job.gpu_share < 1:
            # Its setting's later jobs would mostly run out too.
            self.gpu_share = max(self.gpu_share, min(1.0, 2.0 ** (math.floor(math.log2(job.gpu_share)) + 1)))
            self._to_repeat.append(replace(job, gpu_share=self.gpu_share))
            return None
        if outcome.model and job.seed == 0 and self._request.save_models:
            self._store.keep(outcome.model)
        elif outcome.model:
            self._store.add_member(job.seed, outcome.model)
        entry = _entry(job, outcome)
        self._record.add(entry)
        self.history.add(entry)
        if isinstance(entry, TrialEntry) and self._study:
            self.trial_seconds.append(entry.seconds)
            self._study.tell(entry)
            self._study = self._study if self.is_searching else None
        if self.is_done and not (job.kind == "ensemble" and entry.error):
            self._store.drop_members()
        return entry

    def _new_job(self) -> Job:
        history, entry = self.history, self.history.entry
        common: dict[str, Any] = {
            "dataset": entry.dataset,
            "model": self.setting.model,
            "protocol": entry.protocol,
            "cpus": self._request.cpus_per_trial,
            "gpu_share": self.gpu_share,
        }
        if self.is_searching:
            self._study = self._study or Study(entry, history.trials.values())
            number = next(self._numbers)
            configuration = self._study.ask(number)
            return Job("trial", trial=number, configuration=configuration, max_seconds=self.max_trial_seconds, **common)
        common |= {"trial": history.best_number, "configuration": history.final_configuration(history.best)}
        if seeds := self._seeds_to_start():
            is_wanted = self._wants_ensemble or (seeds[0] == 0 and self._request.save_models)
            threshold = history.best.threshold if history.best else None
            return Job("final", seed=seeds[0], threshold=threshold, returns_model=is_wanted, **common)
        return Job("ensemble", members=self._store.members(), **common)

    @property
    def _finals(self) -> dict[int, FinalEntry]:
        number = self.history.best_number
        return {} if number is None else self.history.finals.get(number, {})

    def _seeds_to_start(self) -> list[int]:
        if self.history.best_number is None:
            return []
        started = self._finals.keys() | {job.seed for job in self.running.values()}
        return [seed for seed in range(self.history.entry.n_seeds) if seed not in started]

    @property
    def _wants_ensemble(self) -> bool:
        return self.history.entry.n_seeds > 1 and self.history.best_number not in self.history.ensembles

    def _needs_ensemble(self) -> bool:
        return self._wants_ensemble and not self.running and sum(not final.error for final in self._finals.values()) > 1


def _entry(job: Job, outcome: Outcome) -> JobEntry:
    fields = {"dataset": job.dataset, "model": job.model.name, "trial": job.trial, "finished_at": time.time()}
    fields |= outcome.fields
    if job.kind == "trial":
        state = "failed" if fields.get("error") else outcome.state
        return TrialEntry.model_validate(fields | {"state": state, "configuration": job.configuration})
    return (
        FinalEntry.model_validate(fields | {"seed": job.seed})
        if job.kind == "final"
        else EnsembleEntry.model_validate(fields)
    )
