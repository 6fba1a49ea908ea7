"""Categories with few rows or none, their names, suggestions, and DataFrames in place of files."""

import json
import socket
from hashlib import sha256
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive_request
from tests.helpers import run_here, start
from tune_hmc import (
    HierarchicalClassifier,
    export_predictor,
    load_dataset,
    load_predictor,
    load_results,
    refit_predictor,
)
from tune_hmc.learners.device import CPU
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.support.errors import InputError
from tune_hmc.training.phases import phase_data

RANDOM = np.random.default_rng(0)
WORDS = ["".join(RANDOM.choice(list("abcdefghiklmnoprstuv"), 7)) for _ in range(900)]
CATEGORIES = [f"{WORDS[number % 5]} > {WORDS[10 + number]}" for number in range(120)]


def products(categories, seed):
    """A title has its category's own word, among three others."""
    random = np.random.default_rng(seed)
    titles = [" ".join([name.rpartition(" > ")[2], *random.choice(WORDS[200:], 3)]) for name in categories]
    return pd.DataFrame({"sku": [f"s{seed}-{n}" for n in range(len(titles))], "title": titles, "category": categories})


HISTORY = products(CATEGORIES[:30] * 4 + CATEGORIES[30:90], 1)
NEW = products(CATEGORIES, 2)


def search(out, rows=HISTORY, **flags):
    return drive_request(
        preset="best", datasets=rows, label_column="category", models="paths", trials=1, out=out, **flags
    )


def is_right(predictor, rows):
    return predictor.predict(rows, leaves=True).str[0] == rows["category"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long_tail")
    (folder / "list.txt").write_text("\n".join(CATEGORIES[:110]))
    search(folder / "run", taxonomy=folder / "list.txt")
    return folder / "run"


def test_a_listed_category_is_predicted_without_rows_and_so_is_one_that_is_added(run, tmp_path):
    answers = load_predictor(run).answer(NEW[90:110])
    assert is_right(load_predictor(run), NEW[90:110]).mean() > 0.9
    assert answers["confidence"].mean() > 0.8
    assert not is_right(load_predictor(run), NEW[110:]).any()
    (tmp_path / "list.txt").write_text("\n".join(CATEGORIES))
    refitted = refit_predictor(run, taxonomy=tmp_path / "list.txt", out=tmp_path / "v2", quiet=True)
    assert is_right(refitted, NEW[110:]).mean() >= 0.9


def test_without_a_list_the_held_out_rows_do_not_lend_their_labels_names(tmp_path):
    dataset = load_dataset(HISTORY, label_column="category")
    training = phase_data(dataset, "search", PLAIN, CPU).training
    assert set(training.names.labels.indices) == set(dataset.train.labels.indices) < set(range(len(dataset.taxonomy)))
    search(tmp_path)
    has_rows = (dataset.train + dataset.valid).labels.sum(axis=0) > 0
    can_be_right = dataset.test.labels @ ~has_rows == 0
    assert load_results(tmp_path).results["exact_match"].item() == pytest.approx(100 * can_be_right.mean(), abs=3)


@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        (
            "t.csv",
            "id,parent,name,description\nA1,,Tools,Things to work with\nB2,A1,Saws,\n",
            {"Tools", "Things to work with", "Saws"},
        ),
        (
            "t.obo",
            '[Term]\nid: A1\nname: Tools\nsynonym: "Gear" EXACT []\n\n[Term]\nid: B2\nis_a: A1\n',
            {"Tools", "Gear"},
        ),
        ("t.csv", "parent,child\nA1,B2\n", set()),
    ],
)
def test_a_taxonomys_words_are_names_and_its_codes_are_not(tmp_path, file, text, names):
    (tmp_path / file).write_text(text)
    rows = HISTORY.assign(category=np.resize(["A1", "B2"], len(HISTORY)))
    found = load_dataset(rows, label_column="category", taxonomy=tmp_path / file).label_names
    assert set(found.features["title"] if found else ()) == names


def test_a_path_may_end_above_a_leaf(tmp_path):
    rows = products(["tools", "tools > saws", "tools > drills", "garden > hoses"] * 15, 3)
    search(tmp_path, rows)
    assert is_right(load_predictor(tmp_path), products(list(rows["category"][:8]), 4)).all()


@pytest.mark.filterwarnings("ignore:.*holds the features")
def test_each_suggestion_has_its_probability_in_python_in_files_and_over_http(run, tmp_path):
    predictor = load_predictor(run)
    rows = NEW[100:]
    lowest = predictor.confidence(rows).median()
    answers = predictor.answer(rows, paths=3, leaves=True, min_confidence=lowest)
    scores = predictor.scores(rows)
    for row, answer in answers.iterrows():
        assert answer["probabilities"] == pytest.approx(scores.loc[row, answer["labels"]].tolist())
    assert answers["needs_review"].tolist() == (predictor.confidence(rows) < lowest).tolist()
    assert answers["needs_review"].nunique() == 2

    rows.to_csv(tmp_path / "new.csv", index=False)
    flags = "--paths", 3, "--leaves", "--min-confidence", lowest
    for name in "out.parquet", "out.csv":
        run_here("predict", run, tmp_path / "new.csv", *flags, "--out", tmp_path / name)
    assert np.allclose(
        pd.read_parquet(tmp_path / "out.parquet")["probabilities"].tolist(), answers["probabilities"].tolist()
    )
    assert pd.read_csv(tmp_path / "out.csv")["needs_review"].tolist() == answers["needs_review"].tolist()

    question = {"rows": rows.to_dict("records"), "paths": 3, "leaves": True}
    export_predictor(run, out=tmp_path / "export")
    server = start("serve", tmp_path / "export", "--port", 0, "--min-confidence", lowest)
    try:
        address = server.stderr.readline().split()[-1]
        with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as leaving:
            leaving.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        reply = json.load(urlopen(f"{address}/predict", json.dumps(question).encode()))
    finally:
        server.terminate()
    assert "Traceback" not in server.communicate()[1]
    assert reply["predictions"] == answers.assign(id=rows["sku"], confidence=None).to_dict("records")
    assert reply["predictor"] == sha256((tmp_path / "export/predictor.json").read_bytes()).hexdigest()


def test_an_export_says_that_it_holds_the_training_rows(run, tmp_path):
    with pytest.warns(UserWarning, match="holds the features of training rows, which paths"):
        export_predictor(run, out=tmp_path / "export")
    assert load_predictor(tmp_path / "export").predict(NEW).equals(load_predictor(run).predict(NEW))


def test_a_run_of_a_dataframe_resumes_and_refits_and_so_does_its_refit(run, tmp_path):
    assert not drive_request(out=run)
    assert not search(run, taxonomy=run.parent / "list.txt")
    refit_predictor(run, data=pd.concat([HISTORY, NEW[:50]]), out=tmp_path / "v2", quiet=True)
    (tmp_path / "v2").rename(tmp_path / "moved")
    third = refit_predictor(tmp_path / "moved", add=NEW[50:100], out=tmp_path / "v3", quiet=True)
    assert third.manifest.n_rows == len(HISTORY) + 100
    with pytest.raises(InputError, match="no column 'category'"):
        search(tmp_path / "bad", HISTORY.drop(columns="category"))
    assert not (tmp_path / "bad").exists()


def test_the_estimator_takes_a_column_of_text():
    rows = products(CATEGORIES[:4] * 20, 5).assign(price=1.5)
    model = HierarchicalClassifier("linear").fit(rows[["title", "price"]], rows["category"])
    assert model.predict(NEW[:4].assign(price=2)[["title", "price"]]).tolist() == CATEGORIES[:4]
