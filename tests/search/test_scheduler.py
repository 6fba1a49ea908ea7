"""The scheduler with the real record and studies, but with jobs that train nothing, and a made-up clock."""

import random
import zlib
from collections import Counter
from itertools import pairwise

import pytest

from tests.driving import drive
from tests.helpers import run_here
from tests.stub import Clock, Stub
from tune_hmc import RunError
from tune_hmc.runs.record_file import read_record
from tune_hmc.search.planning.planned_setting import PlannedSetting
from tune_hmc.search.scheduling.deadline import GRACE, Deadline
from tune_hmc.search.watchers.progress import Progress
from tune_hmc.search.watchers.status import seconds_left

NAME = "synthetic_tree"
KEYS = {"models": ["mlp", "mhm", "mvm"], "trials": 1000, "seeds": 1, "method": "random", "rungs": [], "max_epochs": 20}
FOR_THE_ENSEMBLE = KEYS | {"aim": "ensemble", "ensemble_size": 12}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def estimating(monkeypatch, **seconds):
    """Of a trial or a final run, by model. The shortest trial that is worth running has a fifth of its epochs."""
    monkeypatch.setattr(PlannedSetting, "seconds", lambda self, kind, on_gpu=False: seconds[self.model.name])
    monkeypatch.setattr(PlannedSetting, "least_seconds", lambda self, **_: min(2, seconds[self.model.name] / 5))


def trials_of(jobs):
    return [job.model.name for job in jobs if job.kind == "trial"]


def varied_score(job):
    return zlib.crc32(repr(job.key).encode()) % 1000 / 10


def assert_no_slot_idles(scheduler):
    """Told from the record, and not from what the scheduler says that it wants."""
    if len(scheduler.running) == scheduler.slots(0) or not scheduler.deadline.pace.is_measured:
        return
    for record in (setting.record for setting in scheduler.settings):
        running = [work for work in scheduler.running if work.key[:2] == record.key(0)[:2]]
        n_running = sum(work.kind == "trial" for work in running)
        n_cut_short = sum(trial.state == "cut short" for trial in record.trials.values())
        assert record.entry.stopped_by or record.n_trials_left <= n_running + n_cut_short
        if record.best and not n_running and scheduler.deadline.seconds_left:
            seeds = {*record.finals.get(record.best.trial, ()), *(work.key.seed for work in running)}
            assert seeds >= set(range(record.entry.n_seeds))


@pytest.mark.parametrize("seed", range(24))
def test_in_any_order_of_endings_failures_and_kills_each_job_is_done_once_and_in_time(tmp_path, clock, seed):
    luck = random.Random(seed)
    keys = KEYS | {"aim": luck.choice(["models", "ensemble"]), "ensemble_size": 6, "seeds": luck.randint(1, 3)}
    keys |= {"datasets": ["synthetic_tree", "synthetic_dag"][: luck.randint(1, 2)]}
    slots, n_trials = luck.choice([1, 2, 7]), luck.randint(1, 6)

    def search(**flags):
        stub = Stub(slots, clock=clock, luck=luck, score=varied_score, on_step=assert_no_slot_idles)
        stub.stop_after = flags.pop("stop_after", None)
        start = clock.now
        drive(tmp_path, cluster=stub, flags=flags, **keys)
        return clock.now - start

    for _ in range(luck.randint(0, 3)):
        search(trials=n_trials, stop_after=luck.randint(0, 15))
    search(trials=n_trials)
    record = read_record(tmp_path)
    done = Counter((job.kind, job.key) for job in record.log if job.kind in ("trial", "final"))
    assert set(done.values()) == {1}
    for setting in record.settings.values():
        assert (
            sorted(trial.proposal for trial in setting.trials.values()) == [*range(n_trials)] == sorted(setting.trials)
        )
        assert not setting.best or set(setting.finals[setting.best.trial]) >= set(range(keys["seeds"]))
    assert search(trials=n_trials) == 0

    budget = luck.uniform(100, 300) / slots + 40
    assert search(trials=1000, time_budget=budget) <= (1 + GRACE) * budget + 2
    assert read_record(tmp_path).status()["trials_finished"] > len(record.settings) * n_trials


