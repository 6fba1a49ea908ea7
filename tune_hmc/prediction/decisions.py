"""What is chosen on validation for a predictor, beyond its model and its threshold."""

import math
from dataclasses import replace

import numpy as np

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Decisions
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_thresholds, thresholds_by_frequency
from tune_hmc.metrics.objectives import objective_score, threshold_for
from tune_hmc.metrics.precision import Mapped, PrecisionRecall
from tune_hmc.models.links import Linked
from tune_hmc.prediction.answers import Answers, promises
from tune_hmc.prediction.calibration import fit_calibration, fit_confidence
from tune_hmc.prediction.rules import Rules, log_odds
from tune_hmc.spaces.space import Objective, Protocol

PRECISIONS = [*(percent / 100 for percent in range(5, 100)), 0.995, 1.0]


def held_out_score(objective: Objective, scored: Scored, dataset: Dataset, hierarchy: Hierarchy) -> float:
    """For `exact_match`, a group of variants counts once, or a few large ones would decide the search."""
    if objective != "exact_match":
        return objective_score(objective, scored, hierarchy, scored.meaning.decision_scores)
    shape = shape_of_answers(dataset, objective)
    is_whole_path = shape.ends_at_leaves or shape.stops
    threshold = 0.0 if is_whole_path else threshold_for(objective, scored.decided, hierarchy)
    answers = Answers.of(Rules(dataset.taxonomy, scored.meaning, threshold, shape), scored)
    return 100 * float(np.average(answers.is_right, weights=scored.truth.weights))


def shape_of_answers(dataset: Dataset, objective: Objective = "map") -> Decisions:
    """What follows from the training rows' labels alone."""
    return Decisions(
        single_path=dataset.is_single_path,
        ends_at_leaves=dataset.ends_at_leaves,
        stops=dataset.stops if objective == "exact_match" else [],
        objective=objective,
    )


def decide(scored: Scored, dataset: Dataset, protocol: Protocol, threshold: float | None) -> Decisions:
    meaning = scored.meaning
    hierarchy = Hierarchy(dataset.taxonomy).to(scored.truth.device)
    coherent = Mapped(hierarchy.min_of_ancestors, scored.decided)
    curve = PrecisionRecall.of(coherent)
    reached = ((precision, curve.thresholds[curve.hits / curve.predicted >= precision]) for precision in PRECISIONS)
    per_label = None
    if threshold is not None and protocol.objective == "macro_f1":
        per_label = label_thresholds(coherent, threshold)
    elif threshold is not None and protocol.favour_rare_labels and meaning.link != "none":
        per_label = thresholds_by_frequency(coherent, hierarchy, threshold)
    chosen = {
        "calibration": fit_calibration(coherent, meaning.link),
        "precisions": [(precision, thresholds[0].item()) for precision, thresholds in reached if len(thresholds)],
        "label_thresholds": None if per_label is None else per_label.tolist(),
        "favours_rare_labels": per_label is not None and protocol.objective != "macro_f1",
        "may_favour_rare_labels": protocol.favour_rare_labels,
    }
    decisions = shape_of_answers(dataset, protocol.objective).model_copy(update=chosen)
    if threshold is None:
        return decisions
    return _with_confidence(Rules(dataset.taxonomy, meaning, threshold, decisions), scored)


def _with_confidence(rules: Rules, scored: Scored) -> Decisions:
    answers = Answers.of(rules, scored)
    is_right = answers.is_right
    has_leaf = answers.predicted @ rules.is_leaf
    # Where every true set reaches a leaf, one that stops at a parent is wrong, however sure that parent is.
    rates = [(is_right[rows].sum() + 0.5) / (answers.support[rows].sum() + 0.5) for rows in (~has_leaf, has_leaf)]
    factor = float(min(1.0, rates[0] / rates[1]))
    support = answers.support * np.where(has_leaf, 1.0, factor)
    if not (confidence := fit_confidence(log_odds(support), is_right, scored.truth.weights)):
        return rules.decisions
    decisions = rules.decisions.model_copy(update={"unfinished_factor": factor, "confidence": confidence})
    acceptance = promises(replace(rules, decisions=decisions).confidence(support), is_right, answers.groups)
    return decisions.model_copy(update={"acceptance": acceptance})


def even_odds(meaning: Linked) -> float | None:
    """The threshold where no search has chosen one."""
    return {"logit": 0.0, "log": math.log(0.5), "none": None}[meaning.link]
