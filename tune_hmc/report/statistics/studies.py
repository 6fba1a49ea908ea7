"""What each setting's search did: where its winner lies, what mattered, and whether more trials would help."""

import warnings
from typing import Any

import numpy as np
import optuna

from tune_hmc.formatting import counted
from tune_hmc.report.titles import title
from tune_hmc.runs.optuna_view import as_optuna_trial, distributions
from tune_hmc.runs.record import SettingRecord
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import OBJECTIVE_TITLES

EDGE_SHARE = 0.05
MIN_TRIALS = 8  # to say anything of importance, or of further trials
SMALL_GAIN = 0.1


def study_data(setting: SettingRecord, importances: dict[str, float]) -> dict[str, Any]:
    """For the page's script."""
    parameters, winner = setting.entry.parameters, setting.winner
    varying = [name for name, domain in parameters.items() if not domain.is_fixed]
    trials = (trial for _, trial in sorted(setting.trials.items()))
    return {
        "dataset": setting.entry.dataset,
        "model": title(setting.entry.model),
        "objective": OBJECTIVE_TITLES[setting.entry.protocol.objective],
        "winner": winner and winner.trial,
        "advice": " ".join(_advice(setting)),
        "fixed": {name: domain.choices[0] for name, domain in parameters.items() if domain.is_fixed},
        "varying": [
            {"name": name, "choices": parameters[name].choices, "range": parameters[name].extremes}
            | {"log": parameters[name].is_log, "edge": edges(setting).get(name), "importance": importances.get(name)}
            for name in varying
        ],
        "trials": [
            [
                t.trial,
                t.state,
                _short(t.score, 6),
                t.epochs,
                _short(t.seconds, 3),
                *(_short(t.configuration[name], 4) for name in varying),
            ]
            for t in trials
        ],
    }


def _short(value: Any, digits: int) -> Any:
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def _advice(setting: SettingRecord) -> list[str]:
    if not (winner := setting.winner):
        return [f"No trial has succeeded: {setting.failure}" if setting.failure else "No trial has finished."]
    scores = [trial.score or 0.0 for _, trial in sorted(setting.trials.items())]
    advice = [f"Trial {winner.trial} of {len(scores)} won, with {winner.score:.2f} at epoch {winner.best_epoch}."]
    if len(scores) < MIN_TRIALS:
        advice.append(f"With {counted(len(scores), 'trial')}, it is too early to say whether more would help.")
    else:
        gain = max(scores) - max(scores[: len(scores) // 2])
        verdict = "may well help" if gain > SMALL_GAIN else "are unlikely to help"
        advice.append(f"The second half of the trials added {gain:.2f}, so more in this space {verdict}.")
    if at_edge := [f"{name} ({edge})" for name, edge in edges(setting).items()]:
        advice.append(f"The winner lies at the edge of {', '.join(at_edge)}: a wider range may do better.")
    return advice


def edges(setting: SettingRecord) -> dict[str, str]:
    if not (winner := setting.winner):
        return {}
    found = {name: _edge(domain, winner.configuration[name]) for name, domain in setting.entry.parameters.items()}
    found["epochs"] = "top" if winner.best_epoch == setting.entry.protocol.max_epochs else None
    return {name: edge for name, edge in found.items() if edge}


def _edge(domain: Domain, value: Any) -> str | None:
    numbers = [float(extreme) for extreme in domain.extremes if not isinstance(extreme, str)]
    if len(numbers) < (3 if domain.choices else 2) or isinstance(value, str):
        return None
    low, high, found = (np.log if domain.is_log else np.asarray)([min(numbers), max(numbers), value])
    margin = 0 if domain.choices else EDGE_SHARE * (high - low)
    if found >= high - margin:
        return "top"
    return "bottom" if found <= low + margin and min(numbers) != 0 else None  # nothing lies below a rate of 0


def importances(setting: SettingRecord) -> dict[str, float]:
    scored = [trial for trial in setting.trials.values() if trial.state != "failed"]
    varying = distributions(setting.entry.parameters)
    if len(scored) < MIN_TRIALS or len({trial.score for trial in scored}) < 2 or not varying:
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.add_trials(as_optuna_trial(trial.model_copy(update={"state": "complete"}), varying) for trial in scored)
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
