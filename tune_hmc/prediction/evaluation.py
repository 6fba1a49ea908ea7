"""A predictor on labelled rows: how it fares on each row, label and level, and whether it is better than another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Labelling, Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.metrics.by_label import level_errors, rare_label_metrics
from tune_hmc.prediction.answers import acceptance
from tune_hmc.prediction.judging import Judged, JudgedElsewhere
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.support.errors import InputError

RESAMPLES = 2000
AT_ONCE = 50


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    labels: pd.DataFrame
    levels: pd.DataFrame
    unknown_labels: dict[str, int]
    """The rows' labels that the predictor lacks, with their numbers of rows. Each is a miss."""
    rows: int
    answers: pd.DataFrame
    """Each row's truth, prediction and confidence, with the surest mistakes first."""
    acceptance: pd.DataFrame
    seen_rows: int
    """How many more were left out, since the predictor was trained on them."""
    right: pd.DataFrame
    """The share of rows that are right down to each level, with its 95% interval."""


def evaluate(predictor: Predictor, rows: Split, taxonomy: Taxonomy, seen_rows: int = 0) -> Evaluation:
    """`taxonomy` is that of the rows: the predictor's, with any further labels that they have."""
    judged = JudgedElsewhere.of(predictor, rows, taxonomy, list(predictor.taxonomy.labels))
    metrics = judged.metrics()
    if frequencies := predictor.manifest.members[0].label_frequencies:
        shares = torch.zeros(len(taxonomy)).index_copy_(0, torch.from_numpy(judged.places), torch.tensor(frequencies))
        metrics |= rare_label_metrics(judged.beside_truth(judged.scored), shares)
    labels = judged.by_label()
    ends = Counter(taxonomy.labels[label] for label in taxonomy.deepest(rows.labels).indices)
    return Evaluation(
        metrics,
        labels,
        level_errors(labels),
        unknown_labels={name: count for name, count in ends.most_common() if name not in predictor.taxonomy.index},
        rows=len(rows),
        answers=_by_row(judged, rows.id_column(predictor.manifest.columns)),
        acceptance=acceptance(predictor.rules, judged.answers),
        seen_rows=seen_rows,
        right=judged.answers.right_by_level(taxonomy),
    )


def named(sets: sparse.csr_array, taxonomy: Taxonomy) -> list[list[str]]:
    names = np.array(taxonomy.labels, object)[sets.sorted_indices().indices]
    return [list(row) for row in np.split(names, sets.indptr[1:-1])]


def _by_row(judged: Judged, ids: tuple[str, Array]) -> pd.DataFrame:
    rules = judged.rules
    answers = judged.answers
    frame = pd.DataFrame(
        {
            "truth": named(answers.truth, judged.taxonomy),
            "prediction": named(answers.predicted, judged.taxonomy),
            "confidence": rules.confidence(answers.support) if rules.decisions.confidence else np.nan,
            "right": answers.is_right,
        }
    )
    frame.insert(0, *ids, allow_duplicates=True)
    return frame.iloc[np.lexsort([-answers.support, answers.is_right])].reset_index(drop=True)


@dataclass(frozen=True)
class Comparison:
    """An unknown label is a miss. A difference is this predictor's figure less the other's."""

    metrics: pd.DataFrame
    """With a 95% interval of each difference, from resampling the groups of rows."""
    labels: pd.DataFrame
    """Each label's F1, with the greatest gain first."""
    only_this: dict[str, int]
    only_other: dict[str, int]
    """The labels that just one of them knows, with their numbers of rows."""


def newer_of(this: Predictor, other: Predictor) -> Predictor:
    """The one in whose labels both are judged: that which knows of more renamings."""
    return max(this, other, key=lambda predictor: len(_labelling(predictor).renamings))


