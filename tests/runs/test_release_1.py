"""What commit 87ccca7 wrote must open, resume and predict the same in every later release."""

import csv
import shutil
import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive_request
from tests.helpers import RELEASED, run_here
from tune_hmc import InputError, build_report, load_predictor, load_results
from tune_hmc.runs.record_file import FORMAT_VERSION, read_record

PREDICTIONS = pd.read_csv(RELEASED / "predictions.csv", keep_default_na=False).groupby(["dataset", "model"])
NEW_ROWS = pd.read_csv(RELEASED / "new.csv")
ALL_MODELS = "paper,hmcn-f,mlp,prior,own_model.py:Own,own_model.py:Biased"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASED, tmp_path / "copy"))
    return folder


def assert_predicts_as_released(path, dataset, model):
    named = f"{RELEASED}/own_model.py:{model}" if model[0].isupper() else model
    with pytest.warns(UserWarning, match="needs the label frequencies") if model == "Biased" else nullcontext():
        predictor = load_predictor(path, dataset=dataset, model=named)
    expected, scores = PREDICTIONS.get_group((dataset, model)), predictor.scores(NEW_ROWS)
    np.testing.assert_allclose(scores, expected[scores.columns], rtol=1e-4, atol=1e-6)
    assert list(predictor.predict(NEW_ROWS).str.join("|")) == list(expected["labels"])


@pytest.mark.parametrize(("dataset", "model"), list(PREDICTIONS.groups))
def test_a_predictor_gives_the_same_predictions(dataset, model):
    for path in RELEASED / "finished", RELEASED / "finished" / "models" / dataset / model:
        assert_predicts_as_released(path, dataset, model)


def test_reading_changes_nothing_and_the_report_keeps_its_columns(copy):
    report = build_report(copy / "finished").parent
    assert (copy / "finished/record.sqlite").read_bytes() == (RELEASED / "finished/record.sqlite").read_bytes()
    for name, _, header in (line.partition(": ") for line in (copy / "report_columns.txt").read_text().splitlines()):
        (released,) = csv.reader([header])
        assert list(pd.read_csv(report / name))[: len(released)] == released


def test_a_finished_run_is_migrated_whole_and_has_nothing_left_to_do(copy):
    before = load_results(folder := copy / "finished")
    assert [len(frame) for frame in (before.trials, before.results, before.best, before.ensembles)] == [46, 32, 16, 16]
    assert not drive_request(out=folder, space="space.yaml", ensemble_size=0)
    assert not drive_request(out=folder, space="space.yaml", datasets="mixed.yaml", models=ALL_MODELS, ensemble_size=0)
    with closing(sqlite3.connect(folder / "record.sqlite")) as record:
        assert record.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
    after = load_results(folder)
    assert all(getattr(after, name).equals(getattr(before, name)) for name in ("trials", "results", "ensembles"))
    for dataset, model in PREDICTIONS.groups:
        assert_predicts_as_released(folder, dataset, model)


def test_a_finished_run_gets_the_ensemble_that_its_release_lacked_and_keeps_its_results(copy):
    before = load_results(folder := copy / "finished")
    drive_request(out=folder, space="space.yaml", datasets="mixed.yaml", models="mlp")
    after = load_results(folder)
    assert all(getattr(after, name).equals(getattr(before, name)) for name in ("trials", "results", "ensembles"))
    assert len(after.record.last_selection("mixed").offered) == 11


def test_a_predictor_that_lacked_its_label_frequencies_can_be_made_again(copy, recwarn):
    shutil.rmtree(copy / "finished/models/mixed/Biased")
    flags = {"space": "space.yaml", "datasets": "mixed.yaml", "models": ALL_MODELS, "ensemble_size": 0}
    assert len(drive_request(out=copy / "finished", **flags)) == 1
    scores = load_predictor(copy / "finished", dataset="mixed", model="own_model.py:Biased").scores(NEW_ROWS)
    assert not [warning for warning in recwarn if "frequencies" in str(warning.message)]
    assert scores["Rare"].mean() < PREDICTIONS.get_group(("mixed", "Biased"))["Rare"].mean() / 2


def test_a_half_finished_run_resumes_on_its_own_split(copy):
    before = read_record(folder := copy / "half_finished")
    served = load_predictor(folder).scores(NEW_ROWS)
    drive_request(space="space.yaml", out=folder, datasets="mixed.yaml", models="mbm,mlp", seeds=4)
    after = read_record(folder)
    assert all(job in after.settings["mixed", "mbm"].jobs for job in before.settings["mixed", "mbm"].jobs)
    assert after.datasets["mixed"].fingerprint.items() > before.datasets["mixed"].fingerprint.items()
    results = load_results(folder)
    assert (len(results.trials), len(results.results), list(results.ensembles["members"])) == (6, 8, [4, 4])
    assert load_predictor(folder, model="mbm").scores(NEW_ROWS).equals(served)
    # The release ran the same search to its end in the other folder.
    released = load_results(RELEASED / "finished").results.query("dataset == 'mixed' and model == 'mlp'")
    assert list(results.results.query("model == 'mlp'")["map"][:2]) == pytest.approx(list(released["map"]))

    drive_request(out=copy / "again", space=build_report(folder).with_name("best.yaml"), seeds=1)
    drive_request(out=copy / "new", space="space.yaml", datasets="mixed.yaml", seeds=0)
    again, new = (read_record(copy / name).datasets["mixed"].fingerprint for name in ("again", "new"))
    assert again == after.datasets["mixed"].fingerprint != new


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_record_gets_a_message(copy, share):
    record = copy / "finished" / "record.sqlite"
    record.write_bytes(content := record.read_bytes()[: int(share * record.stat().st_size)])
    with pytest.raises(InputError, match=r"record\.sqlite cannot be read"):
        load_results(record.parent)
    assert "cannot be read" in run_here("search", "--space", "space.yaml", "--out", record.parent, expected=2)[1]
    assert record.read_bytes() == content
