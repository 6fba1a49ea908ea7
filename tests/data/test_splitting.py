import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tune_hmc.data.dataset import Split
from tune_hmc.data.splitting import complete


def rows_with(labels):
    return {"train": Split(pd.DataFrame({"row": range(len(labels))}), sparse.csr_array(labels))}


@given(st.integers(0, 10**6), st.integers(5, 40))
def test_the_test_rows_do_not_depend_on_the_labels(seed, n_rows):
    rare = np.random.RandomState(seed).rand(n_rows, 30) < 0.04
    first, second = (complete(rows_with(labels), seed) for labels in (rare, np.ones_like(rare)))
    assert first["test"].features.equals(second["test"].features)
    assert sorted(row for split in first.values() for row in split.features["row"]) == list(range(n_rows))


def test_the_validation_rows_spare_a_labels_last_row():
    splits = complete(rows_with(np.eye(100, 30, dtype=bool)))
    assert (splits["valid"].labels.nnz, splits["test"].labels.nnz > 0) == (0, True)
