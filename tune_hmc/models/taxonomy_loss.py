"""What makes a -T model: the loss L_G, which teaches the taxonomy to the label embeddings."""

import math
from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor

from tune_hmc.models.base import EmbeddingHyperparameters, Model, Task


class TaxonomyHyperparameters(EmbeddingHyperparameters):
    taxonomy_weight: float = Field(default=1e-7, ge=0)
    weight_at_pairs: int = Field(default=0, ge=0)
    """If given, the weight is meant for this many ancestor pairs, and falls in proportion for more."""
    label_sample_percent: float = Field(default=30, gt=0, le=100)
    max_sampled_pairs: int = Field(default=0, ge=0)
    """If given, fewer labels are sampled where they would make more pairs than this, and each pair weighs more."""

    def share_and_weight(self, task: Task) -> tuple[float, float]:
        """The share of labels to sample, and ν, for this task."""
        n_pairs = max(1, task.taxonomy.pairs.shape[1])
        share = self.label_sample_percent / 100
        weight = self.taxonomy_weight * (self.weight_at_pairs or n_pairs) / n_pairs
        excess = max(1.0, share**2 * n_pairs / (self.max_sampled_pairs or n_pairs))
        return share / math.sqrt(excess), weight * excess


class TaxonomyLoss(Model):
    """Gives ν · L_G, over the (ancestor, descendant) pairs that have both ends in a fresh sample of labels.

    L_G is the log-loss with target 1 for P(ancestor | descendant) and target 0 for the reverse. The paper's
    Eq. 4 also pushes unrelated pairs apart, which has no lower bound; its released code does not.
    """

    needs_taxonomy = True
    pairs: Tensor

    def __init__(self, task: Task, hyper: TaxonomyHyperparameters) -> None:
        super().__init__(task, hyper)
        self.register_buffer("pairs", torch.tensor(task.taxonomy.pairs), persistent=False)
        self.n_labels = task.n_labels
        n_pairs = self.pairs.shape[1]
        share, self.taxonomy_weight = hyper.share_and_weight(task)
        self.n_sampled = max(2, round(task.n_labels * share))
        # A GPU must not wait to learn how many pairs were drawn, so it pads them to a count that is never reached.
        generator = torch.Generator().manual_seed(0)
        counts = torch.stack([self._in_sample(generator).sum() for _ in range(50)]).float()
        self.padded_pairs = min(n_pairs, int(counts.mean() + 8 * counts.std()) + 8)

    def taxonomy_loss(self, pair_losses: Callable[[Tensor], Tensor], *, average: bool = False) -> Tensor:
        """ν · L_G. `pair_losses` takes [2, pairs] of ancestors and descendants, and gives [pairs]."""
        in_sample = self._in_sample()
        if in_sample.is_cpu:
            drawn = in_sample.nonzero()[:, 0]
        else:
            drawn = torch.nonzero_static(in_sample, size=self.padded_pairs, fill_value=-1)[:, 0]
        is_real = drawn >= 0
        total = (pair_losses(self.pairs[:, drawn]) * is_real).sum()
        return self.taxonomy_weight * (total / is_real.sum().clamp(min=1) if average else total)

    def _in_sample(self, generator: torch.Generator | None = None) -> Tensor:
        shuffled = torch.rand(self.n_labels, device=self.pairs.device, generator=generator).argsort()
        ancestors, descendants = self.pairs
        sampled = shuffled < self.n_sampled
        return sampled.index_select(0, ancestors) & sampled.index_select(0, descendants)
