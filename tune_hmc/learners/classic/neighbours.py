"""Neighbours under a learnt distance, after ModernNCA (Ye et al., ICLR 2025).

A row's embedding is a linear map of its features plus a network with one layer. Its probabilities are the mean of other
rows' labels, weighted by the softmax of minus their distance. In training, those rows are the others of its batch.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION, Fitted
from tune_hmc.learners.classic.base import ArrayLearner, Solved, stored_rows
from tune_hmc.learners.classic.nearest import MAX_STORED_ROWS, ByDistance, embedded, voting_operations
from tune_hmc.learners.classic.scoring import PRIOR_SHARE, Arrays, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.models.base import Model, Task
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Hyperparameters


class DistanceHyperparameters(CommonHyperparameters):
    """Those of a network's that apply to it."""

    lr: float = Field(default=6e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    batch_size: int = Field(default=450, ge=1)
    hidden_dim: int = Field(default=256, ge=1)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    input_dropout: float = Field(default=0.1, ge=0, lt=1)
    row_weighting: float = Field(default=0.5, ge=0)
    averaging_epochs: float = Field(default=4.0, ge=0)


class Embedding(Model):
    """Half as wide as its hidden layer."""

    frequencies: Tensor

    def __init__(self, task: Task, hyper: Hyperparameters) -> None:
        super().__init__(task, hyper)
        width = max(1, hyper.hidden_dim // 2)
        self.input_dropout = nn.Dropout(hyper.input_dropout)
        self.dropout = nn.Dropout(hyper.dropout)
        self.linear = nn.Linear(task.n_features, width)
        self.hidden = nn.Linear(task.n_features, hyper.hidden_dim)
        self.output = nn.Linear(hyper.hidden_dim, width, bias=False)
        self.register_buffer("frequencies", task.label_frequencies.float())

    def forward(self, features: Tensor) -> Tensor:
        features = self.input_dropout(features)
        hidden = functional.gelu(self.hidden(features), approximate="tanh")
        points: Tensor = self.linear(features) + self.output(self.dropout(hidden))
        return points

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        points = self(features)
        if len(points) < 2:
            return torch.mul(points.sum(), 0)
        lengths = points.square().sum(1)
        distances = (lengths[:, None] + lengths - 2 * points @ points.T).clamp(min=1e-6).sqrt()
        shares = (-distances).fill_diagonal_(-torch.inf).softmax(1)
        present = truth.any(0)  # nothing can be learnt of the others
        labels = truth[:, present].to(shares.dtype)
        chances = (1 - PRIOR_SHARE) * (shares @ labels) + PRIOR_SHARE * self.frequencies[present]
        losses = -(chances + (labels - 1)).abs().clamp(min=1e-7).log()  # of the chance of what is true
        return self.mean_loss(losses.sum(1, keepdim=True) / truth.shape[1], truth)

    def arrays(self) -> Arrays:
        tensors = {"linear": self.linear.weight.T, "bias": self.linear.bias, "output": self.output.weight.T}
        tensors |= {"hidden": self.hidden.weight.T, "hidden_bias": self.hidden.bias}
        return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}


class Neighbours(ArrayLearner):
    Hyper = DistanceHyperparameters
    Model = ByDistance
    link = "log"
    cost_depends_on = ("hidden_dim", "batch_size")
    space = {
        "lr": {"min": 2e-3, "max": 2e-2, "distribution": "log_uniform_values", "start": [6e-3, 1e-2, 4e-3]},
        "weight_decay": {"min": 0.01, "max": 1.0, "distribution": "log_uniform_values", "start": 0.1},
        "batch_size": {"values": [225, 450], "start": [450, 450, 225]},
        "hidden_dim": 256,
        "dropout": {"min": 0, "max": 0.5, "start": [0.3, 0.3, 0.1]},
        "input_dropout": {"min": 0, "max": 0.4, "start": [0.1, 0.3, 0]},
        "scaling": {"values": ["standard", "robust", "quantile"], "start": ["robust", "quantile", "standard"]},
        "char_ngrams": 0,
        "max_terms": 4096,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        embedding = hyper.hidden_dim * (1.5 * size.features + hyper.hidden_dim / 2)
        present = min(size.labels, 4 * hyper.batch_size)
        per_row = embedding + hyper.batch_size * (hyper.hidden_dim / 2 + present / 2 + 400) + 200 * present
        return float(SECONDS_PER_OPERATION * (size.train * per_row + voting_operations(size, hyper.hidden_dim // 2)))

    def memory_bytes(self, hyper: Any, size: Size) -> float:
        rows = min(size.train, MAX_STORED_ROWS) * (size.features + 2 * hyper.hidden_dim)
        return float(4 * (rows + 8 * hyper.batch_size * size.labels + 9 * size.features * hyper.hidden_dim))

    def fit(
        self, examples: Examples, taxonomy: Taxonomy, hyper: DistanceHyperparameters, seed: int
    ) -> Iterator[Fitted]:
        trainer = Trainer(Embedding, Hyperparameters(**hyper.model_dump()), examples, taxonomy, seed)
        kept = stored_rows(examples, seed, MAX_STORED_ROWS)
        while True:
            loss = trainer.run_epoch()
            assert isinstance(trainer.model, Embedding)
            arrays = trainer.model.arrays()
            fitted = Solved(
                ByDistance(arrays | {"rows": embedded(kept.features, arrays)} | stored("labels", kept.labels))
            )
            fitted.training_loss = loss
            yield fitted
