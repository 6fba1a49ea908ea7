"""The linear solvers and the label tree."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC

from tests.driving import drive
from tune_hmc import load_dataset, load_predictor, load_results
from tune_hmc.features.blocks import Features
from tune_hmc.learners.classic import label_tree
from tune_hmc.learners.classic.label_tree import LabelTree, TreeHyperparameters
from tune_hmc.learners.classic.scoring import N_NEIGHBOURS, Paths
from tune_hmc.learners.classic.solvers import solve_dense, solve_sparse
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples


@pytest.mark.parametrize("is_logistic", [False, True])
def test_both_solvers_find_liblinears_weights(is_logistic):
    random = np.random.RandomState(0)
    features = (random.randn(200, 12) * (random.rand(200, 12) < 0.4) / 2).astype(np.float32)
    truth = features @ random.randn(12, 70) + random.randn(200, 70) / 2 > random.rand(70)
    theirs = LogisticRegression(C=0.5, solver="liblinear", tol=1e-7) if is_logistic else LinearSVC(C=0.5, tol=1e-7)
    expected = np.column_stack([np.r_[theirs.fit(features, y).coef_[0], theirs.intercept_] for y in truth.T])
    labels = sparse.csr_array(truth)
    assert solve_dense(features, labels, 0.5, is_logistic=is_logistic) == pytest.approx(expected, abs=0.01)
    twice_as_many_and_large = sparse.csr_array(np.vstack([random.randn(200, 12), 2 * features]), dtype=np.float32)
    rows = twice_as_many_and_large, np.arange(200, 400), truth
    _, weights = solve_sparse(*rows, 0.5, is_logistic=is_logistic, passes=50, seed=0, scale=0.5)
    assert weights == pytest.approx(expected, abs=0.03)


@given(st.integers(3, 12), st.booleans(), st.sampled_from([0, 0.1, 1]), st.integers(0, 9))
def test_a_tree_holds_each_label_once_even_if_all_look_alike(max_children, follows_taxonomy, density, seed):
    taxonomy = load_dataset("synthetic_dag").taxonomy
    profiles = sparse.random_array((len(taxonomy), 5), density=density, format="csr", dtype=np.float32, rng=seed)
    parents, nodes = label_tree.grow(taxonomy, profiles, max_children, follows_taxonomy=follows_taxonomy, seed=seed)
    assert len(set(nodes)) == len(taxonomy)
    assert (parents < np.arange(len(parents))).all()
    assert np.bincount(parents[parents >= 0], minlength=1).max() <= max_children


def test_a_label_tree_goes_from_a_search_to_a_predictor(tmp_path):
    drive(tmp_path, models=["label-tree", "prior"], trials=2, seeds=1, parameters={"max_children": 8})
    results, test = load_results(tmp_path).results.set_index("model"), load_dataset("synthetic_tree").test
    assert results.loc["label-tree", "ndcg_at_5"] > results.loc["prior", "ndcg_at_5"] + 10
    predicted = load_predictor(tmp_path).scores(test.features, coherent=False)
    found = 100 * average_precision_score(test.labels.toarray(), predicted, average="samples")
    assert found == pytest.approx(results.loc["label-tree", "map"], abs=0.01)


def tree_of(rows, **hyper):
    dataset = load_dataset("synthetic_tree")
    examples = Examples(Features.of([rows]), CPU, dataset.train.labels[: rows.shape[0]])
    return examples, LabelTree().solve(examples, dataset.taxonomy, TreeHyperparameters(max_children=8, **hyper), 0)


def test_neighbours_vote_as_in_scikit_learn_and_by_rare_features_alone():
    rare = sparse.random_array((320, 60), density=0.2, dtype=np.float32, rng=0, format="lil")
    rare[-1] = 0
    rows = sparse.hstack([rare, np.ones((320, 1))], format="csr")
    (examples, mixed), (_, alone) = tree_of(rows[:300], neighbour_share=0.25), tree_of(rows[:300])
    theirs = KNeighborsRegressor(N_NEIGHBOURS, weights=lambda distances: (1 - distances) ** 2, metric="cosine")
    votes = theirs.fit(rare[:300].toarray(), examples.labels.toarray()).predict(rare[300:-1].toarray())
    votes = np.vstack([votes, 0 * votes[0]])  # the last row has no neighbour
    found, of_trees = (np.exp(Paths(arrays).scores(Features.of([rows[300:]]))) for arrays in (mixed, alone))
    assert found == pytest.approx(0.75 * of_trees + 0.25 * votes, abs=1e-5)


def test_a_label_tree_is_the_same_on_any_number_of_cores(monkeypatch):
    rows, trees = sparse.random_array((300, 60), density=0.2, dtype=np.float32, rng=0, format="csr"), []
    for n_cores in 1, 3:
        monkeypatch.setattr(torch, "get_num_threads", lambda n_cores=n_cores: n_cores)
        trees.append(tree_of(rows)[1])
    np.testing.assert_equal(*trees)