@pytest.mark.parametrize("seconds", [150, 3000])
@pytest.mark.parametrize("compiling", [0, 0.05])
def test_a_time_budget_is_shared_and_leaves_room_for_the_final_runs(tmp_path, clock, seconds, compiling):
    models = ["mlp", "mvm", "mhm", "chmcnn"]
    stub = Stub(clock=clock, seconds=dict.fromkeys(models, 20), final_per_trial=1.3, compiling=compiling * seconds)
    stub.score = lambda job: job.trial
    jobs = drive(tmp_path, cluster=stub, time_budget=seconds, **KEYS | {"models": models, "seeds": 2})
    assert 0.6 * seconds < clock.now <= seconds
    assert sum(job.kind == "final" for job in jobs) == 8
    assert read_record(tmp_path).status()["settings_finished"] == 4
    trials = Counter(trials_of(jobs))
    assert max(trials.values()) <= min(trials.values()) + 1


def test_an_estimate_alone_ends_no_search(tmp_path, clock, monkeypatch):
    estimating(monkeypatch, mvm=1e5, mlp=1)
    stub = Stub(2, clock=clock, seconds={"mvm": 5, "mlp": 1})
    jobs = drive(tmp_path, cluster=stub, time_budget=600, **KEYS | {"models": ["mvm", "mlp"], "trials": 9})
    assert Counter(trials_of(jobs)).keys() == {"mvm", "mlp"}
    assert not any(setting.entry.stopped_by for setting in read_record(tmp_path).settings.values())


@pytest.mark.parametrize("aim", ["models", "ensemble"])
def test_a_budget_that_is_too_short_still_leaves_each_dataset_a_result(tmp_path, clock, monkeypatch, capsys, aim):
    estimating(monkeypatch, mlp=40, mhm=9, mvm=40)
    keys = FOR_THE_ENSEMBLE | {"aim": aim, "datasets": [NAME, "synthetic_dag"]}
    jobs = drive(tmp_path, cluster=Stub(clock=clock, seconds={"mhm": 90}), time_budget=1, **keys)
    assert sorted((job.kind, job.model.name) for job in jobs) == [("final", "mhm")] * 2 + [("trial", "mhm")] * 2
    assert "the time budget is too short" in capsys.readouterr().err


