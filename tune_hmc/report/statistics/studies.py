"""What each setting's search did: where its winner lies, what mattered, and whether more trials would help."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
import optuna

from tune_hmc.report.glossary import title
from tune_hmc.runs.entries import TrialEntry
from tune_hmc.runs.optuna_view import as_optuna_trial, distributions
from tune_hmc.runs.record import SettingRecord
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import objective_title
from tune_hmc.support.formatting import counted

EDGE_SHARE = 0.05
MIN_TRIALS = 8  # to estimate importances at all
ENOUGH_TRIALS = 30  # to rely on those, or to say that a search has levelled off
SMALL_GAIN = 0.1
SHOWN_PRECISION = 0.005


def study_data(setting: SettingRecord, importances: dict[str, float], space: str) -> dict[str, Any]:
    """For the page's script. `space` is the file that repeats the setting's final runs."""
    parameters = setting.entry.parameters
    winner = setting.winner
    varying = [name for name, domain in parameters.items() if domain.when or not domain.is_fixed]
    trials = (trial for _, trial in sorted(setting.trials.items()))
    return {
        "dataset": setting.entry.dataset,
        "model": title(setting.entry.model),
        "key": setting.entry.model,
        "objective": objective_title(setting.entry.protocol.objective),
        "winner": winner and winner.trial,
        "advice": " ".join(_advice(setting)),
        "failures": Counter(job.error for job in setting.jobs if job.error),
        "space": space if setting.results and not setting.entry.is_superseded else None,
        "fixed": {name: domain.choices[0] for name, domain in parameters.items() if name not in varying},
        "varying": [
            {"name": name, "choices": parameters[name].choices, "range": parameters[name].extremes}
            | {"log": parameters[name].is_log, "edge": edges(setting).get(name), "importance": importances.get(name)}
            for name in varying
        ],
        "max_epochs": setting.entry.protocol.max_epochs,
        "rungs": setting.entry.protocol.rungs,
        "curves": {number: [t.scores, t.losses] for number, t in setting.trials.items() if len(t.scores) > 1},
        "trials": [
            [
                t.trial,
                t.state,
                _short(t.score, 6),
                t.epochs,
                _short(t.seconds, 3),
                *(_short(t.configuration.get(name), 4) for name in varying),
            ]
            for t in trials
        ],
    }


def _short(value: Any, digits: int) -> Any:
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def _advice(setting: SettingRecord) -> list[str]:
    if setting.entry.protocol.method == "fixed":
        return ["The configuration was given, and not searched for."]
    if not (winner := setting.winner):
        return [f"No trial has succeeded: {setting.failure}" if setting.failure else "No trial has finished."]
    scores = [trial.score or 0.0 for _, trial in sorted(setting.trials.items())]
    advice = [f"Trial {winner.trial} of {len(scores)} won, with {winner.score:.2f} at epoch {winner.best_epoch}."]
    if winner.scores and abs(max(winner.scores) - (winner.score or 0.0)) > SHOWN_PRECISION:
        advice.append(f"Its curve peaks at {max(winner.scores):.2f}, since epochs are followed by a quicker estimate.")
    gain = max(scores) - max(scores[: max(1, len(scores) // 2)])
    if len(scores) >= MIN_TRIALS and gain > SMALL_GAIN:
        advice.append(f"The second half of the trials added {gain:.2f}, so more in this space may well help.")
    elif len(scores) >= ENOUGH_TRIALS:
        advice.append(f"The second half of the trials added only {gain:.2f}: the search seems to have levelled off.")
    else:
        advice.append(f"With {counted(len(scores), 'trial')}, it is too early to say whether more would help.")
    if MIN_TRIALS <= len(scores) < ENOUGH_TRIALS:
        advice.append("Importances from so few trials are little more than a guess.")
    at_edge = edges(setting)
    if at_edge.pop("epochs", None):
        advice.append("The winner was best at its last epoch: a higher `max_epochs` may do better.")
    if at_edge:
        names = ", ".join(f"{name} ({edge})" for name, edge in at_edge.items())
        proviso = ", if the model allows one" if setting.entry.model_code else ""
        advice.append(f"The winner lies at the edge of {names}: a wider range may do better{proviso}.")
    return advice + _on_pruning(setting, winner)


def _on_pruning(setting: SettingRecord, winner: TrialEntry) -> list[str]:
    """A trial that was stopped while ahead of the eventual winner shows that the rung came too early to tell."""
    pruned = (trial for trial in setting.trials.values() if trial.state == "pruned" and trial.epochs in winner.rungs)
    if ahead := [trial for trial in pruned if trial.rungs.get(trial.epochs, -np.inf) > winner.rungs[trial.epochs]]:
        return [
            f"Pruning stopped {counted(len(ahead), 'trial')} that led the winner then: later `rungs` may do better."
        ]
    return []


def edges(setting: SettingRecord) -> dict[str, str]:
    if not (winner := setting.winner):
        return {}
    found = {
        name: _edge(domain, [0, *setting.entry.limits.get(name, ())], winner.configuration[name])
        for name, domain in setting.entry.parameters.items()
        if name in winner.configuration
    }
    found["epochs"] = "top" if winner.best_epoch == setting.entry.protocol.max_epochs > 1 else None
    return {name: edge for name, edge in found.items() if edge}


def _edge(domain: Domain, limits: list[float], value: Any) -> str | None:
    numbers = [float(extreme) for extreme in domain.extremes if not isinstance(extreme, str)]
    if len(numbers) < (3 if domain.choices else 2) or isinstance(value, str):
        return None
    low, high, found = (np.log if domain.is_log else np.asarray)([min(numbers), max(numbers), value])
    margin = 0 if domain.choices else EDGE_SHARE * (high - low)
    if found >= high - margin:
        return None if max(numbers) in limits else "top"
    return "bottom" if found <= low + margin and min(numbers) not in limits else None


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
