"""Two predictors on the same labelled rows: whether one is better, and on which labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Indices
from tune_hmc.errors import InputError
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.evaluation import scored
from tune_hmc.prediction.judging import Answers, ranks_by_row
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array

RESAMPLES = 2000
AT_ONCE = 50


@dataclass(frozen=True)
class Comparison:
    """Over the labels that both predictors know. A difference is this predictor's figure less the other's."""

    metrics: pd.DataFrame
    """With a 95% interval of each difference, from resampling the rows."""
    labels: pd.DataFrame
    """Each label's F1, with the greatest gain first."""
    only_this: dict[str, int]
    only_other: dict[str, int]
    """The labels that just one of them knows, with their numbers of rows."""


@dataclass(frozen=True)
class _ByRow:
    """What a predictor's metrics are sums of."""

    figures: dict[str, Array]
    hits: sparse.csr_array
    predicted: sparse.csr_array
    truth: sparse.csr_array

    @classmethod
    def of(cls, predictor: Predictor, split: Split, labels: Indices, is_leaf: Array) -> "_ByRow":
        chunks = scored(predictor, split)
        figures = ranks_by_row(chunks, Hierarchy(predictor.taxonomy), torch.from_numpy(is_leaf), labels)
        answers = Answers.of(predictor.rules, chunks)
        predicted, true = (sets[:, labels].astype(np.float32) for sets in (answers.predicted, answers.truth))
        figures["exact_match"] = np.diff((predicted != true).indptr) == 0
        return cls(figures, predicted.multiply(true), predicted, true)

    def metrics(self, weights: Array) -> dict[str, Array]:
        """`weights` is [resamples, rows]: how often each row was drawn."""
        found = {name: weights @ np.nan_to_num(row) / (weights @ ~np.isnan(row)) for name, row in self.figures.items()}
        hits, predicted, true = (weights @ counts for counts in (self.hits, self.predicted, self.truth))
        found["h_precision"] = hits.sum(1) / predicted.sum(1).clip(min=1)
        found["h_recall"] = hits.sum(1) / true.sum(1)
        found["h_f1"] = found["micro_f1"] = 2 * hits.sum(1) / (predicted + true).sum(1)
        found["macro_f1"] = (2 * hits / (predicted + true).clip(min=1)).sum(1) / (true > 0).sum(1)
        return {name: 100 * values for name, values in found.items()}

    def label_f1(self) -> Array:
        return np.asarray(200 * self.hits.sum(0) / (self.predicted.sum(0) + self.truth.sum(0)).clip(min=1), float)


def compare(this: Predictor, other: Predictor, splits: tuple[Split, Split]) -> Comparison:
    """`splits` are the same rows, as each of them reads them."""
    if len(splits[0]) != len(splits[1]):
        raise InputError(
            f"the two predictors read {len(splits[0]):,} and {len(splits[1]):,} items from these rows; give a file in "
            "which every row has labels and an id of its own"
        )
    if not (shared := [label for label in this.taxonomy.labels if label in other.taxonomy.index]):
        raise InputError("the two predictors have no label in common")
    places = [np.array([predictor.taxonomy.index[label] for label in shared]) for predictor in (this, other)]
    is_leaf = this.taxonomy.n_descendants[places[0]] == 0
    ours = _ByRow.of(this, splits[0], places[0], is_leaf)
    theirs = _ByRow.of(other, splits[1], places[1], is_leaf)
    labels = pd.DataFrame({"label": shared, "support": ours.truth.sum(0).astype(int)})
    labels = labels.assign(this=ours.label_f1(), other=theirs.label_f1()).query("support > 0")
    labels["difference"] = labels["this"] - labels["other"]
    # By F1 alone, the ends would all be labels of one row.
    order = (-labels["difference"] * np.sqrt(labels["support"])).argsort(kind="stable")
    only = [_known_only(predictor, split, set(shared)) for predictor, split in zip((this, other), splits, strict=True)]
    return Comparison(_differences(ours, theirs, len(splits[0])), labels.iloc[order].reset_index(drop=True), *only)


def _differences(ours: _ByRow, theirs: _ByRow, n_rows: int) -> pd.DataFrame:
    def both(weights: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
        with np.errstate(invalid="ignore"):  # a metric of leaves, where no row has one
            return pd.DataFrame(ours.metrics(weights)), pd.DataFrame(theirs.metrics(weights))

    random = np.random.default_rng(0)
    chances = np.full(n_rows, 1 / n_rows)
    draws = (random.multinomial(n_rows, chances, AT_ONCE).astype(np.float32) for _ in range(RESAMPLES // AT_ONCE))
    resampled = pd.concat(this - other for this, other in map(both, draws))
    this, other = (frame.iloc[0] for frame in both(np.ones((1, n_rows))))
    columns = {"this": this, "other": other, "difference": this - other}
    frame = pd.DataFrame(columns | {"low": resampled.quantile(0.025), "high": resampled.quantile(0.975)})
    return frame.dropna().rename_axis("metric").reset_index()


def _known_only(predictor: Predictor, split: Split, shared: set[str]) -> dict[str, int]:
    counts = zip(predictor.taxonomy.labels, split.labels.sum(0).tolist(), strict=True)
    return dict(sorted((item for item in counts if item[0] not in shared), key=lambda item: -item[1]))
