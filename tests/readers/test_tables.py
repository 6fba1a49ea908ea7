import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tune_hmc import InputError, load_dataset
from tune_hmc.features.preparation import Preparation
from tune_hmc.readers.formats import read_chunks

TAGS = ["Books/Fiction/Drama", "Books/Poetry|Film/Drama", "Film", "Books/Fiction"]
CLEAN = "id,price,colour,tags\n" + "".join(
    f"item{n},{'' if n == 3 else n * 7 % 11 + 0.25},{['red', 'blue', ''][n % 3]},{TAGS[n % 4]}\n" for n in range(30)
)


@pytest.fixture
def load(tmp_path):
    def load(text, taxonomy=None, **options):
        (tmp_path / "items.csv").write_bytes(text.encode())
        if taxonomy:
            options["taxonomy"] = tmp_path / ("taxonomy.obo" if "[Term]" in taxonomy else "taxonomy.csv")
            options["taxonomy"].write_text(taxonomy)
        return load_dataset(tmp_path / "items.csv", **{"label_column": "tags"} | options)

    return load


def table(*cells):
    return "x,tags\n" + "".join(f"{n % 3},{cell}\n" for n, cell in enumerate(cells * 4))


def test_paths_give_the_taxonomy_and_the_id_is_no_feature(load):
    dataset = load(CLEAN)
    assert {"Books/Fiction/Drama", "Film/Drama"} < set(dataset.taxonomy.labels)
    assert [(c.name, c.kind) for c in dataset.schema.columns] == [("price", "number"), ("colour", "category")]
    assert dataset.schema.id_column == "id"
    assert "'id' looks like an id" in dataset.notes[0]
    assert [len(split) for split in dataset.splits.values()] == [18, 6, 6]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n,,,\n"),
        lambda text: "Our items, spring\n\n" + text,
        lambda text: text.replace(",", " , ").replace("|", " | ").replace("/", " / "),
        lambda text: text.replace("id,price,colour,tags", "ID,Price,COLOUR,Tags"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: text.replace("item3,,", "item3,N/A,"),
        lambda text: pd.read_csv(io.StringIO(text)).to_csv(quoting=1),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, resave):
    resaved, clean = load(resave(CLEAN)), load(CLEAN)
    columns = tuple(column.model_copy(update={"name": column.name.lower()}) for column in resaved.schema.columns)
    assert (
        replace(resaved, schema=resaved.schema.model_copy(update={"columns": columns})).fingerprint == clean.fingerprint
    )


def test_parquet_reads_like_csv(load, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    frame.assign(tags=frame["tags"].str.split("|")).to_parquet(tmp_path / "items.parquet")
    assert load_dataset(tmp_path / "items.parquet", label_column="tags").fingerprint == load(CLEAN).fingerprint


def test_arrays_read_like_indicator_columns(load, tmp_path):
    x, y = np.random.RandomState(0).rand(20, 2).round(2), np.eye(20, 2, dtype=int) | [0, 1]
    np.savez(tmp_path / "items.npz", X=x, Y=y, label_names=["a/b", "c"])
    text = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "a/b": y[:, 0], "c": y[:, 1]}).to_csv(index=False)
    expected = load(text, label_column=None, label_columns=["a/b", "c"])
    assert load_dataset(tmp_path / "items.npz").fingerprint == expected.fingerprint
    assert expected.taxonomy.labels == ("a", "c", "a/b")


def test_labels_stay_strings(load):
    assert load(table("01", "1", "NA", "1.0")).taxonomy.labels == ("01", "1", "1.0", "NA")


def test_labels_that_look_alike(load):
    dataset = load(table("Caf\u00e9", "Cafe\u0301", "caf\u00e9"))
    assert len(dataset.taxonomy) == 2
    assert "'Café' and 'café' are taken as two different labels." in dataset.notes


def test_an_edge_list_has_one_label_under_two_parents(load):
    dataset = load(table("Drama", "Books"), "Child;Parent\nDrama;Books\nDrama;Film\nUnused;Film\n")
    assert dataset.taxonomy.named_edges == [("Books", "Drama"), ("Film", "Drama")]


