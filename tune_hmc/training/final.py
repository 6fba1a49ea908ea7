"""Final runs: train on train + valid for a fixed number of epochs, then score the test split once."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Decisions
from tune_hmc.learners.randomness import RandomStream
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.by_label import level_errors, rare_label_metrics
from tune_hmc.metrics.cafa import information_accretion
from tune_hmc.prediction.answers import acceptance, without_failed
from tune_hmc.prediction.decisions import even_odds
from tune_hmc.prediction.judging import Judged
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.saving import UnfaithfulError, agree, files_of, from_files
from tune_hmc.runs.entries import Usage
from tune_hmc.runs.packing import DIGESTS, GROUPS, packed
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support.memory import release_memory
from tune_hmc.support.storing import Files
from tune_hmc.training.fitting import Configured, train

CHECKED_ROWS = 64
N_WORST = 8
MIN_SUPPORT = 10


@dataclass(frozen=True)
class FinalRun:
    metrics: dict[str, float]
    embeddings: dict[str, Any]
    judged: Judged
    rows_per_second: float
    predictor: Predictor
    spec: ModelSpec
    sample: pd.DataFrame
    """The first test rows."""
    tested: Array
    """Their scores, as the metrics got them."""

    def files(self) -> Files:
        """The saved predictor, once it has been loaded again and has given the tested scores."""
        files = files_of(self.predictor)
        is_faithful = False
        with suppress(UnfaithfulError):
            is_faithful = agree(from_files(files, [self.spec]).raw_scores(self.sample), self.tested)
        # A model whose scores are random cannot repeat them, saved or not.
        if not is_faithful and agree(self.predictor.raw_scores(self.sample), self.tested):
            raise UnfaithfulError(
                f"{self.spec.name} is not saved, since it gives other scores once it is loaded again. Keep all that "
                "it learns in parameters or in persistent buffers."
            )
        return files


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
    trained = train(dataset, Configured(spec, hyper, seed), "final", device)
    release_memory()  # the training rows' features
    model = trained.model
    held_out = trained.held_out
    threshold = even_odds(model) if threshold is None else threshold
    decisions = decisions or Decisions(ends_at_leaves=dataset.ends_at_leaves)
    decisions = decisions.model_copy(update={"single_path": dataset.is_single_path})
    predictor = Predictor(Manifest.of(dataset, [trained.member], threshold, decisions), [model])
    with RandomStream(seed, device).in_use():
        start = time.perf_counter()
        scored = Scored.of(model, held_out)
        speed = len(held_out) / (time.perf_counter() - start)
        figures, embeddings = model.analyse(dataset.taxonomy, held_out.chunks[0])
    judged = Judged(predictor.rules, scored)
    metrics = judged.metrics(information_of(dataset)) | rare_label_metrics(scored, trained.label_shares)
    metrics |= figures | {"epochs": trained.epochs, "train_seconds": trained.seconds}
    return FinalRun(
        metrics,
        embeddings,
        judged,
        rows_per_second=speed,
        predictor=with_kept_promises(predictor, judged),
        spec=spec,
        sample=dataset.test.features[:CHECKED_ROWS],
        tested=model.scores(held_out.features[:CHECKED_ROWS]),
    )


def information_of(dataset: Dataset) -> torch.Tensor:
    """For Smin: from all but the test rows, whatever share of them a model has seen."""
    return information_accretion(sparse.vstack([dataset.train.labels, dataset.valid.labels], "csr"), dataset.taxonomy)


def with_kept_promises(predictor: Predictor, tested: Judged) -> Predictor:
    """A promise that clearly fails on the test split is withdrawn. No answer changes by that."""
    decisions = without_failed(predictor.manifest.decisions, acceptance(tested.rules, tested.answers))
    return Predictor(predictor.manifest.model_copy(update={"decisions": decisions}), predictor.members)


def recorded_rows(metrics: dict[str, float], tested: Judged) -> dict[str, str]:
    """Each test row's part in those of the metrics that have one, packed for the record."""
    figures = {name: packed(values) for name, values in tested.by_row().items() if name in metrics}
    groups = np.unique(tested.answers.groups, return_inverse=True)[1]
    return figures | {GROUPS: packed(groups, DIGESTS)} if groups.max() + 1 < len(groups) else figures


def in_use(tested: Judged, rows_per_second: float) -> Usage:
    """For the report: the worst labels on the test split, the errors by level, and how many rows can be accepted."""
    if tested.rules.threshold is None:
        return Usage(rows_per_second=rows_per_second)
    labels = tested.by_label()
    worst = labels.assign(errors=labels["support"] + labels["predicted"] - 2 * labels["hits"]).query("errors > 0")
    worst = worst[worst["support"] >= min(MIN_SUPPORT, worst["support"].max())].sort_values(
        ["f1", "errors"], ascending=[True, False]
    )
    frames = {
        "worst_labels": worst[:N_WORST],
        "levels": level_errors(labels),
        "acceptance": acceptance(tested.rules, tested.answers),
        "right": tested.answers.right_by_level(tested.taxonomy),
    }
    tables = {name: json.loads(frame.to_json(orient="records")) for name, frame in frames.items()}
    return Usage(rows_per_second=rows_per_second, **tables)
