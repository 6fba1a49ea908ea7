"""From scores to probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tune_hmc.models.links import Link
from tune_hmc.runs.entries import Calibration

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