@pytest.mark.parametrize("slots", [1, 6])
def test_time_goes_to_what_contributes_and_the_budget_is_kept(tmp_path, clock, slots):
    jobs = drive(tmp_path, cluster=Stub(slots, clock=clock), time_budget=600 / slots, **FOR_THE_ENSEMBLE)
    trials = trials_of(jobs)
    counts = Counter(trials[: len(trials) // 2])  # at the end, only the cheap ones still fit
    assert (counts["mlp"] / counts["mhm"]) ** 2 == pytest.approx((0.75 / 4) / (0.25 / 1), rel=0.2)  # share by seconds
    assert 0 < counts["mvm"] < 0.1 * counts["mlp"]
    assert 0.85 * 600 < clock.now * slots <= 600
    record = read_record(tmp_path)
    assert [part.model for part in record.ensembles[NAME].members] == ["mlp", "mlp", "mlp", "mhm"]
    assert record.searched_seconds(NAME) > 0.8 * sum(job.seconds for job in record.log)
    assert "out of time" in run_here("status", tmp_path)[0]


def test_each_round_is_twice_as_long_as_the_last_and_the_first_is_one_cheap_trial(tmp_path, clock, monkeypatch):
    estimating(monkeypatch, mlp=4, mhm=1, mvm=4)
    jobs = drive(tmp_path, cluster=Stub(clock=clock), time_budget=600, **FOR_THE_ENSEMBLE)
    assert [(job.kind, job.model.name) for job in jobs[:2]] == [("trial", "mhm"), ("final", "mhm")]
    *ends, _ = (selection.searched_seconds for selection in read_record(tmp_path).selections[NAME])
    assert len(ends) > 3
    assert all(later >= 2 * earlier for earlier, later in pairwise(ends))


@pytest.mark.parametrize("budget", [300, 400, 500])
def test_time_is_left_for_a_late_winner_whose_final_run_is_as_slow_as_the_others(tmp_path, clock, budget):
    stub = Stub(clock=clock, final_per_trial=20, score=lambda job: 50 + job.trial / 100)
    drive(tmp_path, cluster=stub, time_budget=budget, **FOR_THE_ENSEMBLE | {"models": ["mhm"]})
    assert 0.8 * budget < clock.now <= budget


def test_a_kind_whose_whole_trial_would_outlast_the_budget_still_gets_its_turn(tmp_path, clock, monkeypatch):
    estimating(monkeypatch, mlp=4, mhm=1, mvm=1e6)
    trials = trials_of(drive(tmp_path, cluster=Stub(clock=clock), time_budget=600, **FOR_THE_ENSEMBLE))
    assert "mvm" in trials[: len(trials) // 4]


def test_it_stops_once_a_round_has_gained_nothing_unless_trials_are_asked_for(tmp_path, clock, capsys):
    def search(**flags):
        stub = Stub(clock=clock, ensemble_score=lambda seconds: min(seconds, 50))
        return drive(tmp_path, cluster=stub, flags=flags, **FOR_THE_ENSEMBLE)

    search()
    *_, gaining, last = (each.searched_seconds for each in read_record(tmp_path).selections[NAME])
    assert 50 <= gaining < 110
    assert 2 * gaining <= last < 2.2 * gaining
    assert capsys.readouterr().err.count("its gain has levelled off") == 1
    assert "levelled off" in run_here("status", tmp_path)[0]
    assert not search()
    search(trials=80)
    assert read_record(tmp_path).status()["trials_finished"] == 240


@pytest.mark.parametrize(("late", "n_further_rounds"), [("mvm", 0), ("mhm", 1)])
def test_it_waits_for_a_late_model_and_longer_if_that_contributes(tmp_path, clock, monkeypatch, late, n_further_rounds):
    estimating(monkeypatch, **{"mlp": 4, "mhm": 1, "mvm": 4} | {late: 2000})
    drive(tmp_path, cluster=Stub(clock=clock, ensemble_score=lambda seconds: min(seconds, 20)), **FOR_THE_ENSEMBLE)
    judging = [each for each in read_record(tmp_path).selections[NAME] if late in each.shares]
    assert judging[0].searched_seconds > 100
    assert len(judging) == 1 + n_further_rounds


def test_the_time_left_falls_while_one_long_job_runs(tmp_path, clock):
    left = []

    def look(scheduler):
        now = clock.now
        for clock.now in (now, now + 100, now + 10**6) if seconds_left(scheduler) else ():
            left.append(seconds_left(scheduler))
        clock.now = now

    stub = Stub(clock=clock, seconds={"mlp": 1000}, on_step=look)
    drive(tmp_path, cluster=stub, **KEYS | {"models": ["mlp"], "trials": 1})
    at_the_start, later, overdue = left
    assert at_the_start - later == pytest.approx(100)
    assert 0 < overdue < later


def test_one_slow_model_does_not_spoil_the_time_left_for_the_others(tmp_path, clock, monkeypatch):
    def seconds_left_after(slow_seconds):
        """Once three of the four models have had their trial."""
        left = []
        stub = Stub(clock=clock, seconds={"mvm": slow_seconds}, on_step=lambda each: left.append(seconds_left(each)))
        keys = {"models": ["mlp", "mvm", "chmcnn", "mbm"], "trials": 1, "seeds": 0}
        drive(tmp_path / str(slow_seconds), cluster=stub, **KEYS | keys)
        return left[-1]

    estimating(monkeypatch, mvm=4, mlp=3, chmcnn=2, mbm=1)
    assert seconds_left_after(10_000) == pytest.approx(seconds_left_after(100))


def test_a_search_says_what_it_waits_for_until_its_budget_has_run_out(clock, capsys):
    deadline, progress = Deadline(0, 100), Progress()
    clock.now = 31
    progress.wait("a worker with 1 CPU")
    deadline.check_wait("a worker")
    assert "Waiting for a worker with 1 CPU, for 31 s so far. No worker is up" in capsys.readouterr().err
    clock.now = 110
    with pytest.raises(RunError, match=r"ran out while waiting for a worker.* quota"):
        deadline.check_wait("a worker")
