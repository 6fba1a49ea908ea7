"""The files that other programs read: a space that reruns the winners, and the studies for optuna-dashboard."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import BaseJournalBackend, JournalStorage

from tune_hmc.report.results import Results
from tune_hmc.runs.entries import Decided
from tune_hmc.runs.optuna_view import as_optuna_trial, distributions
from tune_hmc.runs.packing import BYTES, packed
from tune_hmc.runs.record import SettingRecord
from tune_hmc.support.files import as_yaml
from tune_hmc.support.storing import paths_in, with_home

CODE = "code"


def best_space(results: Results, settings: list[SettingRecord], folder: Path | None = None) -> str:
    """In a report's `folder`, it takes the user's code from there, and finds the data from there."""
    record = results.record
    latest = (setting for setting in settings if not setting.entry.is_superseded)
    winners = [s for s in latest if s.winner or s.entry.protocol.method == "fixed"]

    def source(given: str, kept_as: str) -> str:
        if not (folder and (files := record.run.code.get(kept_as))):
            return given
        return f"{folder.resolve() / CODE / kept_as / next(iter(files))}:{given.rpartition(':')[2]}"

    per_setting: dict[str, dict[str, Any]] = {}
    decided: dict[str, dict[str, str]] = {}
    for setting in winners:
        dataset, model = setting.entry.dataset, setting.entry.model
        configuration = per_setting.setdefault(dataset, {})[model] = setting.final_configuration(setting.winner)
        if chosen := setting.decided(setting.winner):
            kept = Decided(
                configuration=configuration, taxonomy=record.datasets[dataset].fingerprint.get("taxonomy", ""), **chosen
            )
            decided.setdefault(dataset, {})[model] = packed(
                np.frombuffer(kept.model_dump_json().encode(), BYTES), BYTES
            )
    entries = [setting.entry for setting in winners]
    space = {
        "description": "Each setting's best configuration. `search --space` reruns their final runs.",
        "datasets": [record.datasets[name].source for name in per_setting],
        "models": list(
            {each.model_source if each.base else source(each.model_source, each.class_version): 0 for each in entries}
        ),
        "method": "fixed",
        "seeds": max((entry.n_seeds for entry in entries), default=0) or 3,
        "per_setting": per_setting,
        "variants": {each.model: {"model": source(each.base, each.class_version)} for each in entries if each.base},
        "metrics": [source(metric.source, name) for name, metric in record.run.metrics.items()],
        "decided": decided,
    }
    space = {key: value for key, value in space.items() if value or key == "per_setting"}
    return as_yaml(with_home(space, folder) if folder and paths_in(space) else space)


def code_files(results: Results) -> dict[Path, str]:
    """Of the user's models and metrics, by their paths in the report's folder."""
    run = results.record.run
    names = [*(setting.entry.class_version for setting in results.settings if setting.entry.model_code), *run.metrics]
    files = {Path(CODE, name, path): text for name in names for path, text in run.code.get(name, {}).items()}
    return {path: text for path, text in files.items() if ".." not in path.parts and not path.is_absolute()}


class _JournalInMemory(BaseJournalBackend):
    """Optuna's file backend locks and syncs once per line, which takes minutes for a large run."""

    def __init__(self) -> None:
        self.logs: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.logs += logs


def write_optuna_journal(results: Results, path: Path) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(journal := _JournalInMemory())
    for setting in (setting for setting in results.settings if setting.trials):
        study = optuna.create_study(storage=storage, study_name=setting.name, direction="maximize")
        varying = distributions(setting.entry.parameters)
        for _, trial in sorted(setting.trials.items()):
            exported = as_optuna_trial(trial, varying)
            exported.datetime_start = datetime.fromtimestamp(trial.finished_at - trial.seconds)
            exported.datetime_complete = datetime.fromtimestamp(trial.finished_at)
            study.add_trial(exported)
    path.write_text("".join(json.dumps(log, separators=(",", ":")) + "\n" for log in journal.logs))
