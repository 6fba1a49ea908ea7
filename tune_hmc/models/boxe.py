"""BoxE (Abboud et al., NeurIPS 2020), as Patel et al. use it: boxes without probabilities."""

import torch
from torch import Tensor, nn

from tune_hmc import kernels
from tune_hmc.kernels.reference import boxe_distances
from tune_hmc.models.base import EmbeddingHyperparameters, EmbeddingModel, Task
from tune_hmc.models.encoder import encoder


class BoxE(EmbeddingModel):
    """The score is minus the 2-norm of a distance per dimension. At a = |x − centre|, for a width w, that is

        a / (w + 1) inside the box,    a · (w + 1) − κ outside,

    where κ makes it continuous. The paper's Eq. 7 misprints the second case and the centre.
    """

    link = "none"
    scoring_cost = 8.0

    def __init__(self, task: Task, hyper: EmbeddingHyperparameters) -> None:
        super().__init__(task, hyper)
        self.encoder = encoder(task, hyper)
        self.lower = nn.Parameter(hyper.label_init_scale * torch.randn(task.n_labels, hyper.hidden_dim))
        self.raw_width = nn.Parameter(hyper.label_init_scale * torch.randn(task.n_labels, hyper.hidden_dim))

    def _boxes(self) -> tuple[Tensor, Tensor]:
        width = kernels.softplus(self.raw_width)
        return self.lower.add(width, alpha=0.5), width

    def forward(self, features: Tensor) -> Tensor:
        return -kernels.boxe_squared_distance(self.encoder(features), *self._boxes()).clamp(min=1e-12).sqrt()

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        return self.mean_loss(margin_terms(self(features), truth), truth)

    def label_scores(self, pairs: Tensor) -> Tensor:
        """The score of the second label's centre in the first label's box."""
        centre, width = self._boxes()
        first, second = pairs
        return -boxe_distances(centre[second] - centre[first], width[first]).square().sum(1).sqrt()

    def label_sizes(self) -> Tensor:
        return self._boxes()[1].log().sum(1)


def margin_terms(scores: Tensor, truth: Tensor) -> Tensor:
    """[rows, labels]. A row adds up to Σ max(0, 1 − true score + false score) over all such pairs.

    With the margin added to the false scores, a pair counts if its false label sorts above its true one. So
    the sum is linear in the scores, and each one's weight is a running count along the sorted row.
    """
    shifted = scores + ~truth
    # NumPy's sort is vectorised; torch's, on a CPU, is not.
    order = torch.from_numpy(shifted.detach().numpy().argsort(1)) if scores.is_cpu else shifted.argsort(1)
    is_true = truth.gather(1, order)
    true_below = is_true.cumsum(1)
    false_below = (~is_true).cumsum(1)
    weights = torch.where(is_true, false_below - false_below[:, -1:], true_below)
    return shifted.gather(1, order) * weights
