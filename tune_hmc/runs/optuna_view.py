"""Recorded trials as Optuna knows them."""

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from tune_hmc.runs.entries import TrialEntry

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "cut short": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def as_optuna_trial(trial: TrialEntry, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    return create_trial(
        state=_STATES[trial.state],
        value=None if trial.state == "failed" else trial.score,
        params={name: trial.configuration[name] for name in distributions},
        distributions=distributions,
        intermediate_values=trial.rungs,
    )
