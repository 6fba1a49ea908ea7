"""What a search can optimise, in percent. An F1 is taken at the threshold that is best for it."""

from collections.abc import Callable

import torch
from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import decision_threshold, f1_scores, macro_threshold
from tune_hmc.metrics.precision import NEVER, Chunks, Mapped, PrecisionRecall, mean_average_precision
from tune_hmc.spaces.space import Objective

DEPTH = 5
RANKING_METRICS = ("p_at_1", "p_at_5", "ndcg_at_5")


def objective_score(
    objective: Objective, chunks: Chunks, hierarchy: Hierarchy, decision_scores: Callable[[Tensor], Tensor]
) -> float:
    match objective:
        case "map":
            return mean_average_precision(chunks)
        case "cmap":
            return mean_average_precision(Mapped(hierarchy.min_of_ancestors, chunks))
        case "auprc":
            return PrecisionRecall.of(chunks).area
        case "p_at_1" | "p_at_5" | "ndcg_at_5":
            return ranking_metrics(chunks, hierarchy.is_leaf).get(objective, 0.0)
    decided = Mapped(decision_scores, chunks)
    if (threshold := threshold_for(objective, decided, hierarchy)) is None:
        return 0.0
    return f1_scores(decided, hierarchy, threshold)["macro_f1" if objective == "macro_f1" else "micro_f1"]


def threshold_for(objective: Objective, decided: Chunks, hierarchy: Hierarchy) -> float | None:
    return (macro_threshold if objective == "macro_f1" else decision_threshold)(decided, hierarchy)


def violation_metrics(chunks: Chunks, hierarchy: Hierarchy) -> dict[str, float]:
    """GHV, and CV as published: in percent, with a denominator that also pairs each label with itself."""
    if not (n_pairs := hierarchy.pairs.shape[1]):
        return {}
    per_row = torch.cat([hierarchy.violations_by_row(scores) for scores, _ in chunks]).double().mean().item()
    return {"cv": 100 * per_row / (n_pairs + hierarchy.n_labels), "ghv": per_row}


def evaluate(chunks: Chunks, hierarchy: Hierarchy) -> dict[str, float]:
    """Those that need a taxonomy are left out without one."""
    metrics = {"map": mean_average_precision(chunks)}
    if hierarchy.pairs.numel():
        metrics["cmap"] = mean_average_precision(Mapped(hierarchy.min_of_ancestors, chunks))
        metrics["cmap_max"] = mean_average_precision(Mapped(hierarchy.max_of_descendants, chunks))
    return (
        metrics
        | violation_metrics(chunks, hierarchy)
        | {"auprc": PrecisionRecall.of(chunks).area}
        | ranking_metrics(chunks, hierarchy.is_leaf)
    )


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
