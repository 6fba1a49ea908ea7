"""A search whose aim is the ensemble: what it selects, where its time goes, and when it stops."""

import json
import shutil
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from scipy.optimize import minimize

from tests.driving import drive, drive_request, failing, really
from tests.helpers import TINY_SPACE, run_here
from tune_hmc import build_report, load_dataset, load_predictor, refit_predictor
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.models.links import Linked
from tune_hmc.prediction.manifest import weights_file
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.runs.record_file import read_record
from tune_hmc.search.scheduling.forecast import Forecast
from tune_hmc.training import selection
from tune_hmc.training.averaging import Vote
from tune_hmc.training.jobs import Outcome
from tune_hmc.training.selection import least_error_weights, select

NAME = "synthetic_tree"
ROWS = load_dataset(NAME).test.features
PARAMETERS = TINY_SPACE["parameters"] | {"lr": {"min": 0.01, "max": 0.05}, "batch_size": 64}


def search(folder, **changes):
    keys = {"aim": "ensemble", "models": ["mlp", "whitened", "prior"], "trials": 3, "seeds": 1, "ensemble_size": 12}
    return drive(folder, parameters=PARAMETERS, **keys | changes)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    search(folder := tmp_path_factory.mktemp("for_the_ensemble"))
    return folder


@given(st.integers(1, 6), st.integers(0, 99))
def test_the_weights_are_the_best_that_add_up_to_one(n_votes, seed):
    random = np.random.RandomState(seed)
    errors = random.normal(size=(n_votes, 30)) + random.normal(size=30) * random.rand(n_votes, 1) * 3
    products = errors @ errors.T
    weights = least_error_weights(products, np.arange(n_votes))
    rule = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(lambda w: w @ products @ w, np.ones(n_votes) / n_votes, bounds=[(0, 1)] * n_votes, constraints=rule)
    assert weights @ products @ weights == pytest.approx(best.fun, rel=1e-4)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)


def selected(noises, n_rows=2000, copies=1, shifts=0, max_members=12):
    """Among votes that see the true log-odds through so much noise of their own."""
    random = np.random.RandomState(0)
    logits = random.normal(-1, 2, (n_rows, 12))
    truth = Truth(sparse.csr_array(random.rand(*logits.shape) < special.expit(logits)), CPU)
    noisy = logits + np.reshape(noises, (-1, 1, 1)) * random.normal(size=(len(noises), *logits.shape))
    scores = list(torch.tensor(noisy + np.reshape(shifts, (-1, 1, 1))).float()) * copies
    votes = [Vote.of(Scored(KeptScores({"scores": each}), truth, Linked())) for each in scores]
    return select(votes, Taxonomy.from_edges([], map(str, range(12))), "map", max_members)


def test_better_votes_weigh_more_and_a_copy_is_left_out():
    weights = selected([1, 1.5, 30], copies=2).weights.reshape(2, 3)
    assert np.count_nonzero(weights, axis=0).max() == 1
    assert weights.sum(0)[0] > weights.sum(0)[1] > 0.2 > weights.sum(0)[2]


def test_a_vote_that_ranks_best_is_taken_although_its_squared_error_is_the_largest():
    assert list(selected([0, 2, 2], shifts=[4, 0, 0]).weights) == [1, 0, 0]


def test_the_number_of_members_is_limited():
    assert [np.count_nonzero(selected([3] * 8, max_members=most).weights) for most in (2, 5)] == [2, 5]


def test_members_that_add_no_more_than_noise_are_left_out():
    found = selected([0.05] * 6)
    assert np.count_nonzero(found.weights) == 1 < np.count_nonzero(found.shares)


def test_the_unseen_score_is_not_flattered_by_many_candidates():
    found = selected([8] * 60, n_rows=40)
    assert found.unseen_score < found.score - 1


def test_the_ensemble_beats_every_trial(finished):
    record = read_record(finished)
    assert record.ensembles[NAME].score > max(setting.best.score for setting in record.settings.values())


def test_more_trials_never_replace_the_ensemble_by_a_worse_one(tmp_path, monkeypatch):
    choose = selection._smallest
    search(tmp_path, models=["mlp", "whitened"], trials=1)
    before = read_record(tmp_path).last_selection(NAME)
    monkeypatch.setattr(selection, "_smallest", lambda *given: (choose(*given)[0][::-1], before.score - 1))
    search(tmp_path, models=["mlp", "whitened"], trials=3)
    after = read_record(tmp_path).last_selection(NAME)
    assert after.trial > before.trial
    assert (after.weights, after.score) == (before.weights, before.score)
    assert {(key.model, key.trial) for key in after.chosen} <= set(after.useful)


