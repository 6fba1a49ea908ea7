"""What the trainer asks of a model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LRScheduler

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.models.links import Linked
from tune_hmc.spaces.hyperparameters import Hyperparameters


@dataclass(frozen=True)
class Task:
    """What a model may know of its training data."""

    n_features: int
    taxonomy: Taxonomy
    label_frequencies: Tensor
    """[labels]: the share of training rows with each label, smoothed away from 0 and 1."""
    is_sparse: bool = False
    """Whether its features come as a sparse tensor, which they do only for a model that `takes_sparse`."""
    transformer: dict[str, Any] | None = None
    """The configuration of a fine-tuned transformer whose weights are about to be restored."""

    @property
    def n_labels(self) -> int:
        return len(self.taxonomy)


class Model(Linked, nn.Module):
    """Subclass this, build the layers in `__init__`, and write `forward`. The rest has defaults."""

    Hyper: ClassVar[type[Hyperparameters]] = Hyperparameters
    space: ClassVar[dict[str, Any]] = {}
    """Parameters as in a space file. They replace the space's shared ones."""
    needs_taxonomy: ClassVar[bool] = False
    trains: ClassVar[bool] = True
    """A model that does not train has nothing to tune either."""
    replayable: ClassVar[bool] = False
    """Whether `loss` runs the same kernels at every step and reads no value back, so that a GPU may replay it."""
    joins_ensemble: ClassVar[bool] = False
    """Of a user's own model. Its code must then be named whenever the ensemble is loaded."""
    takes_sparse: ClassVar[bool] = False
    scoring_cost: ClassVar[float] = 1.0
    """CPU time per (row, label, dimension), relative to a matrix product. It only orders and estimates."""
    layers_per_level: ClassVar[int] = 0
    """For the estimates, where the taxonomy's depth decides the number of layers."""

    def __init__(self, task: Task, hyper: Hyperparameters) -> None:
        super().__init__()
        self._row_weighting = hyper.row_weighting

    def forward(self, features: Tensor) -> Tensor:
        """[rows, features] -> [rows, labels]. A higher score means a likelier label."""
        raise NotImplementedError

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        """A scalar, for boolean `truth` of [rows, labels]."""
        return self.mean_loss(self.log_loss(self(features), truth), truth)

    def mean_loss(self, losses: Tensor, truth: Tensor) -> Tensor:
        """The mean of losses of [rows, labels], with the rows weighted as `row_weighting` says."""
        if not self._row_weighting:
            return losses.mean()
        weights = truth.count_nonzero(1).clamp(min=1).to(losses.dtype).pow(-self._row_weighting)
        return losses.mean(1) @ weights / weights.sum()

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        """For AdamW. A group without `lr` or `weight_decay` takes the hyperparameter."""
        return [{"params": list(self.parameters())}]

    def overrides_forward(self, of: "type[Model]") -> bool:
        """A loss that takes a short cut past `forward` must not do so in a subclass that has its own."""
        return type(self).forward is not of.forward

    def optimiser(self, groups: list[dict[str, Any]], hyper: Any) -> torch.optim.Optimizer | None:
        """For those groups. None takes the trainer's own AdamW, which is faster than torch's."""
        return None

    def schedule(self, optimiser: torch.optim.Optimizer, steps_per_epoch: int) -> LRScheduler | None:
        """It is stepped after each batch."""
        return None

    def log_loss(self, scores: Tensor, truth: Tensor) -> Tensor:
        """Binary negative log-likelihood of each score."""
        if self.link == "logit":
            return functional.binary_cross_entropy_with_logits(scores, truth.to(scores.dtype), reduction="none")
        return -torch.where(truth, scores, log1mexp(scores))


class EmbeddingHyperparameters(Hyperparameters):
    label_lr_factor: float = Field(default=1.0, gt=0)
    label_init_scale: float = Field(default=1.0, gt=0)


class EmbeddingModel(Model):
    """An encoder, and label embeddings from which the taxonomy can be read."""

    Hyper: ClassVar[type[Hyperparameters]] = EmbeddingHyperparameters
    replayable = takes_sparse = True
    sketches = False
    encoder: nn.Module

    def __init__(self, task: Task, hyper: EmbeddingHyperparameters) -> None:
        super().__init__(task, hyper)
        self.label_lr_factor = hyper.label_lr_factor

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return self.with_the_rest([{"params": list(self.parameters(recurse=False)), "lr": self.label_lr_factor * lr}])

    def with_the_rest(self, groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """First comes a group of all the weights that these lack: the encoder's, and any that a subclass adds."""
        grouped = {weight for group in groups for weight in group["params"]}
        return [{"params": [weight for weight in self.parameters() if weight not in grouped]}, *groups]

    def sketch(self, features: Tensor) -> Tensor:
        """If it `sketches`: cheaper scores that rank each row's labels nearly as `forward` does."""
        raise NotImplementedError

    def label_scores(self, pairs: Tensor) -> Tensor:
        """[2, pairs] -> [pairs]: how much the first label of each pair looks like an ancestor of the second."""
        raise NotImplementedError

    def label_sizes(self) -> Tensor:
        """[labels]: how general each label looks."""
        raise NotImplementedError


def log1mexp(log_probability: Tensor) -> Tensor:
    """log(1 − eᵃ). The small constant keeps it and its gradient finite where a model is certain."""
    return torch.log(1e-7 - torch.expm1(log_probability.clamp(max=0)))
