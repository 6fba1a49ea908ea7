"""Real pretrained models, frozen and fine-tuned. They need the `text` extra, and download MiniLM and E5."""

import os
import re

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from tests.driving import drive
from tests.helpers import TINY_SPACE, run, write_space
from tune_hmc import InputError, load_dataset, load_predictor
from tune_hmc.features.sentences import with_embeddings

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow
MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
WORDS = {"Animal/Bird": "robin owl crow duck", "Animal/Fish": "trout cod carp tuna", "Tool": "saw drill axe pliers"}


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    rows = [
        {"note": f"a {size} {colour} {word}", "labels": labels}
        for labels in WORDS
        for word in WORDS[labels].split()
        for size in ("small", "large")
        for colour in ("grey", "brown", "dark")
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "notes.csv", index=False)
    return tmp_path / "notes.csv"


def test_the_end_of_a_long_text_counts_except_for_old_predictors(notes):
    rows, start = pd.read_csv(notes), "and so on " * 100
    rows[::6].assign(note=start + rows["note"]).to_csv(notes, index=False)
    dataset = load_dataset(notes, label_column="labels", text_features="sentence")
    for schema, ends_count in (dataset.schema, True), (dataset.schema.model_copy(update={"embedder": None}), False):
        vectors = with_embeddings(dataset.train.features[["note"]], schema).filter(like="note[")
        assert (vectors.std().max() > 1e-4) == ends_count
        assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)


def test_the_revision_is_pinned_and_e5_gets_its_prompt(notes):
    from sentence_transformers import SentenceTransformer

    dataset = load_dataset(notes, label_column="labels", text_features="sentence", sentence_model=E5)
    assert re.fullmatch(f"{E5}@[0-9a-f]{{40}}", dataset.schema.embedder.model)
    row = dataset.train.features.iloc[0]
    assert list(row[1:]) == pytest.approx(SentenceTransformer(E5).encode(f"query: {row['note']}"), abs=1e-5)


@pytest.mark.parametrize("model", ["mbm", "hmcn-f"])
def test_any_network_fine_tunes_a_transformer_and_predicts_without_the_hub(notes, tmp_path, monkeypatch, model):
    parameters = TINY_SPACE["parameters"] | {"pretrained": MINILM, "batch_size": 8, "lr": 0.01, "hidden_dim": 32}
    drive(
        tmp_path / "run",
        datasets=[{"train": notes, "label_column": "labels"}],
        models=[model],
        parameters=parameters,
        trials=1,
        seeds=1,
        max_epochs=3,
    )
    (weights,) = (tmp_path / "run/models").rglob("weights.safetensors")
    name, before = "encoder.layer.0.output.dense.weight", transformers.AutoModel.from_pretrained(MINILM).state_dict()
    assert 1e-5 < np.abs(load_file(weights)[f"transformer.{name}"] - before[name].numpy()).max() < 0.01
    for loader in transformers.AutoModel, transformers.AutoConfig, transformers.AutoTokenizer:
        monkeypatch.setattr(loader, "from_pretrained", None)
    new = pd.DataFrame({"note": ["a small sparrow", "a large salmon", "a grey screwdriver"]})
    predictor = load_predictor(tmp_path / "run")
    assert list(predictor.scores(new)[list(WORDS)].idxmax(axis=1)) == list(WORDS)
    assert predictor.scores(new[:0]).shape == (0, 4)


def test_a_model_that_cannot_be_loaded_is_named_before_the_search(notes, tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        drive(
            tmp_path / "run",
            datasets=[{"train": notes, "label_column": "labels"}],
            parameters={"pretrained": str(tmp_path)},
        )


def test_a_node_without_internet_searches_once_download_has_run(notes, tmp_path):
    dataset = {"train": str(notes), "label_column": "labels"}
    datasets = [dataset, dataset | {"name": "frozen", "text_features": "sentence"}]
    keys = {"parameters": TINY_SPACE["parameters"] | {"pretrained": MINILM}, "trials": 1, "seeds": 0, "max_epochs": 1}
    online = os.environ | {"HF_HOME": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    offline = online | {"HF_HUB_OFFLINE": "1"}
    search = "search", "--space", write_space(tmp_path, datasets=datasets[:1], **keys), "--out", tmp_path / "run"
    assert "tune-hmc download" in run(*search, env=offline, expected=2)[1]
    assert not (tmp_path / "run").exists()
    run("download", "--space", write_space(tmp_path, datasets=datasets, **keys), env=online)
    run(*search, env=offline)
