"""Runs and score files as DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.report.glossary import COLUMNS, in_order
from tune_hmc.report.score_files import read_scores
from tune_hmc.runs.backup.copying import read_run
from tune_hmc.runs.backup.store import is_uri
from tune_hmc.runs.columns import KEYS, METRICS, Metric
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.support.errors import InputError

_ALWAYS = [*KEYS, "map", "cmap", "cmap_max", "cv", "ghv", "auprc"]
_TRIAL_COLUMNS = ["dataset", "model", "trial", "state", "valid_map", "valid_cv", "epochs", "seconds"]


@dataclass(eq=False)
class Results:
    """`results`, `trials`, `curves`, `best`, `ensembles` and `failures` are public."""

    record: Record
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    lower_is_better: Sequence[str] = ()
    folders: dict[tuple[str, str], str] = field(default_factory=dict)
    """Each setting's run: a folder, or a backup's URI."""
    order: tuple[Sequence[str], Sequence[str]] | None = None
    """Of the datasets and of the models, where a part has been chosen."""
    compared: Sequence[str] = ()
    """The metrics that were chosen, if any were."""
    left_out_versions: Sequence[str] = ()
    score_files: Sequence[Path] = ()

    @classmethod
    def read(
        cls,
        runs: Sequence[str | Path],
        scores: Sequence[Path] = (),
        lower_is_better: Sequence[str] = (),
        metrics: Sequence[str] = (),
    ) -> "Results":
        record = Record()
        folders = dict[tuple[str, str], str]()
        for run in dict.fromkeys(run if is_uri(run) else Path(run) for run in runs):
            record.merge(own := read_run(run).by_name(), run)
            folders |= {key: str(run) for key, setting in own.settings.items() if record.settings[key] is setting}
        _drop_outdated_metrics(record)
        taken = {key for key, setting in record.settings.items() if setting.results}
        frames = []
        for path in scores:
            frames.append(read_scores(path, metrics and [*metrics, *lower_is_better]))
            given = set(zip(frames[-1]["dataset"], frames[-1]["model"], strict=True))
            if twice := sorted(given & taken):
                raise InputError(f"{path}: {' / '.join(twice[0])} already has results; rename the model in this file")
            taken |= given
        table = pd.concat(frames) if frames else pd.DataFrame()
        lower = [key if key in record.run.metrics else key.lower() for key in lower_is_better]
        if unknown := [key for key in lower if key not in (*table, *record.run.metrics)]:
            raise InputError(f"--lower-is-better: no score file has a column {unknown[0]!r}, and no run such a metric")
        lower += [name for name, metric in record.run.metrics.items() if metric.lower_is_better]
        return cls(record, table, lower, folders, score_files=scores)

    @property
    def settings(self) -> list[SettingRecord]:
        return list(self.record.settings.values())

    @property
    def aims_at_ensembles(self) -> bool:
        """Otherwise it is a comparison of models."""
        return any(setting.entry.protocol.aim == "ensemble" for setting in self.settings)

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row per final run."""
        finals = (final for setting in self.settings for final in setting.results)
        rows = [{key: getattr(final, key) for key in KEYS} | final.metrics for final in finals]
        frame = pd.DataFrame(rows + self.scores.to_dict("records"))
        return frame.reindex(columns=list(dict.fromkeys([*_ALWAYS, *(key for key in METRICS if key in frame), *frame])))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per search trial."""
        trials = [trial for setting in self.settings for _, trial in sorted(setting.trials.items())]
        parameters = dict.fromkeys(name for trial in trials for name in trial.configuration)
        last = ["best_epoch", "error", "score"]
        rows = [trial.configuration | {key: getattr(trial, key) for key in _TRIAL_COLUMNS + last} for trial in trials]
        frame = pd.DataFrame(rows, columns=[*_TRIAL_COLUMNS, *parameters, *last])
        return frame.astype({"best_epoch": "Int64"})

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row per epoch of each trial: its validation `score`, and its training `loss` if it has one."""
        trials = (trial for setting in self.settings for _, trial in sorted(setting.trials.items()))
        rows = [
            (*trial.key[:3], epoch, *figures)
            for trial in trials
            for epoch, figures in enumerate(zip_longest(trial.scores, trial.losses), start=1)
        ]
        return pd.DataFrame(rows, columns=["dataset", "model", "trial", "epoch", "score", "loss"]).astype(
            {"loss": float}
        )

    @cached_property
    def best(self) -> pd.DataFrame:
        """One row per setting: the winning configuration and its validation MAP."""
        rows = [
            {"dataset": dataset, "model": model, "valid_map": setting.winner and setting.winner.valid_map}
            | setting.final_configuration(setting.winner)
            for (dataset, model), setting in self.record.settings.items()
            if setting.winner or setting.entry.protocol.method == "fixed"
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["dataset", "model", "valid_map"])

    @property
    def objective(self) -> Metric:
        """What the searches optimised; MAP where they differ."""
        first, *others = self.record.objectives
        key = "map" if others else COLUMNS.get(first, first.lstrip("-"))
        return METRICS.get(key) or Metric(key, key, key in self.lower_is_better, digits=3)

    @cached_property
    def validation(self) -> pd.DataFrame:
        """One row per setting: its winner's `score`, in the objective."""
        winners = filter(None, (setting.winner for setting in self.settings))
        rows = [(each.dataset, each.model, each.score) for each in winners]
        frame = pd.DataFrame(rows, columns=["dataset", "model", "score"])
        return frame.assign(score=-frame["score"]) if self.objective.lower_is_better else frame

    @cached_property
    def ensembles(self) -> pd.DataFrame:
        """One row per setting: the test metrics of its final runs' mean prediction."""
        means = filter(None, (setting.seed_mean for setting in self.settings))
        rows = [{"dataset": e.dataset, "model": e.model, "members": len(e.members)} | e.metrics for e in means]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["dataset", "model", "members"])

    @property
    def failures(self) -> dict[str, str]:
        """The settings that errors have left without a result, and why."""
        return {setting.name: setting.failure for setting in self.settings if setting.failure}

    @cached_property
    def datasets(self) -> list[str]:
        present = dict.fromkeys([*(dataset for dataset, _ in self.record.settings), *self.results["dataset"]])
        return [dataset for dataset in self.order[0] if dataset in present] if self.order else list(present)

    @cached_property
    def models(self) -> list[str]:
        present = in_order([*(model for _, model in self.record.settings), *self.results["model"]])
        return [model for model in self.order[1] if model in present] if self.order else present

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Those that have any value."""
        keys = (key for key in self.results if key not in KEYS and self.results[key].notna().any())
        return {key: METRICS.get(key) or Metric(key, key, key in self.lower_is_better, digits=3) for key in keys}

    def grid(self, column: str, statistic: Any = "mean", frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """Datasets × models, with NaN where there is no value."""
        frame = self.results if frame is None else frame
        if column not in frame or frame.empty:
            return pd.DataFrame(index=self.datasets, columns=self.models, dtype=float)
        cells = frame[column].astype(float).groupby([frame["dataset"], frame["model"]]).agg(statistic)
        return cells.unstack().reindex(index=self.datasets, columns=self.models)


def _drop_outdated_metrics(record: Record) -> None:
    """A column holds only the values of its function as it is now."""
    current = {name: metric.code for name, metric in record.run.metrics.items()}
    for by_seed in (by_seed for setting in record.settings.values() for by_seed in setting.finals.values()):
        for seed, final in by_seed.items():
            if outdated := dict(final.metric_code.items() - current.items()):
                by_seed[seed] = final.without_metrics(outdated)
