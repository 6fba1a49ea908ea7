"""From scores to label sets: choosing the threshold, and judging what it gives."""

import math
from functools import reduce
from itertools import starmap

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall

MACRO_CANDIDATES = 64
SMOOTHED = 5
MIN_TRUE_ROWS = 10
RARITY_SLOPES = 0.05, 0.1, 0.15, 0.2


def decision_threshold(chunks: Chunks, hierarchy: Hierarchy) -> float | None:
    """The threshold that gives coherent predictions their highest hierarchical F1, midway between two scores."""
    coherent = Mapped(hierarchy.min_of_ancestors, chunks)
    if (lowest_in := PrecisionRecall.of(coherent).best_threshold) is None:
        return None
    highest_out = max(scores.masked_fill(scores >= lowest_in, -math.inf).max().item() for scores, _ in coherent)
    return (lowest_in + highest_out) / 2 if math.isfinite(highest_out) else lowest_in


def macro_threshold(chunks: Chunks, hierarchy: Hierarchy) -> float | None:
    """The one with the highest macro F1, among thresholds that are spread evenly over the true cells' scores."""
    coherent = Mapped(hierarchy.min_of_ancestors, chunks)
    if not len(candidates := _candidates(coherent)):
        return None
    return candidates[_macro_f1(*_label_counts(coherent, candidates)).argmax()].item()


def label_thresholds(coherent: Chunks, threshold: float) -> Tensor:
    """Each label's best for its own F1, smoothed over the candidates. A label with few true rows keeps `threshold`."""
    hits, predicted, true = _label_counts(coherent, candidates := _candidates(coherent))
    f1 = (hits / (predicted + true)).nan_to_num().T[:, None]
    smooth = avg_pool1d(f1, SMOOTHED, stride=1, padding=SMOOTHED // 2, count_include_pad=False)[:, 0]
    return candidates[smooth.argmax(1)].where(true >= MIN_TRUE_ROWS, threshold)


def thresholds_by_frequency(coherent: Chunks, hierarchy: Hierarchy, threshold: float) -> Tensor | None:
    """Lower ones for rarer labels, whose scores regularisation has shrunk most. For scores on a logarithmic scale.

    Of the slopes that lose no micro F1, it takes the one with the highest macro F1. None if one threshold is best.
    """
    counts: Tensor = sum(truth.sum(0) for _, truth in coherent) + 1  # type: ignore[assignment]
    rarity = (counts.max() / counts).log()
    plain = f1_scores(coherent, hierarchy, threshold)
    best = None
    best_f1 = plain["macro_f1"]
    for slope in RARITY_SLOPES:
        lifted = Mapped(hierarchy.max_of_descendants, Mapped((slope * rarity).add, coherent))
        shared = PrecisionRecall.of(lifted).best_threshold or 0.0
        found = f1_scores(lifted, hierarchy, shared)
        if found["micro_f1"] < plain["micro_f1"]:
            break
        if found["macro_f1"] > best_f1:
            best = shared - slope * rarity
            best_f1 = found["macro_f1"]
    return best


def _candidates(coherent: Chunks) -> Tensor:
    true_scores: Tensor = torch.cat([scores[truth] for scores, truth in coherent]).unique()
    return true_scores[:: max(1, math.ceil(len(true_scores) / MACRO_CANDIDATES))].contiguous()


def f1_scores(chunks: Chunks, hierarchy: Hierarchy, threshold: float) -> dict[str, float]:
    """Of the coherent sets. They include their ancestors, so the hierarchical F1 is their micro-averaged one."""
    counts = _label_counts(Mapped(hierarchy.min_of_ancestors, chunks), torch.tensor([threshold]))
    hits, predicted, true = (int(count.sum()) for count in counts)
    return {"micro_f1": 200 * hits / max(1, predicted + true), "macro_f1": _macro_f1(*counts).item()}


def _label_counts(chunks: Chunks, thresholds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Hits and predictions, [thresholds, labels], and true rows, [labels]. The thresholds ascend."""

    def tally(scores: Tensor, truth: Tensor) -> Tensor:
        n_labels = scores.shape[1]
        n_bins = len(thresholds) + 1
        reached = torch.bucketize(scores.contiguous(), thresholds.to(scores.device), right=True)
        bins = reached.mul_(n_labels).add_(torch.arange(n_labels, device=scores.device))
        counts = [cells.flatten().bincount(minlength=n_bins * n_labels) for cells in (bins[truth], bins)]
        return torch.stack(counts).view(2, n_bins, n_labels)

    hits, predicted = reduce(torch.add, starmap(tally, chunks)).flip(1).cumsum(1).flip(1)
    return hits[1:], predicted[1:], hits[0]


def _macro_f1(hits: Tensor, predicted: Tensor, true: Tensor) -> Tensor:
    """[thresholds]: the mean F1 of the labels that have a true row."""
    return (200 * hits.double() / (predicted + true))[:, true > 0].mean(1).nan_to_num()
