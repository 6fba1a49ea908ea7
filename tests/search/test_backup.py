"""`--backup` to a folder. tests/cluster has the same against an S3 server."""

import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.driving import InProcess, drive, drive_request, really
from tests.helpers import wait_until
from tune_hmc import InputError, RunError, load_predictor, load_results
from tune_hmc.prediction.saving import files_of
from tune_hmc.runs.artefacts import read_artefact
from tune_hmc.runs.backup import lease, store
from tune_hmc.runs.backup.copying import read_run
from tune_hmc.runs.backup.store import Store
from tune_hmc.runs.record_file import read_record, record_so_far

pytestmark = pytest.mark.usefixtures("quick_backups")


@pytest.fixture
def search(tmp_path):
    def search(out="run", **options):
        flags = {"backup": tmp_path / "copy"}
        return drive(tmp_path / out, models=["mlp", "kernel"], ensemble_size=4, flags=flags, **options)

    return search


def test_the_copy_is_whole_after_every_write_and_gets_no_file_twice(tmp_path, search, monkeypatch):
    write, written, damaged = Store.write, Counter(), []

    def checked_write(self, name, content):
        write(self, name, content)
        written[name] += 1
        if name != lease.FILE_NAME:
            listed = record_so_far(tmp_path / "copy").artefacts.values()
            damaged.extend(folder for folder in listed if not read_artefact(folder, tmp_path / "copy" / folder))

    monkeypatch.setattr(Store, "write", checked_write)
    search(trials=1)
    shutil.rmtree(tmp_path / "run")
    search(trials=6)
    assert not damaged
    assert written["record.sqlite"] > 2
    assert len(list(tmp_path.glob("copy/records/*"))) == 1
    assert {count for name, count in written.items() if name.startswith("artefacts")} == {1}
    assert len(list(tmp_path.glob("copy/artefacts/*/*/*"))) == len(read_record(tmp_path / "run").artefacts)
    assert files_of(load_predictor(tmp_path / "copy")) == files_of(load_predictor(tmp_path / "run"))


def test_an_empty_machine_goes_on_from_the_copy(tmp_path, search):
    jobs = search(stop_after=9)
    shutil.rmtree(tmp_path / "run")
    jobs += drive_request(out=tmp_path / "run", backup=tmp_path / "copy")
    whole = drive(tmp_path / "whole", models=["mlp", "kernel"], ensemble_size=4)
    assert [job.work for job in jobs] == [job.work for job in whole]
    assert read_record(tmp_path / "run").artefacts == read_record(tmp_path / "whole").artefacts
    assert sorted(path.name for path in tmp_path.glob("run/models/*/*")) == ["ensemble", "kernel", "mlp"]
    assert (
        load_results((tmp_path / "copy").as_uri())
        .results["map"]
        .equals(load_results(tmp_path / "whole").results["map"])
    )


def test_a_folder_that_is_behind_its_copy_catches_up(tmp_path, search):
    search("first", stop_after=2)
    drive_request(InProcess(stop_after=3), out=tmp_path / "first", backup="none")  # the copy repeats these, alike
    search("second")
    assert not search("first")
    assert read_record(tmp_path / "first").log == read_record(tmp_path / "second").log


def test_a_run_remembers_its_backup_until_it_is_given_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drive(Path("run"), trials=1, flags={"backup": "copy"})
    monkeypatch.chdir(tmp_path / "run")
    drive_request(out=".", seeds=3)
    drive(Path(), seeds=3, trials=2)
    n_jobs = read_record(tmp_path / "run").n_jobs
    assert read_record(tmp_path / "copy").n_jobs == n_jobs
    drive_request(out=".", trials=3, backup="none")
    drive_request(out=".", trials=4)
    assert read_record(tmp_path / "copy").n_jobs == n_jobs < read_record(tmp_path / "run").n_jobs


def test_two_histories_are_refused_and_both_stay(tmp_path, search):
    search("first", trials=1)
    drive_request(out=tmp_path / "second", backup=tmp_path / "copy", models="linear")
    drive_request(out=tmp_path / "first", backup="none", models="prior")
    before = [read_record(tmp_path / name).log for name in ("first", "copy")]
    with pytest.raises(InputError, match="have each gone on: the folder has 3 finished jobs that the backup lacks"):
        search("first", trials=1)
    assert [read_record(tmp_path / name).log for name in ("first", "copy")] == before


