"""Two predictors on the same labelled rows: whether one is better, and on which labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Labelling, Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.prediction.evaluation import named
from tune_hmc.prediction.judging import Judged, JudgedElsewhere
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.support.errors import InputError

RESAMPLES = 2000
AT_ONCE = 50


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
