"""The label sets that a predictor gives some rows, how often they are right, and what can be promised of new rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.learners.scored import Scored
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.rules import Rules

ACCURACIES = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]
N_CANDIDATES = 50
DIGITS = 4  # of a confidence as it is shown, so that a user who applies it gets the same rows


@dataclass(frozen=True)
class Answers:
    predicted: sparse.csr_array
    truth: sparse.csr_array
    support: Array
    groups: Indices

    @classmethod
    def of(cls, rules: Rules, scored: Scored) -> "Answers":
        """Without a threshold, no label is predicted."""
        predicted = []
        support = []
        for scores in (scores.cpu().numpy() for scores, _ in scored):
            chosen = np.zeros(scores.shape, bool) if rules.threshold is None else rules.chosen(scores)
            predicted.append(sparse.csr_array(chosen))
            support.append(rules.support(scores, chosen))
        truth = scored.truth
        return cls(sparse.vstack(predicted, "csr"), truth.labels, np.concatenate(support), truth.group_numbers)

    @cached_property
    def is_right(self) -> Array:
        return np.asarray(np.diff((self.predicted != self.truth).indptr) == 0)

    def metrics(self, weights: Array) -> dict[str, Array]:
        """In percent. `weights` is [samples, rows]: how often each row counts."""
        sets = self.predicted.multiply(self.truth), self.predicted, self.truth
        hits, predicted, true = (weights @ each.astype(weights.dtype) for each in sets)
        shares = {
            "exact_match": weights @ self.is_right / weights.sum(1),
            "h_precision": hits.sum(1) / predicted.sum(1).clip(min=1),
            "h_recall": hits.sum(1) / true.sum(1).clip(min=1),
            # The sets include their ancestors, so the hierarchical F1 is their micro-averaged one.
            **dict.fromkeys(["h_f1", "micro_f1"], 2 * hits.sum(1) / (predicted + true).sum(1).clip(min=1)),
            "macro_f1": (2 * hits / (predicted + true).clip(min=1)).sum(1) / (true > 0).sum(1).clip(min=1),
        }
        return {name: 100 * values for name, values in shares.items()}

    def right_by_level(self, taxonomy: Taxonomy) -> pd.DataFrame:
        """The rows that are right down to each level, in percent. The last level's are those that are exactly right."""
        rows, labels = (self.predicted != self.truth).nonzero()
        n_levels = 1 + taxonomy.levels[np.r_[0, self.predicted.indices, self.truth.indices]].max()
        first_wrong = np.full(len(self.groups), n_levels)
        np.minimum.at(first_wrong, rows, taxonomy.levels[labels])
        by_level = (first_wrong > level for level in range(n_levels))
        shares = [(is_right.mean(), *interval(is_right, self.groups)) for is_right in by_level]
        frame = 100 * pd.DataFrame(shares, pd.RangeIndex(1, n_levels + 1, name="level"), ["right", "low", "high"])
        return frame.reset_index()


def interval(is_right: Array, groups: Indices, coverage: float = 0.95) -> tuple[float, float]:
    """Of the share that is right, after Clopper and Pearson.

    A group's rows tend to be right or wrong together, so they count as fewer (Korn and Graubard, 1998).
    """
    share = is_right.mean()
    sizes = np.bincount(groups)
    if 0 < share < 1 and np.count_nonzero(sizes) > 1:
        variance = np.square(np.bincount(groups, is_right) - share * sizes).sum() / len(groups) ** 2
        n_rows = min(len(groups), share * (1 - share) / max(variance, 1e-12))
    else:
        n_rows = len(groups) ** 2 / (sizes @ sizes)
    n_right = share * n_rows
    n_wrong = n_rows - n_right
    tail = (1 - coverage) / 2
    low = special.betaincinv(n_right, n_wrong + 1, tail) if share > 0 else 0
    high = special.betaincinv(n_right + 1, n_wrong, 1 - tail) if share < 1 else 1
    return float(low), float(high)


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