@pytest.mark.parametrize("paused_at", ["records/", "record.sqlite"])
def test_a_driver_that_wakes_in_the_middle_of_a_write_takes_no_job_away(tmp_path, search, monkeypatch, paused_at):
    write, is_paused, wakes = Store.write, threading.Event(), threading.Event()
    first_store = []

    def pausing(self, name, content):
        first_store[:] = first_store or [self]
        if self is first_store[0] and (is_paused.is_set() or name.startswith(paused_at)):
            is_paused.set()
            assert wakes.wait(60)
        if self is not first_store[0] or name != lease.FILE_NAME or not is_paused.is_set():
            write(self, name, content)

    def beside_its_successor(scheduler, job, dataset):
        if not wakes.is_set():
            assert is_paused.wait(60)
            drive(tmp_path / "second", models=["linear"], flags={"backup": tmp_path / "copy"})
            wakes.set()
        return really(scheduler, job, dataset)

    search("first", stop_after=1)
    monkeypatch.setattr(Store, "write", pausing)
    search("first", stop_after=1, do=beside_its_successor)
    assert read_run((tmp_path / "copy").as_uri()).log == read_record(tmp_path / "second").log
    drive_request(out=tmp_path / "third", backup=tmp_path / "copy", models="linear")
    assert read_record(tmp_path / "copy").log == read_record(tmp_path / "second").log


def test_a_write_that_hangs_does_not_hold_the_search(search, monkeypatch, capsys):
    write, ends = store.write_file, threading.Event()
    monkeypatch.setattr(store, "ANSWER_SECONDS", 1)
    monkeypatch.setattr(
        store, "write_file", lambda path, content: write(path, content) if path.name == lease.FILE_NAME else ends.wait()
    )
    try:
        assert len(search(trials=1, seeds=0)) == 2
    finally:
        ends.set()
    assert "fails: no answer within" in capsys.readouterr().err


def test_keys_in_its_address_are_refused_and_not_shown(tmp_path):
    with pytest.raises(InputError, match=r"^s3://\*\*\*@bucket/run: leave the keys out"):
        drive(tmp_path, flags={"backup": "s3://key:sec/ret@bucket/run"})


def test_another_runs_copy_is_never_overwritten(tmp_path, search):
    search(stop_after=1)
    drive(tmp_path / "other", trials=1)
    with pytest.raises(InputError, match="holds another run"):
        search("other")
    assert read_record(tmp_path / "copy").n_jobs == 1


def test_a_live_driver_keeps_a_second_away_and_a_dead_one_does_not(tmp_path, search):
    def beside_a_rival(scheduler, job, dataset):
        with pytest.raises(InputError, match=r"another search, on .*, is using this backup"):
            search("second")
        shutil.copy(tmp_path / "copy" / lease.FILE_NAME, tmp_path)
        return really(scheduler, job, dataset)

    search(stop_after=1, do=beside_a_rival)
    assert not (tmp_path / "second").exists()
    shutil.copy(tmp_path / lease.FILE_NAME, tmp_path / "copy")  # as a kill leaves it
    assert len(search("second", stop_after=1)) == 1


def test_an_outage_is_told_and_stops_only_a_search_that_has_no_record(tmp_path, search, monkeypatch, capsys):
    path, is_down = Store._path, threading.Event()

    def unreliable(self, name):
        if is_down.is_set():
            raise ConnectionError("no route")
        return path(self, name)

    monkeypatch.setattr(Store, "_path", unreliable)
    search(stop_after=1)
    is_down.set()
    with pytest.raises(RunError, match="cannot be reached, and may hold a run"):
        search("empty")
    assert len(search(stop_after=2)) == 2
    assert "lacks the last results" in capsys.readouterr().err

    def recovering(scheduler, job, dataset):
        is_down.clear()
        wait_until(lambda: read_record(tmp_path / "copy").n_jobs >= 3)
        return really(scheduler, job, dataset)

    search(do=recovering)
    said = capsys.readouterr().err
    assert (said.count("fails: no route"), "The backup works again" in said) == (1, True)
    assert read_record(tmp_path / "copy").n_jobs == read_record(tmp_path / "run").n_jobs
