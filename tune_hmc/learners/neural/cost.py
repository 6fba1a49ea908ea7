"""Rough costs of training a network, from its sizes alone. They order the work and size its share of a GPU."""

from dataclasses import dataclass

from tune_hmc.data.dataset import Size
from tune_hmc.features import hub
from tune_hmc.features.blocks import CHUNK_CELLS, MAX_DENSE_CELLS, chunk_rows
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.device import CUDA_CONTEXT_BYTES, GIB
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import Hyperparameters


@dataclass(frozen=True)
class Speed:
    """Seconds per step, per weight and step, and per multiply-add with its gradients."""

    step: float
    weight: float
    operation: float


CPU_CORE = Speed(step=1e-3, weight=4e-9, operation=SECONDS_PER_OPERATION)
GPU = Speed(step=3.3e-4, weight=3e-11, operation=1.8e-13)  # of a whole H100, fitted to benchmarks/gpu.py


def epoch_seconds(model: type[Model], hyper: Hyperparameters, size: Size, speed: Speed) -> float:
    """Of a search trial, with its validation."""
    width = hyper.hidden_dim
    layers = _layers(model, hyper, size)
    per_step = speed.step + speed.weight * _weights(model, hyper, size)
    inputs = size.values_per_row if model.takes_sparse else size.features
    encoding = width * (inputs + (layers - 1) * width)
    if hyper.pretrained:
        n_tokens = min(hyper.max_tokens, size.characters / size.train / 2)  # four letters each, and as much padding
        encoding += n_tokens * _transformer_weights(hyper)[0]
    scoring = size.labels * (model.scoring_cost * width + 200)
    per_row = speed.operation * (encoding + scoring)
    return size.train / hyper.batch_size * per_step + (size.train + size.valid / 2) * per_row


def gpu_bytes(model: type[Model], hyper: Hyperparameters, size: Size, folds: int) -> float:
    """Of a job, with the process's CUDA context."""
    # Weights, gradients, Adam's two moments, the average, the best epoch's copy, and transformed boxes.
    weights = 9 * _weights(model, hyper, size)
    rows = max(hyper.batch_size, min(chunk_rows(size.labels), size.train))
    activations = 4 * rows * hyper.hidden_dim * _layers(model, hyper, size)
    if hyper.pretrained:  # each layer keeps some twenty values per token and dimension
        config = hub.configuration(hyper.pretrained)
        activations += 20 * hyper.batch_size * hyper.max_tokens * config.hidden_size * config.num_hidden_layers
    # The metrics take some tens of values per score, and the taxonomy loss some per label and dimension.
    labels = size.labels * (28 * rows + 10 * hyper.hidden_dim)
    features = (size.train + size.valid) * size.features
    if size.is_sparse:  # large sparse features stay off the card, and come to it a batch or a chunk at a time
        features = min(features, 2 * MAX_DENSE_CELLS + max(CHUNK_CELLS, hyper.batch_size * size.features))
    return CUDA_CONTEXT_BYTES + 0.25 * GIB + 4 * folds * (weights + activations + labels + 3 * features)


def _layers(model: type[Model], hyper: Hyperparameters, size: Size) -> int:
    return model.layers_per_level * size.levels or hyper.layers


def _weights(model: type[Model], hyper: Hyperparameters, size: Size) -> int:
    """Those of the encoder, and two vectors for each label."""
    width = hyper.hidden_dim
    own = width * (size.features + (_layers(model, hyper, size) - 1) * width + 2 * size.labels)
    return own + (sum(_transformer_weights(hyper)) if hyper.pretrained else 0)


def _transformer_weights(hyper: Hyperparameters) -> tuple[int, int]:
    """Those of its layers, and those of its vocabulary."""
    config = hub.configuration(hyper.pretrained)
    return 12 * config.num_hidden_layers * config.hidden_size**2, config.vocab_size * config.hidden_size
