"""The scheduling logic with the real record, trainer and studies, but in this process and without Ray."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.driving import InProcess, drive, drive_request, really
from tests.helpers import TEST_MODELS, TINY_SPACE, write_space
from tune_hmc import InputError, RunError, load_results
from tune_hmc.learners.device import GIB
from tune_hmc.runs.record_file import read_record
from tune_hmc.search.capacity import Capacity, Node
from tune_hmc.search.planning.plan import make_plan
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import Outcome


def kinds(jobs):
    return Counter(job.kind for job in jobs)


def test_an_interrupted_run_equals_an_uninterrupted_one(tmp_path):
    drive(tmp_path / "whole", trials=12)
    for stop_after in 2, 7, 4, None:
        drive(tmp_path / "pieces", trials=12, stop_after=stop_after)
    whole, pieces = (load_results(tmp_path / name) for name in ("whole", "pieces"))
    assert set(whole.trials["state"]) == {"complete", "pruned"}
    assert pieces.trials.drop(columns="seconds").equals(whole.trials.drop(columns="seconds"))
    assert pieces.results["map"].equals(whole.results["map"])
    assert pieces.ensembles.equals(whole.ensembles)
    assert list(whole.ensembles["members"]) == [2]


def test_a_study_begins_with_its_starts_and_never_prunes_them(tmp_path):
    parameters = {
        "lr": {"min": 1e-6, "max": 0.03, "start": [0.03, 0.02, 0.01, 1e-6]},
        "hidden_dim": {"values": [8, 16, 10**6], "start": [8, 10**6], "max_work": 1e8},
    }
    drive(tmp_path, seeds=0, parameters=TINY_SPACE["parameters"] | parameters)
    trials = load_results(tmp_path).trials
    assert trials[["lr", "hidden_dim"]].to_numpy().tolist() == [[0.03, 8], [0.02, 16], [0.01, 16], [1e-6, 16]]
    assert trials["valid_map"].idxmin() == 3
    assert set(trials["state"]) == {"complete"}


def test_jobs_that_were_underway_leave_no_gap(tmp_path):
    drive(tmp_path, slots=3, stop_after=2, trials=7)
    drive(tmp_path, slots=3, trials=7)
    assert list(load_results(tmp_path).trials["trial"]) == list(range(7))


def test_extending_does_only_the_new_work(tmp_path):
    drive(tmp_path)
    assert not drive(tmp_path)
    assert kinds(drive(tmp_path, seeds=3)) == {"final": 2, "seed mean": 1}  # only the first seed had been kept
    assert {job.model.name for job in drive(tmp_path, seeds=3, models=["mlp", "prior"])} == {"prior"}


def test_a_folder_alone_resumes_with_the_runs_own_choices(tmp_path):
    for datasets in "digits", "synthetic_dag":
        drive_request(InProcess(stop_after=0), out=tmp_path, preset="demo", datasets=datasets, models="mlp", trials=2)
    record = read_record(tmp_path)
    record.run.asked.space["seeds"] = 7  # as if the preset had changed since
    resumed = make_plan(Request(out=tmp_path), "demo", record)
    assert (len(resumed.settings), resumed.n_trials, resumed.n_finals) == (2, 4, 6)
    assert make_plan(Request(out=tmp_path, trials=3), "demo", record).n_finals == 14
    assert make_plan(Request(out=tmp_path, preset="demo"), "demo", record).n_finals == 24 * 7


def test_a_new_winner_gets_its_own_final_runs(tmp_path):
    drive(tmp_path, trials=1)
    before = load_results(tmp_path).results
    assert kinds(drive(tmp_path, trials=8, stop_after=8)) == {"trial": 7, "final": 1}
    assert len(load_results(tmp_path).results) == 1
    drive(tmp_path, trials=8)
    after = load_results(tmp_path).results
    assert list(after["seed"]) == [0, 1]
    assert after["map"].min() > before["map"].max()


def test_final_runs_take_the_winners_choices_and_do_not_wait_for_other_settings(tmp_path):
    jobs = drive(tmp_path, models=["mlp", "mbm"])
    assert [job.model.name for job in jobs] == ["mbm"] * 7 + ["mlp"] * 7
    best = read_record(tmp_path).settings["synthetic_tree", "mbm"].best
    assert (jobs[4].configuration, jobs[4].threshold) == (
        best.configuration | {"epochs": best.best_epoch},
        best.threshold,
    )


def test_a_changed_space_is_refused_with_what_differs(tmp_path):
    drive(tmp_path, trials=1, seeds=0)
    with pytest.raises(InputError, match="max_epochs was 3, and is now 2; layers was 1, and is now 2"):
        drive(tmp_path, max_epochs=2, parameters=TINY_SPACE["parameters"] | {"layers": 2})


def test_changed_data_is_refused_and_never_merged(tmp_path):
    def run(folder, first):
        (tmp_path / "t.csv").write_text("x,y\n" + f"{first},only\n" + "1,a\n2,b\n" * 9)
        drive(
            tmp_path / folder,
            trials=1,
            datasets=[{"name": "t", "train": tmp_path / "t.csv", "label_column": "y", "keep_columns": ["x"]}],
        )

    run("a", first=1)
    with pytest.raises(InputError, match=r"t has changed .*train rows"):
        run("a", first=2)
    run("b", first=2)
    with pytest.raises(InputError, match="'t' is not the data of the runs before it"):
        load_results(tmp_path / "a", tmp_path / "b")


def test_runs_merge_unless_they_overlap(tmp_path):
    for name, model in ("a", "mlp"), ("b", "prior"), ("c", "mlp"):
        drive(tmp_path / name, trials=1, seeds=1, models=[model])
    assert list(load_results(tmp_path / "a", tmp_path / "b").results["model"]) == ["mlp", "prior"]
    with pytest.raises(InputError, match="also in a run before it"):
        load_results(tmp_path / "a", tmp_path / "c")


def test_a_grid_visits_every_point_once(tmp_path):
    grid = {"lr": [1e-3, 1e-2], "hidden_dim": [4, 8, 16], "batch_size": 900}
    jobs = drive(tmp_path, method="grid", parameters=grid, trials=99, seeds=0, max_epochs=1)
    assert len({tuple(job.configuration.values()) for job in jobs}) == len(jobs) == 6


def test_a_diverging_trial_fails_alone(tmp_path):
    drive(tmp_path, models=[f"{TEST_MODELS}:Diverging"], trials=8)
    results = load_results(tmp_path)
    assert (results.trials["state"] == "failed").equals(results.trials["lr"] > 6e-3)
    assert set(results.trials["error"].dropna()) == {"diverged: the loss is not finite"}
    assert (len(results.results), results.failures) == (2, {})


def test_one_error_everywhere_stops_the_run_and_can_be_retried(tmp_path):
    everything = {"models": ["mlp", "mvm", "mhm", "boxe"], "datasets": ["digits", "synthetic_dag"], "seeds": 0}
    with pytest.raises(RunError, match="failed alike: no driver"):
        drive(tmp_path, do=lambda _, job, __: Outcome(job.failure("no driver")), **everything)
    assert len(load_results(tmp_path).trials) <= 8
    assert len(drive(tmp_path, flags={"retry_failed": True}, **everything | {"trials": 1})) == 8
    assert not load_results(tmp_path).failures


def test_a_job_that_always_kills_its_worker_fails_in_the_end(tmp_path):
    jobs = drive(tmp_path, trials=1, do=lambda _, job, __: Outcome(job.failure("the worker was lost"), "lost"))
    assert len(jobs) == 6
    assert load_results(tmp_path).failures == {"synthetic_tree / mlp": "the worker was lost"}


def test_a_trial_that_was_cut_short_says_so_and_is_run_again(tmp_path):
    def in_a_hurry(scheduler, job, dataset):
        return really(
            scheduler, replace(job, max_seconds=0) if job.kind == "trial" and job.trial == 1 else job, dataset
        )

    settings = {
        "method": "grid",
        "rungs": [],
        "parameters": TINY_SPACE["parameters"] | {"lr": [0.02, 0.01, 0.001, 0.002]},
    }
    drive(tmp_path / "hurried", trials=3, do=in_a_hurry, **settings)
    first = load_results(tmp_path / "hurried").trials
    assert first[["state", "epochs"]].to_numpy().tolist() == [["complete", 3], ["cut short", 1], ["complete", 3]]

    assert kinds(drive(tmp_path / "hurried", trials=3, **settings))["trial"] == 1
    for name in "hurried", "calm":
        drive(tmp_path / name, trials=4, **settings)
    hurried, calm = (load_results(tmp_path / name) for name in ("hurried", "calm"))
    assert (
        hurried.trials.query("state == 'complete'").set_index("lr")["valid_map"].to_dict()
        == calm.trials.set_index("lr")["valid_map"].to_dict()
    )
    assert hurried.results["map"].equals(calm.results["map"])
    assert not drive(tmp_path / "hurried", trials=4, **settings)


def test_a_folder_alone_resumes_only_what_was_asked_for(tmp_path):
    out = tmp_path / "run"
    drive_request(out=out, space=write_space(tmp_path, trials=1, seeds=1))
    drive_request(out=out, space=write_space(tmp_path, trials=2, max_epochs=1), datasets="digits", models="mvm")
    assert not drive_request(out=out)
    assert {(job.dataset, job.model.name) for job in drive_request(out=out, seeds=3)} == set(read_record(out).settings)
    assert len(read_record(out).settings) == 2


def test_a_changed_kind_of_column_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "red,a\nblue,b\n" * 9)
    source = {"name": "t", "train": tmp_path / "t.csv", "label_column": "y", "keep_columns": ["x"]}
    drive(tmp_path / "run", trials=1, datasets=[source])
    with pytest.raises(InputError, match=r"t has changed .*kinds of column"):
        drive(tmp_path / "run", trials=1, datasets=[source | {"text_columns": ["x"]}])


def test_gpu_shares():
    cluster = Capacity([Node(16, 1)] * 3, gpu_memory=16)
    assert [cluster.gpu_share(gib * GIB, Request()) for gib in (1, 3, 5, 9, 40)] == [0.125, 0.25, 0.5, 1, 1]
    assert cluster.gpu_share(9 * GIB, Request(gpus_per_trial=0.1)) == 0.1
    assert (cluster.slots(1, 0.25), cluster.slots(8, 0.25), cluster.slots(1, 0.1)) == (12, 6, 30)
    assert Capacity([Node(4, 1)], gpu_memory=80).gpu_share(GIB, Request()) == 0.25
    with pytest.raises(InputError, match="no node can hold a trial of 17 CPU"):
        cluster.check(17, 0)
