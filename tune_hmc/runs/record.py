"""A run's record in memory: its entries, and what follows from them. `record_file` reads and writes it."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tune_hmc.runs.entries import (
    NO_TRIAL,
    DatasetEntry,
    EnsembleEntry,
    FinalEntry,
    GpuTime,
    JobEntry,
    Key,
    Part,
    RunEntry,
    SeedMeanEntry,
    SelectionEntry,
    SettingEntry,
    TrialEntry,
)
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Objective, objective_title
from tune_hmc.support.errors import InputError


@dataclass(eq=False)
class SettingRecord:
    entry: SettingEntry
    trials: dict[int, TrialEntry] = field(default_factory=dict)
    finals: dict[int, dict[int, FinalEntry]] = field(default_factory=dict)
    """By trial, then by seed."""
    seed_means: dict[int, SeedMeanEntry] = field(default_factory=dict)
    """By trial."""
    best: TrialEntry | None = None
    """The trial with the best validation score so far."""

    def add(self, job: JobEntry) -> None:
        if isinstance(job, TrialEntry):
            self.trials[job.trial] = job
            if job.state != "failed":
                self.best = max(job, self.best or job, key=_merit)
        elif isinstance(job, FinalEntry):
            self.finals.setdefault(job.trial, {})[job.seed] = job
        elif isinstance(job, SeedMeanEntry):
            self.seed_means[job.trial] = job

    @property
    def name(self) -> str:
        return f"{self.entry.dataset} / {self.entry.name}"

    def key(self, trial: int, seed: int | None = None) -> Key:
        return Key(self.entry.dataset, self.entry.model, trial, seed)

    @property
    def jobs(self) -> list[JobEntry]:
        finals = (final for by_seed in self.finals.values() for final in by_seed.values())
        return [*self.trials.values(), *finals, *self.seed_means.values()]

    @property
    def has_success(self) -> bool:
        return any(not job.error for job in self.jobs)

    @property
    def best_number(self) -> int | None:
        """The number of the trial whose configuration the final runs use."""
        if self.entry.protocol.method == "fixed":
            return NO_TRIAL
        return self.best.trial if self.best else None

    def successful_finals(self, trial: int | None) -> list[FinalEntry]:
        """In the order of their seeds."""
        by_seed = {} if trial is None else self.finals.get(trial, {})
        return [final for _, final in sorted(by_seed.items()) if not final.error]

    def saveable_seeds(self, trial: int) -> list[int]:
        return [final.seed for final in self.successful_finals(trial) if final.can_be_saved]

    def can_serve(self, trial: TrialEntry) -> bool:
        """Not if its final runs have all failed, or cannot be saved."""
        return trial.trial not in self.finals or bool(self.saveable_seeds(trial.trial))

    def best_scores(self, count: int) -> list[float]:
        """Filled up with minus infinity."""
        scores = [trial.score for trial in self.trials.values() if trial.score is not None]
        return heapq.nlargest(count, scores + [-math.inf] * count)

    @property
    def unaveraged_seeds(self) -> list[Part]:
        """The members of its seed mean. There are none if there is nothing to average, or if it has their mean."""
        trial = self.winner_number
        seeds = self.saveable_seeds(trial) if self.entry.n_seeds > 1 else []
        parts = [Part(self.entry.model, trial, seed, 1 / len(seeds)) for seed in seeds]
        recorded = self.seed_means.get(trial)
        return parts if len(parts) > 1 and not (recorded and recorded.members == parts) else []

    @property
    def final_per_trial(self) -> float:
        """Its final runs' seconds over their trials', or 0. Scoring a large test split can take as long as training."""
        finals = [final for trial in self.finals if trial in self.trials for final in self.successful_finals(trial)]
        of_trials = sum(self.trials[final.trial].seconds for final in finals)
        return sum(final.seconds for final in finals) / of_trials if of_trials else 0.0

    def place_among_seeds(self, final: Key) -> int:
        """From 0, among those that have not failed."""
        finals = self.finals.get(final.trial, {})
        return sum(seed not in finals or not finals[seed].error for seed in range(final.seed or 0))

    @property
    def winner(self) -> TrialEntry | None:
        """The trial that is reported: the best of those with a successful final run, or else simply the best."""
        confirmed = [
            self.trials[number] for number in self.finals if number in self.trials and self.successful_finals(number)
        ]
        return max(confirmed, key=_merit, default=self.best)

    @property
    def winner_number(self) -> int:
        return self.winner.trial if self.winner else NO_TRIAL

    @property
    def results(self) -> list[FinalEntry]:
        """The winner's final runs; those of an earlier winner are never mixed in."""
        return self.successful_finals(self.winner_number)

    @property
    def seed_mean(self) -> SeedMeanEntry | None:
        mean = self.seed_means.get(self.winner_number)
        return mean if mean and mean.metrics else None

    def final_configuration(self, trial: TrialEntry | None) -> Configuration:
        if trial is None:
            return {name: domain.choices[0] for name, domain in self.entry.parameters.items()}
        return trial.configuration | {"epochs": trial.best_epoch or 1}

    def decided(self, trial: TrialEntry | None) -> dict[str, Any]:
        """The threshold and the decisions of that trial's final runs."""
        source = trial or self.entry.decided
        return {"threshold": source.threshold, "decisions": source.decisions} if source else {}

    @property
    def settled_proposals(self) -> set[int]:
        """One whose trial was cut short is run again by the next search."""
        return {trial.proposal for trial in self.trials.values() if trial.state != "cut short"}

    @property
    def n_trials_left(self) -> int:
        return max(0, self.entry.n_trials - len(self.settled_proposals))

    @property
    def is_finished(self) -> bool:
        if self.entry.is_superseded:
            return True
        if self.n_trials_left and not self.entry.stopped_by:
            return False
        return self.best_number is None or len(self.finals.get(self.best_number, {})) >= self.entry.n_seeds

    @property
    def failure(self) -> str | None:
        """Why this setting has no result, if errors are the reason: the commonest of them."""
        if self.results:
            return None
        # Once a trial has succeeded, only the final runs can stand in the way.
        jobs = [job for job in self.jobs if isinstance(job, FinalEntry) or not self.best]
        errors = Counter(job.error for job in jobs if job.error)
        return errors.most_common(1)[0][0] if errors else None


