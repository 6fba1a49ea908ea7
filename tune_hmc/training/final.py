"""Final runs: train on train + valid for a fixed number of epochs, then score the test split once."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.label_sets import label_set_metrics
from tune_hmc.metrics.precision import Mapped
from tune_hmc.metrics.rare_labels import rare_label_metrics
from tune_hmc.metrics.summary import evaluate
from tune_hmc.prediction.ensemble import combined, vote
from tune_hmc.prediction.manifest import Manifest, Member
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.runs.artefacts import Files
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.training.phases import phase_data

EVEN_ODDS = {"logit": 0.0, "log": math.log(0.5), "none": None}  # the threshold where no search has chosen one
CHECKED_ROWS = 64
TOLERANCE = 1e-3  # of a row's scores, between a card's kernels and a CPU's


class UnfaithfulError(Exception):
    """A saved model would not be the one that was tested."""


@dataclass(frozen=True)
class FinalRun:
    metrics: dict[str, float]
    curves: dict[str, Any]
    predictor: Predictor
    spec: ModelSpec
    sample: pd.DataFrame
    """The first test rows."""
    tested: Tensor
    """Their scores, from which the metrics came."""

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
    hyper: Hyperparameters,
    *,
    seed: int,
    device: torch.device,
    threshold: float | None = None,
) -> FinalRun:
    data = phase_data(dataset, "final", hyper.recipe, device)
    fitting = spec.learner().fit(data.training, dataset.taxonomy, hyper, seed)
    start = time.perf_counter()
    ((epochs, fitted),) = deque(enumerate(islice(fitting, hyper.epochs), start=1), maxlen=1)
    seconds = time.perf_counter() - start
    del fitting  # and with it the optimiser's state

    threshold = EVEN_ODDS[fitted.link] if threshold is None else threshold
    scored = Scored(fitted.score, data.held_out)
    metrics = evaluate(scored, data.hierarchy)
    if threshold is not None:
        metrics |= label_set_metrics(Mapped(fitted.decision_scores, scored), data.hierarchy, threshold)
    metrics |= rare_label_metrics(scored, data.training.label_counts() / len(data.training))
    figures, curves = fitted.analyse(dataset.taxonomy)
    metrics |= figures | {"epochs": epochs, "train_seconds": seconds}

    task = data.training.task(dataset.taxonomy)
    member = Member(
        model=spec.name,
        model_code=spec.code_digest,
        hyperparameters=hyper.model_dump(),
        seed=seed,
        encoding=data.encoding,
        n_features=task.n_features,
        label_frequencies=task.label_frequencies.tolist(),
    )
    manifest = Manifest(
        dataset=dataset.name,
        threshold=threshold,
        columns=dataset.schema,
        labels=dataset.taxonomy.labels,
        edges=dataset.taxonomy.named_edges,
        members=[member],
    )
    predictor = Predictor(manifest, [fitted], device)
    sample, tested = dataset.test.features[:CHECKED_ROWS], scored.scores[:CHECKED_ROWS].to("cpu", copy=True)
    return FinalRun(metrics, curves, predictor, spec, sample, tested)


def score_ensemble(
    dataset: Dataset, spec: ModelSpec, hyper: Hyperparameters, members: Sequence[Files], device: torch.device
) -> dict[str, float]:
    """The test metrics of these saved final runs' mean."""
    data, votes = phase_data(dataset, "final", hyper.recipe, device), []
    for files in members:  # one at a time, so that an ensemble fits where one model does
        (member,) = Predictor.from_files(files, spec, device=device).members
        votes.append(Scored(partial(vote, member), data.held_out))
    # `Scored` asks for the chunks in their order.
    means = (combined([scores for scores, _ in chunk], member.link) for chunk in zip(*votes, strict=True))
    return evaluate(Scored(lambda _: next(means), data.held_out), data.hierarchy)
