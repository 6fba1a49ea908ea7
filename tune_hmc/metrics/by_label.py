"""Where predicted label sets go wrong: by label, and by level."""

import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.metrics.precision import Chunks, label_average_precision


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
