"""A search trial: train, and follow the objective on rows that are held out."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Decisions
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.device import CPU
from tune_hmc.learners.randomness import RandomStream
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.objectives import threshold_for, violation_metrics
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import task_of
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.fitting import fit
from tune_hmc.training.own_metrics import OwnMetric, scorer
from tune_hmc.training.phases import Share, phase_data, search_phases


@dataclass(frozen=True)
class BestEpoch:
    """Everything that is chosen on validation comes from here."""

    best_epoch: int
    score: float
    valid_map: float
    valid_cv: float | None
    threshold: float | None


class SearchTrial:
    """Iterating over it trains, and gives each epoch's score. Folds train side by side, and are scored as one."""

    latest: list[Fitted]
    _best: Scored | list[Fitted]
    """The best epoch's scores, or its models where it has only been sketched."""

    def __init__(
        self,
        dataset: Dataset,
        learner: Learner,
        hyper: CommonHyperparameters,
        protocol: Protocol,
        device: torch.device,
        *,
        keeps_model: bool = False,
        metrics: Sequence[OwnMetric] = (),
    ) -> None:
        self._hyper = hyper
        self._keeps_model = keeps_model
        self._dataset = dataset
        self._protocol = protocol
        share = Share.of(hyper, protocol.search_seed)
        phases = search_phases(dataset, protocol)
        self.folds = [phase_data(dataset, phase, hyper.recipe, device, share) for phase in phases]
        self._hierarchy = self.folds[0].hierarchy
        self._score = scorer(protocol.objective, dataset, self._hierarchy, metrics)
        fits = [fit(dataset, fold, learner, hyper, protocol.search_seed) for fold in self.folds]
        self._fitting = zip(*fits, strict=True)
        self._scoring = RandomStream(protocol.search_seed, device)
        self._max_epochs = protocol.max_epochs if learner.trains and learner.has_epochs else 1
        self.epochs = self.best_epoch = self._last_gain = 0
        self._best_score = -math.inf
        self._summary: BestEpoch | None = None
        self.scores: list[float] = []
        self.losses: list[float] = []

    @property
    def is_finished(self) -> bool:
        return self.epochs >= min(self._max_epochs, self._last_gain + self._protocol.patience)

    def __iter__(self) -> Iterator[float]:
        while not self.is_finished and (models := next(self._fitting, None)):
            self.latest = list(models)
            self.epochs += 1
            is_sketched = models[0].sketches and self._protocol.objective == "map"
            scored = self._scored(self.latest, sketched=is_sketched)
            score = self._score(scored)
            self.scores.append(round(score, 3))
            if losses := [model.training_loss for model in models if model.training_loss is not None]:
                self.losses.append(float(f"{fmean(losses):.4g}"))
            if score > self._best_score:
                self._last_gain = self.epochs
            # On easy data the ranking is perfect long before the scores have moved apart, so a tie goes to the later.
            if score >= self._best_score:
                self._best_score = score
                self.best_epoch = self.epochs
                self._best = copy.deepcopy(self.latest) if is_sketched else scored
                self._summary = None
                if self._keeps_model and self._max_epochs > 1:
                    self._state = {name: tensor.to(CPU, copy=True) for name, tensor in models[0].state().items()}
            yield score

    @property
    def at_best(self) -> Scored:
        """A sketch only finds the best epoch. What is recorded of it is scored exactly."""
        if not isinstance(self._best, Scored):
            self._best = self._scored(self._best)
        return self._best

    def best(self) -> BestEpoch:
        """CV and the threshold cost more than the score, so they are worked out only when asked for."""
        if self._summary is None:
            self._summary = BestEpoch(
                self.best_epoch,
                score=self._score(self.at_best),
                valid_map=mean_average_precision(self.at_best),
                valid_cv=violation_metrics(self.at_best, self._hierarchy).get("cv"),
                threshold=threshold_for(self._protocol.objective, self.at_best.decided, self._hierarchy),
            )
        return self._summary

    def decisions(self) -> Decisions:
        return decide(self.at_best, self._dataset, self._protocol, self.best().threshold)

    def predictor(self, spec: ModelSpec, decisions: Decisions) -> Predictor:
        """Of the first fold's model at the best epoch. It needs `keeps_model`."""
        seed = self._protocol.search_seed
        model = self.latest[0]
        member = self.folds[0].member(spec, self._hyper.model_copy(update={"epochs": self.best_epoch}), seed)
        if self._max_epochs > 1:
            model = spec.learner().restore(self._state, task_of(member, self._dataset.taxonomy), self._hyper, seed, CPU)
        return Predictor(Manifest.of(self._dataset, [member], self.best().threshold, decisions), [model])

    def _scored(self, models: list[Fitted], *, sketched: bool = False) -> Scored:
        n_rows = sum(len(fold.held_out) for fold in self.folds)
        with self._scoring.in_use():
            pairs = zip(models, self.folds, strict=True)
            return Scored.joined([Scored.of(model, fold.held_out, n_rows, sketched=sketched) for model, fold in pairs])
