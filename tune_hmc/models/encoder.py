"""The multi-layer perceptron that the models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tune_hmc import kernels
from tune_hmc.models.base import Task
from tune_hmc.spaces.hyperparameters import Hyperparameters

SPARSE_INIT = 0.01
ACTIVATIONS = {"softplus": nn.Softplus, "relu": nn.ReLU, "gelu": nn.GELU, "sigmoid": nn.Sigmoid}


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return kernels.linear(input, self.weight, self.bias)


class SparseLinear(nn.Module):
    """With the input's dropout. A feature's weights lie together, so a row reads only those of the features it has."""

    def __init__(self, n_features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.feature_weights = nn.Parameter(SPARSE_INIT * torch.randn(n_features, width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.indices()
        starts = torch.searchsorted(rows, torch.arange(len(features), device=rows.device))
        values = self.dropout(features.values())
        # The same as `torch.sparse.mm`, and several times faster on a CPU.
        product = functional.embedding_bag(columns, self.feature_weights, starts, mode="sum", per_sample_weights=values)
        return product + self.bias


def encoder(task: Task, hyper: Hyperparameters, *, last_activation: bool = True) -> nn.Sequential:
    """[rows, features] -> [rows, hidden_dim]."""
    modules: list[nn.Module] = [] if task.is_sparse else [nn.Dropout(hyper.input_dropout)]
    for layer in range(hyper.layers):
        linear = (
            SparseLinear(task.n_features, hyper.hidden_dim, hyper.input_dropout)
            if task.is_sparse and not layer
            else _dense(hyper.hidden_dim if layer else task.n_features, hyper.hidden_dim)
        )
        activated = last_activation or layer < hyper.layers - 1
        if layer and hyper.layer_norm:
            modules.append(nn.LayerNorm(hyper.hidden_dim, elementwise_affine=False))
        modules += [linear, ACTIVATIONS[hyper.activation]() if activated else nn.Identity(), nn.Dropout(hyper.dropout)]
    return nn.Sequential(*modules)


def _dense(d_in: int, d_out: int) -> nn.Module:
    linear = Linear(d_in, d_out)
    nn.init.kaiming_uniform_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear
