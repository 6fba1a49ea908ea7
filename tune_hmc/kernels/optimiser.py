"""AdamW's update, by torch's fused kernel.

The class `torch.optim.AdamW` gives the same weights. But it imports the compiler, which costs every worker
seconds, and its bookkeeping is a tenth of a small step.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.optim.adamw import adamw as functional_adamw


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


def adamw(states: Sequence[AdamWState], group: AdamWGroup) -> None:
    weights, gradients, means, squares, steps = map(list, zip(*states, strict=True))
    functional_adamw(
        weights, gradients, means, squares, [], steps, fused=True,
        lr=group.lr, beta1=group.betas[0], beta2=group.betas[1], eps=group.eps,
        weight_decay=group.weight_decay, amsgrad=False, maximize=False,
    )  # fmt: skip
