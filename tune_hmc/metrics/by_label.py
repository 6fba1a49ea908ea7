"""How a predictor fares by label: on each one, on each level, and on the rare ones."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.metrics.precision import Chunks, label_average_precision

RARE_SHARE = 0.01


def label_errors(
    chunks: Chunks, predicted: sparse.csr_array, truth: sparse.csr_array, taxonomy: Taxonomy
) -> pd.DataFrame:
    """A label is `confused_with` the one of its level that is most often predicted wrongly where it is missed."""
    hits = predicted.multiply(truth)
    frame = pd.DataFrame({"label": taxonomy.labels, "support": truth.sum(axis=0)})
    frame = _with_rates(frame.assign(predicted=predicted.sum(axis=0), hits=hits.sum(axis=0)))
    frame["average_precision"] = 100 * label_average_precision(chunks).cpu().numpy()
    together = ((truth > predicted).astype(np.int64).T @ (predicted > truth).astype(np.int64)).tocoo()
    pairs = pd.DataFrame({"missed": together.row, "other": together.col, "rows": together.data})
    pairs = pairs[taxonomy.levels[together.row] == taxonomy.levels[together.col]]
    commonest = (
        pairs.sort_values(["rows", "other"], ascending=[False, True]).drop_duplicates("missed").set_index("missed")
    )
    frame["confused_with"] = commonest["other"].map(taxonomy.labels.__getitem__).reindex(frame.index).astype(object)
    frame["confusions"] = commonest["rows"].reindex(frame.index, fill_value=0)
    first = ["label", "support", "precision", "recall", "average_precision", "f1", "confused_with", "confusions"]
    return frame.assign(level=taxonomy.levels + 1)[[*first, "level", "predicted", "hits"]]


def level_errors(labels: pd.DataFrame) -> pd.DataFrame:
    """Precision, recall and F1 are over a level's cells, and average precision is the mean of its labels'."""
    levels = labels.groupby("level")
    frame = _with_rates(levels[["support", "predicted", "hits"]].sum())
    worst = labels.sort_values("confusions", kind="stable").drop_duplicates("level", keep="last").set_index("level")
    frame = frame.assign(labels=levels.size(), average_precision=levels["average_precision"].mean())
    frame["confusion"] = (worst["label"] + " as " + worst["confused_with"].fillna("")).where(worst["confusions"] > 0)
    return frame[["labels", "support", "precision", "recall", "average_precision", "f1", "confusion"]].reset_index()


def _with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    hits, predicted, support = (counts[name] for name in ("hits", "predicted", "support"))
    return counts.assign(
        precision=100 * hits / predicted, recall=100 * hits / support, f1=200 * hits / (predicted + support)
    )


def rare_label_metrics(scored: Chunks, training_shares: Tensor) -> dict[str, float]:
    """Over the labels that have a true test row. Rare ones are in at most 1% of the training rows."""
    precision = label_average_precision(scored).cpu().numpy()
    shares = training_shares.numpy()
    precision, shares = precision[~np.isnan(precision)], shares[~np.isnan(precision)]
    rare = precision[shares <= RARE_SHARE]
    figures = {"rare_map": 100 * float(rare.mean())} if len(rare) else {}
    return figures | spearman("frequency_spearman", shares, precision)


def spearman(name: str, a: NDArray[Any], b: NDArray[Any]) -> dict[str, float]:
    """Under that name, where it is defined."""
    is_defined = len(a) > 1 and np.ptp(a) > 0 and np.ptp(b) > 0
    return {name: float(pd.Series(a).rank().corr(pd.Series(b).rank()))} if is_defined else {}
