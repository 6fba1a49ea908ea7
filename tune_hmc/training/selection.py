"""Which trials make a dataset's ensemble, and with which weights. It sees only scores for rows that they held out.

The weights are those whose mean has the least squared error. That follows from one pass over the scores, and varies
less with the rows than the objective's own best weights do. The objective then decides how many members are needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import objective_score
from tune_hmc.spaces.space import Objective
from tune_hmc.training.averaging import Vote, mean_of

Floats = NDArray[np.float64]
N_PARTS = 8  # of the rows, whose spread tells the noise in a difference
MAX_LOSS = 0.1  # that a smaller ensemble may have in the objective, however noisy that is


@dataclass(frozen=True)
class Selection:
    """Each array has a figure for every vote."""

    weights: Floats
    shares: Floats
    """The weights before the ensemble was made smaller."""
    is_useful: NDArray[np.bool_]
    """Whether all the rows or either half would choose it. The others can be forgotten."""
    score: float
    unseen_score: float
    """Of each half of the rows, with the weights that the other half chooses."""


def select(votes: Sequence[Vote], taxonomy: Taxonomy, objective: Objective, max_members: int) -> Selection:
    hierarchy = Hierarchy(taxonomy)
    walks = Walks(taxonomy)
    parts = np.random.RandomState(0).permutation(votes[0].scored.n_rows) % N_PARTS
    halves = [parts < N_PARTS / 2, parts >= N_PARTS / 2]

    def mean(weights: Floats) -> Scored:
        chosen = np.flatnonzero(weights)
        return mean_of([votes[number] for number in chosen.tolist()], weights[chosen], walks)

    def score(scored: Scored) -> float:
        return objective_score(objective, scored, hierarchy, scored.meaning.decision_scores)

    def judged(weights: Floats) -> tuple[float, Floats]:
        scored = mean(weights)
        return score(scored), np.array([score(scored.take(parts == part)) for part in np.unique(parts)])

    products = _error_products(votes, halves)
    paths = [shrinking_weights(each, max_members) for each in (products[0] + products[1], *products)]
    ways = paths[0]
    unseen = [mean(path[0]).take(rows) for path, rows in zip(paths[1:], reversed(halves), strict=True) if rows.any()]

    weights = ways[0]
    best_score, best_parts = chosen = judged(weights)
    for smaller in ways[1:]:
        smaller_score, smaller_parts = tried = judged(smaller)
        noise = np.std(smaller_parts - best_parts) / np.sqrt(N_PARTS - 1)
        if smaller_score < best_score - min(noise, MAX_LOSS):
            break
        weights = smaller
        chosen = tried
        if smaller_score > best_score:
            best_score, best_parts = tried
    is_useful = np.asarray(sum(path[0] for path in paths) > 0)
    return Selection(weights, ways[0], is_useful, chosen[0], score(Scored.joined(unseen)))


def shrinking_weights(products: Floats, max_members: int) -> list[Floats]:
    """The best weights for at most so many members, and then for one fewer at a time.

    The squared error of a mean with the weights w is wᵀ `products` w.
    """
    ways = [_best_weights(products, np.arange(len(products)))]
    while len(members := np.flatnonzero(ways[-1])) > 1:
        smaller = (_best_weights(products, members[members != left_out]) for left_out in members)
        ways.append(min(smaller, key=lambda weights: weights @ products @ weights))
    return [weights for weights in ways if np.count_nonzero(weights) <= max_members]


def _best_weights(products: Floats, members: NDArray[np.int64]) -> Floats:
    """They are not negative, and add up to 1."""
    variances, directions = np.linalg.eigh(products[np.ix_(members, members)])
    root = (directions * np.sqrt(variances.clip(min=0) / max(variances.max(), 1e-300))).T
    # With a row that asks for a sum of 1, the solution is a multiple of the one that has exactly that sum.
    found, _ = nnls(np.vstack([root, np.ones(len(members))]), np.r_[np.zeros(len(members)), 1.0])
    weights = np.zeros(len(products))
    weights[members] = found / found.sum()
    return weights


def _error_products(votes: Sequence[Vote], halves: list[NDArray[np.bool_]]) -> list[Floats]:
    """[votes, votes] for each half. A row's errors are shared among its labels, since MAP counts every row alike."""
    products = [np.zeros((len(votes), len(votes))) for _ in halves]
    start = 0
    for chunk in zip(*(vote.scored for vote in votes), strict=True):
        truth = chunk[0][1].numpy()
        scale = truth.sum(axis=1, keepdims=True, dtype=np.float32).clip(min=1) ** -0.5
        for total, half in zip(products, halves, strict=True):
            rows = half[start : start + len(truth)]
            errors = np.stack([((np.exp(s.numpy()[rows]) - truth[rows]) * scale[rows]).ravel() for s, _ in chunk])
            total += errors @ errors.T
        start += len(truth)
    return products
