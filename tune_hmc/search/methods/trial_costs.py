"""Giving costly configurations fewer trials, until they have proved to be better.

A study has *earned* the cost of its cheapest trial that is as good as its best. Most trials may cost that much, a few
may cost more, and a third must cost less, so that the study finds out whether less would do.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence

from tune_hmc.runs.entries import TrialEntry
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters

Cost = Callable[[Configuration], float]
NOISE = 0.25  # validation scores that are this close count as equally good
CHEAPER_TRIALS, CHEAPER_COST = 1 / 3, 0.75  # this share of the trials may cost this share of what is earned


def earned_cost(trials: Iterable[TrialEntry], cost: Cost) -> float | None:
    scored = [(trial.score, trial.configuration) for trial in trials if trial.score is not None]
    best = max((score for score, _ in scored), default=0.0)
    return min((cost(configuration) for score, configuration in scored if score >= best - NOISE), default=None)


def chance_of_a_trial(cost: float, earned: float) -> float:
    """Twice the cost gets a quarter of the trials, and so half of the time."""
    return min(1.0, (earned / cost) ** 2)


def allowance(earned: float, luck: random.Random) -> float:
    """What one trial may cost. Above what is earned, it is drawn so that `chance_of_a_trial` holds."""
    return earned * (CHEAPER_COST if luck.random() < CHEAPER_TRIALS else (1 - luck.random()) ** -0.5)


def economised(candidate: Configuration, parameters: Parameters, cost: Cost, allowed: float) -> Configuration:
    """Take the step that saves most, again and again, until the cost is allowed or no step saves anything."""
    while cost(candidate) > allowed:
        cheapest = min(_neighbours(candidate, parameters), key=cost, default=candidate)
        if cost(cheapest) >= cost(candidate):
            break
        candidate = cheapest
    return candidate


def one_step_dearer(trials: Sequence[TrialEntry], parameters: Parameters, cost: Cost) -> list[Configuration]:
    """Where the dearest trial is clearly better than all the cheaper ones, it is worth trying to pay more still."""
    costs = [cost(trial.configuration) for trial in trials]
    if len(set(costs)) < 2 or earned_cost(trials, cost) != max(costs):
        return []
    best = max(trials, key=lambda trial: trial.score or 0.0).configuration
    return [max(_neighbours(best, parameters), key=cost, default=best)]


def _neighbours(configuration: Configuration, parameters: Parameters) -> Iterator[Configuration]:
    """With one number halved or doubled, or moved to the next that its domain lists."""
    for name, value in configuration.items():
        if isinstance(value, str | bool):
            continue
        listed = sorted(choice for choice in parameters[name].choices if not isinstance(choice, str))
        if listed:
            place = listed.index(value)
            yield from (configuration | {name: other} for other in listed[max(0, place - 1) : place + 2])
        else:
            yield from (configuration | {name: parameters[name].nearest(value * factor)} for factor in (0.5, 2))
