import numpy as np
import pandas as pd
import pytest

from tune_hmc import InputError, load_dataset
from tune_hmc.data.splitting import fold_numbers

N = np.arange(60)
ROWS = pd.DataFrame({"x": N * 7 % 60 + 0.5, "top": np.array(["a", "b"])[N % 2], "sub": np.array([*"pqrs"])[N % 4]})


@pytest.fixture
def load(tmp_path):
    def load(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return load_dataset(tmp_path / "t.csv", **{"label_column": "sub"} | options)

    return load


def are_apart(splits, key):
    return sum(len(set(key(split.features["x"]))) for split in splits) == len(
        {k for s in splits for k in key(s.features["x"])}
    )


def test_a_column_per_level(load):
    assert "The labels are given away by 'top'" in load(ROWS).notes[-1]
    dataset = load(ROWS, label_column="top,sub")
    assert (dataset.taxonomy.labels, list(dataset.train.features), dataset.notes) == (
        ("a", "b", "a/p", "a/r", "b/q", "b/s"),
        ["x"],
        (),
    )
    with pytest.raises(InputError, match="line 2: 'top' is empty, but a level below"):
        load(ROWS.assign(top=ROWS["top"].mask(N == 0)), label_column=["top", "sub"])


@pytest.mark.parametrize("options", [{"id_column": "item_id"}, {}])
def test_a_row_per_item_and_label(load, options):
    long = ROWS.assign(item_id=N, also="z").melt(["item_id", "x"], value_name="label").drop(columns="variable")
    dataset = load(long, label_column="label", **options)
    rows = dataset.train + dataset.valid + dataset.test
    assert (len(rows), rows.labels.sum(), list(rows.features)) == (60, 180, ["x"])


def test_copies_and_groups_stay_in_one_split_and_one_fold(load):
    copied = load(pd.concat([ROWS[["x", "sub"]]] * 3))
    assert are_apart(copied.splits.values(), lambda x: x)
    assert "identical features" in copied.notes[-1]
    grouped = load(ROWS[["x", "sub"]].assign(patient=ROWS["x"] // 5), group_column="patient")
    assert are_apart(grouped.splits.values(), lambda x: x // 5)
    folds = fold_numbers(both := grouped.train + grouped.valid, 3)
    assert are_apart([both.take(np.flatnonzero(folds == fold)) for fold in range(3)], lambda x: x // 5)


def test_few_distinct_rows_are_no_copies(load):
    assert not are_apart(load(ROWS.assign(x=N % 3)[["x", "sub"]]).splits.values(), lambda x: x)


def test_given_splits_that_overlap_or_have_no_labels(load, tmp_path):
    ROWS[:9].to_csv(tmp_path / "other.csv", index=False)
    assert any("9 rows of test and some of train" in note for note in load(ROWS, test=tmp_path / "other.csv").notes)
    ROWS[:9].assign(sub="").to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match="no row has a label, which the valid split needs"):
        load(ROWS, valid=tmp_path / "other.csv")
