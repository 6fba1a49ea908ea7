"""`search --metrics`, `train --validate` and `predict --seed`."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from tests.driving import drive, drive_request
from tests.helpers import run_here
from tune_hmc import InputError, build_report, load_dataset, load_predictor, load_results, train_model
from tune_hmc.runs.record_file import read_record

METRICS = """
import numpy as np
from sklearn.metrics import average_precision_score

def precision(scores, truth, taxonomy):
    return [100 * average_precision_score(*row) for row in zip(truth, scores)]

def brier(scores, truth, taxonomy):
    return np.mean((scores - truth) ** 2)

brier.lower_is_better = True

def by_label(scores, truth, taxonomy):
    return scores.mean(0)

def silent(scores, truth, taxonomy):
    pass

def wrong(scores, truth):
    return 1

def fickle(scores, truth, taxonomy):
    assert truth[-1].all()
    return 1
"""
BUDGET = {"models": ["mlp", "mvm"], "trials": 1, "seeds": 2}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "metrics.py").write_text(METRICS)
    return tmp_path / "metrics.py"


def test_a_metric_of_ones_own_is_reported_like_a_built_in_one(tmp_path, file):
    datasets = ["synthetic_tree", "synthetic_dag"]
    drive(tmp_path / "run", datasets=datasets, flags={"metrics": f"{file}:precision,{file}:brier,fmax"}, **BUDGET)
    report = build_report(tmp_path / "run").parent
    results = pd.read_csv(report / "results.csv")
    assert list(results["precision"]) == pytest.approx(list(results["map"]), abs=0.01)
    assert all((report / f"cd_{name}.pdf").exists() for name in ("precision", "brier", "fmax"))
    assert "brier ↓" in (report / "tables/scores.md").read_text()
    intervals = pd.read_csv(report / "tables/differences.csv").set_index(["metric", "dataset"])["low"]
    assert list(intervals["precision"]) == pytest.approx(list(intervals["map"]), abs=0.02)


def test_a_metric_that_is_added_or_edited_is_worked_out_for_the_final_runs_so_far(tmp_path, file):
    run = tmp_path / "run"
    drive(run, **BUDGET)
    before = load_results(run).results
    jobs = drive(run, flags={"metrics": f"{file}:brier"}, **BUDGET | {"models": ["mlp"]})
    assert sorted((job.key.seed, job.kind) for job in jobs) == 2 * [(0, "metrics")] + 2 * [(1, "final")]
    first = load_results(run).results
    assert first["map"].equals(before["map"])
    assert not drive(run, **BUDGET)

    file.write_text(METRICS.replace("np.mean", "2 * np.mean"))
    drive_request(out=run)
    assert list(load_results(run).results["brier"]) == pytest.approx(list(2 * first["brier"]))
    file.write_text(METRICS)
    drive(run, stop_after=1, **BUDGET)
    assert load_results(run).results["brier"].count() == 1  # the two versions never share a column
    assert not drive_request(out=run, metrics="none")
    assert "brier" not in load_results(run).results


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{file}:by_label", "one number, or one for each row"),
        ("{file}:silent", "gave no finite number"),
        ("{file}:wrong", r"wrong\(scores, truth, taxonomy\) failed: TypeError"),
        ("{file}:absent", "no function named 'absent'"),
        ("{file}:MAP", "has a column 'map' already"),
        ("fmx", "unknown metric 'fmx'"),
    ],
)
def test_a_bad_metric_is_refused_before_any_trial(tmp_path, file, source, message):
    with pytest.raises(InputError, match=message):
        drive(tmp_path / "run", flags={"metrics": source.format(file=file)})
    assert not (tmp_path / "run").exists()


def test_a_metric_that_fails_later_costs_only_its_column(tmp_path, file, capsys):
    drive(tmp_path / "run", trials=1, flags={"metrics": f"{file}:fickle"})
    assert "metrics.py, line 23: fickle" in capsys.readouterr().err
    assert load_results(tmp_path / "run").results["map"].count() == 2
    assert not drive_request(out=tmp_path / "run")


def test_validating_needs_no_test_rows_and_gives_a_trials_score(tmp_path):
    (trial,) = drive(tmp_path, trials=1, seeds=0)
    dataset = load_dataset("synthetic_tree")
    blind = replace(dataset, test=dataset.test.take([]))
    (space := tmp_path / "empty.yaml").write_text("method: tpe")
    found = train_model(blind, "mlp", space=space, hyperparameters=trial.configuration | {"epochs": 3}, validate=True)
    assert found["valid_map"] == load_results(tmp_path).trials["valid_map"][0]
    assert "map" not in found
    out, _ = run_here("train", "--dataset", "digits", "--model", "linear", "--validate", "--json")
    assert {"valid_map", "valid_fmax", "valid_smin"} < json.loads(out).keys()


def test_every_seed_gives_the_scores_that_were_tested_whether_it_was_kept_or_not(tmp_path):
    drive(tmp_path / "run", trials=1, seeds=3)
    assert {key.seed for key in read_record(tmp_path / "run").artefacts} == {None, 0}
    for seed, tested in enumerate(load_results(tmp_path / "run").results["map"]):
        predictor = load_predictor(tmp_path / "run", seed=seed)
        assert predictor.evaluate("synthetic_tree:test").metrics["map"] == pytest.approx(tested, abs=1e-4)
    arguments = "predict", tmp_path / "run", "synthetic_tree:test", "--scores", "--out", tmp_path / "scores.csv"
    run_here(*arguments, "--seed", 2)
    expected = predictor.scores(load_dataset("synthetic_tree").test.features)
    assert pd.read_csv(tmp_path / "scores.csv", index_col=0).to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)
    assert "no final run with the seed 3; it has 0, 1, 2" in run_here(*arguments, "--seed", 3, expected=2)[1]
