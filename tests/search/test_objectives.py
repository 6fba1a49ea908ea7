"""What a search optimises, and on which rows."""

import numpy as np
import pytest
import torch
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    f1_score,
    label_ranking_average_precision_score,
    ndcg_score,
)

from tests.driving import drive, drive_request
from tests.helpers import write_space
from tune_hmc import InputError, load_predictor, load_results
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs.record_file import read_record
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.spaces.space import OBJECTIVE_TITLES, Protocol
from tune_hmc.training.phases import phase_data, search_phases
from tune_hmc.training.trial import SearchTrial

CPU, DATASET = torch.device("cpu"), make_dataset(n_rows=300, n_labels=20, dag=True).without_test()


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("objective", OBJECTIVE_TITLES)
def test_the_best_epoch_is_scikit_learns_best_in_the_objective(objective, folds):
    hyper, rules = LEARNERS["mvm"].Hyper(hidden_dim=16, lr=3e-2), {"objective": objective, "folds": folds}
    trial = SearchTrial(DATASET, LEARNERS["mvm"], hyper, Protocol(max_epochs=12, patience=3, **rules), CPU)
    curve, best = list(trial), trial.best()
    scores, truth = map(torch.cat, zip(*trial.at_best, strict=True))
    coherent = trial.folds[0].hierarchy.min_of_ancestors(scores)
    predicted, seen = coherent >= best.threshold, np.flatnonzero(truth.any(0))
    is_leaf = trial.folds[0].hierarchy.is_leaf
    leaves = [table[truth[:, is_leaf].any(1)][:, is_leaf] for table in (truth, scores)]
    truth, predicted = truth.numpy(), predicted.numpy()
    expected = {
        "p_at_1": ndcg_score(*leaves, k=1),
        "p_at_5": leaves[0].gather(1, leaves[1].topk(5).indices).double().mean().item(),
        "ndcg_at_5": ndcg_score(*leaves, k=5),
        "exact_match": accuracy_score(truth, predicted),
        "map": label_ranking_average_precision_score(truth, scores),
        "cmap": label_ranking_average_precision_score(truth, coherent),
        "auprc": average_precision_score(truth, scores, average="micro"),
        "macro_f1": f1_score(truth, predicted, labels=seen, average="macro", zero_division=0),
    }.get(objective, f1_score(truth, predicted, average="micro"))
    assert best.score == max(curve) == curve[best.best_epoch - 1] == pytest.approx(100 * expected)


def test_each_row_is_held_out_by_one_fold_and_trained_on_by_the_others():
    folds, both = (
        [phase_data(DATASET, phase, PLAIN, CPU) for phase in search_phases(DATASET, Protocol(folds=4))],
        DATASET.train + DATASET.valid,
    )
    held_out = [fold.held_out.label_counts() for fold in folds]
    assert sum(held_out).tolist() == both.labels.sum(axis=0).tolist()
    for fold, counts in zip(folds, held_out, strict=True):
        assert (fold.training.label_counts() + counts).equal(sum(held_out))
        assert np.abs(fold.training.features.dense().mean(0)).max() < 1e-5


def test_the_objective_chooses_the_trial_and_the_model(tmp_path):
    flags = {"out": tmp_path / "run", "models": "mlp,boxe", "objective": "macro_f1", "folds": 2, "seeds": 1}
    drive_request(space=write_space(tmp_path), **flags)
    trials = load_results(tmp_path / "run").trials
    assert (trials["score"] < trials["valid_map"]).all()
    for (_, model), setting in read_record(tmp_path / "run").settings.items():
        assert setting.winner.score == trials.loc[trials["model"] == model, "score"].max()
    assert load_predictor(tmp_path / "run").manifest.members[0].model == trials.loc[trials["score"].idxmax(), "model"]
    assert not drive_request(out=tmp_path / "run")


def test_one_dataset_has_one_way_of_scoring(tmp_path):
    drive(tmp_path / "a", trials=1, seeds=0)
    with pytest.raises(InputError, match="compared by --objective map --folds 1"):
        drive(tmp_path / "a", models=["mvm"], objective="auprc")
    with pytest.raises(InputError, match="folds was 1, and is now 2"):
        drive(tmp_path / "a", folds=2)
    drive(tmp_path / "b", trials=1, seeds=0, models=["mvm"], folds=2)
    with pytest.raises(InputError, match="searched with --objective map --folds 1"):
        load_results(tmp_path / "a", tmp_path / "b")


def test_more_folds_than_rows_are_refused(tmp_path):
    with pytest.raises(InputError, match="cannot make 5000 folds"):
        drive(tmp_path, folds=5000)
