import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import label_ranking_average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tune_hmc import HierarchicalClassifier, InputError
from tune_hmc.readers.benchmarks.builtin import make_dataset

DATASET = make_dataset(n_rows=600, n_labels=12, dag=True)
X = DATASET.train.features
Y = pd.DataFrame(DATASET.train.labels.toarray(), columns=DATASET.taxonomy.labels).iloc[:, ::-1].astype(int)
EDGES = DATASET.taxonomy.named_edges
QUICK = HierarchicalClassifier("mlp", hidden_dim=16, layers=1, lr=2e-2, max_epochs=12, params={"averaging_epochs": 0})


def test_in_a_pipeline_under_cross_validation():
    estimator = HierarchicalClassifier("mbm-t", EDGES, hidden_dim=32, lr=5e-3, max_epochs=20)
    scores = cross_val_score(make_pipeline(MinMaxScaler(), estimator), X, Y, cv=2)
    assert scores.min() > cross_val_score(HierarchicalClassifier("prior"), X, Y, cv=2).max() + 0.1


def test_predictions_are_coherent_and_in_the_order_of_y():
    estimator = HierarchicalClassifier("mlp", EDGES, hidden_dim=32, lr=1e-2).fit(X, Y)
    for output in estimator.predict(X), estimator.predict_proba(X):
        frame = pd.DataFrame(output, columns=Y.columns)
        assert all((frame[parent] >= frame[child]).all() for parent, child in EDGES)
        assert frame.corrwith(Y).min() > 0.4
    assert np.array_equal(clone(estimator).fit(X, Y).predict_proba(X), estimator.predict_proba(X))


@pytest.mark.parametrize("model", ["boxe", "linear", "kernel", "forest"])
def test_probabilities_are_calibrated(model):
    chances = HierarchicalClassifier(model, EDGES).fit(X, Y).predict_proba(DATASET.test.features)
    assert chances.sum() == pytest.approx(DATASET.test.labels.sum(), rel=0.15)


@parametrize_with_checks([QUICK])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_way_of_giving_the_labels_and_the_taxonomy_is_one():
    leaves = [
        [name for name in Y if row[name] and not any(row[b] for a, b in EDGES if a == name)] for _, row in Y.iterrows()
    ]
    graph, found = nx.DiGraph(EDGES), []
    for taxonomy, y in (EDGES, Y), (iter(EDGES), leaves), (nx.to_dict_of_lists(graph), pd.Series(leaves)), (graph, Y):
        estimator = clone(clone(QUICK).set_params(taxonomy=HierarchicalClassifier(taxonomy=taxonomy).taxonomy)).fit(
            X, y
        )
        found += [estimator.score(X, other) for other in (Y, Y[sorted(Y)], leaves)]
    assert len(set(found)) == 1


def test_the_score_is_map_and_survives_pickling():
    estimator = HierarchicalClassifier("mvm", max_epochs=3, random_state=np.random.RandomState(0)).fit(
        sparse.csr_array(X), Y
    )
    expected = label_ranking_average_precision_score(Y, estimator.decision_function(sparse.csr_array(X)))
    assert pickle.loads(pickle.dumps(estimator)).score(sparse.csr_array(X), Y) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_cross_val_predict_and_a_grid_search(method):
    estimator = clone(QUICK).set_params(taxonomy=EDGES, labels=list(Y))
    assert (
        pd.DataFrame(cross_val_predict(estimator, X, Y, cv=2, method=method), columns=Y.columns).corrwith(Y).mean()
        > 0.4
    )
    assert GridSearchCV(estimator, {"lr": [1e-6, 2e-2]}, cv=2).fit(X, Y).best_params_ == {"lr": 2e-2}


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"taxonomy": [("L0", "nope")]}, Y, "'nope', which is not a column"),
        ({"model": "chmcnn"}, Y, "needs a taxonomy"),
        ({"params": {"width": 3}}, Y, "width: unknown key"),
        ({}, 2 * Y, "0/1 matrix"),
    ],
)
def test_errors(options, y, message):
    with pytest.raises(InputError, match=message):
        HierarchicalClassifier(**options).fit(X, y)
