"""Each against a plain computation of what it claims to do."""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy import sparse, special
from sklearn.linear_model import Ridge

from tune_hmc.features.blocks import Features
from tune_hmc.learners.classic import boosting, nearest
from tune_hmc.learners.classic.base import stored_rows
from tune_hmc.learners.classic.neighbours import Embedding
from tune_hmc.learners.classic.scoring import leaves_of
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.spaces.hyperparameters import PLAIN, Hyperparameters
from tune_hmc.training.phases import phase_data

DATASET = make_dataset(n_rows=300, n_labels=15, n_features=7, dag=True)
DATA = phase_data(DATASET, "search", PLAIN, CPU)
X, Y, NEW = DATA.training.features.dense(), DATA.training.labels.toarray(), DATA.held_out.features


def fitted(name, examples=DATA.training, **values):
    learner = LEARNERS[name]
    return list(islice(learner.fit(examples, DATASET.taxonomy, learner.Hyper(**values), 0), 2))[-1]


def voted(closeness):
    return np.log(0.98 * special.softmax(closeness, axis=1) @ Y + 0.02 * (Y.sum(0) + 0.5) / (len(Y) + 1))


def test_whitening_is_by_what_the_labels_leave_unexplained():
    centred = X - X.mean(0)
    left = centred - Ridge(0.3).fit(Y.astype(float), centred).predict(Y.astype(float))
    covariance = left.T @ left / len(X)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance + 0.5 * np.trace(covariance) / 7 * np.eye(7)))
    new, known = (nearest.unit_length(rows @ whitening) for rows in (NEW.dense() - X.mean(0), centred - left / 2))
    found = fitted("whitened", shrinkage=0.5, temperature=0.1).scores(NEW)
    np.testing.assert_allclose(found, voted(new @ known.T / 0.1), atol=1e-4)


def test_the_stored_embedding_is_the_one_that_was_trained_and_votes_in_blocks(monkeypatch):
    network = Embedding(DATA.training.task(DATASET.taxonomy), Hyperparameters(hidden_dim=8)).eval()
    np.testing.assert_allclose(
        nearest.embedded(NEW, network.arrays()), network(DATA.held_out.dense).detach(), atol=1e-5
    )
    model = fitted("neighbours", hidden_dim=8)
    new, known = (
        torch.from_numpy(nearest.embedded(rows, model.model.arrays)) for rows in (NEW, DATA.training.features)
    )
    monkeypatch.setattr(nearest, "CELLS_AT_ONCE", 7 * len(X))
    np.testing.assert_allclose(model.scores(NEW), voted(-torch.cdist(new, known).numpy()), atol=1e-4)


def test_a_last_batch_of_one_row_does_no_harm():
    assert np.isfinite(fitted("neighbours", batch_size=len(X) - 1).scores(NEW)).all()


def test_the_stored_rows_are_bounded_and_keep_the_rare_labels(monkeypatch):
    labels = np.r_[np.zeros(4950, int), np.arange(1, 51)]
    rows = Examples(Features.of([np.zeros((5000, 1))]), CPU, sparse.csr_array(np.eye(51, dtype=bool)[labels]))
    kept = stored_rows(rows, 0, 500)
    assert len(kept) == 500
    assert kept.label_counts()[1:].sum() > 35  # of which a plain sample would keep five
    for name in "neighbours", "whitened":
        monkeypatch.setattr(f"tune_hmc.learners.classic.{name}.MAX_STORED_ROWS", 50)
    assert {len(fitted(name).state()["rows"]) for name in ("neighbours", "whitened")} == {50}


def test_each_leaf_takes_a_newton_step_and_rare_labels_keep_their_frequency(monkeypatch):
    monkeypatch.setattr(boosting, "MAX_LABELS", 10)
    model = fitted("boosting", trees=4, step=0.5, l2=2, depth=3)
    arrays, boosted = model.model.arrays, np.argsort(-Y.sum(0), kind="stable")[:10]
    logits = np.tile(special.logit((Y.sum(0) + 0.5) / (len(Y) + 1)), (len(Y), 1))
    for leaves in leaves_of(X, arrays).T:
        chances = special.expit(logits)
        for rows in (leaves == leaf for leaf in np.unique(leaves)):
            steps = (Y - chances)[rows].sum(0) / ((chances * (1 - chances))[rows].sum(0) + 2)
            logits[np.ix_(rows, boosted)] += 0.5 * steps[boosted]
    assert model.scores(DATA.training.features) == pytest.approx(logits, abs=0.01)
