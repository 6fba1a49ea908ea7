"""A learner without torch modules or epochs goes the whole way, from a search to a saved predictor."""

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from tests.driving import drive
from tune_hmc import Hyperparameters, build_report, load_dataset, load_predictor, load_results
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.registry import LEARNERS


class Weights(Fitted):
    link = "none"

    def __init__(self, weights):
        self.weights = weights

    def score(self, inputs):
        return torch.from_numpy(inputs.features.dense()) @ self.weights[1:] + self.weights[0]

    def state(self):
        return {"weights": self.weights}


class Ridge(Learner):
    link = "none"

    class Hyper(Hyperparameters):
        alpha: float = 1.0

    def fit(self, examples, taxonomy, hyper, seed):
        x = np.c_[np.ones(len(examples)), examples.features.dense()]
        solved = np.linalg.solve(x.T @ x + hyper.alpha * np.eye(x.shape[1]), x.T @ examples.labels.toarray())
        yield Weights(torch.from_numpy(solved).float())

    def restore(self, state, task, hyper, seed, device):
        return Weights(state["weights"])


def test_a_ridge_regression(tmp_path, monkeypatch):
    monkeypatch.setitem(LEARNERS, "ridge", Ridge())
    drive(tmp_path, models=["ridge", "prior"], method="grid", parameters={"alpha": [1e6, 1]})
    results, dataset = load_results(tmp_path), load_dataset("synthetic_tree")
    assert results.best.set_index("model").loc["ridge", ["alpha", "epochs"]].tolist() == [1, 1]
    scores = results.results.groupby("model")["map"].mean()
    assert scores["ridge"] > scores["prior"] + 10
    assert results.ensembles.set_index("model").loc["ridge", "map"] == pytest.approx(scores["ridge"])
    predicted = load_predictor(tmp_path).scores(dataset.test.features, coherent=False)
    found = 100 * average_precision_score(dataset.test.labels.toarray(), predicted, average="samples")
    assert found == pytest.approx(scores["ridge"])
    assert "ridge" in build_report(tmp_path).read_text()
