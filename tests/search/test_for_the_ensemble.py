"""A search whose aim is the ensemble: what it selects, and what it leaves."""

import json
import shutil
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
from tune_hmc.learners.scored import KeptScores, Scored
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.models.links import Linked
from tune_hmc.runs.record_file import read_record
from tune_hmc.training.ensemble import selection
from tune_hmc.training.ensemble.selection import least_error_weights, select
from tune_hmc.training.ensemble.votes import Vote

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


def selected(noises, n_rows=2000, copies=1, shifts=0, max_members=12, **limit):
    """Among votes that see the true log-odds through so much noise of their own."""
    random = np.random.RandomState(0)
    logits = random.normal(-1, 2, (n_rows, 12))
    truth = Truth(sparse.csr_array(random.rand(*logits.shape) < special.expit(logits)), CPU)
    noisy = logits + np.reshape(noises, (-1, 1, 1)) * random.normal(size=(len(noises), *logits.shape))
    scores = list(torch.tensor(noisy + np.reshape(shifts, (-1, 1, 1))).float()) * copies
    votes = [Vote.of(Scored(KeptScores({"scores": each}), truth, Linked())) for each in scores]
    return select(votes, Taxonomy.from_edges([], map(str, range(12))), mean_average_precision, max_members, **limit)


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


def test_on_few_rows_a_noisy_objective_keeps_fewer_members():
    limited, free = (selected([1.5] * 6, n_rows=40, **limit).weights for limit in ({}, {"max_loss": np.inf}))
    assert np.count_nonzero(free) < np.count_nonzero(limited)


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
    assert after.round > before.round
    assert (after.weights, after.score) == (before.weights, before.score)
    assert {(key.model, key.trial) for key in after.chosen} <= set(after.useful)


def test_the_predictor_is_the_weighted_mean_that_was_selected(tmp_path, monkeypatch):
    monkeypatch.setattr("tune_hmc.training.ensemble.selection._smallest", lambda *_: (np.array([0.2, 0.8]), 50.0))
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
    def at_a_steady_pace(scheduler, job, dataset):  # when to build follows from the jobs' seconds
        outcome = really(scheduler, job, dataset)
        seconds = 1 if job.kind == "trial" else 0.02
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
    assert read_record(run).artefacts.items() <= read_record(finished).artefacts.items()
    assert read_record(run).ensembles[NAME].metrics == read_record(finished).ensembles[NAME].metrics


def test_a_trial_whose_final_run_fails_is_replaced(tmp_path):
    search(tmp_path, do=failing(lambda job: job.kind == "final" and job.model.name == "whitened"))
    assert "whitened" not in load_predictor(tmp_path).manifest.models


def test_no_selection_or_trial_gets_the_test_split_and_without_seeds_nothing_does(tmp_path):
    def without_test(scheduler, job, dataset):
        assert not job.sees_test_split
        return really(scheduler, job, dataset.without_test())

    assert {job.kind for job in search(tmp_path, seeds=0, do=without_test)} == {"trial", "selection"}


def test_folds_are_used_only_where_they_suit_unless_they_are_asked_for(tmp_path):
    def folds(name, **flags):
        keys = {"datasets": ["digits", NAME], "folds": 3, "folds_suit": {"max_rows": 1000}}
        drive(tmp_path / name, stop_after=0, flags=flags, **keys)
        return [setting.entry.protocol.folds for setting in read_record(tmp_path / name).settings.values()]

    assert (folds("a"), folds("b", folds=2)) == ([1, 3], [2, 2])
