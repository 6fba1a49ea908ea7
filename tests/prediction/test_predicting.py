import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive, drive_request
from tests.helpers import ROOT, TINY_SPACE, run_here
from tune_hmc import InputError, load_dataset, load_predictor, load_results
from tune_hmc.api.predicting import predict_file
from tune_hmc.data.decisions import Decisions
from tune_hmc.features import blocks
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.relations import learnt_relations
from tune_hmc.support.storing import OWN_CHECKSUM, with_index

OWN = f"{ROOT}/examples/my_model.py:Prototypes"
TAGS = {"red": "Fruit > Apple", "green": "Fruit > Pear;Leaf", "brown": "Wood"}
ITEMS = pd.DataFrame(
    {"sku": f"{n:03}", "colour": colour, "size": n * 7 % 5, "tags": TAGS[colour]}
    for n, colour in enumerate([*TAGS] * 30)
)


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicting")
    ITEMS.to_csv(folder / "items.csv", index=False)
    source = {
        "name": "items",
        "train": folder / "items.csv",
        "label_column": "tags",
        "label_separator": ";",
        "keep_columns": "colour",
        "path_separator": " > ",
    }
    parameters = {"lr": 1e-2, "batch_size": 8, "hidden_dim": 32, "layers": 1, "volume_temperature": 1}
    drive(
        folder / "run",
        datasets=[source],
        models=["prior", "mbm", "boxe", OWN],
        parameters=parameters,
        trials=1,
        seeds=1,
        max_epochs=15,
    )
    return folder / "run"


def predicted(predictor, tmp_path, rows, **options):
    rows.to_csv(tmp_path / "new.csv", index=False, sep=";")
    predict_file(predictor, tmp_path / "new.csv", tmp_path / "out.csv", **options)
    return pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)


def uncalibrated(run_folder, model):
    predictor = load_predictor(run_folder, model=model)
    return Predictor(predictor.manifest.model_copy(update={"decisions": Decisions()}), predictor.members)


def test_a_row_of_empty_cells_keeps_its_place_and_odd_values_get_scores(run_folder, tmp_path):
    (tmp_path / "new.csv").write_text("colour,size\nred,1\n,\n\npink,3e38\n")
    with pytest.warns(UserWarning, match="'colour' has values that the model has not seen.*'pink'"):
        predict_file(load_predictor(run_folder, model="mbm"), tmp_path / "new.csv", tmp_path / "out.csv", scores=True)
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out["row"]) == [1, 2, 3]
    assert out.notna().all(axis=None)


def test_only_a_harmful_id_is_guarded(run_folder, tmp_path):
    ids = ["-k0", "+49 30 1", "@ann", "=1+1", "-2+cmd|x", "@SUM(A1)"]
    out = predicted(load_predictor(run_folder, model="mbm"), tmp_path, ITEMS[:6].assign(sku=ids))
    assert list(out["sku"]) == ids[:3] + [f"'{name}" for name in ids[3:]]


def test_the_output_follows_its_name_a_link_and_a_pipe(run_folder, tmp_path):
    predictor, source = load_predictor(run_folder, model="mbm"), run_folder.parent / "items.csv"
    (tmp_path / "link.csv").symlink_to(tmp_path / "target.csv")
    for name in "link.csv", "out.parquet", "out.jsonl.gz":
        predict_file(predictor, source, tmp_path / name)
    for frame in pd.read_parquet(tmp_path / "out.parquet"), pd.read_json(tmp_path / "out.jsonl.gz", lines=True):
        assert list(frame["labels"].map(list)) == list(predictor.predict(ITEMS))
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        piped = pool.submit((tmp_path / "pipe").read_text)
        predict_file(predictor, source, tmp_path / "pipe")
    assert piped.result() == (tmp_path / "target.csv").read_text()
    assert (tmp_path / "link.csv").is_symlink()


