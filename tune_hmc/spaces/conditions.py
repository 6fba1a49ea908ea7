"""`when`: hyperparameters that count only where others have certain values. Elsewhere they take their defaults."""

from graphlib import CycleError, TopologicalSorter

from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters, start_configuration
from tune_hmc.support.errors import InputError


def in_order(parameters: Parameters) -> list[str]:
    """Each comes after those that its condition names."""
    depends_on = {name: parameters.keys() & domain.conditions for name, domain in parameters.items()}
    return list(TopologicalSorter(depends_on).static_order())


def counts(name: str, configuration: Configuration, parameters: Parameters) -> bool:
    return all(configuration.get(other) in values for other, values in parameters[name].conditions.items())


def applying(configuration: Configuration, parameters: Parameters) -> Configuration:
    """With exactly the hyperparameters that count. One that is missing takes its start."""
    kept = start_configuration(parameters) | configuration
    for name in in_order(parameters):
        if not counts(name, kept, parameters):
            del kept[name]
    return kept


def settled(parameters: Parameters, defaults: Configuration, place: str) -> Parameters:
    """Decide the conditions that are the same in every trial. `defaults` are the model's."""
    try:
        names = in_order(parameters)
    except CycleError as error:
        raise InputError(f"{place}: `when` goes in a circle, through {', '.join(error.args[1][1:])}") from None
    kept = dict(parameters)
    for name in names:
        open_conditions = {}
        for other, values in parameters[name].conditions.items():
            domain = kept.get(other)
            if domain and not domain.points:
                raise InputError(f"{place}: `when` of {name} names {other}, a range of fractions; give it `values`")
            possible = domain.points if domain else [defaults.get(other)]
            if not any(value in possible for value in values):
                del kept[name]
                break
            if domain and (domain.when or not domain.is_fixed):
                open_conditions[other] = values
        else:
            kept[name] = parameters[name].model_copy(update={"when": open_conditions or None})
    return kept
