"""The corners of `full`, where a search may go: a job there may diverge, but must not fail otherwise."""

import random

import pytest
import torch

from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import MODELS, ModelSpec
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs.entries import Key
from tune_hmc.spaces.space import Protocol, load_preset, start_configuration
from tune_hmc.training.jobs import FinalJob, TrialJob
from tune_hmc.training.worker import work

pytestmark = pytest.mark.slow
DATASET = make_dataset(n_rows=22, n_labels=30, dag=True)  # 13 training rows: at batch 4, the last has one
DEEPEST = {"hidden_dim": 1750, "batch_size": 4, "layers": 4, "activation": "sigmoid"}
on_card = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")]


def corners(name):
    parameters = setting_parameters(load_preset("full"), "", ModelSpec(name), 1, "full")
    ends = {key: (domain.extremes[0], domain.extremes[-1]) for key, domain in parameters.items()}
    deepest = {key: value for key, value in DEEPEST.items() if value in parameters[key]}
    draw = random.Random(name).choice
    yield start_configuration(parameters) | deepest | {"lr": ends["lr"][1]}
    yield {key: low for key, (low, _) in ends.items()}
    yield {key: high for key, (_, high) in ends.items()}
    yield from ({key: draw(both) for key, both in ends.items()} for _ in range(2))


@pytest.mark.parametrize("gpu_share", [0, pytest.param(1, marks=on_card)])
@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.trains])
def test_a_corner_completes_or_diverges(name, gpu_share):
    common = {"key": Key("", name, 0, 0), "model": ModelSpec(name), "gpu_share": gpu_share}
    jobs = [TrialJob(configuration=corner, protocol=Protocol(max_epochs=2), **common) for corner in corners(name)]
    jobs += [FinalJob(configuration=corner | {"epochs": 1}, returns_model=True, **common) for corner in corners(name)]
    outcomes = [list(work(job, DATASET))[-1] for job in jobs]
    errors = [outcome.entry.error for outcome in outcomes if outcome.entry.error]
    assert not [warning for outcome in outcomes for warning in outcome.warnings if "not saved" in warning]
    assert all(error.startswith("diverged") for error in errors), errors
    assert len(errors) <= 2, errors  # the trial and the final run of one corner


def test_mbm_t_is_steered_as_in_laptop():
    full, laptop = (load_preset(name).per_model["mbm-t"] for name in ("full", "laptop"))
    assert full == laptop
