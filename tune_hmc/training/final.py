"""Final runs: train on train + valid for a fixed number of epochs, then score the test split once."""

import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import pandas as pd
import torch
from numpy.linalg import norm
from torch import Tensor

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.examples import Inputs
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.memory import release_memory
from tune_hmc.metrics.by_label import label_errors, level_errors
from tune_hmc.metrics.precision import Chunks
from tune_hmc.metrics.rare_labels import rare_label_metrics
from tune_hmc.metrics.summary import evaluate
from tune_hmc.prediction.decisions import even_odds
from tune_hmc.prediction.evaluation import acceptance
from tune_hmc.prediction.judging import Answers, by_row, judge
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.saving import files_of, fitted_members, from_files
from tune_hmc.prediction.voting import combined, vote
from tune_hmc.runs.artefacts import Files
from tune_hmc.runs.entries import Decisions
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.training.phases import PhaseData, phase_data

CHECKED_ROWS, N_WORST, MIN_SUPPORT = 64, 8, 10
TOLERANCE = 1e-3  # of a row's scores, between a card's kernels and a CPU's


class UnfaithfulError(Exception):
    """A saved model would not be the one that was tested."""


@dataclass(frozen=True)
class FinalRun:
    metrics: dict[str, float]
    curves: Callable[[], dict[str, Any]]
    """What the report shows of it beyond the metrics. That is worked out only when asked for."""
    by_row: Callable[[], dict[str, Array]]
    predictor: Predictor
    spec: ModelSpec
    sample: pd.DataFrame
    """The first test rows."""
    tested: Array
    """Their scores, as the metrics got them."""

    def files(self) -> Files:
        """The saved predictor, once it has been loaded again and has given the tested scores."""
        files = files_of(self.predictor)
        loaded = from_files(files, [self.spec]).raw_scores(self.sample)
        # A model whose scores are random cannot repeat them, saved or not.
        if not _agree(loaded, self.tested) and _agree(self.predictor.raw_scores(self.sample), self.tested):
            raise UnfaithfulError(
                f"{self.spec.name} is not saved, since it gives other scores once it is loaded again. Keep all that "
                "it learns in parameters or in persistent buffers."
            )
        return files


def _agree(scores: Array, tested: Array) -> bool:
    return bool((norm(scores - tested, axis=1) <= TOLERANCE * (1 + norm(tested, axis=1))).all())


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
    epochs, seconds, fitted = train(data, dataset.taxonomy, spec, hyper, seed)
    threshold = even_odds(fitted) if threshold is None else threshold
    decisions = (decisions or Decisions()).model_copy(update={"single_path": dataset.is_single_path})
    predictor = Predictor(Manifest.of(dataset, data.member(spec, hyper, seed), threshold, decisions), [fitted])
    held_out, hierarchy, frequencies = data.held_out, data.hierarchy, data.training.label_counts() / len(data.training)
    del data  # the metrics need the room of the training rows
    start = time.perf_counter()
    scored = Scored(fitted.score, held_out)
    speed = {"rows_per_second": len(held_out) / (time.perf_counter() - start)}
    release_memory()
    metrics = judge(scored, predictor.rules, hierarchy) | rare_label_metrics(scored, frequencies)
    figures, curves = fitted.analyse(dataset.taxonomy)
    metrics |= figures | {"epochs": epochs, "train_seconds": seconds}

    sample, tested = dataset.test.features[:CHECKED_ROWS], fitted.scores(held_out.features[:CHECKED_ROWS])
    answers = cache(partial(Answers.of, predictor.rules, scored))
    return FinalRun(
        metrics,
        curves=lambda: curves | in_use(predictor, scored, answers()) | speed,
        by_row=lambda: {key: row for key, row in by_row(scored, answers(), hierarchy).items() if key in metrics},
        predictor=predictor,
        spec=spec,
        sample=sample,
        tested=tested,
    )


def train(
    data: PhaseData, taxonomy: Taxonomy, spec: ModelSpec, hyper: CommonHyperparameters, seed: int
) -> tuple[int, float, Fitted]:
    """Gives the number of epochs, which is 1 for a learner that has none, their seconds, and the model."""
    fitting = spec.learner().fit(data.training, taxonomy, hyper, seed)
    start = time.perf_counter()
    ((epochs, fitted),) = deque(enumerate(islice(fitting, hyper.epochs), start=1), maxlen=1)
    return epochs, time.perf_counter() - start, fitted


def in_use(predictor: Predictor, tested: Chunks, answers: Answers) -> dict[str, Any]:
    """For the report: the worst labels on the test split, the errors by level, and how many rows can be accepted."""
    if predictor.manifest.threshold is None:
        return {}
    labels = label_errors(tested, answers.predicted, answers.truth, predictor.taxonomy)
    worst = labels.assign(errors=labels["support"] + labels["predicted"] - 2 * labels["hits"]).query("errors > 0")
    worst = worst[worst["support"] >= min(MIN_SUPPORT, worst["support"].max())].sort_values(
        ["f1", "errors"], ascending=[True, False]
    )
    frames = {
        "worst_labels": worst[:N_WORST],
        "levels": level_errors(labels),
        "acceptance": acceptance(predictor.rules, answers),
    }
    return {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}


def score_seed_mean(
    dataset: Dataset, spec: ModelSpec, hyper: CommonHyperparameters, members: Sequence[Files], device: torch.device
) -> dict[str, float]:
    """The test metrics of these saved final runs' mean."""
    data, votes = phase_data(dataset, "final", hyper.recipe, device), []
    for files in members:  # one at a time, so that an ensemble fits where one model does
        (member,) = fitted_members(from_files(files, [spec], device=device))
        votes.append(Scored(partial(_vote_of, member), data.held_out))
    # `Scored` asks for the chunks in their order.
    means = (combined([scores.cpu().numpy() for scores, _ in chunk], member.link) for chunk in zip(*votes, strict=True))
    return evaluate(Scored(lambda _: torch.from_numpy(next(means)), data.held_out), data.hierarchy)


def _vote_of(member: Fitted, inputs: Inputs) -> Tensor:
    return torch.from_numpy(vote(member.scores(inputs.features), member))
