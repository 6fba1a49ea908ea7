"""What one model's studies on several datasets have to tell each other. It rests on validation scores alone."""

import math

from tune_hmc.runs.entries import DatasetEntry, SettingEntry
from tune_hmc.runs.history import History
from tune_hmc.spaces.hyperparameters import Configuration


def siblings_winners(setting: SettingEntry, history: History) -> list[Configuration]:
    """The best configuration so far on each other dataset, that of the most similar size first."""
    if not setting.protocol.sharing:
        return []
    winners = {
        dataset: other.best.configuration
        for (dataset, model), other in history.settings.items()
        if model == setting.model and dataset != setting.dataset and other.best
    }
    own = _size(history.datasets[setting.dataset])
    return [winners[name] for name in sorted(winners, key=lambda name: math.dist(own, _size(history.datasets[name])))]


def _size(dataset: DatasetEntry) -> list[float]:
    return [math.log1p(count) for count in (dataset.rows["train"], dataset.features, dataset.labels)]
