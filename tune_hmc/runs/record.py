"""A run as it stands, in memory: what follows from its entries."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tune_hmc.errors import InputError
from tune_hmc.runs.entries import (
    NO_TRIAL,
    DatasetEntry,
    EnsembleEntry,
    FinalEntry,
    JobEntry,
    SeedMeanEntry,
    SettingEntry,
    TrialEntry,
)
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import OBJECTIVE_TITLES, Objective

TIE = 0.005
BLEND_KEY = "blend of "  # and the dataset's name, in `meta`


@dataclass(eq=False)
class SettingRecord:
    entry: SettingEntry
    trials: dict[int, TrialEntry] = field(default_factory=dict)
    finals: dict[int, dict[int, FinalEntry]] = field(default_factory=dict)
    """By trial, then by seed."""
    ensembles: dict[int, SeedMeanEntry] = field(default_factory=dict)
    best: TrialEntry | None = None

    def add(self, job: JobEntry) -> None:
        if isinstance(job, TrialEntry):
            self.trials[job.trial] = job
            if job.state != "failed":
                self.best = max(job, self.best or job, key=_merit)
        elif isinstance(job, FinalEntry):
            self.finals.setdefault(job.trial, {})[job.seed] = job
        elif isinstance(job, SeedMeanEntry):
            self.ensembles[job.trial] = job

    @property
    def name(self) -> str:
        return f"{self.entry.dataset} / {self.entry.model}"

    @property
    def jobs(self) -> list[JobEntry]:
        finals = (final for by_seed in self.finals.values() for final in by_seed.values())
        return [*self.trials.values(), *finals, *self.ensembles.values()]

    @property
    def best_number(self) -> int | None:
        """Whose configuration the final runs should have."""
        if self.entry.protocol.method == "fixed":
            return NO_TRIAL
        return self.best.trial if self.best else None

    @property
    def winner(self) -> TrialEntry | None:
        """The trial that is reported: the best one, once it has final runs or if no other has any."""
        confirmed = [self.trials[number] for number in self.finals if number in self.trials]
        return max(confirmed, key=_merit, default=self.best)

    @property
    def winner_number(self) -> int:
        return self.winner.trial if self.winner else NO_TRIAL

    @property
    def results(self) -> list[FinalEntry]:
        """The winner's final runs; those of an earlier winner are never mixed in."""
        by_seed = self.finals.get(self.winner_number, {})
        return [final for _, final in sorted(by_seed.items()) if not final.error]

    @property
    def ensemble(self) -> SeedMeanEntry | None:
        ensemble = self.ensembles.get(self.winner_number)
        return ensemble if ensemble and ensemble.members > 1 else None

    def final_configuration(self, trial: TrialEntry | None) -> Configuration:
        if trial is None:
            return {name: domain.choices[0] for name, domain in self.entry.parameters.items()}
        return trial.configuration | {"epochs": trial.best_epoch or 1}

    @property
    def is_finished(self) -> bool:
        if len(self.trials) < self.entry.n_trials:
            return False
        return self.best_number is None or len(self.finals.get(self.best_number, {})) >= self.entry.n_seeds

    @property
    def failure(self) -> str | None:
        """Why this setting has no result, if errors are the reason."""
        has_result = self.results or (self.best and not self.finals)
        errors = Counter(job.error for job in self.jobs if job.error and (not self.best or isinstance(job, FinalEntry)))
        return None if has_result or not errors else errors.most_common(1)[0][0]


def _merit(trial: TrialEntry) -> tuple[float, int]:
    return trial.score or 0.0, -trial.trial


@dataclass
class Record:
    datasets: dict[str, DatasetEntry] = field(default_factory=dict)
    settings: dict[tuple[str, str], SettingRecord] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)
    """`space_name`, `space` and `choices` of the last search, `versions` of each, and `left_out` (name -> reason)."""

    @property
    def blends(self) -> dict[str, EnsembleEntry]:
        """By dataset: those whose candidates are still their settings' winners."""
        entries = (EnsembleEntry.model_validate(body) for key, body in self.meta.items() if key.startswith(BLEND_KEY))
        return {
            entry.dataset: entry
            for entry in entries
            if all(
                self.settings[entry.dataset, model].winner_number == trial
                for model, (trial, _) in entry.offered.items()
            )
        }

    def ships_blend(self, dataset: str) -> bool:
        """Whether its ensemble wins on validation. One model's seeds tie with that model, and count as winning."""
        blend = self.blends.get(dataset)
        winners = (setting.winner for setting in self.settings.values() if setting.entry.dataset == dataset)
        return bool(blend and blend.score and all(blend.score > (w.score or 0) - TIE for w in winners if w))

    @property
    def objectives(self) -> list[Objective]:
        """One dataset has one, but a run of several may have more."""
        return list(dict.fromkeys(setting.entry.protocol.objective for setting in self.settings.values())) or ["map"]

    @property
    def objective(self) -> str:
        return " or ".join(OBJECTIVE_TITLES[objective] for objective in self.objectives)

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
        self.meta |= {key: body for key, body in other.meta.items() if key.startswith(BLEND_KEY)}
        self.meta["versions"] = self.meta.get("versions", []) + other.meta.get("versions", [])
        left_out = self.meta.get("left_out", {}) | other.meta.get("left_out", {})
        self.meta["left_out"] = {name: reason for name, reason in left_out.items() if name not in self.datasets}


def changed_parts(recorded: DatasetEntry, current: DatasetEntry) -> str:
    parts = [part for part, digest in recorded.fingerprint.items() if current.fingerprint.get(part, digest) != digest]
    # A fingerprint of format 1 lacks the columns' kinds, but another kind mostly gives another number of features.
    return ", ".join(parts) or ("kinds of column" if recorded.features != current.features else "")
