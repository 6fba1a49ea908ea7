"""Rough costs of a job, from its sizes alone. They order the work and size its share of a GPU."""

from dataclasses import dataclass

from tune_hmc.data.dataset import Size
from tune_hmc.features.blocks import MAX_DENSE_WIDTH
from tune_hmc.learners.base import Learner
from tune_hmc.learners.examples import chunk_rows
from tune_hmc.spaces.hyperparameters import Hyperparameters

GIB = 2**30
CUDA_CONTEXT_BYTES = 0.85 * GIB


@dataclass(frozen=True)
class Speed:
    """Seconds per step, per parameter and step, and per multiply-add with its gradients."""

    step: float
    parameter: float
    operation: float


CPU_CORE = Speed(step=1e-3, parameter=4e-9, operation=1.2e-10)
GPU = Speed(step=3.3e-4, parameter=3e-11, operation=1.8e-13)  # of a whole H100, fitted to benchmarks/gpu.py


def _layers(learner: Learner, hyper: Hyperparameters, size: Size) -> int:
    return learner.layers_per_level * size.levels or hyper.layers


def _weights(learner: Learner, hyper: Hyperparameters, size: Size) -> tuple[int, int]:
    """Of the encoder, and of the labels if each has two vectors."""
    width, layers = hyper.hidden_dim, _layers(learner, hyper, size)
    return width * (size.features + (layers - 1) * width), 2 * width * size.labels


def epoch_seconds(learner: Learner, hyper: Hyperparameters, size: Size, speed: Speed = CPU_CORE) -> float:
    """Of a search trial, with its validation."""
    encoder, labels = _weights(learner, hyper, size)
    per_step = speed.step + speed.parameter * (encoder + labels)
    encoder -= hyper.hidden_dim * max(0, size.features - MAX_DENSE_WIDTH)  # a sparse row has few of them
    per_row = speed.operation * (encoder + size.labels * (learner.scoring_cost * hyper.hidden_dim + 200))
    return size.train / hyper.batch_size * per_step + (size.train + size.valid / 2) * per_row


def peak_bytes(learner: Learner, hyper: Hyperparameters, size: Size, folds: int = 1) -> float:
    """Of a job on a GPU, with the process's CUDA context."""
    # Weights, gradients, Adam's two moments, the average, the best epoch's copy, and transformed boxes.
    weights = 9 * sum(_weights(learner, hyper, size))
    rows = max(hyper.batch_size, min(chunk_rows(size.labels), size.train))
    activations = 4 * rows * hyper.hidden_dim * _layers(learner, hyper, size)
    # The metrics take some tens of values per score, and the taxonomy loss some per label and dimension.
    labels = size.labels * (28 * rows + 10 * hyper.hidden_dim)
    data = 3 * (size.train + size.valid) * size.features
    return CUDA_CONTEXT_BYTES + 0.25 * GIB + 4 * folds * (weights + activations + labels + data)
