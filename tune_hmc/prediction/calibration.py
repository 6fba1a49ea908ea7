"""From scores to probabilities, by one rising function for all labels, so that ranks and coherence are kept."""

import numpy as np
import torch
from scipy import special
from torch import Tensor

from tune_hmc.metrics.precision import Chunks
from tune_hmc.models.base import log1mexp
from tune_hmc.models.links import Link
from tune_hmc.runs.entries import Calibration

MAX_BINS, MIN_PER_BIN, MAX_CELLS = 20, 10, 2**21


def fit_calibration(decided: Chunks, link: Link) -> Calibration | None:
    """Isotonic regression over bins. None where the rows are too few, or the scores tell nothing."""
    from scipy.optimize import isotonic_regression

    scores, truth = (torch.cat(parts).cpu() for parts in zip(*decided, strict=True))
    rows = slice(None, None, -(-scores.numel() // MAX_CELLS))
    odds, is_true = _unbounded(scores[rows], link).numpy().ravel(), truth[rows].numpy().ravel()
    n_bins = min(MAX_BINS, is_true.sum() // MIN_PER_BIN, (~is_true).sum() // MIN_PER_BIN)
    if n_bins < 2:
        return None
    # By the true cells' quantiles for the high end, and by the false ones' for the low.
    shares = np.arange(1, n_bins) / n_bins
    edges = np.concatenate([np.quantile(odds[is_true], shares), np.quantile(odds[~is_true], [0.5, 0.9, 0.99])])
    bins = np.searchsorted(np.unique(edges), odds)
    sums = np.array([np.bincount(bins, weights) for weights in (None, is_true, odds)], np.float64)
    sums = sums[:, sums[0] > 0]
    blocks = isotonic_regression((sums[1] + 0.5) / (sums[0] + 1), weights=sums[0]).blocks[:-1]
    cells, hits, total = np.add.reduceat(sums, blocks, axis=1)
    logits = special.logit((hits + 0.5) / (cells + 1))
    rises = logits > np.maximum.accumulate(np.r_[-np.inf, logits[:-1]])
    return (
        Calibration(scores=(total / cells)[rises].tolist(), logits=logits[rises].tolist()) if rises.sum() > 1 else None
    )


def calibrated_logits(decided: Tensor, link: Link, calibration: Calibration) -> Tensor:
    """Beyond its ends, the function goes on at its mean slope."""
    odds, xs, ys = _unbounded(decided.cpu(), link).numpy(), calibration.scores, calibration.logits
    beyond = (odds - odds.clip(xs[0], xs[-1])) * ((ys[-1] - ys[0]) / (xs[-1] - xs[0]))
    return torch.from_numpy(np.interp(odds, xs, ys) + beyond).to(decided.device)


def _unbounded(decided: Tensor, link: Link) -> Tensor:
    return decided.double() - log1mexp(decided.double()) if link == "log" else decided.double()
