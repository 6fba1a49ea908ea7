"""What commit f4c2c73 wrote must open, resume and predict the same in every later release."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive_request
from tests.helpers import ROOT
from tune_hmc import build_report, load_predictor, load_results, old_formats
from tune_hmc.runs.record_file import read_record

RELEASED = ROOT / "tests" / "runs" / "release_2"
PREDICTIONS = pd.read_csv(RELEASED / "predictions.csv", keep_default_na=False).groupby(["dataset", "model"])
NEW_ROWS = pd.read_csv(RELEASED / "new.csv")
FRAMES = ("trials", "results", "best", "ensembles")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASED, tmp_path / "copy"))
    return folder


def assert_predicts_as_released(path, dataset, model):
    named = {"Wider": f"{RELEASED}/own_model.py:Wider", "default": None}.get(model, model)
    predictor, expected = load_predictor(path, dataset=dataset, model=named), PREDICTIONS.get_group((dataset, model))
    scores = predictor.scores(NEW_ROWS)
    np.testing.assert_allclose(scores, expected[scores.columns], rtol=1e-4, atol=1e-6)
    assert list(predictor.predict(NEW_ROWS).str.join("|")) == list(expected["labels"])


@pytest.mark.parametrize(("dataset", "model"), list(PREDICTIONS.groups))
def test_a_predictor_gives_the_same_predictions(dataset, model):
    assert_predicts_as_released(RELEASED / "finished", dataset, model)
    if model != "default":
        assert_predicts_as_released(RELEASED / "finished" / "models" / dataset / model, dataset, model)


def test_reading_changes_nothing_and_the_report_keeps_its_columns(copy):
    report = build_report(copy / "finished").parent
    assert (copy / "finished/record.sqlite").read_bytes() == (RELEASED / "finished/record.sqlite").read_bytes()
    for name, _, header in (line.partition(": ") for line in (copy / "report_columns.txt").read_text().splitlines()):
        (released,) = csv.reader([header])
        assert list(pd.read_csv(report / name))[: len(released)] == released


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_finished_run_is_migrated_whole_and_has_nothing_left_to_do(copy, monkeypatch, is_killed):
    before, flags = load_results(folder := copy / "finished"), {"space": "space.yaml", "ensemble_size": 4}
    n_artefacts = len(list(folder.glob("*/*/*/**/artefact.json")))
    if is_killed:  # after some artefacts are copied, and before the record changes
        read, calls = old_formats.artefact_files, iter(range(5))
        with monkeypatch.context() as patch, pytest.raises(StopIteration):
            patch.setattr(old_formats, "artefact_files", lambda folder: (next(calls), read(folder))[1])
            drive_request(out=folder, **flags)
    assert not drive_request(out=folder, **flags)
    after = load_results(folder)
    assert all(getattr(after, name).equals(getattr(before, name)) for name in FRAMES)
    assert after.record.ensembles == before.record.ensembles
    assert len(after.record.artefacts) == len(list(folder.glob("artefacts/*/*/*"))) == n_artefacts
    for dataset, model in PREDICTIONS.groups:
        assert_predicts_as_released(folder, dataset, model)


def test_a_half_finished_run_ends_as_the_release_would_have_ended_it(copy):
    before = read_record(folder := copy / "half_finished")
    served = load_predictor(folder).scores(NEW_ROWS)
    drive_request(out=folder, space="space.yaml", models="mbm,mlp", seeds=4)
    assert all(job in read_record(folder).settings["mixed", "mbm"].jobs for job in before.settings["mixed", "mbm"].jobs)
    assert load_predictor(folder, dataset="mixed", model="mbm").scores(NEW_ROWS).equals(served)
    ours, released = load_results(folder), load_results(RELEASED / "finished")
    assert list(ours.ensembles["members"]) == [4] * 4
    both = ours.results.merge(released.results, on=["dataset", "model", "seed"])
    assert len(both) == 8
    assert list(both["map_x"]) == pytest.approx(list(both["map_y"]))
