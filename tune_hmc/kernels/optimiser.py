"""AdamW's update on torch's fused kernel, called directly.

`torch.optim.AdamW(fused=True)` gives the same weights. But it imports the compiler, which costs every worker
seconds, and its bookkeeping is a tenth of a small step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class AdamWGroup(NamedTuple):
    lr: float
    weight_decay: float
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8


class AdamWState(NamedTuple):
    weight: Tensor
    gradient: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor
    """With the one that is being taken."""


def adamw(states: Sequence[AdamWState], group: AdamWGroup) -> None:
    weights, gradients, means, squares, steps = zip(*states, strict=True)
    torch._fused_adamw_(
        weights, gradients, means, squares, [], steps,
        lr=group.lr, beta1=group.betas[0], beta2=group.betas[1], eps=group.eps,
        weight_decay=group.weight_decay, amsgrad=False, maximize=False,
    )  # fmt: skip
