"""Domains and recorded trials as Optuna knows them."""

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from tune_hmc.runs.entries import TrialEntry
from tune_hmc.spaces.space import Parameters

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "cut short": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def as_optuna_trial(trial: TrialEntry, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    counted = {name: each for name, each in distributions.items() if name in trial.configuration}
    return create_trial(
        state=_STATES[trial.state],
        value=None if trial.state == "failed" else trial.score,
        params={name: trial.configuration[name] for name in counted},
        distributions=counted,
        intermediate_values=trial.rungs,
    )


def distributions(parameters: Parameters) -> dict[str, BaseDistribution]:
    """Of the parameters that vary."""
    found: dict[str, BaseDistribution] = {}
    for name, domain in parameters.items():
        if len(domain.choices) > 1:
            found[name] = CategoricalDistribution(domain.choices)
        elif domain.is_whole:
            found[name] = IntDistribution(int(domain.bounds[0]), int(domain.bounds[1]), log=domain.is_log)
        elif not domain.is_fixed:
            found[name] = FloatDistribution(*domain.bounds, log=domain.is_log)
    return found
