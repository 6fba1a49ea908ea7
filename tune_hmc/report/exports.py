"""The files that other programs read: a space that reruns the winners, and the studies for optuna-dashboard."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
import yaml
from optuna.storages.journal import BaseJournalBackend, JournalStorage

from tune_hmc.report.results import Results
from tune_hmc.runs.optuna_view import as_optuna_trial, distributions
from tune_hmc.runs.record import SettingRecord


def best_space(results: Results, settings: list[SettingRecord]) -> str:
    latest = (setting for setting in settings if not setting.entry.is_superseded)
    winners = [s for s in latest if s.winner or s.entry.protocol.method == "fixed"]
    per_setting: dict[str, dict[str, Any]] = {}
    for setting in winners:
        per_setting.setdefault(setting.entry.dataset, {})[setting.entry.model] = setting.final_configuration(
            setting.winner
        )
    space = {
        "description": "Each setting's best configuration. `search --space` reruns their final runs.",
        "datasets": [results.record.datasets[name].source for name in per_setting],
        "models": list(dict.fromkeys(setting.entry.model_source for setting in winners)),
        "method": "fixed",
        "seeds": max((setting.entry.n_seeds for setting in winners), default=0) or 3,
        "per_setting": per_setting,
    }
    if variants := {s.entry.model: {"model": s.entry.base} for s in winners if s.entry.base}:
        space["variants"] = variants
    if metrics := [metric.source for metric in results.record.run.metrics.values()]:
        space["metrics"] = metrics
    return yaml.safe_dump(space, sort_keys=False, default_flow_style=None, width=400)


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
