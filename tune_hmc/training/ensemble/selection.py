"""Which trials make a dataset's ensemble, and with which weights. It sees only scores for rows that they held out.

Searching all weights for the best objective would be slow, and would follow the noise. So only a few means are tried:
of the best one, two, three and more trials, with equal weights and with those of the least squared error. The objective
chooses among these, since on data with little signal the least squared error can go with a poor ranking.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.runs.entries import SelectionEntry
from tune_hmc.training.ensemble.votes import Candidate, Vote, mean_of, votes_of
from tune_hmc.training.own_metrics import OwnMetric, scorer

Floats = NDArray[np.float64]
POOL_SIZES = 1, 2, 3, 4, 6, 9
N_PARTS = 8  # of the rows, whose spread tells the noise in a difference
NEGLIGIBLE_LOSS = 0.02
MAX_LOSS = 0.1  # that a smaller ensemble may have in the objective, however noisy that is
NOISY = "exact_match"  # it counts whole rows, so a gain of one or two of them must not pay for a member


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


def choose_members(
    dataset: Dataset,
    candidates: Sequence[Candidate],
    max_members: int,
    to_beat: SelectionEntry | None,
    metrics: Sequence[OwnMetric],
) -> dict[str, Any]:
    """The fields of a `SelectionEntry`. It keeps the weights `to_beat`, unless others score as high."""
    votes = zip(candidates, votes_of(dataset, candidates) if candidates else (), strict=True)
    if not (usable := {(each.trial.model, each.trial.trial): vote for each, vote in votes if vote.gives_probabilities}):
        return {}
    objective = candidates[0].protocol.objective
    scoring = scorer(objective, dataset, Hierarchy(dataset.taxonomy), metrics)
    found = select(
        list(usable.values()), dataset.taxonomy, scoring, max_members, np.inf if objective == NOISY else MAX_LOSS
    )
    shares = {candidate.trial.model: 0.0 for candidate in candidates}
    for (model, _), share in zip(usable, found.shares, strict=True):
        shares[model] += share
    weights = [(*trial, weight) for trial, weight in zip(usable, found.weights, strict=True) if weight]
    score = found.score
    if to_beat and objective != NOISY and to_beat.score is not None and to_beat.score > score:
        weights = to_beat.weights
        score = to_beat.score
    useful = sorted({*compress(usable, found.is_useful), *((model, trial) for model, trial, _ in weights)})
    return {"weights": weights, "useful": useful, "shares": shares, "score": score, "unseen_score": found.unseen_score}


def select(
    votes: Sequence[Vote],
    taxonomy: Taxonomy,
    scoring: Callable[[Scored], float],
    max_members: int,
    max_loss: float = MAX_LOSS,
) -> Selection:
    judge = _Judge(votes, Walks(taxonomy), scoring)
    groups = np.unique(votes[0].scored.truth.group_numbers, return_inverse=True)[1]
    parts = np.random.RandomState(0).permutation(groups.max() + 1)[groups] % N_PARTS
    halves = [rows for rows in (parts % 2 == 0, parts % 2 == 1) if rows.any()]
    products = _error_products(votes, halves)
    of_all_rows = np.sum(products, axis=0)
    shares = judge.best_weights(of_all_rows, max_members)
    by_half = [judge.on(rows).best_weights(own, max_members) for rows, own in zip(halves, products, strict=True)]
    unseen = [judge.mean(weights).take(rows) for weights, rows in zip(by_half, reversed(halves), strict=True)]
    weights, score = _smallest(shares, of_all_rows, judge, parts, max_loss)
    return Selection(weights, shares, shares + sum(by_half) > 0, score, judge.score(Scored.joined(unseen)))


@dataclass(frozen=True)
class _Judge:
    votes: Sequence[Vote]
    walks: Walks
    score: Callable[[Scored], float]

    def on(self, rows: NDArray[np.bool_]) -> "_Judge":
        return replace(self, votes=[Vote(vote.scored.take(rows)) for vote in self.votes])

    def mean(self, weights: Floats) -> Scored:
        chosen = np.flatnonzero(weights)
        return mean_of([self.votes[number] for number in chosen.tolist()], weights[chosen], self.walks)

    def best_weights(self, products: Floats, max_members: int) -> Floats:
        ranking = np.argsort([-self.score(vote.scored) for vote in self.votes], kind="stable")
        tried = []
        for size in sorted({min(size, len(ranking)) for size in (*POOL_SIZES, len(ranking))}):
            pool = ranking[:size]
            heaviest = np.argsort(-least_error_weights(products, pool), kind="stable")[:max_members]
            tried.append(least_error_weights(products, heaviest[np.isin(heaviest, pool)]))
            if size <= max_members:
                tried.append(np.bincount(pool, minlength=len(ranking)) / size)
        distinct = {tuple(weights.round(6)): weights for weights in tried}
        return max(distinct.values(), key=lambda weights: self.score(self.mean(weights)))


def _smallest(
    weights: Floats, products: Floats, judge: _Judge, parts: NDArray[np.int64], max_loss: float
) -> tuple[Floats, float]:
    """Each member gives its weight to the one most like it, if that loses no more than noise. Also gives the score."""

    def judged(weights: Floats) -> tuple[float, Floats]:
        mean = judge.mean(weights)
        return judge.score(mean), np.array([judge.score(mean.take(parts == part)) for part in np.unique(parts)])

    best_score, best_parts = judged(weights)
    score = best_score
    for member in np.argsort(weights, kind="stable"):
        if not weights[member] or np.count_nonzero(weights) == 1:
            continue
        smaller = weights.copy()
        smaller[member] = 0
        distances = products[member, member] + products.diagonal() - 2 * products[member]
        smaller[np.where(smaller > 0, distances, np.inf).argmin()] += weights[member]
        smaller_score, smaller_parts = judged(smaller)
        noise = np.std(smaller_parts - best_parts) / np.sqrt(N_PARTS - 1)
        if smaller_score >= best_score - np.clip(noise, NEGLIGIBLE_LOSS, max_loss):
            weights = smaller
            score = smaller_score
        if smaller_score > best_score:
            best_score = smaller_score
            best_parts = smaller_parts
    return weights, score


def least_error_weights(products: Floats, members: NDArray[np.int64]) -> Floats:
    """They are not negative, and add up to 1. The squared error of a mean with the weights w is wᵀ `products` w."""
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
