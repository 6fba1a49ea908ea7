"""Every metric of a predictor's scores on labelled rows."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_set_metrics
from tune_hmc.metrics.precision import Chunks, Mapped
from tune_hmc.metrics.summary import evaluate
from tune_hmc.models.links import Linked
from tune_hmc.prediction.decisions import margins, probabilities
from tune_hmc.runs.entries import Decisions

N_BINS = 15


def judge(
    chunks: Chunks, meaning: Linked, hierarchy: Hierarchy, threshold: float | None, decisions: Decisions
) -> dict[str, float]:
    """`threshold` comes back as a probability, where there are any."""
    metrics, decided = evaluate(chunks, hierarchy), Mapped(meaning.decision_scores, chunks)
    in_units: Callable[[Tensor], Tensor] = torch.Tensor.double
    if decisions.calibration or meaning.link != "none":
        in_units = partial(probabilities, meaning=meaning, decisions=decisions)
        metrics["calibration_error"] = _calibration_error(Mapped(in_units, Mapped(hierarchy.min_of_ancestors, decided)))
    if threshold is None:
        return metrics
    metrics |= label_set_metrics(decided, hierarchy, threshold)
    if decisions.label_thresholds is None:
        return metrics | {"threshold": in_units(torch.tensor([[threshold]])).item()}
    if decisions.favours_rare_labels:  # that of the commonest label
        metrics["threshold"] = in_units(torch.tensor([[max(decisions.label_thresholds)]])).item()
    by_label = Mapped(partial(margins, hierarchy=hierarchy, threshold=threshold, decisions=decisions), decided)
    return metrics | {
        key: value for key, value in label_set_metrics(by_label, hierarchy, 0).items() if key != "ghv_thresholded"
    }


def _calibration_error(chances: Chunks) -> float:
    """Expected less true labels, summed in size over bins of probability, in percent of the true labels.

    The usual error is per cell, and so is near 0 on any large taxonomy.
    """
    excess, n_true = torch.zeros(N_BINS, dtype=torch.float64), 0
    for chance, truth in chances:
        is_above_first = chance >= 1 / N_BINS  # few are
        gaps = chance[is_above_first] - truth[is_above_first].double()
        excess += (chance[is_above_first] * N_BINS).long().clamp(max=N_BINS - 1).bincount(gaps, minlength=N_BINS).cpu()
        excess[0] += (chance.sum() - truth.count_nonzero() - gaps.sum()).cpu()
        n_true += int(truth.count_nonzero())
    return 100 * excess.abs().sum().item() / max(1, n_true)
