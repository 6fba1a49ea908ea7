"""The multi-label hyperbolic model: the Poincaré baseline of Patel et al. (ICLR 2022)."""

import torch
from torch import Tensor, nn

from tune_hmc.models.base import EmbeddingHyperparameters, EmbeddingModel, Task
from tune_hmc.models.encoder import encoder
from tune_hmc.models.taxonomy_loss import TaxonomyHyperparameters, TaxonomyLoss


def _height(x: Tensor) -> Tensor:
    return torch.sqrt(1 + x.square().sum(-1))


def _arcosh(x: Tensor) -> Tensor:
    return torch.acosh(x.clamp(min=1 + 1e-6))  # its slope is infinite at 1


class MHM(EmbeddingModel):
    """log P(label | input) = −d(Π(x), Π(ψ)), with Π(x) = x / (1 + √(1 + ‖x‖²)) and the Poincaré distance

        d(u, v) = arcosh(1 + 2 ‖u − v‖² / ((1 − ‖u‖²)(1 − ‖v‖²))).

    The paper drops the square. Π maps the hyperboloid onto the ball, so this equals
    arcosh(√(1 + ‖x‖²) √(1 + ‖ψ‖²) − x · ψ): one matrix product, and no division near the ball's rim.
    """

    link = "log"

    def __init__(self, task: Task, hyper: EmbeddingHyperparameters) -> None:
        super().__init__(task, hyper)
        self.encoder = encoder(task, hyper, last_activation=False)
        self.embedding = nn.Parameter(hyper.label_init_scale * torch.randn(task.n_labels, hyper.hidden_dim))

    def forward(self, features: Tensor) -> Tensor:
        x = self.encoder(features)
        return -_arcosh(torch.outer(_height(x), _height(self.embedding)) - x @ self.embedding.T)

    def label_scores(self, pairs: Tensor) -> Tensor:
        first, second = self.embedding.index_select(0, pairs.flatten()).unflatten(0, pairs.shape)
        return -_arcosh(_height(first) * _height(second) - (first * second).sum(1))

    def label_sizes(self) -> Tensor:
        return -_height(self.embedding)


class MHMT(TaxonomyLoss, MHM):
    Hyper = TaxonomyHyperparameters

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        # The distance is symmetric, so both directions have the target 1.
        return super().loss(features, truth) + self.taxonomy_loss(lambda pairs: -2 * self.label_scores(pairs))