def test_obo(load):
    obo = "\n\n[Term]\nid: ".join(["ontology: x", "X:1", "X:2\nis_a: X:1 ! one", "X:3\nrelationship: part_of X:2"])
    assert load(table("X:3", "X:1"), obo).taxonomy.named_edges == [("X:1", "X:2"), ("X:2", "X:3")]


def test_a_partial_taxonomy_must_be_declared(load):
    with pytest.raises(InputError, match=r"items.csv, line 3: the label 'Dramma' .* 'Drama'.* --partial-taxonomy"):
        load(table("Drama", "Dramma"), "parent,child\nBooks,Drama\n")
    assert len(load(table("Drama", "Other"), "parent,child\nBooks,Drama\n", partial_taxonomy=True).taxonomy) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("item4,", ""), "line 6: 3 cells, but the header has 4"),
        (CLEAN.replace("item4,", "item4,1,"), "line 6: 5 cells"),
        (CLEAN.replace("item3,", "item3,inf"), "line 5: 'price' is 'inf'"),
        (CLEAN.replace("item3,", "item3,cheap"), "line 5: 'price' is 'cheap'"),
        (CLEAN.replace("item3,", 'item3,"'), "line 5: a quotation mark is never closed"),
        (CLEAN.replace("item0,0.25", "item0,0.25 kg"), "line 2: 'price' is '0.25 kg'"),
        (CLEAN.replace("tags", "labels"), "no header row names 'tags'"),
        (CLEAN.replace("colour", "price"), "two columns are named 'price'"),
        ("x;tags\n" + "1.234;a\n" * 9, "line 2: .* decimals or thousands"),
        (table("a", "b", "a;b"), "joined by ';'"),
        (CLEAN + "Total,99,,\n", "line 32: .* row of totals"),
        ("x,tags\n", "no rows"),
    ],
)
def test_errors_name_the_place(load, text, message):
    with pytest.raises(InputError, match=f"items.csv.*{message}"):
        load(text)


def test_a_cycle_is_shown_with_its_line(load):
    with pytest.raises(InputError, match=r"taxonomy.csv, line 4: .* a -> b -> c -> a"):
        load(table("a"), "parent,child\na,b\nb,c\nc,a\n")


def test_a_row_number_is_no_feature_whatever_its_name(load):
    text = "n,x,tags\n" + "".join(f"{1000 + n},{n % 4},a\n" for n in range(20))
    assert [column.name for column in load(text).schema.columns] == ["x"]
    assert len(load(text, number_columns=["n"]).schema.columns) == 2


def test_a_dataset_file_gives_splits_and_text(tmp_path):
    for split, rows in {"train": ["red apple,1,a", "green pear,2,b"] * 5, "test": ["red plum,3,c"]}.items():
        (tmp_path / f"{split}.csv").write_text("\n".join(["words,junk,tags", *rows]))
    keys = "train: train.csv\ntest: test.csv\nlabel_column: tags\ntext_columns: [words]\nignore_columns: [junk]\n"
    (tmp_path / "fruit.yaml").write_text(keys)
    dataset = load_dataset(tmp_path / "fruit.yaml")
    features = Preparation.fit(dataset.train.features, dataset.schema)(dataset.test.features).dense()
    assert (dataset.name, features.tolist()) == ("fruit", [[0, 0, 0, 1]])

    (tmp_path / "test.csv").write_text("words,tags\nplum,c\n")
    with pytest.raises(InputError, match=r"test.csv, header: .* 'junk'"):
        load_dataset(tmp_path / "fruit.yaml")
    (tmp_path / "fruit.yaml").write_text(keys + "colour: red\n")
    with pytest.raises(InputError, match="colour: unknown key"):
        load_dataset(tmp_path / "fruit.yaml")


def test_chunks_keep_their_line_numbers(tmp_path):
    (tmp_path / "t.csv").write_text('title\na,b\n1,"two\nlines"\n\n2,x\n3,y\n')
    assert [list(chunk.cells.index) for chunk in read_chunks(tmp_path / "t.csv", ["a"], 2)] == [[3], [6], [7]]