def test_ids_order_and_spelling_are_kept_in_chunks(run_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CHUNK_ROWS", 7)
    rows = ITEMS.sample(frac=1, random_state=0)[["size", "sku", "colour"]].assign(extra="x")
    out = predicted(load_predictor(run_folder, model="mbm"), tmp_path, rows.rename(columns=str.upper))
    closed = {"red": "Fruit;Fruit > Apple", "green": "Fruit;Leaf;Fruit > Pear", "brown": "Wood"}
    assert out.to_dict("list") == {"sku": list(rows["sku"]), "labels": list(rows["colour"].map(closed))}


def test_the_default_model_and_its_threshold_come_from_validation(run_folder):
    results, predictor = load_results(run_folder), load_predictor(run_folder)
    (member,) = predictor.manifest.members
    assert member.model == results.best.loc[results.best["valid_map"].idxmax(), "model"] != "prior"
    assert predictor.manifest.threshold == results.record.settings["items", member.model].best.threshold


def test_only_probabilities_are_presented_as_such(run_folder, tmp_path):
    probabilities = (
        predicted(load_predictor(run_folder, model="mbm"), tmp_path, ITEMS, scores=True).set_index("sku").astype(float)
    )
    assert ((probabilities >= 0) & (probabilities <= 1)).all(axis=None)
    assert (probabilities["Fruit"] >= probabilities["Fruit > Pear"]).all()
    assert "Wood" in predicted(load_predictor(run_folder, model="boxe"), tmp_path, ITEMS, scores=True)
    assert "score:Wood" in predicted(uncalibrated(run_folder, "boxe"), tmp_path, ITEMS, scores=True)


def test_scores_that_only_rank_are_centred_before_the_threshold(run_folder):
    predictor = uncalibrated(run_folder, "boxe")
    assert predictor.scores(ITEMS, coherent=False).mean(axis=1).abs().max() < 1e-5
    assert load_results(run_folder).results.set_index("model").loc["boxe", "h_f1"] > 90


def test_a_threshold_is_in_the_units_of_the_scores(run_folder):
    for model in "mbm", "prior":
        predictor = load_predictor(run_folder, model=model)
        expected = (predictor.scores(ITEMS) >= 0.4).sum(axis=1)
        assert predictor.predict(ITEMS, threshold=0.4).map(len).equals(expected)


def test_bad_input_leaves_the_last_output_alone(run_folder, tmp_path):
    predictor = load_predictor(run_folder, model="mbm")
    assert predicted(predictor, tmp_path, ITEMS[:0]).empty
    with pytest.raises(InputError, match="no column 'size'"):
        predicted(predictor, tmp_path, ITEMS.drop(columns="size"))
    assert (tmp_path / "out.csv").read_text() == "sku,labels\n"


def test_own_code_is_run_only_when_it_is_named(run_folder):
    with pytest.raises(InputError, match=r"name its code with --model FILE\.py:Prototypes"):
        load_predictor(run_folder, model="Prototypes")
    assert load_predictor(run_folder, model=OWN).predict(ITEMS[2:3]).to_dict() == {2: ["Wood"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "format 99; upgrade"), ({"hyperparameters": {"novel": 1}}, "novel: unknown key")],
)
def test_a_model_from_a_later_version_is_refused(run_folder, tmp_path, change, message):
    copy = shutil.copytree(run_folder / "models" / "items" / "mbm", tmp_path / "model")
    manifest = json.loads((copy / "predictor.json").read_text())
    del manifest[OWN_CHECKSUM]
    changed = manifest | change | {"members": [manifest["members"][0] | change]}
    (copy / "predictor.json").write_bytes(with_index("index", changed, {})["index"])
    with pytest.raises(InputError, match=message):
        load_predictor(copy)


@pytest.mark.slow
def test_relations_mark_what_the_taxonomy_lacks(run_folder):
    predictor = load_predictor(run_folder, model="mbm")
    relations = learnt_relations(predictor, min_probability=0, per_label=5)
    assert len(relations) == 10
    assert set(relations[relations["in_taxonomy"]][["parent", "child"]].itertuples(index=False)) == set(
        predictor.taxonomy.named_edges
    )
    assert run_here("relations", run_folder)[0].startswith("parent,child,probability,in_taxonomy\n")


