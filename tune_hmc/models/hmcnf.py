"""HMCN-F (Wehrmann, Cerri and Barros, ICML 2018)."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from tune_hmc.models.base import Model, Task
from tune_hmc.models.encoder import ACTIVATIONS
from tune_hmc.models.mlp import label_head
from tune_hmc.spaces.hyperparameters import Hyperparameters


class HMCNFHyperparameters(Hyperparameters):
    violation_weight: float = Field(default=0.1, ge=0)


class HMCNF(Model):
    """One hidden layer per taxonomy level, each fed the previous one and the input; `layers` is not used.

    Each level has a local head for its own labels, and the last layer a global head for all. The score is the
    mean of both probabilities. The loss is both cross-entropies plus λ · max(0, child − parent)² over the edges.
    """

    Hyper = HMCNFHyperparameters
    link = "log"
    needs_taxonomy = True
    replayable = True
    scoring_cost = 4.0
    layers_per_level = 2
    edges: Tensor
    places: Tensor | None

    def __init__(self, task: Task, hyper: HMCNFHyperparameters) -> None:
        super().__init__(task, hyper)
        width = hyper.hidden_dim

        def block(d_in: int) -> nn.Sequential:
            # Layer norm where the paper has batch norm, which fails on a last batch of one row.
            activation = ACTIVATIONS[hyper.activation]()
            return nn.Sequential(nn.Linear(d_in, width), activation, nn.LayerNorm(width), nn.Dropout(hyper.dropout))

        levels = task.taxonomy.levels
        order = np.argsort(levels, kind="stable")
        by_level = task.label_frequencies[order].split(np.bincount(levels).tolist())
        # Labels are numbered by level, so the local heads just line up, unless only part of the taxonomy is known.
        places = torch.tensor(np.argsort(order)) if (np.diff(levels) < 0).any() else None
        self.register_buffer("places", places, persistent=False)
        self.input_dropout = nn.Dropout(hyper.input_dropout)
        self.layers = nn.ModuleList(block(task.n_features + width * (level > 0)) for level in range(len(by_level)))
        self.local_heads = nn.ModuleList(nn.Sequential(block(width), label_head(width, level)) for level in by_level)
        self.global_head = label_head(width, task.label_frequencies)
        self.violation_weight = hyper.violation_weight
        self.register_buffer("edges", torch.tensor(task.taxonomy.edges), persistent=False)

    def _logits(self, features: Tensor) -> Tensor:
        """[2, rows, labels]: local and global."""
        x = self.input_dropout(features)
        hidden = x[:, :0]
        local = []
        for layer, head in zip(self.layers, self.local_heads, strict=True):
            hidden = layer(torch.cat([hidden, x], dim=1))
            local.append(head(hidden))
        by_level = torch.cat(local, dim=1)
        by_label = by_level if self.places is None else by_level.index_select(1, self.places)
        return torch.stack([by_label, self.global_head(hidden)])

    def forward(self, features: Tensor) -> Tensor:
        return logsigmoid(self._logits(features)).logsumexp(0) - math.log(2)

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        if self.overrides_forward(HMCNF):
            scores: Tensor = self(features)
            entropies = 2 * self.log_loss(scores, truth)
            probabilities = scores.exp()
        else:
            logits = self._logits(features)
            targets = truth.float().expand_as(logits)
            entropies = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(0)
            probabilities = logits.sigmoid().mean(0)
        if not self.edges.numel():
            return self.mean_loss(entropies, truth)
        parents, children = (probabilities.index_select(1, labels) for labels in self.edges)
        return self.mean_loss(entropies, truth) + self.violation_weight * (children - parents).relu().square().mean()
