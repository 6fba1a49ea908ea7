"""Small changes to good configurations. With a dozen hyperparameters and few trials, they find more than a model can."""

from collections.abc import Iterator, Sequence

import numpy as np

from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.hyperparameters import Configuration, Value
from tune_hmc.spaces.space import Parameters

N_CHANGES = 3
STEP = 0.2  # of a range


def neighbours(
    parents: Sequence[Configuration], parameters: Parameters, generator: np.random.Generator
) -> Iterator[Configuration]:
    """The first parent is the best, and each is drawn twice as often as the next."""
    varying = [name for name, domain in parameters.items() if not domain.is_fixed]
    while True:
        parent = parents[(generator.geometric(0.5) - 1) % len(parents)]
        changed = generator.permutation(varying)[: 1 + generator.poisson(N_CHANGES - 1)].tolist()
        yield parent | {name: _beside(parent[name], parameters[name], generator) for name in changed}


def _beside(value: Value, domain: Domain, generator: np.random.Generator) -> Value:
    if domain.choices:
        others = [choice for choice in domain.choices if choice != value]
        if not any(isinstance(choice, str) for choice in domain.choices):
            below, above = (
                [n for n in others if float(n) < float(value)],
                [n for n in others if float(n) > float(value)],
            )
            others = sorted(below, key=float)[-1:] + sorted(above, key=float)[:1]
        return others[generator.integers(len(others))]
    (low, high), step = domain.bounds, generator.normal(0, STEP)
    return domain.nearest(float(value) * (high / low) ** step if domain.is_log else float(value) + (high - low) * step)
