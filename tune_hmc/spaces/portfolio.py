"""The configurations that a study begins with: those that its space gives, and those that have won on other data."""

from functools import cache
from pathlib import Path

from tune_hmc.spaces.conditions import applying
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters, n_starts, start_configuration
from tune_hmc.support.files import read_yaml
from tune_hmc.support.formatting import split_names

FILE = Path(__file__).with_name("portfolio.yaml")


@cache
def learnt(model: str) -> list[Configuration]:
    sections: dict[str, list[Configuration]] = read_yaml(FILE)
    return next((section for key, section in sections.items() if model in split_names(key)), sections["others"])


def nearest(configuration: Configuration, parameters: Parameters) -> Configuration:
    """The point of this space that is most like a configuration from another."""
    return {name: domain.nearest(configuration.get(name)) for name, domain in parameters.items()}


def starts(parameters: Parameters, model: str, method: str) -> list[Configuration]:
    """Where no `start` is given, `auto` takes the portfolio's first value, and the other methods the middle."""
    unstarted = {name: domain for name, domain in parameters.items() if not domain.starts and method == "auto"}
    filled = nearest(learnt(model)[0], unstarted)
    given = (start_configuration(parameters, trial) | filled for trial in range(n_starts(parameters)))
    return [applying(configuration, parameters) for configuration in given]
