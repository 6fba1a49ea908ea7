"""Final runs: train on train + valid for a fixed number of epochs, then score the test split once."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.examples import Inputs
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.by_label import level_errors
from tune_hmc.metrics.precision import Chunks
from tune_hmc.metrics.rare_labels import rare_label_metrics
from tune_hmc.metrics.summary import evaluate
from tune_hmc.prediction.decisions import even_odds
from tune_hmc.prediction.evaluation import errors_by_label
from tune_hmc.prediction.judging import judge
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.voting import combined, vote
from tune_hmc.runs.artefacts import Files
from tune_hmc.runs.entries import Decisions
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.training.phases import phase_data

CHECKED_ROWS, N_WORST, MIN_SUPPORT = 64, 8, 10
TOLERANCE = 1e-3  # of a row's scores, between a card's kernels and a CPU's


class UnfaithfulError(Exception):
    """A saved model would not be the one that was tested."""


@dataclass(frozen=True)
class FinalRun:
    metrics: dict[str, float]
    curves: Callable[[], dict[str, Any]]
    """What the report shows of it beyond the metrics. That is worked out only when asked for."""
    predictor: Predictor
    spec: ModelSpec
    sample: pd.DataFrame
    """The first test rows."""
    tested: Tensor
    """Their scores, as the metrics got them."""

    def files(self) -> Files:
        """The saved predictor, once it has been loaded again and has given the tested scores."""
        files = self.predictor.files()
        loaded = Predictor.from_files(files, self.spec).raw_scores(self.sample)
        # A model whose scores are random cannot repeat them, saved or not.
        if not _agree(loaded, self.tested) and _agree(self.predictor.raw_scores(self.sample), self.tested):
            raise UnfaithfulError(
                f"{self.spec.name} is not saved, since it gives other scores once it is loaded again. Keep all that "
                "it learns in parameters or in persistent buffers."
            )
        return files


def _agree(scores: Tensor, tested: Tensor) -> bool:
    return bool(((scores - tested).norm(dim=1) <= TOLERANCE * (1 + tested.norm(dim=1))).all())


def final_run(
    dataset: Dataset,
    spec: ModelSpec,
    hyper: CommonHyperparameters,
    *,
    seed: int,
    device: torch.device,
    threshold: float | None = None,
    decisions: Decisions | None = None,
) -> FinalRun:
    data = phase_data(dataset, "final", hyper.recipe, device)
    fitting = spec.learner().fit(data.training, dataset.taxonomy, hyper, seed)
    start = time.perf_counter()
    epochs, fitted = _train(fitting, hyper.epochs)
    seconds = time.perf_counter() - start
    del fitting  # and with it the optimiser's state

    threshold = even_odds(fitted) if threshold is None else threshold
    decisions = decisions or Decisions()
    start = time.perf_counter()
    scored = Scored(fitted.score, data.held_out)
    speed = {"rows_per_second": len(data.held_out) / (time.perf_counter() - start)}
    metrics = judge(scored, fitted, data.hierarchy, threshold, decisions)
    metrics |= rare_label_metrics(scored, data.training.label_counts() / len(data.training))
    figures, curves = fitted.analyse(dataset.taxonomy)
    metrics |= figures | {"epochs": epochs, "train_seconds": seconds}

    predictor = Predictor(Manifest.of(dataset, data.member(spec, hyper, seed), threshold, decisions), [fitted], device)
    sample = dataset.test.features[:CHECKED_ROWS]
    with torch.no_grad():
        tested = fitted.score(Inputs(data.held_out.features[:CHECKED_ROWS], device)).to("cpu", torch.float32, copy=True)
    return FinalRun(
        metrics, lambda: curves | in_use(predictor, scored, dataset) | speed, predictor, spec, sample, tested
    )


def _train(fitting: Iterator[Fitted], n_epochs: int) -> tuple[int, Fitted]:
    """Gives the number of epochs, which is 1 for a learner that has none, and the model after the last."""
    (last,) = deque(enumerate(islice(fitting, n_epochs), start=1), maxlen=1)
    return last


def in_use(predictor: Predictor, tested: Chunks, dataset: Dataset) -> dict[str, Any]:
    """For the report: the worst labels on the test split, and the errors by level."""
    if predictor.manifest.threshold is None:
        return {}
    labels = errors_by_label(predictor, tested, dataset.test.labels)
    worst = labels.assign(errors=labels["support"] + labels["predicted"] - 2 * labels["hits"]).query("errors > 0")
    worst = worst[worst["support"] >= min(MIN_SUPPORT, worst["support"].max())].sort_values(
        ["f1", "errors"], ascending=[True, False]
    )
    frames = {"worst_labels": worst[:N_WORST], "levels": level_errors(labels)}
    return {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}


def score_seed_mean(
    dataset: Dataset, spec: ModelSpec, hyper: CommonHyperparameters, members: Sequence[Files], device: torch.device
) -> dict[str, float]:
    """The test metrics of these saved final runs' mean."""
    data, votes = phase_data(dataset, "final", hyper.recipe, device), []
    for files in members:  # one at a time, so that an ensemble fits where one model does
        (member,) = Predictor.from_files(files, spec, device=device).members
        votes.append(Scored(partial(_vote_of, member), data.held_out))
    # `Scored` asks for the chunks in their order.
    means = (combined([scores for scores, _ in chunk], member.link) for chunk in zip(*votes, strict=True))
    return evaluate(Scored(lambda _: next(means), data.held_out), data.hierarchy)


def _vote_of(member: Fitted, inputs: Inputs) -> Tensor:
    return vote(member.score(inputs), member)
