"""The ranking metrics of one split's scores, under the names that `results.csv` uses."""

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall, mean_average_precision
from tune_hmc.metrics.ranking import ranking_metrics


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
