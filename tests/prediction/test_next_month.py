"""A predictor's second month: other ways in, newer rows, renamed labels, and comparing it with its successor."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.catalogue import catalogue, tune
from tests.driving import drive
from tests.helpers import run_here
from tune_hmc import InputError, export_predictor, load_dataset, load_predictor, refit_predictor
from tune_hmc.api.predicting import predict_file
from tune_hmc.data import leaks
from tune_hmc.serving.server import Question, _answer


def month(seed, n_rows=400, **options):
    rows = catalogue(n_rows, seed, clear_words=0.5, **options)
    return rows.drop(columns="category").join(
        rows["category"].str.split("/", expand=True).set_axis(["top", "leaf"], axis=1)
    )


def saved(rows, path, **options):
    rows.to_csv(path, index=False, **options)
    return path


def refit(source, out, **options):
    return refit_predictor(source, out=out, quiet=True, **options)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The folder of a predictor whose run is gone."""
    folder = tmp_path_factory.mktemp("first")
    run = tune(folder, month(0), ["linear"], label_column="top,leaf")
    shutil.copytree(run / "models/items/linear", folder / "v1")
    shutil.rmtree(run)
    return folder / "v1"


def test_a_file_a_dataframe_and_a_request_get_the_same_answers(tmp_path):
    random = np.random.RandomState(0)
    rows = [
        {
            "size": {"width": round(random.rand() + n % 2, 2)} if n % 9 else None,
            "made": list(map(str, random.choice(["oak", "tin", "wool", "silk"], 1 + n % 2, replace=False))),
            "region": str(random.choice(["NA", "EU", "N/A", "007"])),
            "zip": f"{random.choice([2139, 94110, 501]):05}",
            "price": f"${random.randint(500, 3000):,}",
            "seen": f"{random.randint(1, 13)}/{random.randint(1, 29)}/2025",
            "tags": f"g{n % 2}/{random.randint(2)}",
        }
        for n in range(200)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    drive(
        tmp_path / "run",
        datasets=[{"train": tmp_path / "rows.jsonl", "label_column": "tags"}],
        models=["linear"],
        parameters={},
        trials=1,
        seeds=1,
    )
    predictor = load_predictor(tmp_path / "run")
    kinds = {"size.width": "number", "made": "list", "region": "category", "zip": "code", "price": "number"}
    assert {column.name: column.kind for column in predictor.manifest.columns.columns} == kinds | {"seen": "date"}
    predict_file(predictor, tmp_path / "rows.jsonl", tmp_path / "out.parquet", scores=True)
    expected = pd.read_parquet(tmp_path / "out.parquet").drop(columns="row")
    flat = pd.json_normalize(rows)

    def served(some):
        answers = _answer(predictor, Question.model_validate_json(json.dumps({"rows": some, "scores": True})))[
            "predictions"
        ]
        return pd.DataFrame(answer["scores"] for answer in answers)

    export_predictor(tmp_path / "run", out=tmp_path / "export")
    for found in (
        *map(predictor.scores, [rows, pd.DataFrame(rows), flat, pd.read_csv(saved(flat, tmp_path / "flat.csv"))]),
        load_predictor(tmp_path / "export").scores(rows),
        served(rows),
        pd.concat(served([row]) for row in rows[:12]),
    ):
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-6)
    by_file, by_frame = (predictor.evaluate(each, include_seen=True) for each in (tmp_path / "rows.jsonl", flat))
    assert by_file.metrics == by_frame.metrics


def test_evaluate_leaves_out_the_rows_that_were_trained_on(first, tmp_path):
    predictor, new = load_predictor(first), month(1)
    test_ids = load_dataset(first.parent / "items.csv", label_column="top,leaf").test.ids
    found = predictor.evaluate(saved(pd.concat([month(0), new]).sample(frac=1), tmp_path / "all.csv", sep=";"))
    assert (found.seen_rows, set(found.answers["sku"])) == (320, {*test_ids, *new["sku"]})
    assert predictor.evaluate(month(0), include_seen=True).rows == 400
    with pytest.raises(InputError, match=r"trained on all.*--include-seen"):
        refit(first, tmp_path / "v2").evaluate(month(0))
    assert "Left out 320 rows" in run_here("evaluate", first, tmp_path / "all.csv")[1]


def test_a_refit_keeps_the_columns_and_the_names(first, tmp_path):
    rows = month(1).assign(shelf=3)[["shelf", "leaf", "price", "brand", "title", "top", "sku"]]
    rows.loc[:19, "leaf"] = "this/that"
    old, new = load_predictor(first), refit(first, tmp_path / "v2", data=saved(rows, tmp_path / "later.csv"))
    assert new.manifest.columns.columns == old.manifest.columns.columns
    assert set(new.taxonomy.named_edges) - set(old.taxonomy.named_edges) == {
        (f"g{n}", f"g{n}/this/that") for n in range(4)
    }
    assert len(new.predict(month(2))) == 400
    assert new.evaluate(rows[:20], include_seen=True).unknown_labels == {}
    assert new.compare(old, month(2)).only_other == {}
    assert (
        "shelf"
        in refit(first, tmp_path / "v3", data=tmp_path / "later.csv", number_columns="shelf").manifest.columns.names
    )


def test_a_refit_loses_no_label_unless_it_is_told_to(first, tmp_path):
    later = saved(month(1, n_leaves=11), tmp_path / "later.csv")
    with pytest.raises(InputError, match=r"no row for 1 label .*'g3/leaf11'.*--add.*--allow-lost-labels"):
        refit(first, tmp_path / "v2", data=later)
    assert not (tmp_path / "v2").exists()
    assert len(refit(first, tmp_path / "v2", data=later, allow_lost_labels=True).taxonomy) == 15


