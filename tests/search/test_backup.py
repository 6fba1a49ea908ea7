"""`--backup` to a folder. tests/cluster has the same against an S3 server."""

import shutil
import threading
from collections import Counter

import pytest

from tests.driving import drive, drive_request, really
from tests.helpers import wait_until
from tune_hmc import InputError, RunError, load_predictor, load_results
from tune_hmc.prediction.saving import files_of
from tune_hmc.runs.artefacts import read_files
from tune_hmc.runs.backup import lease
from tune_hmc.runs.backup.store import Store
from tune_hmc.runs.record_file import read_record, record_so_far
from tune_hmc.search.watchers import backup


@pytest.fixture(autouse=True)
def quick_clocks(monkeypatch):
    monkeypatch.setattr(backup, "UPLOAD_SECONDS", 0.01)
    for name, seconds in {"RENEWAL_SECONDS": 0.05, "SILENT_SECONDS": 2, "SETTLING_SECONDS": 0}.items():
        monkeypatch.setattr(lease, name, seconds)


@pytest.fixture
def search(tmp_path):
    def search(out="run", **options):
        flags = {"backup": tmp_path / "copy"}
        return drive(tmp_path / out, models=["mlp", "kernel"], ensemble_size=4, flags=flags, **options)

    return search


def test_the_copy_is_whole_after_every_write_and_gets_no_file_twice(tmp_path, search, monkeypatch):
    write, written, damaged = Store.write, Counter(), []

    def checked_write(store, name, content):
        write(store, name, content)
        written[name] += 1
        if name != lease.FILE_NAME:
            listed = record_so_far(tmp_path / "copy").artefacts.values()
            damaged.extend(folder for folder in listed if not read_files(tmp_path / "copy" / folder))

    monkeypatch.setattr(Store, "write", checked_write)
    search(trials=1)
    shutil.rmtree(tmp_path / "run")
    search(trials=6)
    assert not damaged
    assert written["record.sqlite"] > 2
    assert {count for name, count in written.items() if name.startswith("artefacts")} == {1}
    assert len(list(tmp_path.glob("copy/artefacts/*/*/*"))) == len(read_record(tmp_path / "run").artefacts)
    assert files_of(load_predictor(tmp_path / "copy")) == files_of(load_predictor(tmp_path / "run"))


def test_an_empty_machine_goes_on_from_the_copy(tmp_path, search):
    jobs = search(stop_after=9)
    shutil.rmtree(tmp_path / "run")
    jobs += drive_request(out=tmp_path / "run", backup=tmp_path / "copy")
    whole = drive(tmp_path / "whole", models=["mlp", "kernel"], ensemble_size=4)
    assert [job.identity for job in jobs] == [job.identity for job in whole]
    assert read_record(tmp_path / "run").artefacts == read_record(tmp_path / "whole").artefacts
    assert sorted(path.name for path in tmp_path.glob("run/models/*/*")) == ["ensemble", "kernel", "mlp"]
    assert (
        load_results((tmp_path / "copy").as_uri())
        .results["map"]
        .equals(load_results(tmp_path / "whole").results["map"])
    )


def test_a_folder_that_is_behind_its_copy_catches_up_and_keeps_its_old_record(tmp_path, search):
    search("first", stop_after=2)
    search("second")
    assert not search("first")
    assert (tmp_path / "first" / "record.replaced.sqlite").is_file()


def test_another_runs_copy_is_never_overwritten(tmp_path, search):
    search(stop_after=1)
    drive(tmp_path / "other", trials=1)
    with pytest.raises(InputError, match="holds another run"):
        search("other")
    assert read_record(tmp_path / "copy").n_jobs == 1


def test_a_live_driver_keeps_a_second_away_and_a_dead_one_does_not(tmp_path, search):
    def beside_a_rival(campaign, job, dataset):
        with pytest.raises(InputError, match=r"another search, on .*, is using this backup"):
            search("second")
        shutil.copy(tmp_path / "copy" / lease.FILE_NAME, tmp_path)
        return really(campaign, job, dataset)

    search(stop_after=1, do=beside_a_rival)
    assert not (tmp_path / "second").exists()
    shutil.copy(tmp_path / lease.FILE_NAME, tmp_path / "copy")  # as a kill leaves it
    assert len(search("second", stop_after=1)) == 1


def test_an_outage_is_told_and_stops_only_a_search_that_has_no_record(tmp_path, search, monkeypatch, capsys):
    path, is_down = Store._path, threading.Event()

    def unreliable(store, name):
        if is_down.is_set():
            raise ConnectionError("no route")
        return path(store, name)

    monkeypatch.setattr(Store, "_path", unreliable)
    search(stop_after=1)
    is_down.set()
    with pytest.raises(RunError, match="cannot be reached, and may hold a run"):
        search("empty")
    assert len(search(stop_after=2)) == 2
    assert "lacks the last results" in capsys.readouterr().err

    def recovering(campaign, job, dataset):
        is_down.clear()
        wait_until(lambda: read_record(tmp_path / "copy").n_jobs >= 3)
        return really(campaign, job, dataset)

    search(do=recovering)
    said = capsys.readouterr().err
    assert (said.count("fails: no route"), "The backup works again" in said) == (1, True)
    assert read_record(tmp_path / "copy").n_jobs == read_record(tmp_path / "run").n_jobs
