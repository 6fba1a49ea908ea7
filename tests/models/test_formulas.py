"""Each model's shortcut against the formula as it is printed."""

from unittest import mock

import pytest
import torch
from torch.nn import functional

from tune_hmc import kernels, load_dataset
from tune_hmc.learners.registry import MODELS, ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.models.base import Task
from tune_hmc.models.box_sampling import MIN_ESTIMATED_ROWS
from tune_hmc.models.boxe import margin_terms
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.final import final_run
from tune_hmc.training.trial import SearchTrial

DATASET = make_dataset(n_rows=400, n_labels=30, n_features=6, dag=True)
FEATURES = torch.tensor(DATASET.test.features.to_numpy())
TRUTH = torch.tensor(DATASET.test.labels.toarray())


def build(name, **values):
    torch.manual_seed(0)
    return MODELS[name](Task(6, DATASET.taxonomy, torch.full((30,), 0.1)), MODELS[name].Hyper(hidden_dim=8, **values))


def assert_same_with_gradients(got, expected, inputs):
    torch.testing.assert_close(got, expected)
    gradients = (torch.autograd.grad(loss, inputs, retain_graph=True) for loss in (got, expected))
    torch.testing.assert_close(*gradients)


def test_mhm_is_the_poincare_distance():
    model = build("mhm").double()
    u, v = (x / (1 + (1 + x.square().sum(1, True)).sqrt()) for x in (model.encoder(FEATURES.double()), model.embedding))
    rims = torch.outer(1 - u.square().sum(1), 1 - v.square().sum(1))
    torch.testing.assert_close(model(FEATURES.double()), -torch.acosh(1 + 2 * torch.cdist(u, v) ** 2 / rims))


def test_the_margin_loss_is_torchs():
    scores = torch.randn(TRUTH.shape, requires_grad=True)
    truth = TRUTH.clone()
    truth[0] = False
    is_true, labels = truth.sort(descending=True)
    expected = functional.multilabel_margin_loss(scores, labels.where(is_true, -1))
    assert_same_with_gradients(margin_terms(scores, truth).mean(), expected, scores)


def test_chmcnn_is_the_masked_maximum():
    model = build("chmcnn")
    below = torch.eye(30, dtype=torch.bool).index_put_(tuple(torch.tensor(DATASET.taxonomy.pairs)), torch.tensor(True))
    logits = model.encoder(FEATURES) @ model.embedding.T
    of_all = logits[:, None].masked_fill(~below, -1e9).amax(2)
    of_true = logits[:, None].masked_fill(~(below & TRUTH[:, None]), -1e9).amax(2)
    torch.testing.assert_close(model(FEATURES), of_all)
    expected = functional.binary_cross_entropy_with_logits(torch.where(TRUTH, of_true, of_all), TRUTH.float())
    assert_same_with_gradients(model.loss(FEATURES, TRUTH), expected, model.embedding)


@pytest.mark.parametrize("margin", [0, 0.1])
def test_a_full_sample_gives_the_loss_of_every_ancestor_pair(margin):
    plain = build("mbm")
    taught = build("mbm-t", taxonomy_weight=0.5, label_sample_percent=100, containment_margin=margin)
    extra = taught.loss(FEATURES, TRUTH) - plain.loss(FEATURES, TRUTH)
    widened = functional.softplus(plain.raw_half_width) + margin * torch.tensor(DATASET.taxonomy.levels)[:, None]
    plain.raw_half_width.data = widened.expm1().log()
    pairs = torch.tensor(DATASET.taxonomy.pairs)
    expected = -(plain.label_scores(pairs) + torch.log1p(-plain.label_scores(pairs.flip(0)).exp())).sum()
    assert extra.item() == pytest.approx(0.5 * expected.item(), rel=1e-4)


def test_a_sample_holds_its_share_of_the_pairs_and_fits_the_padding():
    model = build("mvm-t", label_sample_percent=50)
    counts = torch.stack([model._in_sample().sum() for _ in range(2000)])
    assert counts.float().mean() == pytest.approx(DATASET.taxonomy.pairs.shape[1] * 15 / 30 * 14 / 29, rel=0.05)
    assert counts.max() <= model.padded_pairs