def test_rows_are_added_month_after_month_and_a_later_label_wins(first, tmp_path):
    corrected = month(0)[:30].assign(top="g0", leaf="café")
    second = saved(pd.concat([month(1, 100), corrected]), tmp_path / "2.csv", encoding="cp1252")
    run_here("refit", first, "--add", second, "--encoding", "cp1252", "--out", tmp_path / "v2")
    third = refit(tmp_path / "v2", tmp_path / "v3", add=saved(month(2, 50), tmp_path / "3.csv"))
    shares = dict(zip(third.taxonomy.labels, third.manifest.members[0].label_frequencies, strict=True))
    assert shares["g0/café"] == pytest.approx(31.5 / 552)  # its name is one more row
    assert third.manifest.decisions.ends_at_leaves
    with pytest.raises(InputError, match="already"):
        refit(tmp_path / "v3", tmp_path / "v4", add=second)


RENAMING = {"g0/leaf0": "g0/zero", "g1/leaf1": "g2/leaf1", "g2/leaf6": "g2/leaf2", "g3": "other"}


def renamed(rows):
    paths = (rows["top"] + "/" + rows["leaf"]).replace(RENAMING).str.replace("g3/", "other/")
    return rows.assign(top=paths.str.partition("/")[0], leaf=paths.str.partition("/")[2])


def test_labels_are_renamed_moved_and_merged_and_the_old_predictor_is_judged_by_the_new_names(first, tmp_path):
    table = saved(pd.DataFrame(RENAMING.items(), columns=["old", "new"]), tmp_path / "renaming.csv")
    refit(first, tmp_path / "v2", add=saved(renamed(month(1)), tmp_path / "2.csv"), rename_labels=table)
    table.unlink()
    new = refit(tmp_path / "v2", tmp_path / "v3", add=saved(renamed(month(2)), tmp_path / "3.csv"))
    old, rows = load_predictor(first), month(3)
    truth = renamed(rows)["top"] + "/" + renamed(rows)["leaf"]
    assert set(new.taxonomy.labels) == {*truth, "g0", "g1", "g2", "other"}
    answers = old.predict(rows, leaves=True).str[0].replace(RENAMING).str.replace("g3/", "other/")
    for spelt in rows, renamed(rows):
        forwards, backwards = (a.compare(b, spelt).metrics.set_index("metric") for a, b in [(new, old), (old, new)])
        assert forwards.loc["exact_match", "other"] == pytest.approx(100 * (answers == truth).mean())
        assert forwards.loc["map", "this"] == pytest.approx(new.evaluate(spelt).metrics["map"])
        assert list(forwards["this"]) == list(backwards["other"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("g0/laef0,g0/x", "no label 'g0/laef0'"),
        ("g0/leaf0,g0/leaf4\ng0/leaf4,g0/leaf0", "renamed in turn"),
        ("g0/leaf0,a\ng0/leaf0,b", "line 3: .* two new names"),
        ("g0/leaf0,", "line 2"),
    ],
)
def test_a_renaming_that_is_wrong(first, tmp_path, lines, message):
    (tmp_path / "renaming.csv").write_text(f"old,new\n{lines}\n")
    with pytest.raises(InputError, match=message):
        refit(first, tmp_path / "v2", rename_labels=tmp_path / "renaming.csv")


def test_a_predictor_stands_in_for_its_taxonomy_and_an_export_names_no_file(tmp_path):
    rows = month(0).drop(columns="top")
    saved(month(0)[["top", "leaf"]].drop_duplicates().set_axis(["parent", "child"], axis=1), tmp_path / "tree.csv")
    run = tune(tmp_path, rows, ["linear"], label_column="leaf", taxonomy=tmp_path / "tree.csv")
    export_predictor(run, out=tmp_path / "export")
    assert str(tmp_path) not in (tmp_path / "export/predictor.json").read_text()
    with pytest.raises(InputError, match="--data"):
        refit(tmp_path / "export", tmp_path / "v2")
    (tmp_path / "renaming.csv").write_text("old,new\nleaf0,leaf1\ng2,middle\n")
    new = refit(
        tmp_path / "export", tmp_path / "v2", data=tmp_path / "items.csv", rename_labels=tmp_path / "renaming.csv"
    )
    edges = {(top.replace("g2", "middle"), leaf) for top, leaf in load_predictor(run).taxonomy.named_edges}
    assert set(new.taxonomy.named_edges) == edges - {("g0", "leaf0")}


def test_a_column_that_gives_the_label_away_stops_a_search(tmp_path):
    with pytest.raises(InputError, match=r"given away by 'top'.*--ignore-columns.*--keep-columns"):
        tune(tmp_path, month(0), ["linear"], label_column="leaf")
    for number, key in enumerate(["keep_columns", "ignore_columns"]):
        (tmp_path / key).mkdir()
        run = tune(tmp_path / key, month(0), ["linear"], label_column="leaf", **{key: "top"})
        assert ("top" in load_predictor(run).manifest.columns.names) == (number == 0)


def test_a_carriage_return_in_a_cell_begins_no_row(first, tmp_path):
    rows = month(1, 2).assign(sku=["a\r=1+1", "b"])
    rows.to_parquet(tmp_path / "new.parquet")
    predict_file(load_predictor(first), tmp_path / "new.parquet", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["sku", "a\r=1+1", "b"]


def test_a_row_has_one_digest_however_many_are_hashed_with_it(monkeypatch):
    dataset = load_dataset(month(0), label_column="top,leaf")
    at_once = leaks.row_digests(dataset.train, dataset.schema)
    monkeypatch.setattr(leaks, "HASHED_ROWS", 7)
    assert leaks.row_digests(dataset.train, dataset.schema).tolist() == at_once.tolist()
