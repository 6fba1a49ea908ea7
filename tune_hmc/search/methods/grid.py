"""Spaces that have a finite number of configurations."""

import math

from tune_hmc.spaces import conditions
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters


def n_points(parameters: Parameters) -> int:
    """0 if there is no end to them."""
    if not all(domain.points for domain in parameters.values()):
        return 0
    free, combinations = _axes(parameters)
    return len(combinations) * math.prod(len(domain.points) for domain in free.values())


def grid_point(parameters: Parameters, number: int) -> Configuration:
    """Visit the grid in strides, so that a part of it is spread over the whole."""
    total = n_points(parameters)
    stride = next(n for n in range(int(0.618 * total), total + 2) if math.gcd(n, total) == 1)
    rest = number * stride % total
    free, combinations = _axes(parameters)
    point = {}
    for name, domain in free.items():
        rest, digit = divmod(rest, len(domain.points))
        point[name] = domain.points[digit]
    return point | combinations[rest]


def _axes(parameters: Parameters) -> tuple[Parameters, list[Configuration]]:
    """The hyperparameters that have no part in any `when`, and every way in which the others can be combined."""
    tied = {each for name, domain in parameters.items() if domain.when for each in (name, *domain.conditions)}
    combinations: list[Configuration] = [{}]
    for name in (name for name in conditions.in_order(parameters) if name in tied):
        longer = []
        for combination in combinations:
            if conditions.counts(name, combination, parameters):
                longer += [combination | {name: value} for value in parameters[name].points]
            else:
                longer.append(combination)
        combinations = longer
    return {name: domain for name, domain in parameters.items() if name not in tied}, combinations
