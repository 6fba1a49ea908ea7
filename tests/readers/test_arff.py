import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune_hmc import InputError, load_dataset
from tune_hmc.features.preparation import Preparation

TREE = """@relation toy
@attribute size numeric
@attribute colour {red,'dark, blue'}
@attribute class hierarchical a/0/x,b,a,a/1
@data
1,red,a/0/x@b
2,'dark, blue',a/1
?,?,b
0,red,a
5,red,a/1@b
"""


def load(tmp_path, text, **others):
    for split in "train", "valid", "test":
        (tmp_path / f"toy.{split}.arff").write_bytes(others.get(split, text).encode())
    return load_dataset(tmp_path)


def label_sets(dataset):
    return [{dataset.taxonomy.labels[label] for label in np.flatnonzero(row)} for row in dataset.train.labels.toarray()]


def test_a_tree(tmp_path):
    dataset = load(tmp_path, TREE)
    assert set(dataset.taxonomy.named_edges) == {("a", "a/0"), ("a/0", "a/0/x"), ("a", "a/1")}
    assert label_sets(dataset)[:3] == [{"a", "a/0", "a/0/x", "b"}, {"a", "a/1"}, {"b"}]
    features = Preparation.fit(dataset.train.features, dataset.schema)(dataset.train.features).dense()
    assert features[:3, 1:].tolist() == [[1, 0], [0, 1], [0, 0]]
    assert features[2, 0] == 0


def test_a_dag_loses_its_root(tmp_path):
    dataset = load(
        tmp_path, "@attribute c hierarchical root/a,root/b,a/c,b/c\n@attribute x real\n@data\nc,1\na,2\nroot,3"
    )
    assert label_sets(dataset) == [{"a", "b", "c"}, {"a"}, set()]


def test_a_tree_of_two_levels_without_its_prefixes_is_no_dag(tmp_path):
    dataset = load(tmp_path, "@attribute x real\n@attribute c hierarchical 1/1,1/2,2/1\n@data\n1,1/2\n2,2")
    assert label_sets(dataset) == [{"1", "1/2"}, {"2"}]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("@attribute", "@ATTRIBUTE").replace("hierarchical", "HIERARCHICAL\t"),
        lambda text: "% it's a comment\n\n" + text.replace("\n", " % and 50% another\n\n"),
        lambda text: text.replace(",a", " , a").replace("@b", " @ b"),
        lambda text: text.replace("size", '"size"').replace("red", "'red'").replace("a/1@b", "'a/1@b'"),
        lambda text: text.replace("0,red,a\n", "{3 a}\n").replace("2,'dark, blue',a/1", "{1 2, 2 'dark, blue', 3 a/1}"),
    ],
)
def test_spelling_changes_nothing(tmp_path, respell):
    assert load(tmp_path, respell(TREE)).fingerprint == load(tmp_path, TREE).fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5,red", "5", "line 10: 2 values for 3 attributes"),
        ("5,red", "inf,red", "line 10: 'size' is 'inf'"),
        ("5,red", "1e99,red", "line 10: 'size' is '1e99'"),
        ("5,red", "5,green", "line 10: 'colour' is 'green'"),
        ("a/1@b", "a/7", "line 10: the label 'a/7'"),
        ("0,red,a\n", "{0 1}\n", "line 9: .* from 1 to 3"),
        ("size numeric", "size relational", "line 2: 'size' has the type"),
        ("size numeric", "weight numeric", "line 2: 'weight' is not declared as on line 2"),
        ("a/0/x,b,", "a/0/x,b,c,", "line 4: the taxonomy differs .* in 'c'"),
        ("a/0/x,b,", "a/0/x,b," + "z/" * 200 + "z,", "line 4: .* the limit is 100"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"toy\.test\.arff, {message}"):
        load(tmp_path, TREE, test=TREE.replace(old, new))


def test_a_cycle_is_shown(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .* cycle: (a -> b -> a|b -> a -> b)"):
        load(tmp_path, "@attribute x real\n@attribute c hierarchical root/a,a/b,b/a\n@data\n1,a")


def test_mulan_counts_sparse_columns_from_zero(tmp_path):
    (tmp_path / "toy.xml").write_text('<labels xmlns="x"><label name="top"><label name="sub"/></label></labels>')
    header = "@attribute f {0,1}\n@attribute top {0,1}\n@attribute sub {0,1}\n@data\n"
    dataset = load(tmp_path, header + "{0 1,2 1}\n{1 1}\n{}\n1,0,0")
    assert label_sets(dataset) == [{"top", "sub"}, {"top"}, set(), set()]
    assert dataset.train.features["f"].tolist() == [1, 0, 0, 1]


PIECES = st.sampled_from([*",'\"{}@/%?\\ \n\0é²", "@data\n", "@attribute ", "hierarchical ", "root", "nan", "{1 "])


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, len(TREE)), st.integers(0, 30), PIECES | st.text(max_size=3)), max_size=4))
def test_any_input_gives_a_dataset_or_our_error(tmp_path_factory, edits):
    text = TREE
    for position, length, piece in edits:
        text = text[:position] + piece + text[position + length // 4 * (length % 2) :]
    path = tmp_path_factory.getbasetemp() / "any.arff"
    path.write_bytes(text.encode(errors="surrogatepass"))
    try:
        dataset = load_dataset(path)
    except InputError as error:
        assert "any.arff" in str(error)
    else:
        assert np.isfinite(Preparation.fit(dataset.train.features, dataset.schema)(dataset.test.features).dense()).all()


def test_names_may_repeat_and_hold_a_percent_sign(tmp_path):
    names = ["x", "0point2%_MMS", "x", "x_2", "x"]
    header = "".join(f"@ATTRIBUTE {name} numeric% a comment\n" for name in names)
    dataset = load(tmp_path, header + "@attribute c hierarchical a,b\n@data\n1,2,3,4,5,a")
    assert dataset.train.features.iloc[0].to_dict() == {"x": 1, "0point2%_MMS": 2, "x_3": 3, "x_2": 4, "x_4": 5}


def test_a_label_declared_twice_does_not_become_a_feature(tmp_path):
    (tmp_path / "toy.xml").write_text('<labels xmlns="x"><label name="top"/></labels>')
    with pytest.raises(InputError, match="line 3: the label 'top' is declared twice"):
        load(tmp_path, "@attribute f real\n@attribute top {0,1}\n@attribute top {0,1}\n@data\n1,1,1")
