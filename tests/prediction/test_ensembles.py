"""A dataset's ensemble, the decisions that validation gives a predictor, and `evaluate`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import average_precision_score, f1_score, precision_recall_fscore_support

from tests.driving import drive
from tests.helpers import TINY_SPACE, run_here
from tune_hmc import InputError, load_dataset, load_predictor, load_results
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs.record_file import read_record

MADE = make_dataset(n_rows=2400, n_labels=16, n_features=8)
MODELS = ["mlp", "boxe", "linear", "kernel", "forest"]


def search(folder, data, **changes):
    source = {"name": "d", "label_column": "tags", "partial_taxonomy": True, "taxonomy": data / "taxonomy.csv"}
    source |= {split: data / f"{split}.csv" for split in MADE.splits}
    parameters = TINY_SPACE["parameters"] | {"batch_size": 64, "lr": 0.02, "trees": 20}
    rules = {"models": MODELS, "trials": 1, "ensemble_size": 12, "parameters": parameters, "max_epochs": 6}
    return drive(folder, datasets=[source], **rules | changes)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("ensembles"), np.array(MADE.taxonomy.labels)
    for name, split in MADE.splits.items():
        noisy = (
            split.features + np.random.RandomState(0).normal(0, 1, split.features.shape) * split.features.std().mean()
        )
        noisy.assign(tags=["|".join(names[row]) for row in split.labels.toarray()]).to_csv(
            folder / f"{name}.csv", index=False
        )
    pd.DataFrame(MADE.taxonomy.named_edges, columns=["parent", "child"]).to_csv(folder / "taxonomy.csv", index=False)
    search(folder / "run", folder)
    return folder


def indicators(predictor, label_sets):
    return np.array([[label in names for label in predictor.taxonomy.labels] for names in label_sets])


def rows_and_truth(data, predictor, split="test"):
    rows = pd.read_csv(data / f"{split}.csv")
    return rows, indicators(predictor, rows["tags"].str.split("|"))


def test_the_ensemble_is_served_where_it_wins_and_stays_out_of_the_ranks(data):
    record, predictor = read_record(data / "run"), load_predictor(data / "run")
    ensemble = record.ensembles["d"]
    assert ensemble.score > max(setting.best.score for setting in record.settings.values())
    assert [(member.model, member.seed, member.weight) for member in predictor.manifest.members] == [
        (part.model, part.seed, part.weight) for part in ensemble.members
    ]
    assert len(ensemble.weights) == len(ensemble.members) / 2 > 1
    assert set(load_results(data / "run").results["model"]) == set(MODELS)
    rows, truth = rows_and_truth(data, predictor)
    found = average_precision_score(truth, predictor.scores(rows, coherent=False), average="samples")
    assert 100 * found == pytest.approx(ensemble.metrics["map"], abs=1e-3)


def test_the_ensemble_is_coherent_as_it_is_scored(data):
    record = read_record(data / "run")
    assert record.ensembles["d"].metrics["cv"] == 0
    assert record.settings["d", "kernel"].results[0].metrics["cv"] > 0


def test_an_ensemble_is_chosen_from_each_rows_best_scores_where_there_are_too_many(data, tmp_path, monkeypatch):
    monkeypatch.setattr("tune_hmc.learners.scored.MAX_WHOLE_CELLS", 100)
    monkeypatch.setattr("tune_hmc.learners.scored.N_BEST", 5)
    search(tmp_path, data, models=["linear", "kernel"], seeds=1)
    assert {load_file(file)["scores"].shape[1] for file in tmp_path.rglob("validation.safetensors")} == {5}
    record = read_record(tmp_path)
    assert record.ensembles["d"].score >= max(setting.best.score for setting in record.settings.values()) - 1


def test_it_is_bounded_remade_and_never_stale(data, tmp_path):
    folder = shutil.copytree(data / "run", tmp_path / "run")
    assert [job.kind for job in search(folder, data, ensemble_size=2)] == ["selection", "ensemble"]
    assert len(load_predictor(folder, model="ensemble").members) == 2
    for kind in "models", "artefacts":
        shutil.rmtree(folder / kind / "d/ensemble")
    with pytest.raises(InputError, match=r"no saved model .*search --out"):
        load_predictor(folder)
    search(folder, data)
    assert len(load_predictor(folder).members) > 2
    search(folder, data, trials=8, models=["kernel"], ensemble_size=0)
    with pytest.raises(InputError, match="has no ensemble"):
        load_predictor(folder, model="ensemble")


@pytest.mark.parametrize("model", [*MODELS, "ensemble"])
def test_probabilities_are_calibrated_and_coherent_and_a_precision_holds(data, model):
    predictor = load_predictor(data / "run", model=model)
    rows, truth = rows_and_truth(data, predictor)
    chances = predictor.scores(rows)
    assert all((chances[parent] >= chances[child]).all() for parent, child in predictor.taxonomy.named_edges)
    for low, high in (0, 0.1), (0.1, 0.5), (0.5, 1):
        cells = ((chances >= low) & (chances <= high)).to_numpy()
        assert truth[cells].mean() == pytest.approx(chances.to_numpy()[cells].mean(), abs=0.08)
    assert truth[indicators(predictor, predictor.predict(rows, precision=0.8))].mean() == pytest.approx(0.8, abs=0.08)


def test_the_top_labels_and_the_deepest(data):
    predictor = load_predictor(data / "run")
    rows, edges = rows_and_truth(data, predictor)[0], predictor.taxonomy.named_edges
    assert list(predictor.predict(rows, top_k=3)) == [
        list(row.nlargest(3).index) for _, row in predictor.scores(rows).iterrows()
    ]
    deepest = [[a for a in names if not any((a, b) in edges for b in names)] for names in predictor.predict(rows)]
    assert list(predictor.predict(rows, leaves=True)) == deepest
    assert {names[0] for names in predictor.predict(rows, top_k=1, leaves=True)}.isdisjoint(dict(edges))


def test_macro_f1_gets_a_threshold_per_label(data, tmp_path):
    search(tmp_path, data, models=["linear"], objective="macro_f1", seeds=1)
    predictor = load_predictor(tmp_path)
    rows, truth = rows_and_truth(data, predictor)
    predicted = indicators(predictor, label_sets := predictor.predict(rows))
    assert len(set(predictor.manifest.decisions.label_thresholds)) > 5
    assert all(a in names for names in label_sets for a, b in predictor.taxonomy.named_edges if b in names)
    assert 100 * f1_score(truth, predicted, average="macro") == pytest.approx(
        load_results(tmp_path).results["macro_f1"][0]
    )


@pytest.mark.slow
def test_evaluate_agrees_with_the_run_and_with_scikit_learn(data, tmp_path):
    predictor = load_predictor(data / "run", model="mlp")
    rows, truth = rows_and_truth(data, predictor)
    rows.to_csv(tmp_path / "new.tsv", sep="\t")
    out, said = run_here("evaluate", data / "run", tmp_path / "new.tsv", "--model", "mlp", "--json", "--out", tmp_path)
    recorded = load_results(data / "run").results.query("model == 'mlp' and seed == 0").iloc[0]
    for key in "map", "cmap", "cv", "auprc", "micro_f1", "macro_f1", "calibration_error", "threshold":
        assert json.loads(out)[key] == pytest.approx(recorded[key], abs=1e-3)
    novel = predictor.evaluate(rows.assign(tags=rows["tags"].where(rows.index > 2, rows["tags"] + "|novel")))
    assert (novel.unknown_labels, novel.metrics["map"] < recorded["map"]) == ({"novel": 3}, True)
    assert "With mlp" in said
    labels = pd.read_csv(tmp_path / "labels.csv").fillna({"precision": 0})
    precision, recall, _, support = precision_recall_fscore_support(
        truth, indicators(predictor, predictor.predict(rows)), zero_division=0
    )
    np.testing.assert_allclose(labels[["support", "precision", "recall"]].T, [support, 100 * precision, 100 * recall])
    assert pd.read_csv(tmp_path / "levels.csv")["support"].sum() == truth.sum()
    assert "confused_with" in run_here("evaluate", data / "run", data / "test.csv")[0]


@pytest.mark.slow
def test_loading_imports_neither_ray_nor_optuna(data):
    program = "import sys, tune_hmc; tune_hmc.load_predictor(sys.argv[1]); print({'ray', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program, data / "run"], text=True) == "set()\n"


@pytest.mark.parametrize("model", ["mbm", "hmcn-f", "linear", "kernel", "forest"])
def test_wide_sparse_text_goes_the_whole_way(tmp_path, monkeypatch, model):
    monkeypatch.setattr("tune_hmc.features.blocks.MAX_DENSE_WIDTH", 50)
    monkeypatch.setattr("tune_hmc.features.blocks.MAX_DENSE_CELLS", 50)
    monkeypatch.setattr("tune_hmc.learners.classic.kernel.MAX_EXACT_ROWS", 50)
    random, stems = np.random.RandomState(0), {"tree/oak": "acorn", "tree/elm": "samara", "tool/saw": "teeth"}
    rows = [
        (f"{stems[tag]}{random.randint(9)} and w{random.randint(400)}", random.rand(), tag) for tag in [*stems] * 70
    ]
    pd.DataFrame(rows, columns=["text", "size", "tags"]).to_csv(tmp_path / "t.csv", index=False)
    parameters = {
        "lr": 0.02,
        "batch_size": 16,
        "hidden_dim": 16,
        "layers": 1,
        "char_ngrams": 4,
        "word_ngrams": 2,
        "trees": 20,
    }
    parameters |= {"volume_temperature": 0.5, "label_lr_factor": 1, "width_lr_factor": 3}
    parameters["label_init_scale"] = 2  # or so few boxes may all hold every row from the start, which gives no gradient
    source = {"name": "t", "train": tmp_path / "t.csv", "label_column": "tags"}
    drive(tmp_path, datasets=[source], models=[model], parameters=parameters, trials=1, seeds=1, max_epochs=12)
    found = load_predictor(tmp_path).evaluate(tmp_path / "t.csv", include_seen=True)
    assert found.metrics["map"] > 97
    assert found.rows == len(rows) == sum(map(len, load_dataset(source["train"], label_column="tags").splits.values()))
