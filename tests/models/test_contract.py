"""What every model must do, the documented example of a user's own included."""

import pkgutil
from dataclasses import replace

import pytest
import torch

from tests.helpers import ROOT
from tune_hmc import models
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.registry import MODELS, resolve_models
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.prediction.saving import from_files
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.training.final import final_run
from tune_hmc.training.phases import phase_data

CPU = torch.device("cpu")
DATASET = make_dataset(n_rows=500, n_labels=25, dag=True)
SPECS = resolve_models(["all", f"{ROOT}/examples/my_model.py:Prototypes"])
SPECS = [spec for spec in SPECS if not spec.learner().needs_label_names]  # test_names.py has texts for that one
every_model = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
trained_models = pytest.mark.parametrize("spec", [s for s in SPECS if s.learner().trains], ids=lambda spec: spec.name)
networks = pytest.mark.parametrize(
    "spec", [s for s in SPECS if s.learner().trains and s.learner().uses_gpu], ids=lambda spec: spec.name
)


def trained(spec, seed=0, **values):
    values = {"hidden_dim": 32, "lr": 1e-2, "epochs": 2, "dropout": 0.05, "batch_size": 32} | values
    Hyper = spec.learner().Hyper
    hyper = Hyper(**{name: value for name, value in values.items() if name in Hyper.model_fields})
    return final_run(DATASET, spec, hyper, seed=seed, device=CPU)


def test_no_model_file_is_left_out_of_the_registry():
    files = {module.name for module in pkgutil.iter_modules(models.__path__)}
    support = {"base", "box_sampling", "encoder", "links", "registry", "taxonomy_loss", "violation_control"}
    assert files - support == {model.__module__.rpartition(".")[2] for model in MODELS.values()}


@trained_models
def test_beats_the_label_frequencies(spec):
    floor = trained(*resolve_models(["prior"])).metrics["map"]
    assert trained(spec, epochs=20, averaging_epochs=1).metrics["map"] > floor + 10


@trained_models
def test_the_seed_decides_the_result(spec):
    first, again, other = (trained(spec, seed).predictor.scores(DATASET.test.features) for seed in (0, 0, 1))
    assert first.equals(again)
    assert first.equals(other) == (spec.name in ("linear", "kernel", "whitened"))  # which have one optimum


@every_model
def test_survives_saving(spec):
    run = trained(spec, scaling="quantile", averaging_epochs=1)
    loaded = from_files(run.files(), [spec])
    assert loaded.scores(DATASET.test.features).equals(run.predictor.scores(DATASET.test.features))
    scored = [(torch.from_numpy(loaded.raw_scores(DATASET.test.features)), torch.tensor(DATASET.test.labels.toarray()))]
    assert mean_average_precision(scored) == run.metrics["map"]


@networks
def test_every_parameter_is_optimised(spec):
    model = trained(spec).predictor.members[0].model
    grouped = [parameter for group in model.parameter_groups(1e-3) for parameter in group["params"]]
    assert sorted(map(id, grouped)) == sorted(map(id, model.parameters()))


@networks
def test_an_epoch_mixes_no_devices_and_reads_no_value(spec):
    """Meta tensors have no values, so anything that would make a GPU wait fails on them."""
    examples = phase_data(DATASET, "search", PLAIN, CPU).training
    on_meta = replace(examples, device=torch.device("meta"))
    steered = {"target_cv": 0.1, "sample_negatives_below": 0.1} if spec.name == "mbm-t" else {}
    hyper = spec.learner().Hyper(hidden_dim=8, batch_size=200, averaging_epochs=2, **steered)
    trainer = Trainer(spec.learner().model_class, hyper, on_meta, DATASET.taxonomy, seed=0)
    trainer.run_steps()
    assert trainer.model(on_meta.dense).shape == (len(examples), len(DATASET.taxonomy))
