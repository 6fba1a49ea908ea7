"""Box scoring in plain PyTorch: the definition that the fused kernels are tested against.

These functions build rows × labels × width tensors. Models call `tune_hmc.kernels` instead.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tune_hmc.kernels.constants import BETA, DELTA, GUMBEL_SHRINKAGE


def intersection_side(lower_a: Tensor, upper_a: Tensor, lower_b: Tensor, upper_b: Tensor) -> Tensor:
    """Side lengths of the Gumbel intersection of two boxes (Eq. 1); negative where they are apart."""
    lower = BETA * torch.logaddexp(lower_a / BETA, lower_b / BETA)
    upper = -BETA * torch.logaddexp(-upper_a / BETA, -upper_b / BETA)
    return upper - lower


def log_volume(side: Tensor, temperature: float) -> Tensor:
    """Σ log softplus((side − 2γβ) / T). Each side's factor T is left out: it cancels in every ratio."""
    u = (side - GUMBEL_SHRINKAGE) / temperature
    # Below −20, log softplus(u) is u, and softplus alone would soon underflow.
    return torch.where(u < -20, u, softplus(u.clamp(min=-20)).log()).sum(-1)


def mbm_log_probability(
    points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
) -> Tensor:
    """log P(label | input) = log vol(label ∩ input) − log vol(input), where an input is `point ± δ`."""
    x = points[:, None, :]
    side = intersection_side(centre - half_width, centre + half_width, x - DELTA, x + DELTA)
    scores = log_volume(side, temperature) - log_volume(torch.full_like(x, 2 * DELTA), temperature)
    return scores if wanted is None else scores * wanted


def mbm_containment(centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
    """log P(a | b) and log P(b | a) for label pairs (a, b): [2, pairs] -> [2, pairs]."""
    (centre_a, half_a), (centre_b, half_b) = (
        (centre.index_select(0, labels), half_width.index_select(0, labels)) for labels in pairs
    )
    side = intersection_side(centre_a - half_a, centre_a + half_a, centre_b - half_b, centre_b + half_b)
    given = torch.stack([log_volume(2 * half_b, temperature), log_volume(2 * half_a, temperature)])
    return log_volume(side, temperature) - given


def boxe_distances(offset: Tensor, width: Tensor) -> Tensor:
    """BoxE's distance in each dimension: it grows slowly inside the box and fast outside."""
    a = offset.abs()
    kappa = width / 2 * (width + 1 - 1 / (width + 1))
    return torch.where(a <= width / 2, a / (width + 1), a * (width + 1) - kappa)


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    return boxe_distances(points[:, None, :] - centre, width).square().sum(-1)
