"""Shared by the benchmarks: timing two things side by side, and the plain baseline."""

import os
import time
from statistics import median
from unittest import mock

import torch
from torch.nn.functional import linear, softplus

from tune_hmc import kernels
from tune_hmc.kernels import reference
from tune_hmc.learners.device import processor_name
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.registry import MODELS
from tune_hmc.models.base import Task
from tune_hmc.readers.loading import load
from tune_hmc.readers.spec import resolve
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.training.phases import phase_data

PAPER_SIZE = {"hidden_dim": 500, "layers": 3, "lr": 1e-4, "weight_decay": 5e-4, "volume_temperature": 20}


def benchmark_data(name):
    """From the folder that TUNE_HMC_DATA names, or downloaded."""
    return load(resolve([name])[0])


def hardware():
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{processor_name()}, {os.cpu_count()} cores{card}, torch {torch.__version__}"


def hyperparameters(model, **values):
    fields = MODELS[model].Hyper.model_fields
    return MODELS[model].Hyper(**{name: value for name, value in (PAPER_SIZE | values).items() if name in fields})


def our_step(dataset, model, batch_size, device="cpu", **values):
    hyper = hyperparameters(model, batch_size=batch_size, **values)
    examples = phase_data(dataset, "search", PLAIN, torch.device(device)).training
    trainer = Trainer(MODELS[model], hyper, examples, dataset.taxonomy, seed=0)
    return lambda: trainer.step(torch.randint(len(examples), (batch_size,), device=device))


def plain_step(dataset, model, batch_size, device="cpu"):
    """The same model on the formulas of `kernels.reference`, with torch's own margin loss and default AdamW."""
    hyper = hyperparameters(model)
    examples = phase_data(dataset, "search", PLAIN, torch.device(device)).training
    network = MODELS[model](Task(examples.features.width, dataset.taxonomy, None), hyper).to(device)
    optimiser = torch.optim.AdamW(network.parameter_groups(hyper.lr), hyper.lr, weight_decay=hyper.weight_decay)

    def step():
        features, truth = examples.batch(torch.randint(len(examples), (batch_size,), device=device))
        with mock.patch.multiple(kernels, backend_for=lambda device: reference, softplus=softplus, linear=linear):
            if model == "boxe":
                is_true, labels = truth.sort(descending=True)
                loss = torch.nn.functional.multilabel_margin_loss(network(features), labels.where(is_true, -1))
            else:
                loss = network.loss(features, truth)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step


def side_by_side(*functions, rounds=5, seconds=0.5):
    """The median seconds per call of each. They take turns, so that all meet the same noise."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    times = [[] for _ in functions]
    for function in functions:
        for _ in range(3 if torch.cuda.is_available() else 1):
            function()
    for _ in range(rounds):
        for function, taken in zip(functions, times, strict=True):
            wait()
            start, calls = time.perf_counter(), 0
            while time.perf_counter() - start < seconds:
                function()
                calls += 1
            wait()
            taken.append((time.perf_counter() - start) / calls)
    return [median(taken) for taken in times]
