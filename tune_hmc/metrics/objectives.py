"""What a search can optimise, in percent. An F1 is taken at the threshold that is best for it."""

from collections.abc import Callable

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import decision_threshold, f1_scores, macro_threshold
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall, mean_average_precision
from tune_hmc.metrics.ranking import ranking_metrics
from tune_hmc.spaces.space import Objective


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
    counts = [(hierarchy.violations(scores), len(scores)) for scores, _ in chunks]
    per_row = sum(violations for violations, _ in counts) / sum(rows for _, rows in counts)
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
