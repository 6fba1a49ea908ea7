"""How good each row's first few leaves are, as subject indexing and extreme classification report it."""

import torch
from torch import Tensor

from tune_hmc.metrics.precision import NEVER, Chunks

DEPTH = 5
RANKING_METRICS = ("p_at_1", "p_at_5", "ndcg_at_5")


def ranking_metrics(chunks: Chunks, is_leaf: Tensor) -> dict[str, float]:
    """P@1, P@5 and nDCG@5 in percent, over the leaves and the rows that have one. Empty if no row has."""
    figures = torch.cat([ranking_by_row(scores, truth, is_leaf) for scores, truth in chunks])
    if figures.isnan().all():
        return {}
    return dict(zip(RANKING_METRICS, (100 * figures.nanmean(0)).tolist(), strict=True))


def ranking_by_row(scores: Tensor, truth: Tensor, is_leaf: Tensor) -> Tensor:
    """[rows, the three metrics], as shares. A row without a leaf has NaN."""
    if not is_leaf.all():
        scores = scores[:, is_leaf]
        truth = truth[:, is_leaf]
    gains = 1 / torch.arange(2, DEPTH + 2, dtype=torch.float64).log2()
    n_true = truth.count_nonzero(1).cpu()
    hits = _hits(scores, truth).cpu()
    ideal = gains.cumsum(0)[n_true.clamp(1, DEPTH) - 1]
    figures = torch.stack([hits[:, 0], hits.sum(1) / DEPTH, hits @ gains[: hits.shape[1]] / ideal], dim=1)
    return figures.where(n_true[:, None] > 0, torch.nan)


def _hits(scores: Tensor, truth: Tensor) -> Tensor:
    """[rows, places]: the chance that each place holds a true label, if labels with one score come in any order."""
    top, labels = scores.topk(min(DEPTH + 1, scores.shape[1]), dim=1)
    hits = truth.gather(1, labels[:, :DEPTH]).double()
    tied = (top[:, 1:] == top[:, :-1]).any(1).nonzero()[:, 0]
    for place in range(hits.shape[1]):
        is_equal = scores[tied] == top[tied, place, None]
        hits[tied, place] = (is_equal & truth[tied]).sum(1).double() / is_equal.sum(1)
    return hits * (top[:, :DEPTH] > NEVER)
