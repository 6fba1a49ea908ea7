"""Several models as one: the mean of their probabilities, or of their scores where those are no probabilities."""

from collections.abc import Sequence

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


def combined(votes: Sequence[Array], link: Link) -> Array:
    if link == "none":
        return np.asarray(np.mean(votes, axis=0, dtype=np.float64), np.float32)
    highest = np.max(votes, axis=0)  # taken off first, so that the exponentials do not all vanish
    total = sum(np.exp(scores - highest, dtype=np.float64) for scores in votes)
    return np.asarray(highest + np.log(total / len(votes)), np.float32)