def test_the_predictor_is_the_weighted_mean_that_was_selected(tmp_path, monkeypatch):
    monkeypatch.setattr("tune_hmc.training.selection._smallest", lambda *_: (np.array([0.2, 0.8]), 50.0))
    search(finished := tmp_path / "run", models=["mlp", "whitened"], trials=1)
    record, predictor = read_record(finished), load_predictor(finished, model="ensemble")
    ensemble = record.ensembles[NAME]
    assert ensemble.weights == {"mlp": 0.2, "whitened": 0.8}
    mean = 0
    for part in ensemble.members:
        single = load_predictor(finished / record.artefacts[part.key(NAME)])
        mean += part.weight * single.scores(ROWS, coherent=False).to_numpy()
    expected = predictor.rules.walks.max_of_descendants(mean)
    np.testing.assert_allclose(np.exp(predictor.raw_scores(ROWS)), expected, rtol=1e-3)
    refitted = refit_predictor(finished, model="ensemble", out=tmp_path / "refit", quiet=True)
    assert [(m.weight, m.hyperparameters) for m in refitted.manifest.members] == [
        (m.weight, m.hyperparameters) for m in predictor.manifest.members
    ]


def test_every_trial_that_ran_to_its_end_was_a_candidate_and_only_the_useful_keep_their_scores(finished):
    record = read_record(finished)
    trials = {trial.key for setting in record.settings.values() for trial in setting.trials.values()}
    assert set().union(*(selection.candidates for selection in record.selections[NAME])) == trials
    best = {(setting.entry.model, setting.best.trial) for setting in record.settings.values()}
    kept = {(key.model, key.trial) for key in record.artefacts if key in trials}
    assert kept == best | set(record.last_selection(NAME).useful)
    assert not drive_request(out=finished)


def test_status_and_the_report_show_the_weights_and_the_gain(finished, tmp_path):
    selection = read_record(finished).last_selection(NAME)
    shown = json.loads(run_here("status", finished, "--json")[0])["ensembles"][NAME]
    assert sorted(member["weight"] for member in shown["members"]) == sorted(selection.chosen.values())
    assert shown["progress"][-1]["score"] == selection.unseen_score
    assert f"{selection.unseen_score:.2f} after" in run_here("status", finished)[0]
    report = build_report(finished, out=tmp_path).parent
    assert pd.read_csv(report / "tables/members.csv")["weight"].sum() == pytest.approx(1)
    assert "budgets were not equal" in (report / "methods.md").read_text()
    assert (report / "ensemble_gain.svg").exists()


@pytest.mark.filterwarnings("ignore:.*has no saved model")
def test_wherever_it_is_stopped_it_leaves_a_predictor(tmp_path):
    def at_a_steady_pace(campaign, job, dataset):  # when to build follows from the jobs' seconds
        outcome = really(campaign, job, dataset)
        seconds = 1 if job.kind in ("trial", "final") else 0.1
        return replace(outcome, entry=outcome.entry.model_copy(update={"seconds": seconds}))

    search(tmp_path, stop_after=1, do=at_a_steady_pace)
    with pytest.warns(UserWarning, match="no final run has ended, so this is trial 0"):
        assert len(load_predictor(tmp_path).predict(ROWS)) == len(ROWS)
    sizes = []
    while search(tmp_path, stop_after=1, do=at_a_steady_pace):
        sizes.append((len(load_predictor(tmp_path).members), read_record(tmp_path).status()["trials_finished"]))
    assert any(n_members > 1 and n_trials < 7 for n_members, n_trials in sizes)


