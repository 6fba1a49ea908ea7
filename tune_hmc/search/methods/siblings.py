"""What one model's studies on several datasets have to tell each other. It rests on validation scores alone."""

import math

from tune_hmc.runs.entries import DatasetEntry, SettingEntry
from tune_hmc.runs.record import Record
from tune_hmc.spaces.hyperparameters import Configuration

N_SIBLINGS = 4  # more would crowd out a study's own trials


def siblings_winners(setting: SettingEntry, history: Record) -> list[Configuration]:
    """The best configuration so far on each of the other datasets that are nearest in size, the nearest first."""
    if not setting.protocol.sharing:
        return []
    winners = {
        dataset: other.best.configuration
        for (dataset, model), other in history.settings.items()
        if model == setting.model and dataset != setting.dataset and other.best
    }
    own = _size(history.datasets[setting.dataset])
    nearest = sorted(winners, key=lambda name: math.dist(own, _size(history.datasets[name])))
    return [winners[name] for name in nearest[:N_SIBLINGS]]


def _size(dataset: DatasetEntry) -> list[float]:
    return [math.log1p(count) for count in (dataset.rows["train"], dataset.features, dataset.labels)]
