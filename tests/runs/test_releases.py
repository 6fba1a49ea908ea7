"""What each release stored must open, resume and predict the same in every later one. Never make these files again."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from tests.driving import drive_request
from tests.helpers import ROOT, run_here
from tune_hmc import InputError, build_report, load_dataset, load_predictor, load_results
from tune_hmc.runs import migrations
from tune_hmc.runs.record_file import FORMAT_VERSION, read_record

RELEASES = {number: ROOT / "tests" / "runs" / f"release_{number}" for number in (1, 2, 3, 4)}
FORMAT_1 = ROOT / "tests" / "runs" / "format_1"
PREDICTIONS = {
    number: dict(list(pd.read_csv(folder / "predictions.csv", keep_default_na=False).groupby(["dataset", "model"])))
    for number, folder in RELEASES.items()
}
OWN_FOLDERS = ("export", "export_of_mbm", "refit", "backup", "for_the_ensemble")
ALL_OF_RELEASE_1 = {"datasets": "mixed.yaml", "models": "paper,hmcn-f,mlp,prior,own_model.py:Own,own_model.py:Biased"}


@pytest.fixture
def copy(release, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASES[release], tmp_path / "copy"))
    return folder


def of_release(*numbers):
    return pytest.mark.parametrize("release", numbers or RELEASES)


def new_rows(release):
    return pd.read_csv(RELEASES[release] / "new.csv")


def assert_predicts_as_released(release, path, dataset, model):
    own = f"{RELEASES[release]}/own_model.py"
    named = None if model in ("default", *OWN_FOLDERS) else f"{own}:{model}" if model[0].isupper() else model
    with pytest.warns(UserWarning, match="needs the label frequencies") if model == "Biased" else nullcontext():
        predictor = load_predictor(path, dataset=dataset, model=named, code=[f"{own}:Wider"] * (release > 2))
    rows, expected = new_rows(release), PREDICTIONS[release][dataset, model]
    scores = predictor.scores(rows)
    np.testing.assert_allclose(scores, expected[scores.columns], rtol=1e-4, atol=1e-6)
    assert list(predictor.predict(rows).str.join("|")) == list(expected["labels"])
    if "confidence" in expected:
        np.testing.assert_allclose(predictor.confidence(rows), expected["confidence"], rtol=1e-3)


def assert_same_tables(before, after):
    assert all(
        getattr(after, name).equals(getattr(before, name)) for name in ("trials", "results", "best", "ensembles")
    )


@pytest.mark.parametrize(("release", "dataset", "model"), [(n, *key) for n in RELEASES for key in PREDICTIONS[n]])
def test_a_predictor_gives_the_same_predictions(release, dataset, model):
    folder = RELEASES[release] / (model if model in OWN_FOLDERS else "finished")
    assert_predicts_as_released(release, folder, dataset, model)
    if model not in ("default", *OWN_FOLDERS):
        assert_predicts_as_released(release, folder / "models" / dataset / model, dataset, model)


@pytest.mark.slow
@of_release()
def test_reading_changes_nothing_and_the_report_keeps_its_columns(release, copy):
    report = build_report(copy / "finished").parent
    assert (copy / "finished/record.sqlite").read_bytes() == (RELEASES[release] / "finished/record.sqlite").read_bytes()
    for name, _, header in (line.partition(": ") for line in (copy / "report_columns.txt").read_text().splitlines()):
        (released,) = csv.reader([header])
        assert list(pd.read_csv(report / name))[: len(released)] == released


@pytest.mark.parametrize(
    ("release", "ensemble_size", "n_rows"),
    [(1, 0, [46, 32, 16]), (2, 4, [36, 24, 12]), (3, 4, [42, 28, 14]), (4, 4, [42, 28, 14])],
)
def test_a_finished_run_is_migrated_whole_and_has_nothing_left_to_do(release, copy, ensemble_size, n_rows):
    before = load_results(folder := copy / "finished")
    assert [len(frame) for frame in (before.trials, before.results, before.ensembles)] == n_rows
    for flags in [{}, ALL_OF_RELEASE_1] if release == 1 else [{}]:
        assert not drive_request(out=folder, space="space.yaml", ensemble_size=ensemble_size, **flags)
    with closing(sqlite3.connect(folder / "record.sqlite")) as record:
        assert record.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
    after = load_results(folder)
    assert_same_tables(before, after)
    assert after.record.log == before.record.log
    if release > 2:
        assert (after.record.artefacts, after.record.run.id) == (before.record.artefacts, before.record.run.id)
        assert all(entry.splits and entry.folds for entry in after.record.datasets.values())
    for dataset, model in PREDICTIONS[release]:
        if model not in OWN_FOLDERS:
            assert_predicts_as_released(release, folder, dataset, model)


@of_release(2)
def test_a_migration_that_is_killed_loses_nothing(copy, monkeypatch):
    before, flags = load_results(folder := copy / "finished"), {"space": "space.yaml", "ensemble_size": 4}
    n_artefacts = len(list(folder.glob("*/*/*/**/artefact.json")))
    read, calls = migrations.artefact_files, iter(range(5))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):  # after some artefacts have been copied
        patch.setattr(migrations, "artefact_files", lambda folder: (next(calls), read(folder))[1])
        drive_request(out=folder, **flags)
    assert not drive_request(out=folder, **flags)
    assert_same_tables(before, after := load_results(folder))
    assert len(after.record.artefacts) == len(list(folder.glob("artefacts/*/*/*"))) == n_artefacts


@of_release()
def test_a_half_finished_run_ends_as_the_release_would_have_ended_it(release, copy):
    before = read_record(folder := copy / "half_finished")
    begun = next(setting.entry for setting in before.settings.values() if setting.results)
    served = load_predictor(folder).scores(new_rows(release))
    datasets = {"datasets": "mixed.yaml"} if release == 1 else {}
    drive_request(out=folder, space="space.yaml", models="mbm,mlp", seeds=4, **datasets)
    after = load_results(folder)
    assert after.record.log[: len(before.log)] == before.log
    assert after.record.datasets["mixed"].fingerprint.items() >= before.datasets["mixed"].fingerprint.items()
    n_settings = 2 if release == 1 else 4
    assert (len(after.trials), list(after.ensembles["members"])) == (3 * n_settings, [4] * n_settings)
    assert load_predictor(folder, dataset=begun.dataset, model=begun.model).scores(new_rows(release)).equals(served)
    # The release ran the same search to its end in the other folder.
    both = after.results.merge(load_results(RELEASES[release] / "finished").results, on=["dataset", "model", "seed"])
    if release == 3:  # whose folds shared their random numbers, so that only its own trials give its winners
        both = both[(both["dataset"] == begun.dataset) & (both["model"] == begun.model)]
    assert len(both) == (2 if release == 3 else 2 * n_settings)
    assert list(both["map_x"]) == pytest.approx(list(both["map_y"]))


@pytest.mark.slow
@of_release(1)
def test_the_winners_of_an_old_run_are_repeated_on_its_own_splits(copy):
    drive_request(out="half_finished", space="space.yaml", datasets="mixed.yaml", models="mbm")
    drive_request(out="again", space=build_report("half_finished").with_name("best.yaml"), seeds=1)
    drive_request(out="new", space="space.yaml", datasets="mixed.yaml", seeds=0)
    old, again, new = (
        read_record(copy / name).datasets["mixed"].fingerprint for name in ("half_finished", "again", "new")
    )
    assert again == old != new


@of_release(3)
def test_a_run_whose_files_are_now_read_otherwise_is_refused_but_still_predicts(release, copy):
    with closing(sqlite3.connect("finished/record.sqlite")) as record, record:
        record.execute("UPDATE datasets SET body = json_set(body, '$.fingerprint.columns', 'as it was read then')")
    with pytest.raises(InputError, match=r"reads it otherwise \(columns\).* start a new run"):
        drive_request(out="finished", space="space.yaml")
    assert_predicts_as_released(release, copy / "finished", "mixed", "default")


@of_release(1)
def test_a_finished_run_gets_the_ensemble_that_its_release_lacked_and_keeps_its_results(copy):
    before = load_results(folder := copy / "finished")
    drive_request(out=folder, space="space.yaml", datasets="mixed.yaml", models="mlp")
    after = load_results(folder)
    assert all(getattr(after, name).equals(getattr(before, name)) for name in ("trials", "ensembles"))
    assert after.results["map"].equals(before.results["map"])
    assert len(after.record.last_selection("mixed").offered) == 11


@of_release(1)
def test_a_predictor_that_lacked_its_label_frequencies_can_be_made_again(copy, recwarn):
    shutil.rmtree(copy / "finished/models/mixed/Biased")
    assert len(drive_request(out="finished", space="space.yaml", ensemble_size=0, **ALL_OF_RELEASE_1)) == 1
    scores = load_predictor("finished", dataset="mixed", model="own_model.py:Biased").scores(new_rows(1))
    assert not [warning for warning in recwarn if "frequencies" in str(warning.message)]
    assert scores["Rare"].mean() < PREDICTIONS[1]["mixed", "Biased"]["Rare"].mean() / 2


@of_release(3)
def test_a_changed_threshold_is_refused_where_its_run_has_the_checksum(copy):
    path = copy / "finished/models/mixed/mlp/predictor.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"threshold": 0.1}))
    with pytest.raises(InputError, match="is damaged or was edited"):
        load_predictor(path.parent)


@of_release(3, 4)
def test_a_backup_is_restored_and_kept_up(release, copy, quick_backups):
    flags = {"space": "space.yaml", "models": "linear,own_model.py:Wider", "trials": 1, "backup": "backup"}
    assert not drive_request(out="restored", **flags)
    assert read_record(copy / "restored").log == read_record(RELEASES[release] / "backup").log
    assert_predicts_as_released(release, copy / "restored", "mixed", "backup")
    drive_request(out="restored", seeds=3)
    assert list(load_results((copy / "backup").as_uri()).ensembles["members"]) == [3] * 4


@of_release(4)
def test_a_search_for_the_ensemble_goes_on(copy):
    flags = {"out": "for_the_ensemble", "space": "aim.yaml", "models": "mlp,linear,whitened"}
    before = read_record(copy / "for_the_ensemble").last_selection("mixed")
    assert not drive_request(**flags)
    drive_request(trials=5, **flags)
    assert read_record(copy / "for_the_ensemble").last_selection("mixed").score >= before.score


@of_release(4)
def test_the_versions_of_a_sweep_keep_their_names_and_a_further_edit_gets_the_next(copy):
    flags = {"out": "versions", "space": "sweep.yaml", "models": "mlp,own_model.py:Wider", "trials": 1, "seeds": 1}
    before = load_results("versions", models="all")
    assert not drive_request(**flags)
    assert_same_tables(before, load_results("versions", models="all"))
    code = (copy / "own_model.py").read_text()
    (copy / "own_model.py").write_text(code.replace("2 * hyper", "3 * hyper"))
    assert {job.model.name for job in drive_request(**flags) if job.kind == "trial"} == {
        "Wider[train_share=0.5]",
        "Wider[train_share=1]",
    }
    released = pd.read_csv("versions.csv")
    for version, column in (1, "Wider@1[train_share=0.5]"), (2, "Wider[train_share=0.5]"):
        own = {
            "model": f"Wider@{version}[train_share=0.5]",
            "code": [f"versions/code/Wider@{version}/own_model.py:Wider"],
        }
        scores = load_predictor("versions", dataset="mixed", **own).scores(new_rows(4))
        np.testing.assert_allclose(scores.stack(), released[column], rtol=1e-4)


@of_release(1)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_record_gets_a_message(copy, share):
    record = copy / "finished" / "record.sqlite"
    record.write_bytes(content := record.read_bytes()[: int(share * record.stat().st_size)])
    with pytest.raises(InputError, match=r"record\.sqlite cannot be read"):
        load_results(record.parent)
    assert "cannot be read" in run_here("search", "--space", "space.yaml", "--out", record.parent, expected=2)[1]
    assert record.read_bytes() == content


def test_the_first_record_opens_whole(tmp_path):
    results = load_results(FORMAT_1)
    assert [len(frame) for frame in (results.trials, results.results, results.best, results.ensembles)] == [2, 2, 1, 1]
    assert "MBM-T" in build_report(FORMAT_1, out=tmp_path).read_text()


def test_the_first_predictor_still_gives_its_recorded_score():
    dataset, results = load_dataset("synthetic_tree"), load_results(FORMAT_1)
    scores = load_predictor(FORMAT_1).scores(dataset.test.features, coherent=False)
    found = 100 * average_precision_score(dataset.test.labels.toarray(), scores, average="samples")
    assert found == pytest.approx(results.results["map"][0], abs=0.01)


def test_a_later_format_is_refused(tmp_path):
    shutil.copy(FORMAT_1 / "record.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "record.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99; upgrade"):
        load_results(tmp_path)
