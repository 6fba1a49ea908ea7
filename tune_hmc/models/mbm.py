"""The multi-label box model of Patel et al. (ICLR 2022), without and with the taxonomy loss."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from tune_hmc import kernels
from tune_hmc.kernels.reference import log_volume
from tune_hmc.models.base import EmbeddingHyperparameters, EmbeddingModel, Task, log1mexp
from tune_hmc.models.box_estimates import Boxes, estimated_scores, tangent_slopes
from tune_hmc.models.encoder import encoder
from tune_hmc.models.taxonomy_loss import TaxonomyHyperparameters, TaxonomyLoss
from tune_hmc.models.violation_control import ViolationControl
from tune_hmc.spaces.hyperparameters import MAX_TEMPERATURE, MIN_TEMPERATURE

MIN_ESTIMATED_ROWS = 16  # fewer are scored sooner than estimated
EXACT_ROWS, EXACT_SKETCHED_ROWS = 2, 16
SLOPE_STEPS = 12
MIN_CHANCE = 1e-3
LIKELY = 0.005


class BoxHyperparameters(EmbeddingHyperparameters):
    label_lr_factor: float = Field(default=10.0, gt=0)
    width_lr_factor: float = Field(default=100.0, gt=0)
    volume_temperature: float = Field(default=5.0, ge=MIN_TEMPERATURE, le=MAX_TEMPERATURE)
    temperature_at_width: int = Field(default=0, ge=0)
    """If given, the temperature is meant for this width, and grows in proportion to `hidden_dim`."""
    sample_negatives_below: float = Field(default=0.0, ge=0, le=1)
    """A false label of lower probability than this enters the loss by chance, and then counts for more."""

    @property
    def temperature(self) -> float:
        scaled = self.volume_temperature * self.hidden_dim / (self.temperature_at_width or self.hidden_dim)
        return min(max(scaled, MIN_TEMPERATURE), MAX_TEMPERATURE)


class MBM(EmbeddingModel):
    """A label is a box, an input is a tiny box around its encoding, and

        P(label | input) = vol(label ∩ input) / vol(input).

    The intersection is Gumbel's, at β = 1e-4, and a side s has the volume T · softplus((s − 2γβ) / T).
    The paper prints one temperature for both. `kernels.reference` spells the formula out.
    """

    Hyper = BoxHyperparameters
    link = "log"
    scoring_cost = 18.0

    def __init__(self, task: Task, hyper: BoxHyperparameters) -> None:
        super().__init__(task, hyper)
        self.temperature, self.width_lr_factor = hyper.temperature, hyper.width_lr_factor
        self.sample_negatives_below = hyper.sample_negatives_below
        self.sketches, self._steps = bool(hyper.sample_negatives_below), 0
        self.encoder = encoder(task, hyper)
        self.centre = nn.Parameter(hyper.label_init_scale * torch.rand(task.n_labels, hyper.hidden_dim))
        self.raw_half_width = nn.Parameter(torch.empty_like(self.centre).normal_(0.01, 0.005))

    def forward(self, features: Tensor) -> Tensor:
        half_width = kernels.softplus(self.raw_half_width)
        return kernels.mbm_log_probability(self.encoder(features), self.centre, half_width, self.temperature)

    @torch.no_grad()
    def sketch(self, features: Tensor) -> Tensor:
        """Exact for each row's likely labels, on which its average precision mostly rests."""
        points, boxes = self.encoder(features), (self.centre, kernels.softplus(self.raw_half_width), self.temperature)
        estimates = estimated_scores(points, boxes, tangent_slopes(points, boxes), EXACT_SKETCHED_ROWS)
        wanted = estimates > math.log(LIKELY)
        return torch.where(wanted, kernels.mbm_log_probability(points, *boxes, wanted), estimates)

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        return self._label_loss(features, truth, kernels.softplus(self.raw_half_width))[0]

    def _label_loss(self, features: Tensor, truth: Tensor, half_width: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the scores of those rows that were scored whole."""
        points, boxes = self.encoder(features), (self.centre, half_width, self.temperature)
        if self.sample_negatives_below and len(points) >= MIN_ESTIMATED_ROWS:
            estimates = estimated_scores(points, boxes, self._recent_slopes(points, boxes), EXACT_ROWS)
            whole, weights = estimates[:EXACT_ROWS], self._drawn(estimates, truth)
            losses = self._weighted(kernels.mbm_log_probability(points, *boxes, weights > 0), truth, weights)
        else:
            losses = self.log_loss(whole := kernels.mbm_log_probability(points, *boxes), truth)
            losses = losses * self._drawn(whole.detach(), truth) if self.sample_negatives_below else losses
        return self.mean_loss(losses, truth), whole

    def _weighted(self, scores: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """A CPU picks out the few cells that have a weight, and gives each row's mean. A GPU must keep its shapes."""
        if not scores.is_cpu:
            return self.log_loss(scores, truth) * weights
        cells = weights.nonzero(as_tuple=True)
        losses = self.log_loss(scores[cells], truth[cells]) * weights[cells]
        return losses.new_zeros(len(scores)).index_add(0, cells[0], losses)[:, None] / scores.shape[1]

    def _recent_slopes(self, points: Tensor, boxes: Boxes) -> Tensor:
        """They change slowly. A GPU replays one step, so there each step has its own."""
        if not points.is_cpu:
            return tangent_slopes(points, boxes)
        if self._steps % SLOPE_STEPS == 0:
            self._slopes = tangent_slopes(points, boxes)
        self._steps += 1
        return self._slopes

    def _drawn(self, estimates: Tensor, truth: Tensor) -> Tensor:
        """A weight for each cell. Most are 0 and the mean is 1, so the loss is unbiased whatever the estimates."""
        chance = (estimates.exp() / self.sample_negatives_below + truth).clamp(MIN_CHANCE, 1)
        return (torch.rand_like(chance) < chance) / chance

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return [
            {"params": list(self.encoder.parameters())},
            {"params": [self.centre], "lr": self.label_lr_factor * lr, "weight_decay": 0.0},
            {"params": [self.raw_half_width], "lr": self.width_lr_factor * lr, "weight_decay": 0.0},
        ]

    def label_scores(self, pairs: Tensor) -> Tensor:
        """log P(first | second)."""
        return kernels.mbm_containment(self.centre, kernels.softplus(self.raw_half_width), pairs, self.temperature)[0]

    def label_sizes(self) -> Tensor:
        return log_volume(2 * kernels.softplus(self.raw_half_width), self.temperature)


class TaughtBoxHyperparameters(BoxHyperparameters, TaxonomyHyperparameters):
    target_cv: float = Field(default=0.0, ge=0, le=100)
    """If given, ν rises above `taxonomy_weight` as far as it takes to hold the training batches' CV at this."""
    containment_margin: float = Field(default=0.0, ge=0)
    """How far inside its parent a box should lie. At 0, the optimiser's noise keeps pushing it through a face."""


class MBMT(TaxonomyLoss, MBM):
    Hyper = TaughtBoxHyperparameters
    margins: Tensor

    def __init__(self, task: Task, hyper: TaughtBoxHyperparameters) -> None:
        super().__init__(task, hyper)
        self.control = ViolationControl(task, hyper.target_cv) if hyper.target_cv else None
        levels = torch.tensor(task.taxonomy.levels)  # L_G sees a box widened by a margin for each level above it
        self.register_buffer("margins", hyper.containment_margin * levels[:, None], persistent=False)

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        half_width = kernels.softplus(self.raw_half_width)  # as dear as the pairs themselves, so both losses share it

        def pair_losses(pairs: Tensor) -> Tensor:
            upward, downward = kernels.mbm_containment(self.centre, half_width + self.margins, pairs, self.temperature)
            return -torch.add(upward, log1mexp(downward))

        loss, scores = self._label_loss(features, truth, half_width)
        factor = self.control(scores) if self.control else 1.0
        return loss + factor * self.taxonomy_loss(pair_losses)
