"""The GPU path on a real card. Nothing here imports Ray."""

import subprocess
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from scipy import sparse

from tests.helpers import ROOT, TEST_MODELS
from tune_hmc.data.dataset import Column, Schema
from tune_hmc.data.sparse_rows import as_column
from tune_hmc.features import blocks
from tune_hmc.kernels import backend_for
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.registry import MODELS, ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import evaluate
from tune_hmc.prediction.saving import from_files
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs.entries import Key
from tune_hmc.search.checks.machine import check_cards
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.spaces.space import Objective, Protocol
from tune_hmc.training.final import final_run
from tune_hmc.training.jobs import TrialJob
from tune_hmc.training.phases import phase_data
from tune_hmc.training.trial import SearchTrial
from tune_hmc.training.worker import work

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")]
CARD, CPU = torch.device("cuda"), torch.device("cpu")
DATASET = make_dataset(n_rows=1000, dag=True)


def trainer_for(name, **values):
    hyper = MODELS[name].Hyper(hidden_dim=64, **values)
    return Trainer(MODELS[name], hyper, phase_data(DATASET, "search", PLAIN, CARD).training, DATASET.taxonomy, 0)


def ending_of(spec, configuration, share):
    job = TrialJob(
        key=Key("", spec.name, 0),
        model=spec,
        configuration=configuration,
        protocol=Protocol(max_epochs=1),
        gpu_share=share,
    )
    *_, outcome = work(job, DATASET)
    return outcome.entry.state if outcome.state == "ended" else outcome.state


def test_triton_passes_its_check():
    assert backend_for(torch.device("cuda", 0)).__name__ == "tune_hmc.kernels.cuda"


@pytest.mark.parametrize("name", MODELS)
def test_learns_as_on_a_cpu(name):
    hyper = MODELS[name].Hyper(hidden_dim=64, lr=5e-3, epochs=20, batch_size=32, averaging_epochs=1)
    card, cpu = (final_run(DATASET, ModelSpec(name), hyper, seed=0, device=device) for device in (CARD, CPU))
    assert card.metrics["map"] == pytest.approx(cpu.metrics["map"], abs=3)
    loaded = from_files(card.files()).raw_scores(card.sample)
    assert np.linalg.norm(loaded - card.tested) / np.linalg.norm(card.tested) < 1e-4


@pytest.mark.parametrize(("name", "values"), [("mbm", {}), ("mbm-t", {"target_cv": 0.1})])
def test_sampled_negatives_train_as_well_as_all(name, values):
    def best(**sampling):
        hyper = MODELS[name].Hyper(hidden_dim=64, lr=5e-3, batch_size=32, averaging_epochs=1, **values, **sampling)
        trial = SearchTrial(DATASET, ModelSpec(name).learner(), hyper, Protocol(max_epochs=20, patience=20), CARD)
        assert max(trial) == pytest.approx(trial.best().score, abs=0.5)
        return trial.best().score

    assert best(sample_negatives_below=0.25) == pytest.approx(best(), abs=3)


@pytest.mark.parametrize("name", ["mbm", "hmcn-f", "kernel"])
def test_wide_sparse_features(name):
    def widened(split):
        noise = sparse.random_array((len(split), 40_000), density=1e-3, rng=0)
        return replace(split, features=split.features.assign(wide=as_column(noise)))

    schema = Schema(columns=(*DATASET.schema.columns, Column(name="wide", kind="sparse")))
    dataset = replace(DATASET, schema=schema, **{key: widened(split) for key, split in DATASET.splits.items()})
    hyper = (
        MODELS[name].Hyper(hidden_dim=32, lr=5e-3, epochs=5) if name in MODELS else ModelSpec(name).learner().Hyper()
    )
    card, cpu = (final_run(dataset, ModelSpec(name), hyper, seed=0, device=device) for device in (CARD, CPU))
    assert card.metrics["map"] == pytest.approx(cpu.metrics["map"], abs=4)
    assert card.files()


