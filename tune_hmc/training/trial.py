"""A search trial: train, and follow the objective on rows that are held out."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.objectives import objective_score, threshold_for
from tune_hmc.metrics.precision import Chunks, Mapped, mean_average_precision
from tune_hmc.metrics.summary import violation_metrics
from tune_hmc.prediction.decisions import decide
from tune_hmc.runs.entries import Decisions
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.spaces.space import Objective, Protocol
from tune_hmc.training.phases import PhaseData, phase_data, search_phases


@dataclass(frozen=True)
class BestEpoch:
    """Everything that is chosen on validation comes from here."""

    best_epoch: int
    score: float
    valid_map: float
    valid_cv: float | None
    threshold: float | None


class Validation:
    """One epoch's models, each on the rows that it was not trained on. Iterating gives the chunks of all folds."""

    def __init__(self, models: list[Fitted], folds: list[PhaseData]) -> None:
        self.models, self._folds = models, folds

    @cached_property
    def scored(self) -> list[Scored]:
        pairs, n_rows = zip(self.models, self._folds, strict=True), sum(len(fold.held_out) for fold in self._folds)
        return [Scored(model.score, fold.held_out, n_rows) for model, fold in pairs]

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        return chain(*self.scored)

    def sketched_map(self) -> float:
        pairs = zip(self.models, self._folds, strict=True)
        return mean_average_precision(chain(*(Scored(model.sketch, fold.held_out) for model, fold in pairs)))


class SearchTrial:
    """Iterating over it trains, and gives each epoch's score. Folds train side by side, and are scored as one."""

    latest: list[Fitted]
    at_best: Validation

    def __init__(
        self,
        dataset: Dataset,
        learner: Learner,
        hyper: CommonHyperparameters,
        *,
        max_epochs: int,
        patience: int,
        device: torch.device,
        seed: int = 0,
        objective: Objective = "map",
        folds: int = 1,
        max_validation_cells: float | None = None,
    ) -> None:
        phases = search_phases(dataset, folds, max_validation_cells)
        self.folds = [phase_data(dataset, phase, hyper.recipe, device) for phase in phases]
        self._fitting = zip(*(learner.fit(f.training, dataset.taxonomy, hyper, seed) for f in self.folds), strict=True)
        self._dataset, self._objective, self._hierarchy = dataset, objective, self.folds[0].hierarchy
        self._max_epochs, self._patience = max_epochs if learner.trains and learner.has_epochs else 1, patience
        self.epochs, self.best_epoch, self.best_score, self._last_gain = 0, 0, -math.inf, 0
        self._summary: BestEpoch | None = None
        self.scores: list[float] = []
        self.losses: list[float] = []

    @property
    def is_finished(self) -> bool:
        return self.epochs >= min(self._max_epochs, self._last_gain + self._patience)

    def __iter__(self) -> Iterator[float]:
        while not self.is_finished and (models := next(self._fitting, None)):
            self.latest, self.epochs = list(models), self.epochs + 1
            validation = Validation(self.latest, self.folds)
            is_sketched = models[0].sketches and self._objective == "map"
            score = validation.sketched_map() if is_sketched else self._score(validation)
            self.scores.append(round(score, 3))
            if losses := [model.training_loss for model in models if model.training_loss is not None]:
                self.losses.append(float(f"{fmean(losses):.4g}"))
            if score > self.best_score:
                self._last_gain = self.epochs
            # On easy data the ranking is perfect long before the scores have moved apart, so a tie goes to the later.
            if score >= self.best_score:
                self.best_score, self.best_epoch, self._summary = score, self.epochs, None
                # A sketch only finds the best epoch. What is recorded of it is scored exactly, by copies of its models.
                self.at_best = Validation(copy.deepcopy(self.latest), self.folds) if is_sketched else validation
            yield score

    def best(self) -> BestEpoch:
        """CV and the threshold cost more than the score, so they are worked out only when asked for."""
        if self._summary is None:
            chunks, decided = self.at_best, Mapped(self.latest[0].decision_scores, self.at_best)
            self._summary = BestEpoch(
                self.best_epoch,
                score=self._score(chunks),
                valid_map=mean_average_precision(chunks),
                valid_cv=violation_metrics(chunks, self._hierarchy).get("cv"),
                threshold=threshold_for(self._objective, decided, self._hierarchy),
            )
        return self._summary

    def decisions(self, *, favour_rare_labels: bool = False) -> Decisions:
        protocol = Protocol(objective=self._objective, favour_rare_labels=favour_rare_labels)
        return decide(self.at_best, self.latest[0], self._dataset, protocol, self.best().threshold)

    def _score(self, chunks: Chunks) -> float:
        return objective_score(self._objective, chunks, self._hierarchy, self.latest[0].decision_scores)
