"""From scores to probabilities, by one rising function for all labels, so that ranks and coherence are kept."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from tune_hmc.metrics.precision import Chunks
from tune_hmc.models.base import log1mexp
from tune_hmc.models.links import Link
from tune_hmc.runs.entries import Calibration

MAX_BINS, MIN_PER_BIN, MAX_CELLS, N_LIKELIEST = 20, 10, 2**21, 20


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
        scores, truth = scores.cpu(), truth.cpu()
        is_sure = truth.scatter(1, scores.topk(min(N_LIKELIEST, scores.shape[1]), dim=1).indices, True) | (stride == 1)
        drawn = torch.from_numpy(np.random.RandomState(0).randint(scores.numel(), size=scores.numel() // stride))
        sampled = drawn[~is_sure.flatten()[drawn]]
        cells = torch.cat([is_sure.flatten().nonzero()[:, 0], sampled])
        weights = np.repeat([1.0, stride], [len(cells) - len(sampled), len(sampled)])
        parts.append((_unbounded(scores.flatten()[cells], link).numpy(), truth.flatten()[cells].numpy(), weights))
    odds, is_true, weights = map(np.concatenate, zip(*parts, strict=True))
    return odds, is_true, weights


def _quantiles(false_odds: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    shares = [0.5, 0.9, 0.99]
    if (weights == 1).all():
        return np.quantile(false_odds, shares)
    return np.quantile(false_odds, shares, weights=weights, method="inverted_cdf")


def calibrated_logits(decided: Tensor, link: Link, calibration: Calibration) -> Tensor:
    """Beyond its ends, the function goes on at its mean slope."""
    # Where only each row's best scores were kept, nearly all the others are one number, which is worked out once.
    values, n_times = decided.cpu().flatten().unique_consecutive(return_counts=True)
    odds, xs, ys = _unbounded(values, link).numpy(), calibration.scores, calibration.logits
    beyond = (odds - odds.clip(xs[0], xs[-1])) * ((ys[-1] - ys[0]) / (xs[-1] - xs[0]))
    logits = np.repeat(np.interp(odds, xs, ys) + beyond, n_times.numpy())
    return torch.from_numpy(logits).view(decided.shape).to(decided.device)


def _unbounded(decided: Tensor, link: Link) -> Tensor:
    return decided.double() - log1mexp(decided.double()) if link == "log" else decided.double()
