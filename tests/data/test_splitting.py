from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tune_hmc import load_dataset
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


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(0, 99))
def test_a_few_large_groups_do_not_leave_a_tiny_test_split(sizes, seed):
    groups = np.repeat(np.arange(len(sizes) + 4), [2, 100, 110, 120, *sizes])
    rows = replace(rows_with(np.ones((len(groups), 1), bool))["train"], groups=groups)
    splits = complete({"train": rows}, seed)
    assert len(splits["test"]) >= len(groups) / 10 - 1
    assert sum(len(set(split.groups)) for split in splits.values()) == len(set(groups))


def test_a_split_that_groups_make_uneven_gets_a_note(tmp_path):
    groups = np.repeat(range(4), [2, 100, 100, 100])
    pd.DataFrame({"x": np.arange(302) / 7, "g": groups, "y": ["a", "b"] * 151}).to_csv(tmp_path / "t.csv", index=False)
    notes = load_dataset(tmp_path / "t.csv", label_column="y", group_column="g").notes
    assert any("The test split has 102 rows, 34% and not a fifth" in note for note in notes)
