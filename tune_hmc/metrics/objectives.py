"""What a search can optimise, in percent. An F1 is taken at the threshold that is best for it."""

from collections.abc import Callable

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import decision_threshold, label_set_metrics, macro_threshold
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
    return label_set_metrics(decided, hierarchy, threshold)["h_f1" if objective == "hierarchical_f1" else objective]


def threshold_for(objective: Objective, decided: Chunks, hierarchy: Hierarchy) -> float | None:
    return (macro_threshold if objective == "macro_f1" else decision_threshold)(decided, hierarchy)
