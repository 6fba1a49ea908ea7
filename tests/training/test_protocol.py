from itertools import islice

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.helpers import needs_benchmarks
from tune_hmc import load_dataset
from tune_hmc.api.single_run import train
from tune_hmc.features import blocks
from tune_hmc.learners.neural.embeddings import label_scores
from tune_hmc.learners.neural.optimisers import AdamW
from tune_hmc.learners.neural.trainer import _weights
from tune_hmc.learners.registry import LEARNERS, MODELS, ModelSpec
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import files_of, from_files
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.ensemble.building import SavedRun, score_seed_mean
from tune_hmc.training.final import final_run
from tune_hmc.training.phases import phase_data
from tune_hmc.training.trial import SearchTrial

CPU = torch.device("cpu")
DATASET = make_dataset(n_rows=300, n_labels=20, dag=True)
HYPER = MODELS["mvm"].Hyper(hidden_dim=32, lr=3e-2, epochs=3)


def test_a_trial_stops_patience_epochs_after_its_best():
    trial = SearchTrial(DATASET.without_test(), LEARNERS["mvm"], HYPER, Protocol(max_epochs=200, patience=3), CPU)
    curve = list(trial)
    best = trial.best()
    assert (best.valid_map, best.best_epoch, len(curve)) == (max(curve), np.argmax(curve) + 1, best.best_epoch + 3)
    shorter = SearchTrial(DATASET, LEARNERS["mvm"], HYPER, Protocol(max_epochs=200, patience=3), CPU)
    list(islice(shorter, best.best_epoch))
    assert shorter.best() == best


def test_features_are_fitted_on_the_rows_that_are_trained_on():
    for phase, n_rows in ("search", len(DATASET.train)), ("final", len(DATASET.train) + len(DATASET.valid)):
        features = phase_data(DATASET, phase, PLAIN, CPU).training.features
        assert len(features) == n_rows
        assert phase_data(DATASET, phase, PLAIN, CPU).training.features is features
        assert np.abs(features.dense().mean(0)).max() < 1e-5


def test_the_optimiser_is_torchs_adamw():
    def trained(optimiser_class):
        torch.manual_seed(0)
        layer = torch.nn.Linear(5, 3)
        groups = [{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.1, "weight_decay": 0.0}]
        optimiser = optimiser_class(groups, lr=0.01, weight_decay=0.5)
        for _ in range(20):
            layer(torch.randn(4, 5)).square().sum().backward()
            optimiser.step()
            layer.zero_grad()
        return layer.state_dict()

    torch.testing.assert_close(trained(AdamW), trained(torch.optim.AdamW))


def test_chunks_change_no_metric(monkeypatch):
    def metrics():
        return final_run(DATASET, ModelSpec("mvm"), HYPER, seed=0, device=CPU).metrics | {"train_seconds": 0}

    whole = metrics()
    monkeypatch.setattr(blocks, "CHUNK_CELLS", 20 * 7)
    assert metrics() == pytest.approx(whole, rel=1e-5)


def test_a_seed_mean_scores_the_mean_probability():
    members = [final_run(DATASET, ModelSpec("mvm"), HYPER, seed=seed, device=CPU).predictor for seed in range(3)]
    mean = sum(member.scores(DATASET.test.features, coherent=False) for member in members).to_numpy() / 3
    expected = 100 * average_precision_score(DATASET.test.labels.toarray().ravel(), mean.ravel())
    metrics = score_seed_mean(DATASET, [SavedRun(ModelSpec("mvm"), files_of(member)) for member in members], CPU)
    assert metrics["auprc"] == pytest.approx(expected, rel=1e-4)


def test_an_ensemble_raises_each_label_of_the_mean_to_its_likeliest_descendant():
    members = [
        final_run(DATASET, ModelSpec(name), MODELS[name].Hyper(epochs=1, scaling=scaling), seed=0, device=CPU).predictor
        for name, scaling in [("mvm", "robust"), ("mbm", "quantile")]
    ]
    manifest = members[0].manifest.model_copy(update={"members": [m.manifest.members[0] for m in members]})
    both = Predictor(manifest, [m.members[0] for m in members])
    mean = sum(member.scores(DATASET.test.features, coherent=False) for member in members).to_numpy() / 2
    raised = mean.copy()
    for ancestor, descendant in DATASET.taxonomy.pairs.T:
        raised[:, ancestor] = np.maximum(raised[:, ancestor], mean[:, descendant])
    assert not np.allclose(raised, mean, 1e-2)
    found = from_files(files_of(both)).scores(DATASET.test.features, coherent=False)
    np.testing.assert_allclose(found, raised, 1e-5)


def test_the_ancestor_auc_is_over_all_ordered_pairs():
    run = final_run(DATASET, ModelSpec("mvm"), HYPER, seed=0, device=CPU)
    pairs = np.array([(a, b) for a in range(20) for b in range(20) if a != b])
    is_related = [pair in DATASET.taxonomy.pairs.T.tolist() for pair in pairs.tolist()]
    expected = roc_auc_score(is_related, label_scores(run.predictor.members[0].model, pairs.T))
    assert run.metrics["ancestor_auc"] == pytest.approx(expected)


@needs_benchmarks
@pytest.mark.parametrize(("model", "published", "tolerance"), [("boxe", 80.44, 1), ("mvm", 73.68, 2)])
@pytest.mark.slow
def test_the_authors_settings_give_the_published_map(model, published, tolerance):
    assert train(load_dataset("enron"), model, hyperparameters={})["map"] == pytest.approx(published, abs=tolerance)


def test_the_cache_of_features_forgets_those_used_longest_ago(monkeypatch):
    def features(scaling):
        return phase_data(dataset, "search", PLAIN._replace(scaling=scaling), CPU).training.features

    dataset = make_dataset(n_rows=300)
    monkeypatch.setattr("tune_hmc.training.phases.MAX_CACHED_BYTES", 1.5 * 240 * 24 * 4)  # besides the last one
    standard, robust = features("standard"), features("robust")
    assert features("standard") is standard
    features("quantile")
    assert (features("standard") is standard, features("robust") is robust) == (True, False)


def test_weights_that_are_made_one_tensor_keep_their_values_and_follow_it():
    model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 70))
    before = [weight.clone() for weight in model.parameters()]
    (whole,) = _weights(model, as_one=True)
    whole.mul_(2)
    assert all(now.equal(2 * then) for now, then in zip(model.parameters(), before, strict=True))
    assert {weight.storage_offset() % 64 for weight in model.parameters()} == {0}
