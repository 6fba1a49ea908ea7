"""A linear model per label."""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import SCALINGS, ClassicLearner, in_threads
from tune_hmc.learners.classic.scoring import Arrays, Weights, stored
from tune_hmc.learners.classic.solvers import Floats, blocks_of, pruned, side_by_side, solve_dense, solve_sparse
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters

NEGLIGIBLE = 0.002  # of a label's largest weight. Most words' weights are below, and the rest are stored sparsely.
# A large model drops more: on TIB's classes, two thirds of what is left, for 0.04 of validation MAP.
MANY_WEIGHTS = 2e8
NEGLIGIBLE_AMONG_MANY = 0.01
# With a few rows for each of many labels, the model would be many times larger than its rows.
WEIGHTS_PER_VALUE = 2
FEW_WEIGHTS = 500_000
PASSES = 15
LOGITS_PER_MARGIN = 4.0  # roughly; a search calibrates it


class LinearHyperparameters(CommonHyperparameters):
    c: float = Field(default=0.3, gt=0)
    loss: Literal["squared_hinge", "logistic"] = "squared_hinge"


class Linear(ClassicLearner):
    Hyper = LinearHyperparameters
    Model = Weights
    space = {
        "c": {"values": [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], "start": [0.3, 0.03, 0.1]},
        "loss": {"values": ["squared_hinge", "logistic"], "start": ["squared_hinge", "logistic", "logistic"]},
        "scaling": SCALINGS,
        "max_terms": 500_000,
    }
    # A row of text has a length of 1. One of scaled numbers is as long as the root of their number, and needs less `c`.
    space_without_text = {
        "c": {"values": [1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1], "start": [0.001, 0.03, 3e-4]},
        "loss": {"values": ["squared_hinge", "logistic"], "start": "logistic"},
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        return SECONDS_PER_OPERATION * 60 * size.train * size.labels * (size.values_per_row + 50)

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: LinearHyperparameters, seed: int) -> Arrays:
        features = examples.features.matrix()
        is_logistic = hyper.loss == "logistic"
        # Either loss is scaled so that one `c` suits both.
        c, scale = (25 * hyper.c, 1.0) if is_logistic else (hyper.c, LOGITS_PER_MARGIN)
        n_rows, width = features.shape
        counts = examples.label_counts().numpy()
        negligible = NEGLIGIBLE_AMONG_MANY if width * examples.n_labels > MANY_WEIGHTS else NEGLIGIBLE
        varies = (counts > 0) & (counts < n_rows)  # a label that is on no row, or on all, has nothing to learn

        def kept(labels: slice, used: Indices, weights: Floats) -> tuple[sparse.csc_array, Floats]:
            weights *= scale * varies[labels]
            least = negligible * np.abs(weights[:-1]).max(axis=0, initial=0)
            return pruned(used, weights[:-1], least, width), weights[-1].copy()

        def solved(labels: slice) -> tuple[sparse.csc_array, Floats]:
            rows = features, np.arange(n_rows), examples.labels[:, labels].toarray()
            return kept(labels, *solve_sparse(*rows, c, is_logistic=is_logistic, passes=PASSES, seed=seed))

        if examples.features.is_wide_and_sparse:
            weights, bias = side_by_side(in_threads(solved, blocks_of(0, examples.n_labels)))
            _keep_largest(weights, max(FEW_WEIGHTS, WEIGHTS_PER_VALUE * features.size))
        else:
            dense = solve_dense(examples.features.dense(), examples.labels, c, is_logistic=is_logistic)
            weights, bias = side_by_side([kept(slice(None), np.arange(width), dense)])
        prior = np.log((counts + 0.5) / (n_rows - counts + 0.5))
        return stored("weights", weights) | {"bias": np.where(varies, bias, prior).astype(np.float32)}


def _keep_largest(weights: sparse.csr_array, count: int) -> None:
    if weights.nnz > count:
        sizes = np.abs(weights.data)
        weights.data[sizes < np.partition(sizes, -count)[-count]] = 0
        weights.eliminate_zeros()