@pytest.mark.parametrize("objective", get_args(Objective))
def test_every_objective_follows_folds(objective):
    rules = {"max_epochs": 4, "patience": 4, "objective": objective, "folds": 2}
    hyper, learner = MODELS["mvm"].Hyper(lr=5e-3), ModelSpec("mvm").learner()
    card, cpu = (max(SearchTrial(DATASET, learner, hyper, Protocol(**rules), device)) for device in (CARD, CPU))
    assert card == pytest.approx(cpu, abs=4)


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.trains])
def test_an_epoch_never_waits_for_the_card(name):
    steered = {"target_cv": 0.1} if name == "mbm-t" else {}
    trainer = trainer_for(name, dropout=0.1, averaging_epochs=1, **steered)
    trainer.run_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.run_steps()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.trains])
def test_replayed_steps_train_as_launched_ones(name, monkeypatch):
    def scores():
        steered = {"target_cv": 0.1} if name == "mbm-t" else {}
        trainer = trainer_for(name, dropout=0.1, averaging_epochs=1, batch_size=128, **steered)
        for _ in range(3):
            trainer.run_epoch()
        return trainer.model(phase_data(DATASET, "search", PLAIN, CARD).held_out.dense)

    assert MODELS[name].replayable
    replayed = scores()
    monkeypatch.setattr(MODELS[name], "replayable", False)
    launched = scores()
    assert (replayed - launched).norm() / launched.norm() < 1e-3


def test_a_trainer_outlives_the_graphs_of_another():
    first, second = trainer_for("mvm"), trainer_for("mvm")
    first.run_epoch()
    second.run_epoch()
    del first
    torch.cuda.empty_cache()
    second.run_epoch()
    assert all(parameter.isfinite().all() for parameter in second.model.parameters())


def test_chunks_change_no_metric(monkeypatch):
    def metrics():
        return final_run(DATASET, ModelSpec("mlp"), MODELS["mlp"].Hyper(epochs=2), seed=0, device=CARD).metrics

    whole = metrics()
    monkeypatch.setattr(blocks, "MAX_CHUNK_ROWS", 70)
    assert metrics() | {"train_seconds": 0} == pytest.approx(whole | {"train_seconds": 0}, rel=1e-2)


def test_metrics_agree_with_the_cpu():
    truth = torch.tensor(DATASET.test.labels.toarray())
    scores = (torch.randn(truth.shape) + truth).round(decimals=1)
    card, cpu = (
        evaluate([(scores.to(device), truth.to(device))], Hierarchy(DATASET.taxonomy).to(device))
        for device in (CARD, CPU)
    )
    assert card == pytest.approx(cpu)


def test_a_job_is_held_to_its_share():
    def outcome(gib):
        share = gib * 2**30 / torch.cuda.get_device_properties(0).total_memory
        configuration = {"hidden_dim": 8192, "layers": 3, "batch_size": 512}
        return ending_of(ModelSpec("mlp"), configuration, share)

    try:
        assert [outcome(2), outcome(6)] == ["out of memory", "complete"]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_real_fault_of_the_card_is_told_from_a_failed_trial():
    """In a process of its own, which the fault leaves unable to run even a sound job."""
    program = f"""
from tests.training.test_on_card import *
from tune_hmc.learners.registry import resolve_models
for spec in resolve_models(["{TEST_MODELS}:Broken", "{TEST_MODELS}:OutOfBounds", "mlp"]):
    print(ending_of(spec, {{}}, 1))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["failed", "lost", "lost"], done.stderr


def test_the_thorough_check_finds_nothing_and_no_model_outgrows_its_estimate():
    (card,) = check_cards(1, True)
    assert not card.problems
    assert card.peak_gib.keys() == MODELS.keys()


def test_a_missing_c_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    (card,) = check_cards.__wrapped__(1, False)
    assert card.is_usable
    assert "build-essential python3-dev" in card.problems[0].message
