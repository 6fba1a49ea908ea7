"""Files as other programs write them."""

import numpy as np
import pandas as pd
import pytest

from tune_hmc import load_dataset
from tune_hmc.data.dataset import Column
from tune_hmc.readers.taxonomies.files import read_graph
from tune_hmc.report.score_files import read_scores
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_yaml
from tune_hmc.tables.dates import read_dates
from tune_hmc.tables.table import Table


@pytest.fixture
def file(tmp_path):
    def file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return file


def test_yaml_is_of_version_1_2_and_has_no_key_twice(file):
    assert read_yaml(file("a.yaml", "width: 064\nlr: 1e-4\ncolumn: no")) == {"width": 64, "lr": 1e-4, "column": "no"}
    with pytest.raises(InputError, match=r'line 4.*duplicate key "lr"'):
        read_yaml(file("b.yaml", "parameters:\n  lr: 1\n  width: 2\n  lr: 3"))


def test_a_list_of_tokens_is_text_and_one_of_tags_is_not():
    random = np.random.RandomState(0)
    tokens = [list(random.choice([f"word{n}" for n in range(90)], 9)) for _ in range(40)]
    rows = pd.DataFrame({"tokens": [list(map(str, row)) for row in tokens], "tags": [["a", "b"], ["c"]] * 20})
    dataset = load_dataset(rows.assign(label=random.choice(["x", "y"], 40)), label_column="label")
    assert [column.kind for column in dataset.schema.columns] == ["text", "list"]
    assert set(dataset.undivided().train.features["tokens"]) == set(map(" ".join, tokens))


@pytest.mark.parametrize(
    ("name", "text", "edges"),
    [
        ("t.txt", "Tools\tSaws\nTools\tNuts/Bolts\nGifts\n", {("Tools", "Saws"), ("Tools", "Nuts/Bolts")}),
        ("t.tsv", "Tools\tSaws", {("Tools", "Saws")}),
        ("t.txt", "Tools > Saws", {("Tools", "Tools > Saws")}),
        ("t.txt", "7\tTools/Saws\n8\tTools/Nuts\n", {("Tools", "Tools > Saws"), ("Tools", "Tools > Nuts")}),
        ("t.csv", "category,parent\nTools,\nSaws,Tools\n", {("Tools", "Saws")}),
        ("t.csv", "id,slug,parent\n1,tools,\n2,saws,tools\n", {("tools", "saws")}),
    ],
)
def test_taxonomies(file, name, text, edges):
    assert set(read_graph(file(name, text)).edges) == edges


def test_a_trackers_export_needs_its_metrics_named(file):
    rows = "".join(
        f"{model},d{n},{depth},2026-01-0{n + 1} 10:00,0.{n}{depth}\n" for model, depth in ("a4", "b2") for n in range(3)
    )
    path = file("runs.csv", "model,dataset,depth,Created,test_acc\n" + rows)
    with pytest.raises(InputError, match="'depth', 'created' may be no scores; name the metrics with --metrics"):
        read_scores(path)
    assert list(read_scores(path, ["test_acc"])) == ["dataset", "model", "seed", "test_acc"]


DATES = {
    "15-Mar-72": "1972-03-15",
    "15/03/72": "1972-03-15",
    "15 Mar 69 10:30": "2069-03-15 10:30",
    "1 March 2020": "2020-03-01",
    "Mon Jan 06 10:00:00 CET 2020": "2020-01-06 10:00",
    "Mon Jan 06 10:00:00 UTC 2020": "2020-01-06 10:00",
    "2020-01-06 10:00:00,123": "2020-01-06 10:00:00.123",
    "10:00:00,123": "1970-01-01 10:00:00.123",
    "10:00:00.123 PM": "1970-01-01 22:00:00.123",
    "Jan 6, 2020 10:00:00.123 PM": "2020-01-06 22:00:00.123",
}


@pytest.mark.parametrize("first", DATES)
def test_a_date_depends_on_no_other_row(first):
    cells = [first, *DATES]
    read = read_dates(Table.of_frame(pd.DataFrame({"day": cells})), Column(name="day", kind="date", date_order="dmy"))
    assert read.tolist() == pytest.approx([pd.Timestamp(DATES[cell]).timestamp() for cell in cells], rel=0, abs=1e-4)


def test_an_error_value_does_not_shorten_a_path_and_fasttext_needs_no_space(file):
    levels = file("rows.csv", "x,top,leaf\n" + "1.5,a,b\n" * 9 + "2.5,a,#REF!\n")
    with pytest.raises(InputError, match="line 11: 'leaf' is #REF!"):
        load_dataset(levels, label_column="top,leaf")
    lines = file("rows.txt", "".join(f"__label__a/b__label__c/d some text {n}\n" for n in range(20)))
    assert load_dataset(lines).taxonomy.labels == ("a", "c", "a/b", "c/d")
