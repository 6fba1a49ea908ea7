"""Fitting the rising functions that make probabilities. All labels share one, so ranks and coherence are kept."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special

from tune_hmc.data.decisions import Calibration
from tune_hmc.metrics.precision import Chunks
from tune_hmc.models.links import Link
from tune_hmc.prediction.probabilities import unbounded

MAX_BINS = 20
MIN_PER_BIN = 10
MAX_CELLS = 2**21
N_LIKELIEST = 20
MIN_ROWS, ROWS_PER_PIECE, MAX_PIECES, LEAST_RISE = 10, 50, 8, 0.01  # of the confidence


def fit_calibration(decided: Chunks, link: Link) -> Calibration | None:
    """Isotonic regression over bins. None where the rows are too few, or the scores tell nothing."""
    from scipy.optimize import isotonic_regression

    odds, is_true, weights = _cells(decided, link)
    n_bins = min(MAX_BINS, is_true.sum() // MIN_PER_BIN, (~is_true).sum() // MIN_PER_BIN)
    if n_bins < 2:
        return None
    # By the true cells' quantiles for the high end, and by the false ones' for the low.
    shares = np.arange(1, n_bins) / n_bins
    edges = np.concatenate([np.quantile(odds[is_true], shares), _quantiles(odds[~is_true], weights[~is_true])])
    bins = np.searchsorted(np.unique(edges), odds)
    sums = np.array([np.bincount(bins, weights * values) for values in (1, is_true, odds)], np.float64)
    sums = sums[:, sums[0] > 0]
    blocks = isotonic_regression((sums[1] + 0.5) / (sums[0] + 1), weights=sums[0]).blocks[:-1]
    cells, hits, total = np.add.reduceat(sums, blocks, axis=1)
    logits = special.logit((hits + 0.5) / (cells + 1))
    rises = logits > np.maximum.accumulate(np.r_[-np.inf, logits[:-1]])
    return (
        Calibration(scores=(total / cells)[rises].tolist(), logits=logits[rises].tolist()) if rises.sum() > 1 else None
    )


def _cells(decided: Chunks, link: Link) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Scores, truth, and how many cells each stands for.

    Where cells are many, the true ones and each row's likeliest are all taken, and of the others only a sample.
    """
    stride = -(-sum(scores.numel() for scores, _ in decided) // MAX_CELLS)
    parts = []
    for scores, truth in decided:
        scores = scores.cpu()
        truth = truth.cpu()
        is_sure = truth.scatter(1, scores.topk(min(N_LIKELIEST, scores.shape[1]), dim=1).indices, True) | (stride == 1)
        drawn = torch.from_numpy(np.random.RandomState(0).randint(scores.numel(), size=scores.numel() // stride))
        sampled = drawn[~is_sure.flatten()[drawn]]
        cells = torch.cat([is_sure.flatten().nonzero()[:, 0], sampled])
        weights = np.repeat([1.0, stride], [len(cells) - len(sampled), len(sampled)])
        parts.append((unbounded(scores.flatten()[cells].numpy(), link), truth.flatten()[cells].numpy(), weights))
    odds, is_true, weights = map(np.concatenate, zip(*parts, strict=True))
    return odds, is_true, weights


def _quantiles(false_odds: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    shares = [0.5, 0.9, 0.99]
    if (weights == 1).all():
        return np.quantile(false_odds, shares)
    return np.quantile(false_odds, shares, weights=weights, method="inverted_cdf")


def fit_confidence(support: NDArray[Any], is_right: NDArray[Any], weights: NDArray[Any]) -> Calibration | None:
    """Logistic regression on a rising line, with as many bends as the rows can pay for. None where they are too few.

    `support` is in log-odds. The targets are Platt's, so that rows which are all right promise no certainty.
    """
    from scipy.optimize import minimize

    n_right = weights[is_right].sum()
    n_wrong = weights[~is_right].sum()
    if len(support) < MIN_ROWS:
        return None
    n_pieces = int(np.clip(min(n_right, n_wrong) // ROWS_PER_PIECE, 1, MAX_PIECES))
    knots = np.unique(np.quantile(support, np.linspace(0, 1, n_pieces + 1)))
    knots = knots if len(knots) > 1 else knots + np.array([0, 1])
    ramps = ((support[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    inputs = np.column_stack([np.ones(len(support)), ramps])
    targets = np.where(is_right, (n_right + 1) / (n_right + 2), 1 / (n_wrong + 2))

    def loss(rises: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        logits = inputs @ rises
        errors = weights * (special.expit(logits) - targets)
        return weights @ (np.logaddexp(0, logits) - targets * logits), inputs.T @ errors

    bounds = [(None, None), *[(LEAST_RISE, None)] * ramps.shape[1]]
    rises = minimize(loss, np.ones(len(knots)), jac=True, bounds=bounds).x
    return Calibration(scores=knots.tolist(), logits=rises.cumsum().tolist())
