"""Box scoring in operations that ONNX has. Like the reference, it builds rows × labels × width tensors."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tune_hmc.kernels.constants import BETA, DELTA, GUMBEL_SHRINKAGE


def mbm_log_probability(points: Tensor, centre: Tensor, half_width: Tensor, temperature: float) -> Tensor:
    """As `reference` defines it. Each term is taken relative to the input's own box, so float32 suffices."""
    offsets = points[:, None, :] - centre
    cut_off = _soft_ramp(offsets - half_width + DELTA) + _soft_ramp(-offsets - half_width + DELTA)
    whole = (2 * DELTA - GUMBEL_SHRINKAGE) / temperature
    u = whole - cut_off / temperature
    of_whole = math.log1p(math.exp(whole))
    return torch.where(u < -12, u - math.log(of_whole), (softplus(u.clamp(min=-12)) / of_whole).log()).sum(-1)


def _soft_ramp(x: Tensor) -> Tensor:
    return x.relu() + BETA * softplus(-x.abs() / BETA)