def test_sentence_embeddings_label_words_that_training_never_saw(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers", reason="needs the `text` extra, and downloads its default model")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    words = {"Animal/Bird": "robin owl crow duck", "Animal/Fish": "trout cod carp tuna", "Tool": "saw drill axe pliers"}
    rows = [
        {"note": f"a {size} {colour} {word}", "tags": tags}
        for tags in words
        for word in words[tags].split()
        for size in ("small", "large", "common")
        for colour in ("grey", "brown", "dark")
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "notes.csv", index=False)
    source = {"name": "notes", "train": tmp_path / "notes.csv", "label_column": "tags", "text_features": "sentence"}
    parameters = TINY_SPACE["parameters"] | {"batch_size": 8}
    drive(tmp_path / "run", datasets=[source], parameters=parameters, trials=1, seeds=1, max_epochs=10)
    new = pd.DataFrame({"note": ["a small sparrow", "a large salmon", "a common screwdriver"]})
    predictor = load_predictor(tmp_path / "run")
    assert list(predictor.predict(new)) == [["Animal", "Animal/Bird"], ["Animal", "Animal/Fish"], ["Tool"]]
    assert predictor.scores(new[:0]).shape == (0, 4)


def use_sentence_model(monkeypatch, encode):
    """One that needs no download, and finds no text too long."""
    tokens = {"input_ids": [], "offset_mapping": []}
    model = SimpleNamespace(
        encode=encode, tokenizer=lambda text, **_: tokens, max_seq_length=99, prompts={}, default_prompt_name=None
    )
    monkeypatch.setattr("tune_hmc.features.sentences._sentence_model", lambda name, device: model)
    monkeypatch.setattr("tune_hmc.features.hub.pinned", lambda name: name)


def test_a_dataset_is_embedded_once_and_new_rows_are_not_kept(tmp_path, monkeypatch):
    encoded = []

    def encode(texts, **_):
        encoded.extend(texts)
        return [[len(text), text.count("o")] for text in texts]

    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    use_sentence_model(monkeypatch, encode)
    notes = pd.DataFrame({"note": [f"a n{'o' * n}te of mine" for n in range(40)], "tags": ["a/b", "a/c"] * 20})
    notes.to_csv(tmp_path / "notes.csv", index=False)
    source = {"name": "notes", "train": tmp_path / "notes.csv", "label_column": "tags", "text_features": "both"}
    for trials in 1, 2:
        drive(tmp_path / "run", datasets=[source], trials=trials, seeds=1)
    assert encoded == list(notes["note"])
    load_predictor(tmp_path / "run").predict(notes[:5])
    assert len(encoded) == 45
    assert len(list((tmp_path / "cache/sentences").iterdir())) == 1


@pytest.mark.parametrize("text_features", ["sentence", "both"])
def test_the_last_bits_of_embeddings_neither_part_copies_nor_change_the_data(tmp_path, monkeypatch, text_features):
    noise = np.random.RandomState(0)
    use_sentence_model(monkeypatch, lambda texts, **_: [[len(text), 1e-6 * noise.rand()] for text in texts])
    notes = pd.DataFrame({"note": [f"a n{'o' * n}te of mine" for n in range(40)] * 2, "tags": ["a/b", "a/c"] * 40})
    notes.to_csv(tmp_path / "notes.csv", index=False)
    found = []
    for machine in "first", "second":
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / machine)  # noqa: B023
        found.append(load_dataset(tmp_path / "notes.csv", label_column="tags", text_features=text_features))
    assert not found[0].train.features.equals(found[1].train.features)
    assert found[0].fingerprint == found[1].fingerprint
    assert set(found[0].train.features["note[0]"]).isdisjoint(found[0].test.features["note[0]"])


def test_predict_refuses_a_total_and_tells_of_what_is_blank(run_folder, tmp_path):
    predictor, rows = load_predictor(run_folder, model="mbm"), ITEMS[["sku", "colour", "size"]][:4].astype(object)
    with pytest.raises(InputError, match=r"line 6: .* row of totals"):
        predicted(predictor, tmp_path, pd.concat([rows, pd.DataFrame([{"sku": "Total", "size": 7}])]))
    with pytest.warns(UserWarning, match="no row has a value in 'size'"):
        predicted(predictor, tmp_path, rows.assign(size=None))
    with pytest.warns(UserWarning, match="1 row without any feature, first at line 6"):
        predicted(predictor, tmp_path, pd.concat([rows, pd.DataFrame([{"sku": "x"}])]))


@pytest.mark.filterwarnings("error")
def test_a_category_in_another_letter_case_is_the_one_that_was_trained_on(run_folder):
    predictor = load_predictor(run_folder, model="mbm")
    assert predictor.scores(ITEMS.assign(colour=ITEMS["colour"].str.upper())).equals(predictor.scores(ITEMS))


def test_a_moved_table_gets_a_remedy_that_works(run_folder, tmp_path):
    shutil.copy(run_folder.parent / "items.csv", tmp_path)
    source = {"train": tmp_path / "items.csv", "label_column": "tags", "label_separator": ";", "keep_columns": "colour"}
    drive(tmp_path / "run", datasets=[source], trials=1)
    (tmp_path / "items.csv").rename(tmp_path / "moved.csv")
    with pytest.raises(InputError, match="which is gone") as caught:
        drive_request(out=tmp_path / "run")
    (tmp_path / "d.yaml").write_text(str(caught.value).partition("`: ")[2].replace("items.csv", "moved.csv"))
    assert not drive_request(out=tmp_path / "run", datasets=tmp_path / "d.yaml") + drive_request(out=tmp_path / "run")
