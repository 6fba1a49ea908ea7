"""What is chosen on validation for a predictor, beyond its model and its threshold."""

import math
from dataclasses import replace

import numpy as np

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Decisions
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_thresholds, thresholds_by_frequency
from tune_hmc.metrics.precision import Chunks, Mapped, PrecisionRecall
from tune_hmc.models.links import Linked
from tune_hmc.prediction.calibration import fit_calibration, fit_confidence
from tune_hmc.prediction.judging import Answers
from tune_hmc.prediction.rules import Rules, log_odds
from tune_hmc.spaces.space import Protocol

PRECISIONS = [*(percent / 100 for percent in range(5, 100)), 0.995, 1.0]
ACCURACIES = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]
MIN_ACCEPTED = 10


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
    decisions = Decisions(
        calibration=fit_calibration(coherent, meaning.link),
        precisions=[(precision, thresholds[0].item()) for precision, thresholds in reached if len(thresholds)],
        label_thresholds=None if per_label is None else per_label.tolist(),
        favours_rare_labels=per_label is not None and protocol.objective != "macro_f1",
        single_path=dataset.is_single_path,
        ends_at_leaves=dataset.ends_at_leaves,
        most_branches=dataset.most_branches,
        objective=protocol.objective,
        may_favour_rare_labels=protocol.favour_rare_labels,
    )
    if threshold is None:
        return decisions
    return _with_confidence(Rules(dataset.taxonomy, meaning, threshold, decisions), scored)


def _with_confidence(rules: Rules, chunks: Chunks) -> Decisions:
    answers = Answers.of(rules, chunks)
    is_right = answers.is_right
    has_leaf = answers.predicted @ rules.is_leaf
    # Where every true set reaches a leaf, one that stops at a parent is wrong, however sure that parent is.
    rates = [(is_right[rows].sum() + 0.5) / (answers.support[rows].sum() + 0.5) for rows in (~has_leaf, has_leaf)]
    factor = float(min(1.0, rates[0] / rates[1]))
    support = answers.support * np.where(has_leaf, 1.0, factor)
    if not (confidence := fit_confidence(log_odds(support), is_right)):
        return rules.decisions
    decisions = rules.decisions.model_copy(update={"unfinished_factor": factor, "confidence": confidence})
    # The mean confidence of the accepted rows is their expected accuracy, and is less noisy than the one observed.
    surest_first = np.sort(replace(rules, decisions=decisions).confidence(support))[::-1]
    expected = surest_first.cumsum() / np.arange(1, len(surest_first) + 1)
    n_accepted = {accuracy: np.count_nonzero(expected >= accuracy) for accuracy in ACCURACIES}
    acceptance = [(accuracy, float(surest_first[n - 1])) for accuracy, n in n_accepted.items() if n >= MIN_ACCEPTED]
    return decisions.model_copy(update={"acceptance": acceptance})


def even_odds(meaning: Linked) -> float | None:
    """The threshold where no search has chosen one."""
    return {"logit": 0.0, "log": math.log(0.5), "none": None}[meaning.link]
