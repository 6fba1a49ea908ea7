"""What is chosen on validation for a predictor, beyond its model and threshold, and how it is applied."""

import math

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_thresholds, thresholds_by_frequency
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall
from tune_hmc.models.links import Linked
from tune_hmc.prediction.calibration import calibrated_logits, fit_calibration
from tune_hmc.runs.entries import Decisions
from tune_hmc.spaces.space import Objective

PRECISIONS = [*(percent / 100 for percent in range(5, 100)), 0.995, 1.0]


def decide(
    chunks: Chunks,
    meaning: Linked,
    hierarchy: Hierarchy,
    objective: Objective,
    threshold: float | None,
    *,
    favour_rare_labels: bool = False,
) -> Decisions:
    coherent = Mapped(hierarchy.min_of_ancestors, Mapped(meaning.decision_scores, chunks))
    curve = PrecisionRecall.of(coherent)
    reached = ((precision, curve.thresholds[curve.hits / curve.predicted >= precision]) for precision in PRECISIONS)
    per_label = None
    if threshold is not None and objective == "macro_f1":
        per_label = label_thresholds(coherent, threshold)
    elif threshold is not None and favour_rare_labels and meaning.link != "none":
        per_label = thresholds_by_frequency(coherent, hierarchy, threshold)
    return Decisions(
        calibration=fit_calibration(coherent, meaning.link),
        precisions=[(precision, thresholds[0].item()) for precision, thresholds in reached if len(thresholds)],
        label_thresholds=None if per_label is None else per_label.tolist(),
        favours_rare_labels=per_label is not None and objective != "macro_f1",
    )


def probabilities(decided: Tensor, meaning: Linked, decisions: Decisions) -> Tensor:
    if decisions.calibration:
        return calibrated_logits(decided, meaning.link, decisions.calibration).sigmoid()
    return meaning.log_probabilities(decided.double()).exp().clamp(max=1)


def margins(decided: Tensor, hierarchy: Hierarchy, threshold: float, decisions: Decisions) -> Tensor:
    """A label is predicted from 0 on. With a threshold per label, a label brings its ancestors along."""
    coherent = hierarchy.min_of_ancestors(decided)
    if decisions.label_thresholds is None:
        return coherent - threshold
    return hierarchy.max_of_descendants(coherent - coherent.new_tensor(decisions.label_thresholds))


def even_odds(meaning: Linked) -> float | None:
    """The threshold where no search has chosen one."""
    return {"logit": 0.0, "log": math.log(0.5), "none": None}[meaning.link]