def test_lost_weights_give_the_same_ensemble(finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    for kind in "artefacts", "models":
        shutil.rmtree(run / kind)
    drive_request(out=run)
    assert load_predictor(run).scores(ROWS).equals(load_predictor(finished).scores(ROWS))
    assert read_record(run).log == read_record(finished).log


def test_a_trial_whose_final_run_fails_is_replaced(tmp_path):
    search(tmp_path, do=failing(lambda job: job.kind == "final" and job.model.name == "whitened"))
    assert "whitened" not in load_predictor(tmp_path).manifest.models


def test_no_selection_or_trial_gets_the_test_split_and_without_seeds_nothing_does(tmp_path):
    def without_test(campaign, job, dataset):
        assert not job.sees_test_split
        return really(campaign, job, dataset.without_test())

    assert {job.kind for job in search(tmp_path, seeds=0, do=without_test)} == {"trial", "selection"}


@pytest.fixture
def simulated(monkeypatch):
    """Jobs that take made-up time on a cluster's slots. `mlp` makes most of the ensemble, and `mvm` none of it."""
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    seconds = {"mlp": 4.0, "mhm": 1.0, "mvm": 4.0, "ensemble": 1.0}
    shares = {"mlp": 0.75, "mhm": 0.25, "mvm": 0.0}

    def simulation(unseen_score, slots=1, *, judges_untried=True, final_per_trial=1):
        def do(campaign, job, dataset):
            taken = seconds[job.model.name] * (final_per_trial if job.kind == "final" else 1)
            clock[0] += taken / slots
            if job.kind == "trial":
                entry = job.entry(state="complete", epochs=1, best_epoch=1, score=50)
            elif job.kind == "selection":
                weights = [(model, 0, shares[model]) for model, trial in job.offered if trial == 0 and shares[model]]
                score = unseen_score(job.searched_seconds)
                useful = [(model, trial) for model, trial, _ in weights]
                judged = shares if judges_untried else {model: shares[model] for model, _ in job.offered}
                entry = job.entry(weights=weights, useful=useful, shares=judged, score=score, unseen_score=score)
            else:
                entry = job.entry(metrics={"map": 1})
            files = None if job.kind == "selection" else dict.fromkeys([VALIDATION, weights_file(0)], b"made up")
            return Outcome(entry.model_copy(update={"seconds": taken}), files=files)

        return {"do": do, "slots": slots, "models": list(shares), "trials": 1000, "method": "random", "rungs": []}

    simulation.clock = clock
    return simulation


@pytest.mark.parametrize("slots", [1, 6])
def test_time_goes_to_what_contributes_and_the_budget_is_kept(tmp_path, simulated, slots):
    jobs = search(tmp_path, time_budget=600 / slots, **simulated(lambda seconds: seconds, slots))
    trials = [job.model.name for job in jobs if job.kind == "trial"]
    counts = Counter(trials[: len(trials) // 2])  # at the end, only the cheap ones still fit
    assert (counts["mlp"] / counts["mhm"]) ** 2 == pytest.approx((0.75 / 4) / (0.25 / 1), rel=0.2)  # share by seconds
    assert 0 < counts["mvm"] < 0.1 * counts["mlp"]
    assert 0.85 * 600 < simulated.clock[0] * slots <= 600
    assert [part.model for part in read_record(tmp_path).ensembles[NAME].members] == ["mhm", "mlp", "mlp", "mlp"]
    assert "out of time" in run_here("status", tmp_path)[0]


@pytest.mark.parametrize("budget", [300, 400, 500])
def test_time_is_left_for_a_late_winner_whose_final_run_is_as_slow_as_the_others(tmp_path, simulated, budget):
    keys = simulated(lambda seconds: seconds, final_per_trial=20) | {"models": ["mhm"]}

    def ever_better(campaign, job, dataset):
        outcome = keys["do"](campaign, job, dataset)
        score = {"score": 50 + job.trial / 100} if job.kind == "trial" else {}
        return replace(outcome, entry=outcome.entry.model_copy(update=score))

    search(tmp_path, time_budget=budget, **keys | {"do": ever_better})
    assert 0.8 * budget < simulated.clock[0] <= budget


def test_a_kind_whose_whole_trial_would_outlast_the_budget_still_gets_its_turn(tmp_path, simulated, monkeypatch):
    usual = Forecast.seconds

    def forecast(self, setting, *job):
        return 1e6 if setting.entry.model == "mvm" and not setting.record.trials else usual(self, setting, *job)

    monkeypatch.setattr(Forecast, "seconds", forecast)
    jobs = search(tmp_path, time_budget=600, **simulated(lambda seconds: seconds, judges_untried=False))
    trials = [job.model.name for job in jobs if job.kind == "trial"]
    assert "mvm" in trials[: len(trials) // 4]


def test_it_stops_once_the_gain_has_levelled_off_unless_trials_are_asked_for(tmp_path, simulated, capsys):
    keys = simulated(lambda seconds: min(seconds, 50))
    search(tmp_path, **keys)
    assert 100 <= read_record(tmp_path).last_selection(NAME).searched_seconds < 130
    assert capsys.readouterr().err.count("its gain has levelled off") == 1
    assert "levelled off" in run_here("status", tmp_path)[0]
    assert not search(tmp_path, **keys)
    search(tmp_path, flags={"trials": 40}, **keys)
    assert read_record(tmp_path).status()["trials_finished"] == 120


@pytest.mark.parametrize(("late", "times_as_long"), [("mvm", 1), ("mhm", 2)])
def test_it_waits_for_a_late_model_and_longer_if_that_contributes(
    tmp_path, simulated, monkeypatch, late, times_as_long
):
    usual = Forecast.seconds

    def forecast(self, setting, *job):
        return 2000 if setting.entry.model == late and not setting.record.trials else usual(self, setting, *job)

    monkeypatch.setattr(Forecast, "seconds", forecast)
    search(tmp_path, **simulated(lambda seconds: min(seconds, 20), judges_untried=False))
    selections = read_record(tmp_path).selections[NAME]
    first_judged = next(each.searched_seconds for each in selections if late in each.shares)
    assert first_judged > 100
    assert times_as_long <= selections[-1].searched_seconds / first_judged < times_as_long + 0.2


def test_folds_are_used_only_where_they_suit_unless_they_are_asked_for(tmp_path):
    def folds(name, **flags):
        keys = {"datasets": ["digits", NAME], "folds": 3, "folds_suit": {"max_rows": 1000}}
        drive(tmp_path / name, stop_after=0, flags=flags, **keys)
        return [setting.entry.protocol.folds for setting in read_record(tmp_path / name).settings.values()]

    assert (folds("a"), folds("b", folds=2)) == ([1, 3], [2, 2])
