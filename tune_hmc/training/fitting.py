"""Fitting one configuration. Trials, final runs, refits and the estimator all do it here."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.randomness import RandomStream
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.prediction.manifest import Member
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.training.phases import Phase, PhaseData, Share, phase_data


class Configured(NamedTuple):
    """A model before it has weights."""

    spec: ModelSpec
    hyper: CommonHyperparameters
    seed: int


@dataclass(frozen=True)
class Trained:
    model: Fitted
    member: Member
    held_out: Examples
    label_shares: torch.Tensor
    """Of the training rows."""
    epochs: int
    """1 for a learner that has none."""
    seconds: float


def fit(
    dataset: Dataset, data: PhaseData, learner: Learner, hyper: CommonHyperparameters, seed: int
) -> Iterator[Fitted]:
    """The model after each epoch. It depends on its seed, and not on what is fitted before it or beside it."""
    taxonomy = dataset.taxonomy.partly_known(hyper.taxonomy_share, seed)
    stream = RandomStream(seed, data.training.device)
    with stream.in_use():
        models = iter(learner.fit(data.training, taxonomy, hyper, seed))

    def next_model() -> Fitted | None:
        with stream.in_use():
            return next(models, None)

    return iter(next_model, None)


def train(dataset: Dataset, configured: Configured, phase: Phase, device: torch.device) -> Trained:
    """For the number of epochs that its hyperparameters give."""
    spec, hyper, seed = configured
    data = phase_data(dataset, phase, hyper.recipe, device, Share.of(hyper, seed))
    models = fit(dataset, data, spec.learner(), hyper, seed)
    start = time.perf_counter()
    epochs = 0
    for model in islice(models, hyper.epochs):
        last_model = model
        epochs += 1
    seconds = time.perf_counter() - start
    label_shares = data.training.label_counts() / len(data.training)
    return Trained(last_model, data.member(spec, hyper, seed), data.held_out, label_shares, epochs, seconds)
