"""Spaces that have a finite number of configurations."""

import math

from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters


def n_points(parameters: Parameters) -> int:
    """0 if there is no end to them."""
    return math.prod(len(domain.points) for domain in parameters.values())


def grid_point(parameters: Parameters, number: int) -> Configuration:
    """Visit the grid in strides, so that a part of it is spread over the whole."""
    total = n_points(parameters)
    stride = next(n for n in range(int(0.618 * total), total + 2) if math.gcd(n, total) == 1)
    rest = number * stride % total
    point = {}
    for name, domain in parameters.items():
        rest, digit = divmod(rest, len(domain.points))
        point[name] = domain.points[digit]
    return point
