"""The files that labelling tools, spreadsheets and other libraries write, each with the same rows."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pyarrow import parquet

from tune_hmc import InputError, load_dataset
from tune_hmc.data import taxonomy
from tune_hmc.readers.formats import delimited, read_chunks, read_table

PATHS = ["bird/owl", "bird/jay", "fish/cod"]
TAGS = [[PATHS[n % 3], *[PATHS[2]] * (n % 6 == 0)] for n in range(30)]
SIZES = [n * 7 % 30 + 0.25 for n in range(30)]
ROWS = pd.DataFrame({"size": SIZES, "tags": TAGS})
COUNTS = [10, 10, 15, 15, 20]  # of rows, by label


@pytest.fixture
def load(tmp_path):
    def load(name, content=None, taxonomy=None, **options):
        if content is not None:
            (tmp_path / name).write_text(content)
        if taxonomy:
            (tmp_path / taxonomy[0]).write_text(taxonomy[1])
            options["taxonomy"] = tmp_path / taxonomy[0]
        return load_dataset(tmp_path / name, **{"label_column": "tags"} | options)

    return load


def counts(dataset):
    return sorted(sum(split.labels.sum(axis=0) for split in dataset.splits.values()))


def columns(dataset):
    return [column.name for column in dataset.schema.columns]


def choices(tags):
    return tags[0] if len(tags) == 1 else {"choices": tags}


def paths(tags):
    return [{"taxonomy": [tag.split("/") for tag in tags]}]


@pytest.mark.parametrize("spell", [choices, paths])
def test_label_studios_short_exports(load, spell):
    rows = ROWS.assign(tags=ROWS["tags"].map(spell))
    printed = rows.assign(tags=[cell if isinstance(cell, str) else json.dumps(cell) for cell in rows["tags"]])
    for dataset in load("t.json", rows.to_json(orient="records")), load("t.csv", printed.to_csv(index=False)):
        assert (counts(dataset), columns(dataset)) == (COUNTS, ["size"])


def test_label_studios_full_export(load):
    def answer(tags, **more):
        return {"result": [{"from_name": "tags", "value": paths(tags)[0]}], **more}

    tasks = [
        {
            "id": n,
            "data": {"size": size},
            "annotations": [answer(tags), answer(["x/y"], was_cancelled=True)],
            "drafts": [],
        }
        for n, (size, tags) in enumerate(zip(SIZES, TAGS, strict=True))
    ]
    dataset = load("t.json", json.dumps(tasks), ("x.csv", "parent,child\nbird,owl\nbird,jay\nfish,cod\n"))
    assert (counts(dataset), columns(dataset)) == (COUNTS, ["size"])
    tasks[4]["annotations"].append(answer(["bird/owl"]))
    with pytest.raises(InputError, match="task 4 has annotations that differ"):
        load("t.json", json.dumps(tasks))


@pytest.mark.parametrize("mark", ["#", " & ", "~", " and "])
def test_an_unusual_mark_gets_a_note_whose_flag_works(load, mark):
    text = ROWS.assign(tags=ROWS["tags"].str.join(mark)).to_csv(index=False)
    assert any(f"joined by {mark!r}" in note for note in load("t.csv", text).notes)
    assert counts(load("t.csv", text, label_separator=mark)) == COUNTS


@pytest.mark.parametrize("joint", [",__label__", ","])
def test_fasttext_with_commas(load, joint):
    text = "".join(f"__label__{joint.join(tags)} row {n}\n" for n, tags in enumerate(TAGS))
    assert counts(load("t.txt", text, label_column=None, label_separator=",")) == COUNTS


def test_one_odd_label_does_not_change_the_path_separator(load):
    rows = ROWS.assign(tags=["bird/>giant", *ROWS["tags"].str.join("|")[1:]])
    assert {"bird", "bird/owl", "bird/>giant"} < set(load("t.csv", rows.to_csv(index=False)).taxonomy.labels)


@pytest.mark.parametrize("spell", [list, np.array, lambda row: np.array(row, float), lambda row: list(map(bool, row))])
def test_vectors_of_0_and_1_are_indicators(load, spell):
    vectors = [spell([int(path in tags) for path in PATHS]) for tags in TAGS]
    dataset = load("t.csv", ROWS.assign(tags=list(map(str, vectors))).to_csv(index=False))
    assert (counts(dataset), "0/1 vectors" in dataset.notes[0]) == ([10, 10, 15], True)


def test_bytes_are_text(load, tmp_path):
    ROWS.assign(tags=[[tag.encode() for tag in tags] for tags in TAGS]).to_parquet(tmp_path / "t.parquet")
    printed = ROWS.assign(tags=["|".join(tags).encode() for tags in TAGS]).to_csv(index=False)
    arrays = {"x": np.array(SIZES)[:, None], "y": [[path in tags for path in PATHS] for tags in TAGS]}
    np.savez(tmp_path / "t.npz", **arrays, label_names=np.array(PATHS, bytes))
    for dataset in load("t.parquet"), load("t.csv", printed), load("t.npz", label_column=None):
        assert dataset.taxonomy.labels == ("bird", "fish", "bird/jay", "bird/owl", "fish/cod")
    np.savez(tmp_path / "t.npz", **arrays, label_names=np.array(PATHS, object))
    with pytest.raises(InputError, match="'label_names' holds Python objects"):
        load("t.npz", label_column=None)


def test_a_saved_index_is_no_feature_even_where_it_repeats(load, tmp_path):
    rows = ROWS.set_axis([n % 4 for n in range(30)])
    parquet.write_table(pa.table(rows).replace_schema_metadata(), tmp_path / "t.parquet")
    for dataset in load("t.parquet"), load("t.csv", rows.to_csv()):
        assert (columns(dataset), dataset.schema.id_column, len(dataset.test)) == (["size"], None, 6)


def test_a_hugging_face_repository(load, tmp_path):
    features = {"tags": {"feature": {"names": PATHS, "_type": "ClassLabel"}, "_type": "List"}}
    table = pa.table(
        {"box": [{"a": size, "b": {"c": -size}} for size in SIZES], "tags": [list(map(PATHS.index, t)) for t in TAGS]}
    )
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    (data := tmp_path / "repo" / "data").mkdir(parents=True)
    for start, name in enumerate(["train-00000-of-00002-ab12", "train-00001-of-00002-cd34", "test-00000-of-00001"]):
        parquet.write_table(table[10 * start : 10 * start + 10], data / f"{name}.parquet")
    dataset = load("repo")
    assert (counts(dataset), columns(dataset), len(dataset.test)) == (COUNTS, ["box.a", "box.b.c"], 10)
    (data / "train-00001-of-00002-cd34.parquet").unlink()
    with pytest.raises(InputError, match="1 files have such a name, where 2 were expected"):
        load("repo")


def test_a_sheet_reads_as_excel_shows_it(load, tmp_path):
    book = Workbook()
    book.active.append(["size", "tags"])
    for row, (value, shown_as) in enumerate(
        [(1.1, "0.0"), (1.1, "0.00"), (7, "000"), ("#N/A", "General")] * 5, start=1
    ):
        book.active.append([row + 0.125, value])
        book.active.append([row + 0.375, None])
        book.active.cell(2 * row, 1).number_format = "0.0"
        book.active.cell(2 * row, 2).number_format = shown_as
        book.active.merge_cells(f"B{2 * row}:B{2 * row + 1}")
    book.save(tmp_path / "t.xlsx")
    dataset = load("t.xlsx")
    assert (dataset.taxonomy.labels, counts(dataset)) == (("007", "1.1", "1.10"), [10, 10, 10])
    assert "'#N/A' is read as no label." in dataset.notes
    assert set(dataset.train.features["size"] % 1) == {0.125, 0.375}


OWL = """@prefix : <http://purl.obolibrary.org/obo/> . @prefix o: <http://www.w3.org/2002/07/owl#> .
@prefix s: <http://www.w3.org/2000/01/rdf-schema#> . @prefix i: <http://www.geneontology.org/formats/oboInOwl#> .
:X_3 s:subClassOf :X_1, :X_3, [ o:onProperty :eats ; o:someValuesFrom :X_2 ] ; i:hasAlternativeId "X:30" .
:X_4 s:subClassOf [ o:onProperty :BFO_0000050 ; o:someValuesFrom :X_1 ] .
:X_5 s:subClassOf :X_2 . :X_50 a o:Class ; o:deprecated true ; :IAO_0100001 "X:5" .
"""


def test_owl_has_parts_and_old_ids_as_obo_does(load):
    ids = dict(zip(PATHS, ["X:30", "X:4", "X:50"], strict=True))
    text = ROWS.assign(tags=["|".join(map(ids.get, tags)) for tags in TAGS]).to_csv(index=False)
    dataset = load("t.csv", text, ("x.owl", OWL))
    assert (dataset.taxonomy.named_edges, counts(dataset)) == ([("X:1", "X:3"), ("X:1", "X:4"), ("X:2", "X:5")], COUNTS)


def test_annifs_corpus(load):
    text = "".join(f"row {n}\t{' '.join(f'<http://a.org/{tag}>' for tag in tags)}\n" for n, tags in enumerate(TAGS))
    for dataset in load("t.tsv", text, label_column=None), load("t.tsv", f"text\ttags\n{text}"):
        assert (counts(dataset), dataset.taxonomy.labels[0]) == ([10, 10, 15], "http://a.org/bird/jay")


def test_libsvm_in_any_order_and_with_its_own_count(load):
    rows = "".join(f"{n % 2},7 9:{n}.5 2:1\n" for n in range(20))
    assert (
        load("t.svm", f"20 9\n{rows}", label_column=None).fingerprint
        == load("t.svm", rows, label_column=None).fingerprint
    )
    for text, message in (
        (f"25 9 3\n{rows}", "promises 25 rows, but it has 20"),
        (f"{rows}1 2:1 2:3", "line 21: .* twice"),
    ):
        with pytest.raises(InputError, match=message):
            load("t.svm", text, label_column=None)


def test_arff_with_spaces_between_values_and_near_twins(load):
    header = "@relation r\n@attribute c {Red,red}\n@attribute s string\n@attribute t hierarchical a,a/b\n@data\n"
    spaced, plain = (load("t.arff", header + f"red{gap}'x y'{gap}a/b\n" * 9, label_column=None) for gap in (" ", ","))
    assert spaced.fingerprint == plain.fingerprint
    assert "'Red' and 'red' are taken as two different values of 'c'." in plain.notes


@pytest.mark.parametrize("suffix", ["svm", "npz", "parquet", "jsonl", "xlsx", "arff", "csv", "tsv"])
@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04junk", b"\x93NUMPY\x01", b"1 a:b\n", b'[{"data": {}, "annotations": [1]}]']
)
def test_no_format_ends_in_a_traceback(tmp_path, suffix, content):
    (path := tmp_path / f"t.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        load_dataset(path, label_column="tags")


@pytest.mark.parametrize("limit", ["MAX_LABELS", "MAX_ANCESTOR_PAIRS"])
def test_a_limit_names_the_file(load, monkeypatch, limit):
    monkeypatch.setattr(taxonomy, limit, 2)
    with pytest.raises(InputError, match=r"t\.csv: the taxonomy has .* limit"):
        load("t.csv", ROWS.to_csv(index=False))


CELLS = st.sampled_from(["", "a", " b ", '"c,d"', '"e\nf"', ' "g"', 'h"i', '"j', "'=k", "x", "y", "é"])


@given(st.lists(st.lists(CELLS, min_size=0, max_size=3).map(",".join), max_size=6), st.integers(1, 4), st.booleans())
def test_arrow_and_the_csv_module_read_alike_in_blocks_of_any_size(tmp_path_factory, lines, n_rows, keep_empty):
    (path := tmp_path_factory.mktemp("csv") / "t.csv").write_text("\n".join(["x,y", *lines]))

    def read(n_rows):
        try:
            parts = read_chunks(path, ["x"], n_rows, keep_empty=keep_empty)
            return [row for part in parts for row in part.cells.itertuples(name=None)]
        except InputError as error:
            return str(error).partition(":")[0] if n_rows == 1 else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited._Layout, "read_plain", lambda *_: None)
        expected = read(n_rows)
    assert read(n_rows) == expected
    assert not isinstance(expected, list) or read(99) == expected


def test_a_bad_number_far_down_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("tune_hmc.readers.formats.ROWS_AT_ONCE", 100)
    lines = [f"{n},5;a" for n in range(1000)]
    lines[3], lines[900] = '7,5;"a\n"', "7.5;a"
    (tmp_path / "t.csv").write_text("\n".join(["x;tags", *lines]))
    assert len(read_table(tmp_path / "t.csv", ["x"]).cells) == 1000
    with pytest.raises(InputError, match=r"line 903: 'x' is '7\.5'"):
        load_dataset(tmp_path / "t.csv", label_column="tags")
