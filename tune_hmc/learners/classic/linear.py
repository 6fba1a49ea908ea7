"""A linear model per label, by liblinear."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from tune_hmc import pulse
from tune_hmc.data.dataset import Size
from tune_hmc.features.blocks import Features
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import (
    SCALINGS,
    Arrays,
    ClassicHyperparameters,
    ClassicLearner,
    Stored,
    for_scikit_learn,
    stored,
)
from tune_hmc.learners.examples import Examples

NEGLIGIBLE = 0.002  # of a label's largest weight. Most words' weights are below, and the rest are stored sparsely.
LOGITS_PER_MARGIN = 4.0  # roughly; a search calibrates it


class LinearHyperparameters(ClassicHyperparameters):
    c: float = Field(default=0.3, gt=0)
    loss: Literal["squared_hinge", "logistic"] = "squared_hinge"


class Weights(Stored):
    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._weights = self._block("weights")

    def scores(self, features: Features) -> NDArray[Any]:
        product = for_scikit_learn(features.matrix()) @ self._weights  # or else SciPy widens all the weights' indices
        return np.asarray((product if isinstance(product, np.ndarray) else product.toarray()) + self._arrays["bias"])


class Linear(ClassicLearner):
    Hyper, Model = LinearHyperparameters, Weights
    space = {
        "c": {"values": [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], "start": [0.3, 0.03, 0.1]},
        "loss": {"values": ["squared_hinge", "logistic"], "start": ["squared_hinge", "logistic", "logistic"]},
        "scaling": SCALINGS,
        "max_terms": 500_000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        return SECONDS_PER_OPERATION * 5 * size.train * size.labels * min(size.values_per_row, 400)

    def solve(self, examples: Examples, hyper: LinearHyperparameters, seed: int) -> Arrays:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import LinearSVC

        features, truth = for_scikit_learn(examples.features.matrix().astype(np.float64)), examples.labels.tocsc()
        rules = {"dual": sparse.issparse(features), "random_state": seed, "max_iter": 200}
        rules |= {"tol": 0.1 if rules["dual"] else 1e-3}  # liblinear's own, which are enough to rank by
        # Either loss is scaled so that one `c` suits both.
        if hyper.loss == "logistic":
            model, scale = LogisticRegression(C=25 * hyper.c, solver="liblinear", **rules), 1.0
        else:
            model, scale = LinearSVC(C=hyper.c, **rules), LOGITS_PER_MARGIN
        counts, rows = examples.label_counts().numpy(), []
        bias = np.log((counts + 0.5) / (len(examples) - counts + 0.5))
        for label, count in enumerate(counts):
            pulse.beat()
            weights = np.zeros((1, features.shape[1]))
            if 0 < count < len(examples):
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model.fit(features, truth[:, [label]].toarray().ravel())
                weights, bias[label] = scale * model.coef_, scale * model.intercept_[0]
            rows.append(sparse.csr_array(weights * (abs(weights) > NEGLIGIBLE * abs(weights).max()), dtype=np.float32))
        return stored("weights", sparse.vstack(rows).T.tocsr()) | {"bias": bias.astype(np.float32)}