def test_the_taxonomy_weight_follows_the_task():
    n_pairs = DATASET.taxonomy.pairs.shape[1]
    assert build("mbm-t", taxonomy_weight=1, weight_at_pairs=2 * n_pairs).taxonomy_weight == pytest.approx(2)
    fewer = build("mbm-t", taxonomy_weight=1, label_sample_percent=100, max_sampled_pairs=n_pairs // 4)
    assert (fewer.n_sampled, fewer.taxonomy_weight) == (15, pytest.approx(n_pairs / (n_pairs // 4)))


@pytest.mark.parametrize("name", ["mbm", "mvm", "mhm", "boxe", "chmcnn", "hmcn-f", "mlp"])
def test_row_weighting_is_a_weighted_mean_of_the_rows_losses(name):
    fixed = {"violation_weight": 0} if name == "hmcn-f" else {}
    plain, weighted = build(name, **fixed), build(name, row_weighting=0.5, **fixed)
    by_row = torch.stack([plain.loss(row[None], truth[None]) for row, truth in zip(FEATURES, TRUTH, strict=True)])
    weights = TRUTH.sum(1).clamp(min=1) ** -0.5
    assert weights.std() > 0
    torch.testing.assert_close(weighted.loss(FEATURES, TRUTH), (weights * by_row).sum() / weights.sum())


@pytest.mark.parametrize("n_rows", [4, 20])
def test_sampling_negatives_skips_most_and_keeps_the_mean_gradient(n_rows):
    def mean_gradient(below, n_steps):
        model = build("mbm", sample_negatives_below=below, volume_temperature=0.5, label_init_scale=3)
        for _ in range(n_steps):
            (model.loss(FEATURES[:n_rows], TRUTH[:n_rows]) / n_steps).backward()
        return model.centre.grad * ~TRUTH[:n_rows].any(0)[:, None], model.centre.grad

    (whole_negative, whole), (negative, sampled) = mean_gradient(0, 1), mean_gradient(0.5, 1500)
    assert (sampled - whole).norm() < 0.02 * whole.norm()
    assert (negative - whole_negative).norm() < 0.2 * whole_negative.norm()
    with mock.patch.object(kernels, "mbm_log_probability", wraps=kernels.mbm_log_probability) as scoring:
        mean_gradient(0.5, 1)
    if n_rows >= MIN_ESTIMATED_ROWS:
        wanted = scoring.call_args.args[-1]
        assert wanted[TRUTH[:n_rows]].all()
        assert wanted.float().mean() < 0.4


def test_a_sketch_finds_the_epoch_and_exact_scores_are_recorded():
    hyper = MODELS["mbm"].Hyper(hidden_dim=32, lr=1e-2, sample_negatives_below=0.25)
    trial = SearchTrial(
        DATASET, ModelSpec("mbm").learner(), hyper, Protocol(max_epochs=60, patience=3), torch.device("cpu")
    )
    sketched, exact = zip(
        *((score, mean_average_precision(Scored.of(trial.latest[0], trial.folds[0].held_out))) for score in trial),
        strict=True,
    )
    assert sketched != exact
    assert sketched == pytest.approx(exact, abs=0.5)
    assert trial.best().score == exact[trial.best_epoch - 1] != exact[-1]


def test_layer_norm_makes_the_encoding_blind_to_the_scale_of_its_first_layer():
    for layer_norm in False, True:
        encoder = build("mlp", activation="relu", layer_norm=layer_norm).encoder
        assert torch.allclose(encoder(10 * FEATURES), encoder(100 * FEATURES), atol=1e-3) == layer_norm


def test_the_taxonomy_loss_lowers_violations():
    def metrics(weight):
        hyper = MODELS["mbm-t"].Hyper(hidden_dim=32, lr=3e-3, epochs=30, batch_size=32, taxonomy_weight=weight)
        return final_run(DATASET, ModelSpec("mbm-t"), hyper, seed=0, device=torch.device("cpu")).metrics

    without, taught = metrics(0), metrics(1e-2)
    assert taught["cv"] < without["cv"] / 2
    assert taught["ancestor_auc"] > max(0.9, without["ancestor_auc"])


@pytest.mark.slow
def test_steering_holds_violations_that_appear_late_near_the_target():
    def cv(target):
        rates = {"lr": 3e-3, "label_lr_factor": 4, "width_lr_factor": 20, "averaging_epochs": 2}
        taught = {"taxonomy_weight": 1e-5, "label_sample_percent": 100, "target_cv": target}
        hyper = MODELS["mbm-t"].Hyper(hidden_dim=16, epochs=20, batch_size=32, **rates, **taught)
        run = final_run(load_dataset("digits"), ModelSpec("mbm-t"), hyper, seed=0, device=torch.device("cpu"))
        return run.metrics["cv"]

    assert cv(0.05) < 0.1 < cv(0.3) < 0.5 < cv(0)


def test_steering_is_bounded_where_the_target_is_out_of_reach():
    control, later_is_higher = build("mbm-t", target_cv=0.1).control, torch.arange(30.0)[None]
    for scores, bound in (later_is_higher, 10_000), (-later_is_higher, 1):
        assert [control(scores) for _ in range(500)][-1].item() == pytest.approx(bound, rel=1e-4)
