"""All the metrics of one split's scores, under the names that `results.csv` uses."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks, PrecisionRecall, row_average_precision

NEED_TAXONOMY = ("cmap", "cmap_max", "cv", "ghv", "ghv_thresholded")


@dataclass(frozen=True)
class _Coherent:
    chunks: Chunks
    hierarchy: Hierarchy

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((self.hierarchy.min_of_ancestors(scores), truth) for scores, truth in self.chunks)


def decision_threshold(chunks: Chunks, hierarchy: Hierarchy) -> float | None:
    """The threshold that gives coherent predictions their highest hierarchical F1, midway between two scores."""
    coherent = _Coherent(chunks, hierarchy)
    if (lowest_in := PrecisionRecall.of(coherent).best_threshold) is None:
        return None
    highest_out = max(scores.masked_fill(scores >= lowest_in, -math.inf).max().item() for scores, _ in coherent)
    return (lowest_in + highest_out) / 2 if math.isfinite(highest_out) else lowest_in


def constraint_violation(chunks: Chunks, hierarchy: Hierarchy) -> float | None:
    if not hierarchy.pairs.numel():
        return None
    counts = [(hierarchy.violations(scores), len(scores)) for scores, _ in chunks]
    return hierarchy.constraint_violation(*map(sum, zip(*counts, strict=True)))


def evaluate(chunks: Chunks, hierarchy: Hierarchy, threshold: float | None = None) -> dict[str, float]:
    """In percent, except the two GHV. Those that need a taxonomy or a threshold are left out without one."""
    total: Counter[str] = Counter()
    for scores, truth in chunks:
        total.update(_sums(scores, truth, hierarchy, threshold))
    rows = total["rows"]
    metrics = {name: 100 * total[name] / rows for name in ("map", "cmap", "cmap_max")}
    metrics["cv"] = hierarchy.constraint_violation(total["violations"], rows)
    metrics["ghv"] = total["violations"] / rows
    metrics["auprc"] = PrecisionRecall.of(chunks).area
    if threshold is not None:
        metrics["ghv_thresholded"] = total["violations left"] / rows
        metrics["h_precision"] = 100 * total["hits"] / max(1, total["predicted"])
        metrics["h_recall"] = 100 * total["hits"] / max(1, total["true"])
        metrics["h_f1"] = 200 * total["hits"] / max(1, total["predicted"] + total["true"])
    return {name: value for name, value in metrics.items() if hierarchy.pairs.numel() or name not in NEED_TAXONOMY}


def _sums(scores: Tensor, truth: Tensor, hierarchy: Hierarchy, threshold: float | None) -> dict[str, float]:
    coherent = hierarchy.min_of_ancestors(scores)
    rankings = {"map": scores, "cmap": coherent, "cmap_max": hierarchy.max_of_descendants(scores)}
    sums = {name: row_average_precision(ranking, truth).sum().item() for name, ranking in rankings.items()}
    sums |= {"rows": len(scores), "violations": hierarchy.violations(scores)}
    if threshold is not None:
        predicted = coherent >= threshold
        cells = {"hits": predicted & truth, "predicted": predicted, "true": truth}
        sums |= {name: mask.count_nonzero().item() for name, mask in cells.items()}
        sums["violations left"] = hierarchy.violations((scores >= threshold).float())
    return sums
