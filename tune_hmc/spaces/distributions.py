"""Domains as Optuna knows them."""

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tune_hmc.spaces.space import Parameters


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
