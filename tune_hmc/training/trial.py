"""A search trial: train on the training split, and follow MAP on the validation split."""

import copy
import math
from dataclasses import dataclass

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.metrics.label_sets import decision_threshold
from tune_hmc.metrics.precision import Mapped, mean_average_precision
from tune_hmc.metrics.summary import violation_metrics
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.training.examples import Scored
from tune_hmc.training.prepared import prepare
from tune_hmc.training.trainer import Trainer


@dataclass(frozen=True)
class BestEpoch:
    """Everything that is chosen on validation comes from here."""

    best_epoch: int
    valid_map: float
    valid_cv: float | None
    threshold: float | None


class SearchTrial:
    def __init__(
        self,
        dataset: Dataset,
        model_class: type[Model],
        hyper: Hyperparameters,
        *,
        max_epochs: int,
        patience: int,
        device: torch.device,
        seed: int = 0,
    ) -> None:
        self._data = prepare(dataset, "search", hyper.scaling, device)
        self.trainer = Trainer(model_class, hyper, self._data.training, dataset.taxonomy, seed)
        self._max_epochs, self._patience = max_epochs if model_class.trains else 1, patience
        self.best_model = copy.deepcopy(self.trainer.model)
        self._best_map, self._best_epoch, self._last_gain = -math.inf, 0, 0
        self._summary: BestEpoch | None = None

    @property
    def is_finished(self) -> bool:
        return self.trainer.epochs >= min(self._max_epochs, self._last_gain + self._patience)

    def run_epoch(self) -> float:
        self.trainer.run_epoch()
        valid_map = mean_average_precision(Scored(self.trainer.model, self._data.held_out))
        if valid_map > self._best_map:
            self._last_gain = self.trainer.epochs
        # On easy data the ranking is perfect long before the scores have moved apart, so a tie goes to the later.
        if valid_map >= self._best_map:
            self._best_map, self._best_epoch, self._summary = valid_map, self.trainer.epochs, None
            self.best_model.load_state_dict(self.trainer.model.state_dict())
        return valid_map

    def best(self) -> BestEpoch:
        """CV and the threshold cost more than MAP, so they are worked out only when asked for."""
        if self._summary is None:
            scored, hierarchy = Scored(self.best_model, self._data.held_out), self._data.hierarchy
            valid_cv = violation_metrics(scored, hierarchy).get("cv")
            threshold = decision_threshold(Mapped(self.best_model.decision_scores, scored), hierarchy)
            self._summary = BestEpoch(self._best_epoch, self._best_map, valid_cv, threshold)
        return self._summary
