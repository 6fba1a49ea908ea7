"""Several models as one: the mean of their probabilities, or of their scores where those are no probabilities."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from scipy import special

from tune_hmc.models.links import Link, Linked
from tune_hmc.prediction.probabilities import Array, calibrated_logits
from tune_hmc.runs.entries import Calibration

MEAN = Linked.of("log")  # what an ensemble's scores mean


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
