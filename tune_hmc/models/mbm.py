"""The multi-label box model of Patel et al. (ICLR 2022), without and with the taxonomy loss."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from tune_hmc import kernels
from tune_hmc.kernels.reference import log_volume
from tune_hmc.models.base import EmbeddingHyperparameters, EmbeddingModel, Task, log1mexp
from tune_hmc.models.box_sampling import NegativeSampler, sketched_scores
from tune_hmc.models.encoder import encoder
from tune_hmc.models.taxonomy_loss import TaxonomyHyperparameters, TaxonomyLoss
from tune_hmc.models.violation_control import ViolationControl
from tune_hmc.spaces.hyperparameters import MAX_TEMPERATURE, MIN_TEMPERATURE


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
        self.temperature = hyper.temperature
        self.width_lr_factor = hyper.width_lr_factor
        self.sampler = NegativeSampler(hyper.sample_negatives_below) if hyper.sample_negatives_below else None
        self.sketches = self.sampler is not None and not self.overrides_forward(MBM)
        self.encoder = encoder(task, hyper)
        self.centre = nn.Parameter(hyper.label_init_scale * torch.rand(task.n_labels, hyper.hidden_dim))
        self.raw_half_width = nn.Parameter(torch.empty_like(self.centre).normal_(0.01, 0.005))

    def forward(self, features: Tensor) -> Tensor:
        half_width = kernels.softplus(self.raw_half_width)
        return kernels.mbm_log_probability(self.encoder(features), self.centre, half_width, self.temperature)

    @torch.no_grad()
    def sketch(self, features: Tensor) -> Tensor:
        boxes = self.centre, kernels.softplus(self.raw_half_width), self.temperature
        return sketched_scores(self.encoder(features), boxes)

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        return self._label_loss(features, truth, kernels.softplus(self.raw_half_width))[0]

    def _label_loss(self, features: Tensor, truth: Tensor, half_width: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the scores of those rows that were scored whole."""
        boxes = (self.centre, half_width, self.temperature)
        if self.overrides_forward(MBM):
            losses = self.log_loss(scores := self(features), truth)
        elif self.sampler:
            losses, scores = self.sampler.losses(self.encoder(features), boxes, truth, self.log_loss)
        else:
            losses = self.log_loss(scores := kernels.mbm_log_probability(self.encoder(features), *boxes), truth)
        return self.mean_loss(losses, truth), scores

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        centres = {"params": [self.centre], "lr": self.label_lr_factor * lr, "weight_decay": 0.0}
        widths = {"params": [self.raw_half_width], "lr": self.width_lr_factor * lr, "weight_decay": 0.0}
        return self.with_the_rest([centres, widths])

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
        is_steered = hyper.target_cv and task.taxonomy.edges.size
        self.control = ViolationControl(task, hyper.target_cv) if is_steered else None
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
