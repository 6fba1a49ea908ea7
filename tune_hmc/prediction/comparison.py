"""Two predictors on the same labelled rows: whether one is better, and on which labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Labelling, Split
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.judging import ranks_by_row
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.support.errors import InputError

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


class Side(NamedTuple):
    predictor: Predictor
    features: pd.DataFrame
    places: Indices
    """Of each of its labels among those of the newer predictor, or -1."""


@dataclass(frozen=True)
class _ByRow:
    """What a predictor's metrics are sums of."""

    figures: dict[str, Array]
    hits: sparse.csr_array
    predicted: sparse.csr_array
    truth: sparse.csr_array

    @classmethod
    def of(cls, side: Side, truth: Truth, taxonomy: Taxonomy, shared: Indices) -> "_ByRow":
        """In the labels of `taxonomy`, of which only the `shared` ones count."""
        rules = side.predictor.rules
        own = np.flatnonzero(side.places >= 0)
        own = own[np.argsort(side.places[own], kind="stable")]
        targets, starts = np.unique(side.places[own], return_index=True)

        def translated(values: Array, elsewhere: float) -> Array:
            """Labels that have been merged take the highest value."""
            result = np.full((len(values), len(taxonomy)), elsewhere, values.dtype)
            result[:, targets] = np.maximum.reduceat(values[:, own], starts, axis=1)
            return result

        hierarchy = Hierarchy(taxonomy)
        walks = Walks(taxonomy)
        is_leaf = torch.from_numpy(taxonomy.n_descendants[shared] == 0)
        ranks = []
        sets = []
        n_done = 0
        for scores in side.predictor.raw_chunks(side.features):
            true = truth(slice(n_done, n_done + len(scores)))
            n_done += len(scores)
            chunk = torch.from_numpy(translated(scores, np.inf)), true
            ranks.append(pd.DataFrame(ranks_by_row([chunk], hierarchy, is_leaf, shared)))
            chosen = np.zeros(scores.shape, bool) if rules.threshold is None else rules.chosen(scores)
            # A label that has been moved brings its new ancestors, and not its old ones.
            ends = translated(rules.walks.deepest(chosen & (side.places >= 0)), False)
            sets.append(sparse.csr_array(walks.max_of_descendants(ends)[:, shared], dtype=np.float32))
        figures = {name: column.to_numpy() for name, column in pd.concat(ranks).items()}
        predicted = sparse.vstack(sets, "csr")
        true_sets = truth.labels[:, shared].astype(np.float32)
        figures["exact_match"] = np.diff((predicted != true_sets).indptr) == 0
        return cls(figures, predicted.multiply(true_sets), predicted, true_sets)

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


def newer_of(this: Predictor, other: Predictor) -> Predictor:
    """The one in whose labels both are judged: that which knows of more renamings."""
    return max(this, other, key=lambda predictor: len(_labelling(predictor).renamings))


def compare(
    this: Predictor, other: Predictor, features: Sequence[pd.DataFrame], truth: Split, unknown_labels: dict[str, int]
) -> Comparison:
    """`features` are the same rows as each of them reads them. The labels are as the newer of the two reads them."""
    newer = newer_of(this, other)
    taxonomy = newer.taxonomy
    sides = [Side(each, rows, _places(each, newer)) for each, rows in zip((this, other), features, strict=True)]
    shared = np.intersect1d(sides[0].places, sides[1].places[sides[1].places >= 0])
    if not truth.labels[:, shared].nnz:
        raise InputError(
            "the rows have no label that both predictors know. If labels were renamed, give refit --rename-labels"
        )
    ours, theirs = (_ByRow.of(side, Truth(truth.labels, CPU), taxonomy, shared) for side in sides)
    labels = pd.DataFrame({"label": np.array(taxonomy.labels)[shared], "support": ours.truth.sum(0).astype(int)})
    labels = labels.assign(this=ours.label_f1(), other=theirs.label_f1()).query("support > 0")
    labels["difference"] = labels["this"] - labels["other"]
    # By F1 alone, the ends would all be labels of one row.
    order = (-labels["difference"] * np.sqrt(labels["support"])).argsort(kind="stable")
    n_rows = unknown_labels | dict(zip(taxonomy.labels, truth.labels.sum(0).tolist(), strict=True))
    only = [_known_only(side, shared, n_rows) for side in sides]
    return Comparison(_differences(ours, theirs, len(truth)), labels.iloc[order].reset_index(drop=True), *only)


def _labelling(predictor: Predictor) -> Labelling:
    return predictor.manifest.columns.labelling or Labelling()


def _places(predictor: Predictor, newer: Predictor) -> Indices:
    then = _labelling(predictor)
    now = _labelling(newer)
    places = []
    for name in predictor.taxonomy.labels:
        if then.path_separator and now.path_separator:
            name = name.replace(then.path_separator, now.path_separator)
        places.append(newer.taxonomy.index.get(now.renamed(name, since=len(then.renamings)), -1))
    return np.array(places, np.int64)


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


def _known_only(side: Side, shared: Indices, n_rows: dict[str, int]) -> dict[str, int]:
    names = compress(side.predictor.taxonomy.labels, ~np.isin(side.places, shared))
    return dict(sorted(((name, n_rows.get(name, 0)) for name in names), key=lambda item: -item[1]))
