"""No option of a dataset is ignored."""

import pytest

from tune_hmc import InputError, load_dataset
from tune_hmc.readers.spec import resolve


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("digits", {"label_column": "y"}, "`label_column` would have no effect"),
        ("enron", {"colour": "red"}, "colour: unknown key"),
        ("derisi_fun", {"split_seed": 1}, "`split_seed` would have no effect"),
        ({"name": "digits", "ignore_columns": ["x0"]}, {}, "`ignore_columns` would have no effect"),
        ({"label_column": "y"}, {}, "`train` must name the file"),
    ],
)
def test_a_named_dataset_refuses_what_it_cannot_use(source, options, message):
    with pytest.raises(InputError, match=message):
        resolve([source], **options)


def test_a_split_seed_draws_a_named_dataset_anew_and_is_recorded():
    assert not load_dataset("digits", split_seed=1).test.features.equals(load_dataset("digits").test.features)
    (spec,) = resolve(["enron"], split_seed=1)
    assert resolve([spec.source]) == [spec] != resolve(["enron"])


def test_a_dict_takes_its_files_name_and_options_go_to_the_files_among_others():
    specs = resolve(["digits", {"train": "items.csv.gz"}], label_column="y")
    assert [(spec.name, spec.label_column) for spec in specs] == [("digits", None), ("items", "y")]
