"""One setting's way from its first trial to its ensemble."""

import math
import time
from dataclasses import replace
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any

from tune_hmc.runs.artefacts import BLENDED_SEEDS, Artefacts, Key
from tune_hmc.runs.entries import FinalEntry, JobEntry, TrialEntry
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import RecordWriter
from tune_hmc.search.methods.siblings import siblings_winners
from tune_hmc.search.methods.study import Study
from tune_hmc.search.planning.planned_setting import Setting
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import FinalJob, Job, Outcome, SeedMeanJob, TrialJob

MAX_TIMES_LOST = 5  # a job that keeps losing its worker is probably what kills it


class SettingSearch:
    def __init__(self, setting: Setting, run: Record, record: RecordWriter, request: Request, gpu_share: float) -> None:
        history = run.settings[setting.entry.dataset, setting.entry.model]
        self._siblings_winners = partial(siblings_winners, history.entry, run)
        self.setting, self.history, self.gpu_share = setting, history, gpu_share
        self._record, self._request = record, request
        self._artefacts = Artefacts(record.folder, history)
        self._n_kept_seeds = request.save_models * (BLENDED_SEEDS if request.ensemble_size > 1 else 1)
        self._study: Study | None = None
        self._numbers = (number for number in count() if number not in history.trials)
        settled = {trial.proposal for trial in history.trials.values() if trial.state != "cut short"}
        self._proposals = (proposal for proposal in count() if proposal not in settled)
        self._to_repeat: list[Job] = []
        self._to_remake = self._missing_model()
        self.running: dict[Key, Job] = {}
        self.expected_seconds = setting.seconds()
        self.trial_seconds = [trial.seconds for trial in history.trials.values()]
        self.max_trial_seconds: float | None = None

    @property
    def n_started(self) -> int:
        underway = sum(isinstance(job, TrialJob) for job in [*self.running.values(), *self._to_repeat])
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
            per_epoch = best.seconds / best.epochs / self.history.entry.protocol.folds
            final = per_epoch * ((best.best_epoch or 1) + 1) * (1 + size.valid / size.train)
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

    def survives(self, outcome: Outcome) -> bool:
        trial = outcome.entry
        assert self._study is not None and isinstance(trial, TrialEntry)
        return self._study.survives(trial.proposal, trial.epochs, trial.rungs[trial.epochs])

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """RecordWriter the job, or put it back in line if it was not to blame."""
        del self.running[job.key]
        if outcome.state == "lost" and job.times_lost < MAX_TIMES_LOST:
            self._to_repeat.append(replace(job, times_lost=job.times_lost + 1))
            return None
        if outcome.state == "out of memory" and 0 < job.gpu_share < 1:
            # Its setting's later jobs would mostly run out too.
            self.gpu_share = max(self.gpu_share, min(1.0, 2.0 ** (math.floor(math.log2(job.gpu_share)) + 1)))
            self._to_repeat.append(replace(job, gpu_share=self.gpu_share))
            return None
        entry = outcome.entry.model_copy(update={"finished_at": time.time()})
        if job.key == self._to_remake:
            self._to_remake = None
            if not outcome.files:
                return entry  # the recorded result stands
        if outcome.files:
            self._artefacts.write(job.key, outcome.files, serve=job.key.seed == 0 and self._request.save_models)
        self._record.add(entry)
        self.history.add(entry)
        if isinstance(entry, TrialEntry) and self._study:
            self.trial_seconds.append(entry.seconds)
            self._study.tell(entry)
            self._study = self._study if self.is_searching else None
        if (best := self.history.best_number) is not None:
            is_wanted = self._wants_ensemble or (isinstance(job, SeedMeanJob) and entry.error)
            self._artefacts.keep_only([Key(best), *self._members[: None if is_wanted else self._n_kept_seeds]])
        return entry

    def _new_job(self) -> Job:
        history, entry, best = self.history, self.history.entry, self.history.best
        common: dict[str, Any] = {
            "dataset": entry.dataset,
            "model": self.setting.model,
            "cpus": self._request.cpus_per_trial,
            "gpu_share": self.gpu_share,
        }
        if self.is_searching:
            self._study = self._study or Study(entry, history.trials.values(), self._siblings_winners)
            proposal = next(self._proposals)
            return TrialJob(
                trial=next(self._numbers),
                proposal=proposal,
                configuration=self._study.ask(proposal),
                protocol=entry.protocol,
                max_seconds=self.max_trial_seconds,
                to_beat=best.score if best and best.score is not None else -math.inf,
                returns_scores=self._request.save_models,
                **common,
            )
        common |= {"trial": history.best_number, "configuration": history.final_configuration(best)}
        if seeds := self._seeds_to_start():
            is_wanted = self._wants_ensemble or seeds[0] < self._n_kept_seeds
            common |= {"threshold": best.threshold, "decisions": best.decisions} if best else {}
            return FinalJob(seed=seeds[0], returns_model=is_wanted, **common)
        return SeedMeanJob(members=list(filter(None, map(self._artefacts.read, self._members))), **common)

    @property
    def _finals(self) -> dict[int, FinalEntry]:
        number = self.history.best_number
        return {} if number is None else self.history.finals.get(number, {})

    @property
    def _members(self) -> list[Key]:
        return [Key(final.trial, seed) for seed, final in sorted(self._finals.items()) if not final.error]

    def _missing_model(self) -> Key | None:
        """The first final run, if it is recorded but its predictor is missing or damaged."""
        first = next((key for key in self._members if key.seed == 0 and self._request.save_models), None)
        is_served = self._artefacts.key_of(self._artefacts.served) == first
        return None if first is None or (is_served and self._artefacts.read(first)) else first

    def _seeds_to_start(self) -> list[int]:
        if (trial := self.history.best_number) is None:
            return []
        keys = (Key(trial, seed) for seed in range(self.history.entry.n_seeds))
        return [
            seed
            for seed, key in enumerate(keys)
            if key not in self.running and (seed not in self._finals or key == self._to_remake)
        ]

    @property
    def _wants_ensemble(self) -> bool:
        return self.history.entry.n_seeds > 1 and self.history.best_number not in self.history.ensembles

    def _needs_ensemble(self) -> bool:
        return self._wants_ensemble and not self.running and len(self._members) > 1
