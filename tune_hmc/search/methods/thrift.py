"""Giving costly configurations fewer trials, until they have proved to be better."""

from collections.abc import Callable, Iterable

from tune_hmc.runs.entries import TrialEntry
from tune_hmc.spaces.hyperparameters import Configuration

Cost = Callable[[Configuration], float]
NOISE = 0.25  # validation scores that are this close count as equally good


def cheapest_good(trials: Iterable[TrialEntry], cost: Cost) -> Configuration | None:
    """Of the trials that are as good as the best, the cheapest. Nothing dearer than it has paid off so far."""
    scored = [(trial.score, trial.configuration) for trial in trials if trial.score is not None]
    best = max((score for score, _ in scored), default=0.0)
    return min((configuration for score, configuration in scored if score >= best - NOISE), key=cost, default=None)


def chance_of_a_trial(cost: float, earned: float) -> float:
    """Twice the cost gets a quarter of the trials, and so half of the time."""
    return min(1.0, (earned / cost) ** 2)


def economised(candidate: Configuration, proven: Configuration, cost: Cost, luck: float) -> Configuration:
    """The candidate, with as many of the proven configuration's values as its `luck`, between 0 and 1, demands.

    The value that saves most is replaced first. Those that do not change the cost are never replaced.
    """
    while chance_of_a_trial(cost(candidate), earned=cost(proven)) < luck:
        cheaper = min((candidate | {name: value} for name, value in proven.items()), key=cost)
        if cost(cheaper) >= cost(candidate):
            break
        candidate = cheaper
    return candidate
