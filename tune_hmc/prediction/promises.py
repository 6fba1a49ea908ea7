"""Promises: from this confidence on, at least that share of the answers is exactly right."""

import numpy as np
import pandas as pd

from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Indices
from tune_hmc.prediction.answers import Answers, interval
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.rules import Rules

ACCURACIES = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]
N_CANDIDATES = 50
DIGITS = 4  # of a confidence as it is shown, so that a user who applies it gets the same rows


def promises(confidence: Array, is_right: Array, groups: Indices) -> list[tuple[float, float]]:
    """Each accuracy with the lowest confidence at which the held-out rows' interval lies wholly above it."""
    candidates = np.unique(_as_shown(np.quantile(confidence, np.arange(N_CANDIDATES) / N_CANDIDATES)))
    accepted = (confidence >= lowest for lowest in candidates)
    bounds = np.array([interval(is_right[rows], groups[rows])[0] for rows in accepted])
    highest = {float(candidates[bounds >= each][0]): each for each in ACCURACIES if bounds.max() >= each}
    return [(accuracy, lowest) for lowest, accuracy in highest.items()]


def acceptance(rules: Rules, answers: Answers) -> pd.DataFrame:
    """For each promise: how many of these rows it accepts, and how many of those are right. Both are in percent.

    It `fails` if their interval lies wholly below what was promised.
    """
    made = rules.decisions.acceptance
    confidence = rules.confidence(answers.support) if made else np.zeros(0)
    lines = []
    for promised, lowest in ((promised, float(_as_shown(lowest))) for promised, lowest in made):
        rows = confidence >= lowest
        is_right = answers.is_right[rows]
        fails = bool(rows.any() and interval(is_right, answers.groups[rows])[1] < promised)
        lines.append(
            (100 * promised, lowest, 100 * rows.mean(), 100 * is_right.mean() if rows.any() else np.nan, fails)
        )
    return pd.DataFrame(lines, columns=["promised", "min_confidence", "accepted", "accuracy", "fails"])


def without_failed(decisions: Decisions, tested: pd.DataFrame) -> Decisions:
    """`tested` is their `acceptance` on the test split."""
    kept = [promise for promise, fails in zip(decisions.acceptance, tested["fails"], strict=True) if not fails]
    return decisions.model_copy(update={"acceptance": kept})


def _as_shown(confidence: Array | float) -> Array:
    return np.asarray(np.floor(confidence * 10**DIGITS + 1e-6) / 10**DIGITS)
