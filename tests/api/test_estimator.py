import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from tune_hmc import HierarchicalClassifier, InputError
from tune_hmc.readers.builtin import make_dataset

DATASET = make_dataset(n_rows=600, n_labels=12, dag=True)
X = DATASET.train.features
Y = pd.DataFrame(DATASET.train.labels.toarray(), columns=DATASET.taxonomy.labels).iloc[:, ::-1].astype(int)
EDGES = DATASET.taxonomy.named_edges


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


def test_boxe_offers_no_probabilities():
    assert not hasattr(HierarchicalClassifier("boxe"), "predict_proba")


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"taxonomy": [("L0", "nope")]}, Y, "'nope', which is not a column"),
        ({"model": "chmcnn"}, Y, "needs a taxonomy"),
        ({"params": {"width": 3}}, Y, "width: unknown key"),
        ({}, Y["L0"], "0/1 matrix"),
    ],
)
def test_errors(options, y, message):
    with pytest.raises(InputError, match=message):
        HierarchicalClassifier(**options).fit(X, y)
