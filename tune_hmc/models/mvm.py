"""The multi-label vector model: the Euclidean baseline of Patel et al. (ICLR 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from tune_hmc.models.base import EmbeddingHyperparameters, EmbeddingModel, Task
from tune_hmc.models.encoder import encoder
from tune_hmc.models.taxonomy_loss import TaxonomyHyperparameters, TaxonomyLoss


class MVM(EmbeddingModel):
    """P(label | input) = σ(x · ψ), without a bias."""

    def __init__(self, task: Task, hyper: EmbeddingHyperparameters) -> None:
        super().__init__(task, hyper)
        self.encoder = encoder(task, hyper)
        self.embedding = nn.Parameter(hyper.label_init_scale * torch.randn(task.n_labels, hyper.hidden_dim))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(self.encoder(features), self.embedding)

    def label_scores(self, pairs: Tensor) -> Tensor:
        first, second = self.embedding[pairs]
        return torch.sum(first * nn.functional.normalize(second), dim=1)

    def label_sizes(self) -> Tensor:
        return self.embedding.square().sum(1).sqrt()


class MVMT(TaxonomyLoss, MVM):
    """The paper adds a trained matrix between the two labels; its released runs keep that the identity."""

    Hyper = TaxonomyHyperparameters

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        return super().loss(features, truth) + self.taxonomy_loss(self._pair_losses, average=True)

    def _pair_losses(self, pairs: Tensor) -> Tensor:
        ancestors, descendants = self.embedding.index_select(0, pairs.flatten()).unflatten(0, pairs.shape)
        logits = (ancestors * descendants).sum(1)
        return -(logsigmoid(logits) + logsigmoid(-logits)) / 2
