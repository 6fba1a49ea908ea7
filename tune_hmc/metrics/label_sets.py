"""From scores to label sets: choosing the threshold, and judging what it gives."""

import math
from collections import Counter

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall


def decision_threshold(chunks: Chunks, hierarchy: Hierarchy) -> float | None:
    """The threshold that gives coherent predictions their highest hierarchical F1, midway between two scores."""
    coherent = Mapped(hierarchy.min_of_ancestors, chunks)
    if (lowest_in := PrecisionRecall.of(coherent).best_threshold) is None:
        return None
    highest_out = max(scores.masked_fill(scores >= lowest_in, -math.inf).max().item() for scores, _ in coherent)
    return (lowest_in + highest_out) / 2 if math.isfinite(highest_out) else lowest_in


def label_set_metrics(chunks: Chunks, hierarchy: Hierarchy, threshold: float) -> dict[str, float]:
    """Hierarchical precision, recall and F1 of the coherent sets, and the violations per row in the raw ones."""
    total: Counter[str] = Counter()
    for scores, truth in chunks:
        predicted = hierarchy.min_of_ancestors(scores) >= threshold
        cells = {"hits": predicted & truth, "predicted": predicted, "true": truth}
        total.update({name: int(mask.count_nonzero()) for name, mask in cells.items()})
        total.update(rows=len(scores), violations=hierarchy.violations((scores >= threshold).float()))
    return ({"ghv_thresholded": total["violations"] / total["rows"]} if hierarchy.pairs.numel() else {}) | {
        "h_precision": 100 * total["hits"] / max(1, total["predicted"]),
        "h_recall": 100 * total["hits"] / max(1, total["true"]),
        "h_f1": 200 * total["hits"] / max(1, total["predicted"] + total["true"]),
    }
