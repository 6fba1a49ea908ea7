"""What is chosen on validation for a predictor, beyond its model and threshold, and how it is applied."""

import math

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_thresholds
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall
from tune_hmc.models.links import Linked
from tune_hmc.prediction.calibration import calibrated_logits, fit_calibration
from tune_hmc.runs.entries import Decisions
from tune_hmc.spaces.space import Objective

PRECISIONS = [*(percent / 100 for percent in range(5, 100)), 0.995, 1.0]


def decide(
    chunks: Chunks, meaning: Linked, hierarchy: Hierarchy, objective: Objective, threshold: float | None
) -> Decisions:
    coherent = Mapped(hierarchy.min_of_ancestors, Mapped(meaning.decision_scores, chunks))
    curve = PrecisionRecall.of(coherent)
    reached = ((precision, curve.thresholds[curve.hits / curve.predicted >= precision]) for precision in PRECISIONS)
    is_per_label = objective == "macro_f1" and threshold is not None
    return Decisions(
        calibration=fit_calibration(coherent, meaning.link),
        precisions=[(precision, thresholds[0].item()) for precision, thresholds in reached if len(thresholds)],
        label_thresholds=label_thresholds(coherent, threshold or 0.0).tolist() if is_per_label else None,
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