def _merit(trial: TrialEntry) -> tuple[float, int]:
    """Of two trials with one score, the earlier is the better."""
    return trial.score or 0.0, -trial.trial


@dataclass
class Record:
    datasets: dict[str, DatasetEntry] = field(default_factory=dict)
    settings: dict[tuple[str, str], SettingRecord] = field(default_factory=dict)
    run: RunEntry = field(default_factory=RunEntry)
    log: list[JobEntry] = field(default_factory=list)
    """Every job in the order of its end, also those that were later done again."""
    selections: dict[str, list[SelectionEntry]] = field(default_factory=dict)
    last_ensembles: dict[str, EnsembleEntry] = field(default_factory=dict)
    """By dataset, whether or not they succeeded."""
    ensembles: dict[str, EnsembleEntry] = field(default_factory=dict)
    """By dataset, the last that succeeded. It is served until another has."""
    artefacts: dict[Key, str] = field(default_factory=dict)
    """The folder of each, relative to the run's."""
    discarded: set[str] = field(default_factory=set)
    """The folders that it had stopped keeping when it was read."""

    def add(self, job: JobEntry) -> None:
        self.log.append(job)
        if isinstance(job, SelectionEntry):
            self.selections.setdefault(job.dataset, []).append(job)
        elif isinstance(job, EnsembleEntry):
            self.last_ensembles[job.dataset] = job
            if not job.error:
                self.ensembles[job.dataset] = job
        else:
            self.settings[job.dataset, job.model].add(job)

    @property
    def finished(self) -> set[tuple[object, ...]]:
        """Its successful trials and final runs. Two that gave the same result count as one, wherever they ran."""
        return {
            (self.lasting_key(job), job.score, *job.configuration.items())
            if isinstance(job, TrialEntry)
            else (self.lasting_key(job), job.metrics.get("map"))
            for job in self.log
            if isinstance(job, TrialEntry | FinalEntry) and not job.error
        }

    def lasting_key(self, job: TrialEntry | FinalEntry) -> Key:
        """It is the same in a copy of the record that an earlier release has left, which renamed its versions."""
        return job.key._replace(model=self.settings[job.dataset, job.model].entry.plain_name)

    def by_name(self) -> "Record":
        """For showing to users: each setting is under its name, and not under its key.

        An earlier version with which nothing has succeeded is left out.
        """
        names = {key: setting.entry.name for key, setting in self.settings.items()}
        if all(model == name for (_, model), name in names.items()):
            return self

        def name_of(dataset: str, model: str) -> str:
            return names.get((dataset, model), model)

        hidden = {key for key, each in self.settings.items() if each.entry.is_superseded and not each.has_success}
        record = Record(self.datasets, run=self.run)
        for key, setting in self.settings.items():
            if key not in hidden:
                entry = setting.entry.model_copy(update={"model": names[key]})
                record.settings[entry.dataset, entry.model] = SettingRecord(entry)
        for job in self.log:
            if (job.dataset, job.model) not in hidden:
                record.add(job.renamed(partial(name_of, job.dataset)))
        record.artefacts = {key._replace(model=name_of(*key[:2])): folder for key, folder in self.artefacts.items()}
        return record

    def entry_of(self, key: Key) -> TrialEntry | FinalEntry | EnsembleEntry | None:
        """Of the job that leaves this artefact."""
        if not (setting := self.settings.get((key.dataset, key.model))):
            return self.ensembles.get(key.dataset)
        return setting.trials.get(key.trial) if key.seed is None else setting.finals.get(key.trial, {}).get(key.seed)

    def settings_of(self, dataset: str) -> list[SettingRecord]:
        return [setting for setting in self.settings.values() if setting.entry.dataset == dataset]

    def has_results(self, dataset: str) -> bool:
        return any(setting.has_success for setting in self.settings_of(dataset))

    def artefacts_of(self, dataset: str) -> list[Key]:
        return [key for key in self.artefacts if key.dataset == dataset]

    def searched_seconds(self, dataset: str) -> float:
        return sum(trial.seconds for setting in self.settings_of(dataset) for trial in setting.trials.values())

    def last_selection(self, dataset: str) -> SelectionEntry | None:
        """Of those that succeeded."""
        return next((each for each in reversed(self.selections.get(dataset, [])) if not each.error), None)

    @property
    def n_jobs(self) -> int:
        return sum(len(setting.jobs) for setting in self.settings.values()) + len(self.last_ensembles)

    @property
    def objectives(self) -> list[Objective]:
        """One dataset has one, but a run of several may have more."""
        return list(dict.fromkeys(setting.entry.protocol.objective for setting in self.settings.values())) or ["map"]

    @property
    def objective(self) -> str:
        return " or ".join(objective_title(objective) for objective in self.objectives)

    def status(self) -> dict[str, int]:
        jobs = [job for setting in self.settings.values() for job in setting.jobs]
        return {
            "trials_finished": sum(isinstance(job, TrialEntry) for job in jobs),
            "finals_finished": sum(isinstance(job, FinalEntry) for job in jobs),
            "settings_finished": sum(setting.is_finished for setting in self.settings.values()),
            "settings_total": len(self.settings),
            "failed_jobs": sum(job.error is not None for job in jobs),
        }

    def merge(self, other: "Record", place: object) -> None:
        for name, dataset in other.datasets.items():
            if parts := changed_parts(self.datasets.setdefault(name, dataset), dataset):
                raise InputError(f"{place}: its {name!r} is not the data of the runs before it ({parts} differ)")
        scorings = {
            dataset: setting.entry.protocol.scoring for (dataset, _), setting in self.settings.items() if setting.best
        }
        for key, setting in other.settings.items():
            if setting.best and (was := scorings.get(key[0])) not in (None, setting.entry.protocol.scoring):
                raise InputError(f"{place}: in a run before it, {key[0]} was searched with {was}; report them apart")
            if key in self.settings and self.settings[key].jobs and setting.jobs:
                raise InputError(f"{place}: {setting.name} is also in a run before it; report the two separately")
            if key not in self.settings or setting.jobs:
                self.settings[key] = setting
        for name, metric in other.run.metrics.items():
            if self.run.metrics.get(name, metric).code != metric.code:
                raise InputError(f"{place}: its metric {name} has other code than in a run before it")
        self.log += other.log
        self.selections |= other.selections
        self.last_ensembles |= other.last_ensembles
        self.ensembles |= other.ensembles
        self.artefacts |= other.artefacts
        left_out = self.run.left_out | other.run.left_out
        times = self.run.gpu_time, other.run.gpu_time
        self.run = RunEntry(
            id=other.run.id,
            asked=other.run.asked,
            versions=self.run.versions + other.run.versions,
            metrics=self.run.metrics | other.run.metrics,
            code=self.run.code | other.run.code,
            gpu_time=GpuTime(held=sum(each.held for each in times), used=sum(each.used for each in times)),
            left_out={name: reason for name, reason in left_out.items() if name not in self.datasets},
        )


def changed_parts(recorded: DatasetEntry, current: DatasetEntry) -> str:
    parts = [part for part, digest in recorded.fingerprint.items() if current.fingerprint.get(part, digest) != digest]
    if ("label names" in recorded.fingerprint) != ("label names" in current.fingerprint):
        parts.append("label names")
    # A fingerprint of format 1 lacks the columns' kinds, but another kind mostly gives another number of features.
    return ", ".join(parts) or ("kinds of column" if recorded.features != current.features else "")
