"""A search trial: train on the training split, and follow MAP on the validation split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.label_sets import decision_threshold
from tune_hmc.metrics.precision import Mapped, mean_average_precision
from tune_hmc.metrics.summary import violation_metrics
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.training.phases import phase_data


@dataclass(frozen=True)
class BestEpoch:
    """Everything that is chosen on validation comes from here."""

    best_epoch: int
    valid_map: float
    valid_cv: float | None
    threshold: float | None


class SearchTrial:
    """Iterating over it trains, and gives each epoch's validation MAP."""

    latest: Fitted
    best_scores: Scored

    def __init__(
        self,
        dataset: Dataset,
        learner: Learner,
        hyper: Hyperparameters,
        *,
        max_epochs: int,
        patience: int,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        self.data = phase_data(dataset, "search", hyper.scaling, device)
        self._fitting = learner.fit(self.data.training, dataset.taxonomy, hyper, seed)
        self._max_epochs, self._patience = max_epochs if learner.trains else 1, patience
        self.epochs, self.best_epoch, self._best_map, self._last_gain = 0, 0, -math.inf, 0
        self._summary: BestEpoch | None = None

    @property
    def is_finished(self) -> bool:
        return self.epochs >= min(self._max_epochs, self._last_gain + self._patience)

    def __iter__(self) -> Iterator[float]:
        while not self.is_finished and (fitted := next(self._fitting, None)):
            self.latest, self.epochs = fitted, self.epochs + 1
            scored = Scored(fitted.score, self.data.held_out)
            valid_map = mean_average_precision(scored)
            if valid_map > self._best_map:
                self._last_gain = self.epochs
            # On easy data the ranking is perfect long before the scores have moved apart, so a tie goes to the later.
            if valid_map >= self._best_map:
                self._best_map, self.best_epoch, self.best_scores, self._summary = valid_map, self.epochs, scored, None
            yield valid_map

    def best(self) -> BestEpoch:
        """CV and the threshold cost more than MAP, so they are worked out only when asked for."""
        if self._summary is None:
            scored, hierarchy = self.best_scores, self.data.hierarchy
            valid_cv = violation_metrics(scored, hierarchy).get("cv")
            threshold = decision_threshold(Mapped(self.latest.decision_scores, scored), hierarchy)
            self._summary = BestEpoch(self.best_epoch, self._best_map, valid_cv, threshold)
        return self._summary