def compare(this: Predictor, other: Predictor, rows: Sequence[Split], taxonomy: Taxonomy) -> Comparison:
    """`rows` are the same ones as each of them reads them. Their `taxonomy` extends the newer one's."""
    newer = newer_of(this, other)
    names = [_names_in(each, newer) for each in (this, other)]
    if set(names[0]).isdisjoint(names[1]):
        raise InputError("the predictors have no label in common. If labels were renamed, give refit --rename-labels")
    truth = named(rows[0].labels, taxonomy)
    for predictor, its_names in zip((this, other), names, strict=True):
        taxonomy = _with_leaves(taxonomy, predictor.taxonomy, its_names)
    rows = [replace(each, labels=taxonomy.encode(truth), groups=rows[0].groups) for each in rows]
    ours, theirs = map(JudgedElsewhere.of, (this, other), rows, (taxonomy, taxonomy), names)

    labels = ours.by_label()[["label", "support", "f1"]].rename(columns={"f1": "this"})
    labels = labels.assign(other=theirs.by_label()["f1"]).query("support > 0")
    labels["difference"] = labels["this"] - labels["other"]
    # By F1 alone, the ends would all be labels of one row.
    order = (-labels["difference"] * np.sqrt(labels["support"])).argsort(kind="stable")
    n_rows = Counter(dict(zip(labels["label"], labels["support"].tolist(), strict=True)))
    only = (
        sorted(set(own) - set(others), key=lambda name: (-n_rows[name], name)) for own, others in (names, names[::-1])
    )
    only_this, only_other = ({name: n_rows[name] for name in each} for each in only)
    return Comparison(_differences(ours, theirs), labels.iloc[order].reset_index(drop=True), only_this, only_other)


def _labelling(predictor: Predictor) -> Labelling:
    return predictor.manifest.columns.labelling or Labelling()


def _names_in(predictor: Predictor, newer: Predictor) -> list[str]:
    then = _labelling(predictor)
    now = _labelling(newer)
    names = list(predictor.taxonomy.labels)
    if then.path_separator and now.path_separator:
        names = [name.replace(then.path_separator, now.path_separator) for name in names]
    return [now.renamed(name, since=len(then.renamings)) for name in names]


def _with_leaves(taxonomy: Taxonomy, own: Taxonomy, names: list[str]) -> Taxonomy:
    """A leaf that the other predictor has lost can still be given, and is then wrong."""
    lost = {
        name for name, is_leaf in zip(names, own.n_descendants == 0, strict=True) if is_leaf
    } - taxonomy.index.keys()
    edges = [(names[above], names[below]) for above, below in own.pairs.T if names[below] in lost]
    return Taxonomy.from_edges([*taxonomy.named_edges, *edges], [*taxonomy.labels, *lost])


def _differences(ours: Judged, theirs: Judged) -> pd.DataFrame:
    ranks = [(side.answers, side.ranks_by_row()) for side in (ours, theirs)]

    def both(weights: Array) -> Iterator[pd.DataFrame]:
        for answers, figures in ranks:
            with np.errstate(invalid="ignore"):  # a metric of leaves, where no row has one
                means = {
                    name: weights @ np.nan_to_num(row) / (weights @ ~np.isnan(row)) for name, row in figures.items()
                }
            yield pd.DataFrame(answers.metrics(weights) | means)

    random = np.random.default_rng(0)
    groups = pd.factorize(ours.answers.groups)[0]
    n_rows = len(groups)
    n_groups = groups.max() + 1
    draws = (
        random.multinomial(n_groups, np.full(n_groups, 1 / n_groups), AT_ONCE) for _ in range(RESAMPLES // AT_ONCE)
    )
    resampled = pd.concat(this - other for this, other in (both(draw[:, groups].astype(np.float32)) for draw in draws))
    this, other = (frame.iloc[0] for frame in both(np.ones((1, n_rows))))
    columns = {"this": this, "other": other, "difference": this - other}
    frame = pd.DataFrame(columns | {"low": resampled.quantile(0.025), "high": resampled.quantile(0.975)})
    return frame.dropna().rename_axis("metric").reset_index()
