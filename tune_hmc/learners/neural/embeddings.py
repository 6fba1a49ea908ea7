"""What label embeddings say of the taxonomy, reduced to a few numbers while the model is at hand."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from tune_hmc import kernels
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.metrics.by_label import spearman
from tune_hmc.models.base import EmbeddingModel
from tune_hmc.models.mbm import MBM

MAX_PAIRS = 10_000
PAIRS_AT_ONCE = 2_000
MAX_SCATTER_POINTS = 300
N_BOXES = 10
ROC_GRID = np.linspace(0, 1, 51)


@torch.no_grad()
def embeddings(model: EmbeddingModel, taxonomy: Taxonomy) -> tuple[dict[str, float], dict[str, Any]]:
    """How well the label embeddings alone give the taxonomy: two figures, and the curves behind them."""
    random = np.random.RandomState(0)
    related = taxonomy.pairs[:, random.permutation(taxonomy.pairs.shape[1])[:MAX_PAIRS]]
    positive, negative = (label_scores(model, pairs) for pairs in (related, _unrelated_pairs(taxonomy, random)))
    ranks = pd.Series(np.concatenate([positive, negative])).rank().to_numpy()
    auc = (ranks[: len(positive)].mean() - (len(positive) + 1) / 2) / len(negative)
    roc = (positive[:, None] > np.quantile(negative, 1 - ROC_GRID)).mean(axis=0)

    sizes = model.label_sizes().cpu().numpy()
    n_descendants = taxonomy.n_descendants
    shown = random.permutation(len(taxonomy))[:MAX_SCATTER_POINTS]
    curves = {
        "roc": [*roc[:-1].round(3).tolist(), 1.0],
        "n_descendants": n_descendants[shown].tolist(),
        "sizes": [float(f"{size:.5g}") for size in sizes[shown]],
    }
    return {"ancestor_auc": float(auc)} | spearman("size_spearman", sizes, n_descendants), curves


@torch.no_grad()
def boxes_in_the_plane(model: MBM, taxonomy: Taxonomy, features: torch.Tensor, truth: torch.Tensor) -> dict[str, Any]:
    """Those of these rows' commonest labels, with the first row, and the row whose labels differ most from its."""
    # No label is commoner than its parent, so the shown ones have all their ancestors among them.
    shown = truth.sum(0).argsort(descending=True, stable=True)[:N_BOXES].sort().values
    rows = [0, int((truth[:, shown] != truth[0, shown]).sum(1).argmax())]
    labels = shown.tolist()
    return {
        "labels": [taxonomy.labels[label] for label in labels],
        "edges": [list(map(labels.index, edge)) for edge in taxonomy.edges.T.tolist() if edge[1] in labels],
        "centres": model.centre[shown].tolist(),
        "half_widths": kernels.softplus(model.raw_half_width)[shown].tolist(),
        "points": model.encoder(features)[rows].tolist(),
        "probabilities": model(features)[rows][:, shown].exp().tolist(),
        "truth": truth[rows][:, shown].tolist(),
    }


@torch.no_grad()
def label_scores(model: EmbeddingModel, pairs: Indices) -> NDArray[np.float32]:
    on_device = torch.tensor(pairs, device=next(model.parameters()).device)
    return torch.cat([model.label_scores(part) for part in on_device.split(PAIRS_AT_ONCE, dim=1)]).cpu().numpy()


def _unrelated_pairs(taxonomy: Taxonomy, random: np.random.RandomState) -> Indices:
    """Ordered pairs whose first label is no ancestor of the second."""
    n = len(taxonomy)
    codes = np.arange(n * n) if n * n <= MAX_PAIRS else random.randint(n * n, size=MAX_PAIRS, dtype=np.int64)
    first, second = np.divmod(np.setdiff1d(codes, taxonomy.pairs[0] * n + taxonomy.pairs[1]), n)
    return np.stack([first, second])[:, first != second]
