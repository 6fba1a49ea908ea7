"""What commit 7b24956 wrote must open, resume and predict the same in every later release."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive_request
from tests.helpers import ROOT
from tune_hmc import InputError, build_report, load_predictor, load_results
from tune_hmc.runs.record_file import read_record

RELEASED = ROOT / "tests" / "runs" / "release_3"
PREDICTIONS = pd.read_csv(RELEASED / "predictions.csv", keep_default_na=False).groupby(["dataset", "model"])
NEW_ROWS = pd.read_csv(RELEASED / "new.csv")
FOLDERS = ("export", "export_of_mbm", "refit", "backup")
IN_THE_RUN = [key for key in PREDICTIONS.groups if key[1] not in FOLDERS]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASED, tmp_path / "copy"))
    return folder


def assert_predicts_as_released(path, dataset, model):
    named = None if model in ("default", *FOLDERS) else model
    predictor = load_predictor(path, dataset=dataset, model=named, code=[f"{RELEASED}/own_model.py:Wider"])
    expected, scores = PREDICTIONS.get_group((dataset, model)), predictor.scores(NEW_ROWS)
    np.testing.assert_allclose(scores, expected[scores.columns], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(predictor.confidence(NEW_ROWS), expected["confidence"], rtol=1e-3)
    assert list(predictor.predict(NEW_ROWS).str.join("|")) == list(expected["labels"])


@pytest.mark.parametrize(("dataset", "model"), list(PREDICTIONS.groups))
def test_a_predictor_gives_the_same_predictions(dataset, model):
    assert_predicts_as_released(RELEASED / (model if model in FOLDERS else "finished"), dataset, model)
    if model not in ("default", *FOLDERS):
        assert_predicts_as_released(RELEASED / "finished" / "models" / dataset / model, dataset, model)


def test_a_changed_threshold_is_refused_where_its_run_has_the_checksum(copy):
    path = copy / "finished/models/mixed/mlp/predictor.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"threshold": 0.1}))
    with pytest.raises(InputError, match="is damaged or was edited"):
        load_predictor(path.parent)


def test_reading_changes_nothing_and_the_report_keeps_its_columns(copy):
    report = build_report(copy / "finished").parent
    assert (copy / "finished/record.sqlite").read_bytes() == (RELEASED / "finished/record.sqlite").read_bytes()
    for name, _, header in (line.partition(": ") for line in (copy / "report_columns.txt").read_text().splitlines()):
        (released,) = csv.reader([header])
        assert list(pd.read_csv(report / name))[: len(released)] == released


def test_a_finished_run_is_migrated_whole_and_has_nothing_left_to_do(copy):
    before = load_results(folder := copy / "finished")
    assert [len(frame) for frame in (before.trials, before.results, before.ensembles)] == [42, 28, 14]
    assert not drive_request(out=folder, space="space.yaml", ensemble_size=4)
    after = read_record(folder)
    assert (after.log, after.artefacts, after.run.id) == (
        before.record.log,
        before.record.artefacts,
        before.record.run.id,
    )
    assert all(entry.splits and entry.folds for entry in after.datasets.values())
    for dataset, model in IN_THE_RUN:
        assert_predicts_as_released(folder, dataset, model)


def test_a_half_finished_run_goes_on(copy):
    before = read_record(folder := copy / "half_finished")
    drive_request(out=folder, space="space.yaml", models="mbm,mlp", seeds=4)
    after = load_results(folder)
    assert after.record.log[: len(before.log)] == before.log
    assert (len(after.trials), list(after.ensembles["members"])) == (12, [4] * 4)
    # The release ran this setting's final runs in the other folder too.
    begun = next(setting.entry for setting in before.settings.values() if setting.results)
    both = after.results.merge(load_results(RELEASED / "finished").results, on=["dataset", "model", "seed"])
    both = both[(both["dataset"] == begun.dataset) & (both["model"] == begun.model)]
    assert (len(both), list(both["map_x"])) == (2, pytest.approx(list(both["map_y"])))


def test_a_backup_is_restored_and_kept_up(copy, quick_backups):
    flags = {"space": "space.yaml", "models": "linear,own_model.py:Wider", "trials": 1, "backup": "backup"}
    assert not drive_request(out="restored", **flags)
    assert read_record(copy / "restored").log == read_record(RELEASED / "backup").log
    assert_predicts_as_released(copy / "restored", "mixed", "backup")
    drive_request(out="restored", seeds=3)
    assert list(load_results((copy / "backup").as_uri()).ensembles["members"]) == [3] * 4
