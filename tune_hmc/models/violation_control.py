"""A feedback loop that finds how much of the taxonomy loss a dataset needs."""

import math

import torch
from torch import Tensor, nn

from tune_hmc.models.base import Task

RATE = 0.02  # the factor falls by at most 2% a step
MAX_EXCESS = 3  # and rises at most this many times as fast
MAX_FACTOR = 10_000
N_PROBED_PAIRS = 1000
MIN_PROBED_CELLS = 16_000


class ViolationControl(nn.Module):
    """Gives a factor for ν, which rises while a batch's CV is above `target_cv` and falls while it is below.

    Too large a ν costs MAP, and the least that removes violations differs a hundredfold between datasets. The factor
    stays at 1 or more: a young model has few violations, and ν would sink out of reach before they appear.
    """

    pairs: Tensor
    log_factor: Tensor

    def __init__(self, task: Task, target_cv: float) -> None:
        super().__init__()
        self.register_buffer("pairs", torch.tensor(task.taxonomy.pairs), persistent=False)
        self.register_buffer("log_factor", torch.zeros(()), persistent=False)
        # CV is in percent, and also counts each label paired with itself.
        self.target_share = target_cv / 100 * (1 + task.n_labels / self.pairs.shape[1])

    @torch.no_grad()
    def forward(self, scores: Tensor) -> Tensor:
        n_probed = max(N_PROBED_PAIRS, MIN_PROBED_CELLS // len(scores))
        probed = torch.randint(self.pairs.shape[1], (n_probed,), device=scores.device)
        ancestors, descendants = scores.T[self.pairs[:, probed]]
        share = (descendants > ancestors).float().mean()
        self.log_factor += RATE * (share / self.target_share - 1).clamp(max=MAX_EXCESS)
        return self.log_factor.clamp_(0, math.log(MAX_FACTOR)).exp()
