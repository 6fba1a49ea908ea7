"""From scores to probabilities, and from several models' probabilities to their mean."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tune_hmc.data.decisions import Calibration
from tune_hmc.models.links import Link, Linked

MEAN = Linked.of("log")  # what an ensemble's scores mean
Array = NDArray[Any]


def probabilities(decided: Array, link: Link, calibration: Calibration | None) -> Array:
    """Without a calibration, the link must be one of probabilities."""
    if calibration:
        return np.asarray(special.expit(calibrated_logits(decided, link, calibration)))
    decided = decided.astype(np.float64)
    return np.asarray(special.expit(decided) if link == "logit" else np.exp(decided.clip(max=0)))


def calibrated_logits(decided: Array, link: Link, calibration: Calibration) -> Array:
    """Beyond its ends, the function goes on at its mean slope."""
    # Where only each row's best scores were kept, nearly all the others are one number, which is worked out once.
    flat = decided.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]])[: len(flat)])
    odds = unbounded(flat[starts], link)
    xs = calibration.scores
    ys = calibration.logits
    beyond = (odds - odds.clip(xs[0], xs[-1])) * ((ys[-1] - ys[0]) / (xs[-1] - xs[0]))
    return np.repeat(np.interp(odds, xs, ys) + beyond, np.diff(starts, append=len(flat))).reshape(decided.shape)


def unbounded(decided: Array, link: Link) -> Array:
    """Log-probabilities become log-odds, which stay finite where a model is certain."""
    decided = decided.astype(np.float64)
    return decided - np.log(1e-7 - np.expm1(decided.clip(max=0))) if link == "log" else decided


def vote(scores: Array, meaning: Linked, calibration: Calibration | None = None) -> Array:
    """Log-probabilities, if any can be had."""
    if calibration:
        logits = calibrated_logits(meaning.decision_scores(scores), meaning.link, calibration)
        return np.asarray(special.log_expit(logits), np.float32)
    return np.asarray(special.log_expit(scores)) if meaning.link == "logit" else scores


def combined(votes: Sequence[Array], link: Link, weights: Iterable[float] | None = None) -> Array:
    """Without weights, all count alike."""
    shares = np.ones(len(votes)) if weights is None else np.fromiter(weights, float)
    shares /= shares.sum()
    if link == "none":
        return np.asarray(sum(share * scores for share, scores in zip(shares, votes, strict=True)), np.float32)
    highest = reduce(np.maximum, votes)  # taken off first, so that the exponentials do not all vanish
    total = sum(share * np.exp(scores - highest) for share, scores in zip(shares, votes, strict=True))
    return np.asarray(highest + np.log(total), np.float32)
