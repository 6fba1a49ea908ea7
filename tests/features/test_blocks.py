import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.dataset import Column, Schema
from tune_hmc.features.preparation import Preparation


def test_words_and_categories_stay_sparse_and_columns_keep_their_order():
    numbers = np.array([0, 1, 1], np.float32)
    rows = pd.DataFrame({"a": numbers, "b": numbers, "c": ["x", "y", ""], "d": ["oak", "", "oak"], "e": 1 - numbers})
    kinds = {"c": "category", "d": "text"}
    encoding = Preparation.fit(
        rows, Schema(columns=[Column(name=name, kind=kinds.get(name, "number")) for name in rows])
    )
    features = encoding(rows)
    assert [(sparse.issparse(block), block.shape[1]) for block in features.blocks] == [
        (False, 2),
        (True, 3),
        (False, 1),
    ]
    assert features[1:].dense().tolist() == [[1, 1, 0, 1, 0, 0], [1, 1, 0, 0, 1, 0]]
    assert encoding(rows[:0]).dense().shape == (0, encoding.width)
