"""Neighbours after whitening: the ways in which rows of the same labels vary count least in their distance.

The features are predicted from the labels by ridge regression, and whitened by the covariance of what is left.
"""

from typing import Any

import numpy as np
from pydantic import Field

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, commonest_labels, stored_rows
from tune_hmc.learners.classic.nearest import MAX_STORED_ROWS, ByCosine, unit_length, voting_operations
from tune_hmc.learners.classic.scoring import Arrays, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support import pulse

MAX_LABELS = 2000  # of the regression, whose system is their square
RIDGE = 0.3


class WhitenedHyperparameters(CommonHyperparameters):
    shrinkage: float = Field(default=0.3, gt=0)
    """Added to the covariance, as a multiple of its mean eigenvalue."""
    temperature: float = Field(default=0.04, gt=0)
    pull: float = Field(default=0.5, ge=0, le=1)
    """How far a training row is moved towards what its labels predict."""


class Whitened(ClassicLearner):
    Hyper = WhitenedHyperparameters
    Model = ByCosine
    link = "log"
    space = {
        "shrinkage": {"values": [0.01, 0.03, 0.1, 0.3, 1, 3, 10], "start": [1, 0.1, 1]},
        "temperature": {"values": [0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12], "start": [0.08, 0.04, 0.02]},
        "pull": {"values": [0, 0.25, 0.5, 0.75], "start": 0.5},
        "scaling": {"values": ["robust", "quantile"], "start": "quantile"},
        "char_ngrams": 0,
        "max_terms": 2000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        n_rows = min(size.train, MAX_STORED_ROWS)
        n_labels = min(size.labels, MAX_LABELS)
        fitting = size.features**2 * (n_rows + 5 * size.features) + n_labels**2 * (n_labels / 3 + size.features)
        return SECONDS_PER_OPERATION * (fitting + voting_operations(size, size.features))

    def memory_bytes(self, hyper: Any, size: Size) -> float:
        return 8 * size.features * (4 * min(size.train, MAX_STORED_ROWS) + 4 * size.features) + 16 * MAX_LABELS**2

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: WhitenedHyperparameters, seed: int) -> Arrays:
        from scipy import linalg

        kept = stored_rows(examples, seed, MAX_STORED_ROWS)
        features = kept.features.dense().astype(np.float64)
        centre = features.mean(axis=0)
        features -= centre
        labels = kept.labels[:, commonest_labels(kept, MAX_LABELS)].astype(np.float64)
        shares = labels.mean(axis=0)
        # The labels are centred here, and not beforehand, so that they stay sparse.
        system = (labels.T @ labels).toarray() - len(kept) * np.outer(shares, shares) + RIDGE * np.eye(len(shares))
        effects = linalg.cho_solve(linalg.cho_factor(system), labels.T @ features)
        unexplained = features - (labels @ effects - shares @ effects)
        pulse.beat()
        variances, directions = linalg.eigh(unexplained.T @ unexplained / len(kept))
        variances = variances.clip(min=0)
        whitening = directions / np.sqrt(variances + hyper.shrinkage * max(variances.mean(), 1e-12))
        rows = unit_length((features - hyper.pull * unexplained) @ whitening) / hyper.temperature
        arrays = {"linear": whitening, "bias": -centre @ whitening, "rows": rows}
        return {name: array.astype(np.float32) for name, array in arrays.items()} | stored("labels", kept.labels)
